"""The config's ``tables``: the latest value of each key of a topic or a file.

A key is text, bytes, or a whole number, which stands for its digits.
"""

import json
from collections.abc import Iterable
from typing import Any

from . import _host
from ._record import to_text
from ._remembered import Key, in_hand, key_bytes


def settings(table: str) -> Any:
    """Its ``format``, and its ``proto`` if it has one. From ``configure``, this checks that there is such a table."""
    return json.loads(_host.router.table_settings(to_text(table, "a table's name")))


def lookup(table: str, key: Key) -> bytes | None:
    """``None`` if the table has no such key. Within one batch, a key keeps its value."""
    return in_hand().value(to_text(table, "a table's name"), key_bytes(key))


def prefetch(table: str, keys: Iterable[Key]) -> None:
    """Asks for many keys at once, from ``on_batch``. A ``lookup`` of one then stays in the module."""
    in_hand().prefetch_values(to_text(table, "a table's name"), [key_bytes(key) for key in keys])
