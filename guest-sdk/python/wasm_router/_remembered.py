"""What the batch in hand has read of the tables and the state, and what it has written.

The writes go to the router together, when the batch is done.
"""

import struct
from collections.abc import Iterable, Iterator

from . import _host
from ._record import Data

Key = Data | int
Entry = tuple[int, bytes | None]
"""When it expires, and its value."""

NEVER = 2**63 - 1
_LENGTH = struct.Struct("<i")
_EXPIRY = struct.Struct("<q")
_WRITE = struct.Struct("<Iq")


def required_bytes(data: object, rule: str) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise TypeError(f"{rule}, not {type(data).__name__}")


def key_bytes(key: Key) -> bytes:
    return required_bytes(str(key) if type(key) is int else key, "a key must be str, bytes or int")


def _pack(items: Iterable[bytes | None]) -> bytes:
    return b"".join(_LENGTH.pack(-1) if item is None else _LENGTH.pack(len(item)) + item for item in items)


def _unpack(answer: bytes, gap: int) -> Iterator[tuple[int, bytes | None]]:
    """Each of the contract's ``bytes``, with where the ``gap`` before it begins."""
    at = 0
    while at < len(answer):
        (length,) = _LENGTH.unpack_from(answer, at + gap)
        start = at + gap + _LENGTH.size
        yield at, None if length < 0 else answer[start : start + length]
        at = start + max(length, 0)


class Remembered:
    def __init__(self) -> None:
        self.record = 0
        self._values: dict[tuple[str, bytes], bytes | None] = {}
        self._times: list[int] = []
        self._entries: dict[bytes, Entry] = {}
        self._writes: list[tuple[int, bytes]] = []

    def prefetch_values(self, table: str, keys: list[bytes]) -> None:
        answer = _host.router.lookup_many(table, _pack(keys))
        for key, (_, value) in zip(keys, _unpack(answer, 0), strict=False):
            self._values.setdefault((table, key), value)

    def value(self, table: str, key: bytes) -> bytes | None:
        if (table, key) not in self._values:
            self.prefetch_values(table, [key])
        return self._values[table, key]

    def time(self) -> int:
        self._times = self._times or _host.router.times()
        return self._times[self.record]

    def prefetch_entries(self, keys: list[bytes]) -> None:
        answer = _host.router.get_many(_pack(keys))
        for key, (at, value) in zip(keys, _unpack(answer, _EXPIRY.size), strict=False):
            self._entries.setdefault(key, (_EXPIRY.unpack_from(answer, at)[0], value))

    def entry(self, key: bytes) -> Entry:
        if key not in self._entries:
            self.prefetch_entries([key])
        return self._entries[key]

    def write(self, key: bytes, value: bytes | None, lifetime: int | None) -> None:
        time = self.time()
        expires = NEVER if lifetime is None else min(time + lifetime, NEVER)
        self._entries[key] = (expires, value)
        self._writes.append((self.record, _WRITE.pack(self.record, expires) + _pack((key, value))))

    def take_back_record(self) -> None:
        if self._writes and self._writes[-1][0] == self.record:
            self._writes = [write for write in self._writes if write[0] != self.record]
            self.hand_over()

    def hand_over(self) -> None:
        if self._writes:
            _host.router.write_many(b"".join(packed for _, packed in self._writes))
        self._writes, self._entries = [], {}


current: Remembered | None = None


def in_hand() -> Remembered:
    """Outside a hook that decides, nothing is remembered, and the router refuses any use of the state."""
    return current or Remembered()
