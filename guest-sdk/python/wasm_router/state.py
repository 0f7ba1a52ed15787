"""The module's own map of bytes to bytes, one for each source partition. It outlasts reloads and restarts.

Call ``declare`` at the top of the module or from ``configure``, and the rest from ``on_consume``, ``route`` or
``on_send``. What a hook writes is taken back if it raises an exception on that record.
"""

from collections.abc import Iterable
from datetime import timedelta

from . import _host
from ._record import Data
from ._remembered import Key, in_hand, key_bytes, required_bytes


def declare() -> None:
    _host.router.declare_state()


def time() -> int:
    """The time by which entries expire: the partition's highest timestamp so far."""
    return in_hand().time()


def get(key: Key) -> bytes | None:
    batch = in_hand()
    expires, value = batch.entry(key_bytes(key))
    return value if batch.time() < expires else None


def put(key: Key, value: Data, *, lifetime: timedelta | None = None) -> None:
    """With a ``lifetime``, the entry expires that long after ``time()``."""
    if not isinstance(lifetime, timedelta | None):
        raise TypeError(f"a lifetime must be a timedelta, not {type(lifetime).__name__}")
    milliseconds = None if lifetime is None else max(lifetime // timedelta(milliseconds=1), 0)
    in_hand().write(key_bytes(key), required_bytes(value, "a value must be str or bytes"), milliseconds)


def remove(key: Key) -> None:
    in_hand().write(key_bytes(key), None, None)


def prefetch(keys: Iterable[Key]) -> None:
    """Asks for many keys at once, from ``on_batch``. A ``get`` of one then stays in the module."""
    in_hand().prefetch_entries([key_bytes(key) for key in keys])
