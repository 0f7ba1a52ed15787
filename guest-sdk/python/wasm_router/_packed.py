"""The records of the contract's ``batch``. Each unpacks a part only when a hook reads it."""

import struct
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import _fields
from ._record import Header, Record

_LENGTH = struct.Struct("<i").unpack_from
_START = struct.Struct("<qqiii")
_KEY_LENGTH_AT = _START.size - 4


class Batch:
    def __init__(
        self,
        topic: str,
        partition: int,
        destinations: Sequence[str],
        data: bytes,
        layout: bytes,
        find_many: Callable[[list[str], int], str],
    ) -> None:
        self.topic, self.partition, self.destinations, self.data = topic, partition, destinations, data
        places = array("i", layout)
        self.starts, self.value_lengths = places[::2], places[1::2]
        self._find_many = find_many
        self.answers: dict[object, tuple[int, list[str]]] = {}
        """By path: the first record that the router has answered for, and its answers."""

    def answer(self, path: _fields.Path, index: int) -> str:
        name = path if isinstance(path, str) else tuple(path)
        first, answers = self.answers.get(name, (0, []))
        if not first <= index < first + len(answers):
            first, answers = self.answers[name] = index, self._find_many(_fields.names_of(name), index).split("\0")
        return answers[index - first]

    def start(self, index: int) -> tuple[int, ...]:
        return _START.unpack_from(self.data, self.starts[index])

    def value_at(self, index: int) -> int:
        start = self.starts[index]
        key_length: int = _LENGTH(self.data, start + _KEY_LENGTH_AT)[0]
        return start + _START.size + max(key_length, 0) + 4

    def bytes_at(self, at: int, length: int) -> bytes | None:
        return None if length < 0 else self.data[at : at + length]

    def header_places(self, index: int) -> Iterator[tuple[int, int, int, int]]:
        """Where each header's name is and its length, and the same of its value."""
        data, at = self.data, self.value_at(index) + max(self.value_lengths[index], 0) + 4
        end = at + _LENGTH(data, at - 4)[0]
        while at < end:
            (name_length,) = _LENGTH(data, at)
            (length,) = _LENGTH(data, at + 4 + name_length)
            yield at + 4, name_length, at + 8 + name_length, length
            at += 8 + name_length + max(length, 0)

    def headers(self, index: int) -> list[Header]:
        return [
            Header(self.data[name : name + name_length].decode(), self.bytes_at(value, length))
            for name, name_length, value, length in self.header_places(index)
        ]


def _unless_none(number: int) -> int | None:
    return None if number == -1 else number


_PARTS: dict[str, Callable[[Batch, int], object]] = {
    "topic": lambda batch, _: batch.topic,
    "partition": lambda batch, _: batch.partition,
    "offset": lambda batch, index: batch.start(index)[0],
    "timestamp": lambda batch, index: _unless_none(batch.start(index)[1]),
    "destination": lambda batch, index: None if (at := batch.start(index)[2]) == -1 else batch.destinations[at],
    "destination_partition": lambda batch, index: _unless_none(batch.start(index)[3]),
    "key": lambda batch, index: batch.bytes_at(batch.starts[index] + _START.size, batch.start(index)[4]),
    "value": lambda batch, index: batch.bytes_at(batch.value_at(index), batch.value_lengths[index]),
    "_headers": Batch.headers,
}
_CACHED = {"key": 1, "value": 2, "_headers": 4}
"""The parts that are unpacked only once, each with its bit in a record's ``_cached``."""


class PackedRecord(Record):
    """It becomes a plain record if a hook changes it, copies it or keeps it."""

    __slots__ = ()

    @property
    def is_tombstone(self) -> bool:
        return self._batch.value_lengths[self._index] < 0

    def field(self, path: _fields.Path, default: Any = None) -> Any:
        # This is most of a filter's time, so it does without the calls of the general way.
        try:
            first, answers = self._batch.answers[path]
            raw = answers[self._index - first]
            if raw[0] == '"' and "\\" not in raw and first <= self._index:
                return raw[1:-1]
        except (LookupError, TypeError, AttributeError):
            pass
        return Record.field(self, path, default)

    def raw_field(self, path: _fields.Path) -> str | None:
        raw = self._batch.answer(path, self._index)
        if raw.startswith("!"):
            raise ValueError(raw[1:])
        return raw or None

    def header(self, name: str) -> str | None:
        # A hook can keep this method beyond the record's unpacking.
        if type(self) is not PackedRecord or self._cached & _CACHED["_headers"] or not isinstance(name, str):
            return Record.header(self, name)
        batch, wanted, found = self._batch, name.encode(errors="replace"), None
        for at, name_length, value, length in batch.header_places(self._index):
            if name_length == len(wanted) and batch.data.startswith(wanted, at):
                found = batch.bytes_at(value, length)
        return None if found is None else found.decode()

    def unpacked(self) -> Record:
        parts = [(name, getattr(self, name)) for name in _PARTS]
        del self._batch
        self.__class__ = Record  # type: ignore[assignment]
        for name, part in parts:
            setattr(self, name, part)
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.unpacked().__reduce_ex__(protocol)


def _lazily(name: str, read: Callable[[Batch, int], object]) -> property:
    slot, bit = getattr(Record, name), _CACHED.get(name, 0)

    def get(record: PackedRecord) -> object:
        return read(record._batch, record._index)

    def get_once(record: PackedRecord) -> object:
        if not record._cached & bit:
            slot.__set__(record, get(record))
            record._cached |= bit
        return slot.__get__(record)

    return property(get_once if bit else get, lambda record, part: setattr(record.unpacked(), name, part))


for _name, _read in _PARTS.items():
    setattr(PackedRecord, _name, _lazily(_name, _read))


def records_of(batch: Batch) -> list[Record]:
    records: list[Record] = []
    new = object.__new__
    for index in range(len(batch.starts)):
        record = new(PackedRecord)
        record._batch, record._index, record._cached = batch, index, 0
        records.append(record)
    return records


def unpack_those_kept(records: list[Record]) -> None:
    """A record that a module keeps must not keep its whole batch in memory, nor ask the router about it."""
    # No hook has seen this one, so its count is that of a record which nothing keeps.
    records.append(Record(None))
    references = list(map(sys.getrefcount, records))
    if max(references) > references[-1]:
        for record, count in zip(records, references, strict=True):
            if count > references[-1] and isinstance(record, PackedRecord):
                record.unpacked()
