"""What the hooks are given."""

import json
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Data = str | bytes | bytearray | memoryview
Headers = Mapping[str, Data | None] | Iterable[tuple[str, Data | None]]

_LENGTH = struct.Struct("<i")
_START = struct.Struct("<qqiii")


class Header(NamedTuple):
    name: str
    value: bytes | None


class Position(NamedTuple):
    topic: str
    partition: int
    offset: int


class Acknowledgement(NamedTuple):
    """The final outcome of one copy. ``error`` says why it was not written."""

    source: Position
    topic: str
    partition: int | None
    offset: int | None
    timestamp: int | None
    key_size: int | None
    value_size: int | None
    error: str | None


def to_bytes(data: Data | None, what: str) -> bytes | None:
    if data is None or type(data) is bytes:
        return data
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise TypeError(f"{what} must be str, bytes or None, not {type(data).__name__}")


def to_text(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be str, not {type(text).__name__}")
    # A lone surrogate would crash the bindings, with no line number.
    return text.encode(errors="replace").decode()


def to_headers(headers: Headers) -> list[Header]:
    pairs = headers.items() if isinstance(headers, Mapping) else headers
    return [Header(to_text(name, "a header's name"), to_bytes(value, "a header's value")) for name, value in pairs]


class Record:
    """One record, with the changes that earlier hooks made. Only a verdict changes it further."""

    __slots__ = (
        "_headers",
        "destination",
        "destination_partition",
        "key",
        "offset",
        "partition",
        "timestamp",
        "topic",
        "value",
    )

    def __init__(
        self,
        value: Data | None,
        *,
        key: Data | None = None,
        headers: Headers = (),
        topic: str = "test",
        partition: int = 0,
        offset: int = 0,
        timestamp: int | None = None,
        destination: str | None = None,
    ) -> None:
        """Makes a record for a test. A value of ``None`` is a tombstone."""
        self.value = to_bytes(value, "a value")
        self.key = to_bytes(key, "a key")
        self._headers: list[Header] | bytes = to_headers(headers)
        self.topic = topic
        self.partition = partition
        self.offset = offset
        self.timestamp = timestamp
        self.destination = destination
        self.destination_partition: int | None = None

    @property
    def is_tombstone(self) -> bool:
        return self.value is None

    def text(self) -> str:
        """The value as text. Fails on a tombstone, and on bytes that are not UTF-8."""
        if self.value is None:
            raise ValueError("the record is a tombstone, so it has no value; check is_tombstone first")
        return self.value.decode()

    def json(self) -> Any:
        # Given bytes, json guesses at UTF-16 and UTF-32, whose codecs a module cannot load.
        return json.loads(self.text())

    @property
    def headers(self) -> list[Header]:
        """In their order. Names can repeat."""
        if isinstance(self._headers, bytes):
            self._headers = list(_unpack_headers(self._headers))
        return self._headers

    def header(self, name: str) -> str | None:
        """The text of the last header with this name."""
        for header in reversed(self.headers):
            if header.name == name:
                return None if header.value is None else header.value.decode()
        return None

    def __repr__(self) -> str:
        return f"<Record {self.topic}/{self.partition}@{self.offset}>"


def _take(data: bytes, at: int) -> tuple[bytes | None, int]:
    (length,) = _LENGTH.unpack_from(data, at)
    at += 4
    return (None, at) if length < 0 else (data[at : at + length], at + length)


def _unpack_headers(data: bytes) -> Iterator[Header]:
    at = 0
    while at < len(data):
        name, at = _take(data, at)
        value, at = _take(data, at)
        yield Header((name or b"").decode(), value)


def unpack(topic: str, partition: int, destinations: Sequence[str], data: bytes) -> Iterator[Record]:
    """Reads the contract's ``batch``."""
    at, end, new = 0, len(data), Record.__new__
    while at < end:
        record = new(Record)
        record.offset, timestamp, destination, named, key_length = _START.unpack_from(data, at)
        at += _START.size
        if key_length < 0:
            record.key = None
        else:
            record.key = data[at : at + key_length]
            at += key_length
        record.value, at = _take(data, at)
        headers, at = _take(data, at)
        record._headers = headers or b""
        record.topic = topic
        record.partition = partition
        record.timestamp = None if timestamp == -1 else timestamp
        record.destination = None if destination == -1 else destinations[destination]
        record.destination_partition = None if named == -1 else named
        yield record
