import copy
from datetime import timedelta

import helper

import wasm_router as router
from wasm_router import Copy, state, tables

state.declare()


def configure(config):
    if config["greeting"] == "goodbye":
        raise ValueError("no goodbyes")
    router.info(f"configured with {config['greeting']}")


def on_consume(record):
    return Copy(add_headers={"consumed": record.topic})


def length(data):
    return -1 if data is None else len(data)


def describe(record):
    timestamp = -1 if record.timestamp is None else record.timestamp
    parts = [record.topic, record.partition, record.offset, timestamp, length(record.key), length(record.value)]
    return " ".join([*map(str, parts), *(f"{name}:{length(value)}" for name, value in record.headers)])


def describe_field(record, path):
    match record.field(path, ...):
        case str(text):
            return f"text {text}"
        case bool(truth):
            return f"true or false {str(truth).lower()}"
        case int(whole):
            return f"one less than {whole + 1}"
        case float(number):
            return f"{number * 4:g} quarters as {record.raw_field(path)}"
        case None:
            return "null"
        case list() | dict():
            return f"json {record.raw_field(path)}"
    return "missing"


kept = []


def recall(record):
    own, twin = record.field("a"), copy.copy(record)
    record.value = b'{"a":3}'
    return Copy(value=f"{kept[0].field('a')}{own}{record.field('a')}" if twin.field("a") == own else "no twin")


def on_batch(records):
    keys = [record.key for record in records if record.header("prefetch")]
    if keys:
        state.prefetch(keys)
        tables.prefetch("names", keys)


def swap(record):
    before = state.get(record.key)
    if record.value is None:
        state.remove(record.key)
    else:
        state.put(record.key, record.value, lifetime=timedelta(minutes=1) if record.header("briefly") else None)
    if record.value == b"fail":
        raise RuntimeError("broken on purpose")
    return Copy(value=before, timestamp=state.time())


def route(record):
    match record.header("do"):
        case "field":
            return Copy(value=describe_field(record, record.header("path")))
        case "field-at":
            return Copy(value=describe_field(record, record.header("path").split("/")))
        case "remember":
            kept.append(record)
        case "recall":
            return recall(record)
        case "helper":
            return helper.fail()
        case "swap":
            return swap(record)
        case "lookup":
            return Copy(value=tables.lookup(record.text(), record.key))
        case "table-settings":
            return Copy(json=tables.settings(record.text()))
        case "discard":
            return router.DISCARD
        case "forward":
            return router.forward("elsewhere")
        case "dead-letter":
            return router.dead_letter("unwanted")
        case "fail":
            raise RuntimeError("broken on purpose ✗")
        case "nothing":
            return []
        case "describe":
            return Copy(value=describe(record))
        case "reverse":
            return Copy(key=record.value, value=record.value[::-1])
        case "now":
            return Copy(json=router.now())
        case "language-clock":
            from datetime import UTC, datetime

            return Copy(json=int(datetime.now(UTC).timestamp()))
        case "explain":
            router.explain(record.text())
            return Copy()
        case "partitions":
            return Copy(json=router.partition_count(record.text()))
        case "schemas":
            found = router.schema_by_id(router.register_schema("s", "AVRO", router.latest_schema(record.text()).text))
            schema_id = router.schema_by_guid("0a1b2c3d-0000-4000-8000-00000000beef").id
            return Copy(value=f"{schema_id} {found.format} {found.text} {' '.join(found.references[0])}")
        case "split":
            return [
                Copy(
                    topic="first",
                    partition=4,
                    timestamp=1_700_000_000_001,
                    key="ключ",
                    value="значение",
                    remove_headers=["do", "consumed"],
                    headers={"h": "3", "n": None},
                ),
                Copy(topic="hashed", partition_by="mk-123456", key=None, value=None),
                Copy(topic="spread", partition="any", key="", value=b""),
            ]
        case "return-nothing":
            return None
        case "wrong-type":
            return Copy(value={"a": 1})
        case "generator":
            return (Copy() for _ in "")
        case "parse":
            return Copy(json=record.json())
        case "late-import":
            import csv

            return Copy(value=",".join(next(csv.reader([record.text()], delimiter=";"))))
    return router.KEEP


def on_send(record):
    return Copy(add_headers={"sent": record.destination or "nowhere"})


def on_acknowledgement(acknowledgements):
    for it in acknowledgements:
        source = "/".join(map(str, it.source))
        print(
            f"acknowledged {source} as {it.topic}/{it.partition}/{it.offset} with {it.key_size}+{it.value_size} bytes"
        )
        router.count("acknowledged", topic=it.topic)


def on_commit(offsets):
    for topic, partition, offset in offsets:
        router.info(f"committed {topic}/{partition}/{offset}")


def close():
    router.info("closed")
