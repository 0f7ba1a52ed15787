"""Writes cases for `router test` from random Protobuf schemas and messages, with what Google's runtime makes of them.

random_messages.py SEED COUNT    stdout: a test file

Each message is written in a newer schema than the router is given, so it has unknown fields at every level. Half
of the cases change a field and expect the runtime's bytes, and half expect the values that it reads, as JSON.
"""

import base64
import json
import math
import random
import sys

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor as Field
from protoc import compile_files

INTEGERS = ["int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32", "sfixed64"]
NUMBERS = [*INTEGERS, "bool", "float", "double", "Side"]
WELL_KNOWN = [f"google.protobuf.{name}" for name in ["Timestamp", "Duration", "Int64Value", "StringValue", "Struct"]]
FLOATS = [0.0, -0.0, 1.0, -2.5, 0.125, math.inf, -math.inf, math.nan]
RANGES = {
    Field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    Field.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: (0, 2**32 - 1),
    Field.CPPTYPE_UINT64: (0, 2**64 - 1),
}


def declarations(is_proto3, messages):
    """Yields the fields of one message, each with whether only the newer schema has it."""
    numbers = iter(random.sample([*range(2, 30), 300, 2**29 - 1], 30))
    for index in range(random.randrange(1, 7)):

        def field(suffix="", kinds=(*NUMBERS, "string", "bytes", *messages, *WELL_KNOWN), index=index):
            return f"{random.choice(kinds)} f{index}{suffix} = {next(numbers)}"

        key, number = random.choice([*INTEGERS, "bool", "string"]), next(numbers)
        choices = [
            lambda: f"optional {field()};",
            lambda: f"repeated {field()};",
            lambda: f"repeated {field(kinds=NUMBERS)} [packed = {random.choice(['true', 'false'])}];",
            lambda key=key: f"map<{key}, {field().replace(' ', '> ', 1)};",
            lambda index=index: f"oneof o{index} {{ {field('a')}; {field('b')}; {field('c')}; }}",
            lambda: f"{field()};" if is_proto3 else f"required {field(kinds=NUMBERS)};",
            lambda index=index, number=number: (
                f"{field()};" if is_proto3 else f"optional group G{index} = {number} {{ optional {field()}; }}"
            ),
        ]
        yield random.choice(choices)(), random.random() < 0.25


def schemas():
    """Returns the older and the newer."""
    is_proto3, texts = random.random() < 0.7, ["", ""]
    for name in ["Root", "Middle", "Leaf"]:
        fields = list(declarations(is_proto3, ["Middle", "Leaf"] if name != "Leaf" else []))
        for version in [0, 1]:
            known = " ".join(text for text, is_new in fields if version or not is_new)
            texts[version] += f"message {name} {{ optional string note = 1; {known} }}\n"
    imports = " ".join(
        f'import "google/protobuf/{it}.proto";' for it in ["timestamp", "duration", "wrappers", "struct"]
    )
    start = f'syntax = "proto{3 if is_proto3 else 2}"; {imports} enum Side {{ NONE = 0; BUY = 1; BACK = -1; }}\n'
    return [start + text for text in texts]


def scalar(field):
    if field.cpp_type in RANGES:
        least, most = RANGES[field.cpp_type]
        return random.choice([0, 1, least, most, random.randint(least, most)])
    return random.choice(
        {
            Field.TYPE_BOOL: [False, True],
            Field.TYPE_FLOAT: FLOATS,
            Field.TYPE_DOUBLE: [*FLOATS, 0.1, 1e300, 5e-324],
            Field.TYPE_ENUM: [0, 1, -1],
            Field.TYPE_STRING: ["", "a", 'é😀\n"'],
            Field.TYPE_BYTES: [b"", b"a", b"\xff\0"],
        }[field.type]
    )


def fill(message, depth):
    message.SetInParent()
    match message.DESCRIPTOR.name:
        case "Timestamp":
            message.seconds = random.choice([0, -1, 1_767_225_600, -62_135_596_800, 253_402_300_799])
            message.nanos = random.choice([0, 1, 120_000_000, 999_999_999])
            return
        case "Duration":
            message.FromNanoseconds(random.choice([0, 1, -1, 1_500_000_000, -(10**18) - 1000]))
            return
        case "Struct":
            message.update({"a": random.choice([None, 1.5, "b", [True, None, {}], {"c": []}])})
            return
    for field in message.DESCRIPTOR.fields:
        if not field.is_required and (random.random() < 0.3 or (depth > 2 and field.message_type)):
            continue
        place = getattr(message, field.name)
        if is_map(field):
            key, value = field.message_type.fields
            for name in [scalar(key) for _ in range(random.randrange(3))]:
                if value.message_type:
                    fill(place[name], depth + 1)
                else:
                    place[name] = scalar(value)
        elif field.is_repeated:
            for _ in range(random.randrange(3)):
                fill(place.add(), depth + 1) if field.message_type else place.append(scalar(field))
        elif field.message_type:
            fill(place, depth + 1)
        else:
            setattr(message, field.name, scalar(field))


def is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry


def shown(field, value):
    """One value as the manual says that it reads."""
    if field.message_type:
        return shown_message(value)
    if field.enum_type:
        return field.enum_type.values_by_number[value].name
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def shown_message(message):
    if message.DESCRIPTOR.name in ["Timestamp", "Duration", "Struct"]:
        return json_format.MessageToDict(message)
    if message.DESCRIPTOR.name.endswith("Value"):
        return message.value
    fields = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if is_map(field):
            kind = field.message_type.fields[1]
            fields[field.name] = {key: shown(kind, value[key]) for key in value}
        elif field.is_repeated:
            fields[field.name] = [shown(field, item) for item in value]
        elif not field.has_presence or message.HasField(field.name):
            fields[field.name] = shown(field, value)
    return fields


def stored(message):
    return {"value_base64": base64.b64encode(message.SerializeToString(deterministic=True)).decode()}


def case(number):
    texts = schemas()
    older, newer = (
        message_factory.GetMessageClass(compile_files({"root.proto": text}).FindMessageTypeByName("Root"))()
        for text in texts
    )
    fill(newer, 0)
    older.ParseFromString(newer.SerializeToString(deterministic=True))
    if number % 2:
        config, expected = {"output_format": "json"}, {"value": shown_message(older)}
    else:
        config = {"set": {"note": 'value.?note.orValue("") + "!"'}}
        older.note += "!"
        expected = stored(older)
    return {
        "name": str(number),
        "modules": [{"use": "builtin:map", "config": {"format": "protobuf", "proto": {"schema": texts[0]}, **config}}],
        "input": [stored(newer)],
        "expect": {"records": [expected]},
    }


if __name__ == "__main__":
    seed, count = sys.argv[1:]
    random.seed(int(seed))
    print("cases:", *(f"- {json.dumps(case(number), ensure_ascii=False)}" for number in range(int(count))), sep="\n")
