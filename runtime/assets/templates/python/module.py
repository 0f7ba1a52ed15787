"""Keeps the trades of one market."""

from wasm_router import DISCARD, KEEP, Outcome, Record


def route(record: Record) -> Outcome:
    # A delete has no market to check, and the destination may hold its key.
    if record.is_tombstone:
        return KEEP
    return KEEP if record.field("marketid") == "nyse" else DISCARD
