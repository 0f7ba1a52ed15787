"""What the router offers to a module.

The router is not there while the module is imported, which happens at build time, nor in a plain
unit test. A stand-in answers until ``configure``.
"""

import sys
import time
from typing import NamedTuple

from ._record import to_text
from ._verdict import whole_number

_NEEDS_ROUTER = "needs the router; call it from configure or from a hook"


class Schema(NamedTuple):
    id: int
    format: str
    """``AVRO``, ``JSON`` or ``PROTOBUF``."""
    text: str
    references: list[tuple[str, str]]
    """The name and the text of every schema that it refers to, dependencies first."""


class Router:
    def __init__(self) -> None:
        self.declared: list[str] = []
        self.uses_state = False
        self.is_explaining = False

    def log(self, level: int, text: str) -> None:
        print(text, file=sys.stderr)

    def count(self, name: str, labels: list[tuple[str, str]], amount: int) -> None:
        """Only a running router has metrics."""

    def explain(self, text: str) -> None:
        """Only a running router explains."""

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def declare_topic(self, topic: str) -> None:
        self.declared.append(topic)

    def partition_count(self, topic: str) -> int:
        raise RuntimeError(f"partition_count {_NEEDS_ROUTER}")

    def schema_by_id(self, schema_id: int) -> Schema:
        raise RuntimeError(f"schema_by_id {_NEEDS_ROUTER}")

    def schema_by_guid(self, guid: str) -> Schema:
        raise RuntimeError(f"schema_by_guid {_NEEDS_ROUTER}")

    def latest_schema(self, subject: str) -> Schema:
        raise RuntimeError(f"latest_schema {_NEEDS_ROUTER}")

    def register_schema(self, subject: str, schema_format: str, text: str) -> int:
        raise RuntimeError(f"register_schema {_NEEDS_ROUTER}")

    def declare_state(self) -> None:
        self.uses_state = True

    def table_settings(self, table: str) -> str:
        raise RuntimeError(f"a table {_NEEDS_ROUTER}")

    def lookup_many(self, table: str, keys: bytes) -> bytes:
        raise RuntimeError(f"a table {_NEEDS_ROUTER}")

    def times(self) -> list[int]:
        raise RuntimeError(f"the state {_NEEDS_ROUTER}")

    def get_many(self, keys: bytes) -> bytes:
        raise RuntimeError(f"the state {_NEEDS_ROUTER}")

    def write_many(self, writes: bytes) -> None:
        raise RuntimeError(f"the state {_NEEDS_ROUTER}")


router = Router()


def _log(level: int, message: object) -> None:
    router.log(level, to_text(str(message), "a message"))


def debug(message: object) -> None:
    _log(0, message)


def info(message: object) -> None:
    _log(1, message)


def warn(message: object) -> None:
    _log(2, message)


def error(message: object) -> None:
    _log(3, message)


def count(name: str, amount: int = 1, /, **labels: object) -> None:
    """Adds to a counter that is published with the router's metrics."""
    pairs = [(to_text(label, "a label"), to_text(str(value), "a label")) for label, value in labels.items()]
    router.count(to_text(name, "a counter's name"), pairs, whole_number(amount, "an amount", 64))


def now() -> int:
    """Milliseconds since the Unix epoch."""
    return router.now()


def explain(text: str) -> None:
    """Adds a line to what ``router explain`` shows for this record. In any other command it does nothing."""
    if router.is_explaining:
        router.explain(to_text(text, "an explanation"))


def declare_topic(topic: str) -> None:
    """Names a topic that the module will send to, so that the router checks it at start."""
    router.declare_topic(to_text(topic, "a topic"))


def partition_count(topic: str) -> int:
    return router.partition_count(to_text(topic, "a topic"))


def schema_by_id(schema_id: int) -> Schema:
    """The router caches the registry's answers and waits out outages, so a ``LookupError`` is final."""
    return router.schema_by_id(whole_number(schema_id, "a schema's id", 31))


def schema_by_guid(guid: str) -> Schema:
    """Takes the GUID of a header in the usual form of a UUID. The schema's id can then be -1."""
    return router.schema_by_guid(to_text(guid, "a GUID"))


def latest_schema(subject: str) -> Schema:
    return router.latest_schema(to_text(subject, "a subject"))


def register_schema(subject: str, schema_format: str, text: str) -> int:
    """Returns the schema's id."""
    return router.register_schema(
        to_text(subject, "a subject"), to_text(schema_format, "a format"), to_text(text, "a schema")
    )
