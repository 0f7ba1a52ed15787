import wasm_router as router
from wasm_router import Copy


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


def route(record):
    match record.header("do"):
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
        case "partitions":
            return Copy(json=router.partition_count(record.text()))
        case "schemas":
            found = router.schema_by_id(router.register_schema("s", "AVRO", router.latest_schema(record.text()).text))
            return Copy(value=f"{found.id} {found.format} {found.text} {' '.join(found.references[0])}")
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
