"""One field of a JSON value. The router finds its text, and this makes a Python value of that."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

Path = str | Sequence[str | int]

_SPACE = re.compile(r"[ \t\r\n,:]*")
_decode = json.JSONDecoder().raw_decode


def names_of(path: Path) -> list[str]:
    names = path.split(".") if isinstance(path, str) else map(str, path)
    return [name.encode(errors="replace").decode() for name in names]


def value_of(raw: str) -> Any:
    return raw[1:-1] if raw[0] == '"' and "\\" not in raw else _decode(raw)[0]


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"the value is not JSON: it holds {word}")


def _items(text: str) -> Iterator[str]:
    """The texts in an array, or the names and the values in an object."""
    at = 1
    while (space := _SPACE.match(text, at)) and space.end() < len(text) - 1:
        _, at = _decode(text, space.end())
        yield text[space.end() : at]


def _find_without_router(data: bytes, names: list[str]) -> str | None:
    text = data.decode().removeprefix("\ufeff")
    json.loads(text, parse_constant=_refuse)
    found: str | None = text.strip()
    for name in names:
        if not found or found[0] not in "{[":
            return None
        items = list(_items(found))
        if found[0] == "{":
            found = dict(zip(map(json.loads, items[::2]), items[1::2], strict=True)).get(name)
        else:
            found = items[int(name)] if name.isascii() and name.isdigit() and int(name) < len(items) else None
    return found


find: Callable[[bytes, list[str]], str | None] = _find_without_router
"""The router's own takes its place before ``configure``."""
