"""Implements the contract's ``batch-interceptor`` world with the functions of ``module.py``."""

import ast
import contextlib
import importlib
import inspect
import json
import os
import random
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from componentize_py_types import Err, Ok
from wit_world import exports
from wit_world.exports import acknowledging, batching
from wit_world.imports import fields, host, schemas, state, tables, types

from . import _fields, _host, _packed, _remembered
from ._record import Acknowledgement, Position, Record, to_text
from ._verdict import DISCARD, KEEP, Copy, Verdict

_user = importlib.import_module("module")
_PROJECT = str(_user.__file__).removesuffix("module.py")


def _import_ahead(file: str) -> None:
    """A running module has no files, so an import inside a function must be done at build time."""
    for node in ast.walk(ast.parse(Path(file).read_bytes())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        for name in names:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)


_import_ahead(str(_user.__file__))
# The standard library loads these on first use.
importlib.import_module("_strptime")
for _codec in ("ascii", "cp1252", "idna", "latin_1", "utf_8_sig", "utf_16", "utf_16_be", "utf_16_le", "utf_32"):
    importlib.import_module(f"encodings.{_codec}")

_HOOKS = {hook: getattr(_user, hook.name.lower(), None) for hook in batching.Hook}
if not any(_HOOKS.values()):
    raise SystemExit("module.py has no hook; define route(record)")
for _hook in (*_HOOKS.values(), *(getattr(_user, name, None) for name in ("configure", "on_batch", "close"))):
    if inspect.iscoroutinefunction(_hook) or inspect.isgeneratorfunction(_hook):
        raise SystemExit(f"the hook {_hook.__name__} cannot be async or a generator; return a list of copies instead")


class _Router(_host.Router):
    def log(self, level: int, text: str) -> None:
        host.log(host.Level(level), text)

    def count(self, name: str, labels: list[tuple[str, str]], amount: int) -> None:
        host.count(name, labels, amount)

    def explain(self, text: str) -> None:
        host.explain(text)

    def now(self) -> int:
        return host.now()

    def declare_topic(self, topic: str) -> None:
        host.declare_topic(topic)

    def partition_count(self, topic: str) -> int:
        with _as_lookup_error():
            return host.partition_count(topic)

    def schema_by_id(self, schema_id: int) -> _host.Schema:
        with _as_lookup_error():
            return _schema(schemas.by_id(schema_id))

    def schema_by_guid(self, guid: str) -> _host.Schema:
        with _as_lookup_error():
            return _schema(schemas.by_guid(guid))

    def latest_schema(self, subject: str) -> _host.Schema:
        with _as_lookup_error():
            return _schema(schemas.latest(subject))

    def register_schema(self, subject: str, schema_format: str, text: str) -> int:
        with _as_lookup_error():
            return schemas.register(subject, schema_format, text)

    def declare_state(self) -> None:
        state.declare()

    def table_settings(self, table: str) -> str:
        with _as_lookup_error():
            return tables.settings(table)

    def lookup_many(self, table: str, keys: bytes) -> bytes:
        with _as_lookup_error():
            return tables.lookup_many(table, keys)

    def times(self) -> list[int]:
        return state.times()

    def get_many(self, keys: bytes) -> bytes:
        return state.get_many(keys)

    def write_many(self, writes: bytes) -> None:
        state.write_many(writes)


@contextlib.contextmanager
def _as_lookup_error() -> Iterator[None]:
    try:
        yield
    except Err as failure:
        raise LookupError(failure.value.message) from None


def _find(data: bytes, names: list[str]) -> str | None:
    try:
        return fields.find(data, names)
    except Err as failure:
        raise ValueError(failure.value.message) from None


def _schema(found: schemas.Schema) -> _host.Schema:
    return _host.Schema(found.id, found.format, found.text, found.references)


def _failure(error: BaseException) -> types.Failure:
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    in_project = [(file.removeprefix(_PROJECT), line) for file, line in frames if file.startswith(_PROJECT)]
    own = [f" ({file}:{line})" for file, line in in_project if not file.startswith(("wasm_router/", ".venv/"))]
    hint = "; import it at the top of its file" if isinstance(error, ModuleNotFoundError) else ""
    if str(error).startswith("unknown encoding"):
        hint = "; import it from encodings at the top of module.py"
    return types.Failure(to_text(f"{type(error).__name__}: {error}{hint}{own[-1] if own else ''}", "an error"))


def _call(name: str, *arguments: object) -> None:
    try:
        getattr(_user, name, lambda *_: None)(*arguments)
    finally:
        sys.stdout.flush()


