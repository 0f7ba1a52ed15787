"""Writes cases for `router test`: random values, one change to each, and the bytes that a peer writes for the result.

random_rewrites.py avro|msgpack SEED COUNT    stdout: a test file
"""

import base64
import io
import itertools
import json
import random
import struct
import sys
import uuid

import fastavro
import msgpack

LETTERS = 'abcxyzé😀\n"\\'
FLOATS = [0.0, -0.0, 0.1, 1.0, -2.5, 1e-30, 3e38, float("inf"), float("nan")]
TIMES = ["date", "time-millis", "time-micros", "timestamp-millis", "timestamp-micros", "local-timestamp-micros"]
PLAIN = ["boolean", "int", "long", "float", "double", "string", "bytes"]
NAMES = (f"T{number}" for number in itertools.count())


def text():
    return "".join(random.choices(LETTERS, k=random.randrange(4)))


def whole(bits):
    return random.choice([0, 1, -1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)), random.getrandbits(bits - 1)])


def record(types):
    fields = [{"name": f"f{index}", "type": kind} for index, kind in enumerate(types)]
    return {"type": "record", "name": next(NAMES), "fields": fields}


def named_schema(depth):
    match random.randrange(4):
        case 0:
            return {"type": "enum", "name": next(NAMES), "symbols": ["a", "b", "c"]}
        case 1:
            return {"type": "fixed", "name": next(NAMES), "size": 2}
        case 2:
            return {
                "type": "fixed",
                "name": next(NAMES),
                "size": 8,
                "logicalType": "decimal",
                "precision": 18,
                "scale": 3,
            }
    return record([schema(depth + 1) for _ in range(random.randrange(3))])


def union_schema(depth):
    """Its branches are made to look alike."""
    shared = [random.choice(PLAIN) for _ in range(random.randrange(3))]
    branches = random.sample(["null", *PLAIN], random.randrange(1, 5))
    branches += [record(shared) for _ in range(random.choice([0, 2, 3]))]
    branches += [named_schema(depth) for _ in range(random.randrange(3))]
    branches += [{"type": "map", "values": random.choice(PLAIN)}] * random.randrange(2)
    random.shuffle(branches)
    return branches


