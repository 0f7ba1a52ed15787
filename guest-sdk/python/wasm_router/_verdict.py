"""What a hook can decide. Everything is checked here, where an error has the user's line number."""

import enum
import functools
import json as json_format
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._record import Data, Headers, to_bytes, to_headers, to_text


@dataclass(frozen=True)
class Verdict:
    kind: Literal["keep", "discard", "forward", "dead-letter"]
    text: str = ""


KEEP = Verdict("keep")
DISCARD = Verdict("discard")


def forward(topic: str) -> Verdict:
    """Carry on unchanged, headed for this topic."""
    return _forward(topic if type(topic) is str else to_text(topic, "a topic"))


@functools.lru_cache(maxsize=1024)
def _forward(topic: str) -> Verdict:
    return Verdict("forward", to_text(topic, "a topic"))


def dead_letter(reason: str) -> Verdict:
    """Write the record as it was read to the dead-letter topic."""
    return Verdict("dead-letter", to_text(reason, "a reason"))


class _Unchanged(enum.Enum):
    UNCHANGED = 0


_UNCHANGED = _Unchanged.UNCHANGED


def whole_number(number: int, what: str, bits: int) -> int:
    if not isinstance(number, int) or isinstance(number, bool):
        raise TypeError(f"{what} must be int, not {type(number).__name__}")
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{what} is out of range")
    return number


class Copy:
    """A copy of the record with these changes. What is not named stays byte for byte.

    ``key`` and ``value`` are text, bytes, or ``None`` for null; ``json`` sets the value to that, as
    JSON. ``headers`` replaces those of the same names, and ``add_headers`` adds to them.
    ``partition_by`` chooses the partition by the hash of bytes that are not sent.
    """

    __slots__ = ("edits",)

    def __init__(
        self,
        *,
        topic: str | None = None,
        key: Data | _Unchanged | None = _UNCHANGED,
        value: Data | _Unchanged | None = _UNCHANGED,
        json: Any = _UNCHANGED,
        timestamp: int | None = None,
        partition: int | Literal["any"] | None = None,
        partition_by: Data | None = None,
        headers: Headers = (),
        add_headers: Headers = (),
        remove_headers: Iterable[str] = (),
    ) -> None:
        if json is not _UNCHANGED:
            text = json_format.dumps(json, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
            # A lone surrogate becomes the escape that it was read from.
            value = text.encode(errors="backslashreplace")
        edits: list[tuple[str, Any]] = []
        if topic is not None:
            edits.append(("topic", to_text(topic, "a topic")))
        if key is not _UNCHANGED:
            edits.append(("key", to_bytes(key, "a key")))
        if value is not _UNCHANGED:
            edits.append(("value", to_bytes(value, "a value (for an object, use json=)")))
        if timestamp is not None:
            edits.append(("timestamp", whole_number(timestamp, "a timestamp in milliseconds", 63)))
        if partition_by is not None:
            edits.append(("partition-by", to_bytes(partition_by, "partition_by")))
        if partition == "any":
            edits.append(("any-partition", None))
        elif partition is not None:
            edits.append(("partition", whole_number(partition, "a partition", 31)))
        replaced = to_headers(headers)
        removed = [remove_headers] if isinstance(remove_headers, str) else list(remove_headers)
        removed += (header.name for header in replaced)
        edits += (("remove-header", to_text(name, "a header's name")) for name in removed)
        edits += (("add-header", header) for header in replaced + to_headers(add_headers))
        self.edits = edits

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Copy) and self.edits == other.edits

    def __repr__(self) -> str:
        return f"Copy({self.edits})"


Outcome = Verdict | Copy | Sequence[Copy]