_EDITS: dict[str, Callable[[Any], types.Edit]] = {
    "topic": types.Edit_Topic,
    "key": lambda key: types.Edit_ClearKey() if key is None else types.Edit_Key(key),
    "value": lambda value: types.Edit_ClearValue() if value is None else types.Edit_Value(value),
    "timestamp": types.Edit_Timestamp,
    "partition": types.Edit_Partition,
    "partition-by": types.Edit_PartitionBy,
    "any-partition": lambda _: types.Edit_AnyPartition(),
    "remove-header": types.Edit_RemoveHeader,
    "add-header": lambda header: types.Edit_AddHeader(types.Header(*header)),
}


def _lower(outcome: object) -> types.Verdict:
    if isinstance(outcome, Verdict):
        if outcome.kind in ("keep", "discard"):
            return types.Verdict_Keep() if outcome.kind == "keep" else types.Verdict_Discard()
        return (types.Verdict_Forward if outcome.kind == "forward" else types.Verdict_DeadLetter)(outcome.text)
    copies: Iterable[object] = outcome if isinstance(outcome, list | tuple) else [outcome]
    lists = []
    for copy in copies:
        if not isinstance(copy, Copy):
            raise TypeError(
                f"the hook returned {type(copy).__name__}; "
                "return KEEP, DISCARD, forward(topic), dead_letter(reason), a Copy or a list of copies"
            )
        lists.append([_EDITS[kind](value) for kind, value in copy.edits])
    return types.Verdict_Emit(lists)


class Lifecycle(exports.Lifecycle):
    def configure(self, config: str) -> None:
        # Its state was saved at build time, and would be the same in every instance.
        random.seed(os.urandom(32))
        at_build_time, _host.router = _host.router, _Router()
        _host.router.is_explaining, _fields.find = host.is_explaining(), _find
        for topic in at_build_time.declared:
            host.declare_topic(topic)
        if at_build_time.uses_state:
            state.declare()
        try:
            _call("configure", json.loads(config))
        except Exception as error:
            raise Err(_failure(error)) from None

    def close(self) -> None:
        _call("close")


def _preview(records: tuple[Record, ...], in_hand: _remembered.Remembered) -> None:
    """A record that it cannot read must fail by itself, in its own hook."""
    try:
        _user.on_batch(records)
    except Exception as error:
        _host.warn(f"on_batch failed, so its batch goes on without it: {_failure(error).message}")
        in_hand.take_back_record()


def _decide(function: Any, records: list[Record], in_hand: _remembered.Remembered) -> batching.Decisions:
    outcomes: list[Ok[types.Verdict] | Err[types.Failure]] = [Ok(types.Verdict_Keep()), Ok(types.Verdict_Discard())]
    choices = [0] * len(records)
    shared: dict[tuple[str, str], int] = {}
    for index, record in enumerate(records):
        in_hand.record = index
        try:
            outcome = function(record)
            if outcome is KEEP:
                continue
            if outcome is DISCARD:
                choices[index] = 1
                continue
            choice = len(outcomes)
            if type(outcome) is Verdict:
                choice = shared.setdefault((outcome.kind, outcome.text), choice)
            if choice == len(outcomes):
                outcomes.append(Ok(_lower(outcome)))
            choices[index] = choice
        except Exception as error:
            choices[index] = len(outcomes)
            outcomes.append(Err(_failure(error)))
            in_hand.take_back_record()
    return batching.Decisions(outcomes, choices)


class Batching(exports.Batching):
    def hooks(self) -> list[batching.Hook]:
        return [hook for hook, function in _HOOKS.items() if function]

    def process(self, hook: batching.Hook, batch: batching.Batch) -> batching.Decisions:
        layout = host.batch_layout()
        packed = _packed.Batch(batch.topic, batch.partition, batch.destinations, batch.data, layout, fields.find_many)
        records = _packed.records_of(packed)
        in_hand = _remembered.current = _remembered.Remembered()
        if hasattr(_user, "on_batch"):
            _preview(tuple(records), in_hand)
        decisions = _decide(_HOOKS[hook], records, in_hand)
        in_hand.hand_over()
        _remembered.current = None
        _packed.unpack_those_kept(records)
        sys.stdout.flush()
        return decisions


def _position(position: types.Position) -> Position:
    return Position(position.topic, position.partition, position.offset)


class Acknowledging(exports.Acknowledging):
    def on_acknowledgement(self, acknowledgements: list[acknowledging.Acknowledgement]) -> None:
        lifted = [
            Acknowledgement(
                _position(it.source),
                it.topic,
                it.partition,
                it.offset,
                it.timestamp,
                it.key_size,
                it.value_size,
                it.error,
            )
            for it in acknowledgements
        ]
        _call("on_acknowledgement", lifted)


class Committing(exports.Committing):
    def on_commit(self, offsets: list[types.Position]) -> None:
        _call("on_commit", [_position(position) for position in offsets])