def schema(depth):
    match random.randrange(4 if depth > 2 else 10):
        case 0:
            return random.choice(PLAIN)
        case 1:
            logical = random.choice(TIMES)
            return {"type": "int" if logical in TIMES[:2] else "long", "logicalType": logical}
        case 2:
            return {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": random.choice([0, 2, 20])}
        case 3:
            return {"type": "string", "logicalType": "uuid"}
        case 4:
            return named_schema(depth)
        case 5:
            return {"type": "array", "items": schema(depth + 1)}
        case 6:
            return {"type": "map", "values": schema(depth + 1)}
    return union_schema(depth)


def datum(kind):
    """A union's is a pair, by which fastavro takes the branch's name."""
    if isinstance(kind, list):
        branch = random.choice(kind)
        return (branch if isinstance(branch, str) else branch.get("name", branch["type"]), datum(branch))
    details = kind if isinstance(kind, dict) else {"type": kind}
    match details["type"], details.get("logicalType"):
        case "bytes", "decimal":
            unscaled = whole(100)
            return unscaled.to_bytes((unscaled + (unscaled < 0)).bit_length() // 8 + 1, "big", signed=True)
        case "fixed", "decimal":
            return whole(56).to_bytes(8, "big", signed=True)
        case "string", "uuid":
            return str(uuid.UUID(int=random.getrandbits(128)))
        case "record", _:
            return {field["name"]: datum(field["type"]) for field in details["fields"]}
        case "array", _:
            return [datum(details["items"]) for _ in range(random.randrange(4))]
        case "map", _:
            return {text(): datum(details["values"]) for _ in range(random.randrange(4))}
    scalars = {
        "null": None,
        "boolean": random.random() < 0.5,
        "int": whole(32),
        "long": whole(random.choice([8, 64])),
        "float": random.choice(FLOATS),
        "double": random.choice([*FLOATS, random.random(), 1e300]),
        "string": random.choice(["a", text()]),
        "bytes": random.randbytes(random.randrange(3)),
        "enum": random.choice("abc"),
        "fixed": random.randbytes(2),
    }
    return scalars[details["type"]]


def avro_value():
    """Returns a record of two random fields, a list and text, with its schemas and its encoder."""
    kind = record([schema(0), schema(0), {"type": "array", "items": union_schema(1)}, "string"])
    parsed = fastavro.parse_schema(kind)

    def encode(value):
        body = io.BytesIO()
        fastavro.schemaless_writer(body, parsed, value)
        return b"\0\0\0\0\1" + body.getvalue()

    return datum(kind), [{"id": 1, "text": json.dumps(kind)}], encode


class Float32(float):
    pass


def packable(depth):
    seconds = random.choice([0, 1_700_000_000, 2**33, -1])
    choices = [
        lambda: random.choice([None, True, False, 2**64 - 1, whole(64), whole(8)]),
        lambda: random.choice([Float32, float])(random.choice(FLOATS)),
        lambda: random.choice([text(), random.randbytes(2)]),
        lambda: msgpack.Timestamp(seconds, random.choice([0, 847_000_001])),
        lambda: msgpack.ExtType(0, struct.pack(">II", 1_700_000_000, 5)),
        lambda: msgpack.ExtType(random.randrange(128), random.randbytes(random.randrange(18))),
        lambda: [packable(depth + 1) for _ in range(random.randrange(4))],
        lambda: {text(): packable(depth + 1) for _ in range(random.randrange(4))},
    ]
    return random.choice(choices[: 6 if depth > 2 else 8])()


def pack(value):
    """The library writes all of a value's floats in one size, so the parts are joined here."""
    packer = msgpack.Packer(use_single_float=isinstance(value, Float32))
    if isinstance(value, dict):
        return packer.pack_map_header(len(value)) + b"".join(map(pack, itertools.chain(*value.items())))
    if isinstance(value, list):
        return packer.pack_array_header(len(value)) + b"".join(map(pack, value))
    return packer.pack(value)


def msgpack_value():
    items = [packable(1) for _ in range(random.randrange(4))]
    return {"f0": packable(0), "f1": packable(0), "f2": items, "f3": text()}, [], pack


def rewrite(value):
    """Returns a config of builtin:map, and the fields that it changes."""
    items, longer = value["f2"], {"f3": value["f3"] + "!"}
    spelt_out = '{"f0": value.f0, "f1": [value.f1][0], "f2": value.f2.filter(it, true), "f3": value.f3 + "!"}'
    return random.choice(
        [
            ({"set": {"f3": 'value.f3 + "!"'}}, longer),
            ({"replace": {"f3": 'current + "!"'}}, longer),
            ({"value": spelt_out}, longer),
            ({"remove": ["f2[0]"]}, {"f2": items[1:]}),
            ({"set": {"f2": "value.f2.reverse()"}}, {"f2": items[::-1]}),
            ({"replace": {"f2": "(current + current).map(it, true ? it : null)"}}, {"f2": items * 2}),
        ]
    )


def case(number, name):
    value, schemas, encode = {"avro": avro_value, "msgpack": msgpack_value}[name]()
    config, changed = rewrite(value)
    before, after = ({"value_base64": base64.b64encode(encode(it)).decode()} for it in [value, value | changed])
    return {
        "name": f"{number}: {json.dumps(config)}",
        "schemas": schemas,
        "modules": [{"use": "builtin:map", "config": {"format": name, **config}}],
        "input": [before],
        "expect": {"records": [after]},
    }


if __name__ == "__main__":
    name, seed, count = sys.argv[1:]
    random.seed(int(seed))
    print("cases:", *(f"- {json.dumps(case(number, name))}" for number in range(int(count))), sep="\n")
