"""Brings a store of schema 1 up to date, in one transaction. Its results and findings all stay."""

import sqlite3
import zlib
from typing import Any

import msgspec

from lossprobe.campaigns.store import ADDED_TABLES, FINDINGS
from lossprobe.scoring.example import Example
from lossprobe.scoring.kinds import Kind
from lossprobe.scoring.tally import Layout, Point
from lossprobe_reports.model import NOT_ALONE

_KINDS_OF_1 = (
    *(Kind.OK, Kind.LOST_DIGITS, Kind.WRONG_VALUE, Kind.OUT_OF_RANGE, Kind.SWALLOWED_NAN),
    *(Kind.OVERFLOW, Kind.NAN, Kind.EXCEPTION, Kind.CRASH, Kind.HANG, Kind.FLUSH_TO_ZERO),
    *(
        Kind.INFINITE_INPUT,
        Kind.NON_MONOTONIC,
        Kind.LAYOUT_DEPENDENT,
        Kind.UNTESTED,
        Kind.UNDECIDED,
    ),
)
# Counts of these cannot be shared out among today's kinds without trying the points again.
_REDEFINED = {Kind.LOST_DIGITS, Kind.WRONG_VALUE, Kind.OUT_OF_RANGE}


def _point(*fields: Any, labelled: bool) -> Point:
    """Schema 1 kept a row or a batch in a group beside x and z. Their coverage starts again."""
    x, z, got, error, layout, _, detail = fields
    example, alone = Example.of(*(x, z)[: 1 + labelled]), not detail.endswith(NOT_ALONE)
    detail = detail.removesuffix(NOT_ALONE).removesuffix(", ")
    return Point(x, z, example, got, error, Layout(*layout), None, detail, alone)


def migrate_from_1(database: sqlite3.Connection) -> None:
    """Coverage carries on where it means what it did; elsewhere it is as after a change of code."""
    with database:
        database.execute("BEGIN")
        for key, blob, variable, labels in database.execute(
            "SELECT key, state, json_extract(result, '$.variable'), "
            "json_array_length(result, '$.labels') FROM streams"
        ).fetchall():
            state = msgspec.msgpack.decode(zlib.decompress(blob))
            tallies = (state.get(name, {}).get("entries", ()) for name in ("swept", "searched"))
            cells = [pair for entries in tallies for pair in entries]
            for place, cell in cells:
                place[1] = int(_KINDS_OF_1[place[1]])
                cell[1:] = (_point(*point, labelled=bool(labels)) for point in cell[1:])
            kinds = {place[1] for place, _ in cells}
            keeps = not kinds & _REDEFINED and (
                variable == "x" or (variable == "p" and kinds == {Kind.OK})
            )
            state["concluded"] = not (keeps and cells)
            database.execute(
                "UPDATE streams SET state = ?, fingerprint = iif(?, fingerprint, '') WHERE key = ?",
                (zlib.compress(msgspec.msgpack.encode(state), 1), keeps, key),
            )
            # If one of these is not seen again, the rule has changed and nothing was fixed.
            database.execute(
                "UPDATE findings SET status = 'superseded' WHERE stream = ? AND NOT ? "
                "AND status != 'fixed'",
                (key, keeps),
            )
        _add_tables(database)
        database.execute("PRAGMA user_version = 2")


def _add_tables(database: sqlite3.Connection) -> None:
    """Schema 1 also allowed only one finding of a kind on each side of zero."""
    for statement in (
        *(f"CREATE TABLE {table}" for table in ADDED_TABLES),
        "INSERT INTO origins (stream, candidate) "
        "SELECT key, coalesce(json_extract(result, '$.candidate'), '') FROM streams",
        "ALTER TABLE findings RENAME TO findings_1",
        FINDINGS,
        "INSERT INTO findings SELECT id, stream, status, first_seen, finding, result "
        "FROM findings_1",
        "DROP TABLE findings_1",
    ):
        database.execute(statement)
