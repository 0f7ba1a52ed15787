"""Write wasm-router modules in Python.

A module is a file ``module.py`` with any of these functions:

    configure(config)                       an exception refuses the module
    on_consume(record), route(record), on_send(record)
    on_batch(records)                       sees a batch first, to prefetch for it
    on_acknowledgement(acknowledgements), on_commit(offsets), close()

The three that take a record return ``KEEP``, ``DISCARD``, ``forward(topic)``,
``dead_letter(reason)``, a ``Copy``, or a list of copies. An exception fails that record.
"""

from . import state, tables
from ._host import (
    Schema,
    count,
    debug,
    declare_topic,
    error,
    explain,
    info,
    latest_schema,
    now,
    partition_count,
    register_schema,
    schema_by_guid,
    schema_by_id,
    warn,
)
from ._record import Acknowledgement, Header, Position, Record
from ._verdict import DISCARD, KEEP, Copy, Outcome, Verdict, dead_letter, forward

__all__ = [
    "DISCARD",
    "KEEP",
    "Acknowledgement",
    "Copy",
    "Header",
    "Outcome",
    "Position",
    "Record",
    "Schema",
    "Verdict",
    "count",
    "dead_letter",
    "debug",
    "declare_topic",
    "error",
    "explain",
    "forward",
    "info",
    "latest_schema",
    "now",
    "partition_count",
    "register_schema",
    "schema_by_guid",
    "schema_by_id",
    "state",
    "tables",
    "warn",
]
