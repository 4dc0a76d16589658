"""Brings a store of schema 1 up to date, in one transaction. Its results and findings all stay."""

import sqlite3
import zlib

import msgspec

from lossprobe.scoring.kinds import Kind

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


def migrate_from_1(database: sqlite3.Connection) -> None:
    """Coverage carries on where it means what it did; elsewhere it is as after a change of code."""
    with database:
        database.execute("BEGIN")
        for key, blob, variable in database.execute(
            "SELECT key, state, json_extract(result, '$.variable') FROM streams"
        ).fetchall():
            state = msgspec.msgpack.decode(zlib.decompress(blob))
            tallies = (state.get(name, {}).get("entries", ()) for name in ("swept", "searched"))
            places = [place for entries in tallies for place, _ in entries]
            for place in places:
                place[1] = int(_KINDS_OF_1[place[1]])
            kinds = {place[1] for place in places}
            keeps = not kinds & _REDEFINED and (
                variable == "x" or (variable == "p" and kinds == {Kind.OK})
            )
            state["concluded"] = not (keeps and places)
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
        database.execute("PRAGMA user_version = 2")
