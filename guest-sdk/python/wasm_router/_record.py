"""What the hooks are given."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _fields

if TYPE_CHECKING:
    from ._packed import Batch

Data = str | bytes | bytearray | memoryview
Headers = Mapping[str, Data | None] | Iterable[tuple[str, Data | None]]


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
        "_batch",
        "_cached",
        "_headers",
        "_index",
        "destination",
        "destination_partition",
        "key",
        "offset",
        "partition",
        "timestamp",
        "topic",
        "value",
    )

    # Only a record of a batch has these.
    _batch: "Batch"
    _cached: int
    _index: int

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
        self._headers = to_headers(headers)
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

    def field(self, path: _fields.Path, default: Any = None) -> Any:
        """One field of a JSON value, or ``default`` if it is missing. It is far faster than ``json``.

        The path is names and array indexes joined by dots, such as ``items.0.price``, or a list of them.
        Malformed JSON is an error, wherever in the value it is. A tombstone has no fields.
        """
        raw = self.raw_field(path)
        return default if raw is None else _fields.value_of(raw)

    def raw_field(self, path: _fields.Path) -> str | None:
        """A field's JSON text, exactly as written. ``Decimal`` takes that of a number with all its digits."""
        return None if self.value is None else _fields.find(self.value, _fields.names_of(path))

    @property
    def headers(self) -> list[Header]:
        """In their order. Names can repeat."""
        return self._headers

    def header(self, name: str) -> str | None:
        """The text of the last header with this name."""
        for header in reversed(self.headers):
            if header.name == name:
                return None if header.value is None else header.value.decode()
        return None

    def __repr__(self) -> str:
        return f"<Record {self.topic}/{self.partition}@{self.offset}>"
