"""The life of a stored finding: which row a new finding is, and what its status becomes.

Two statuses wait for a retest after a change of code: `to retest` for a finding that was there
before it, and `absent before` for one that was not.
"""

import dataclasses
import math
import sqlite3
import time
from typing import NamedTuple

from lossprobe.campaigns.store import decoded
from lossprobe_reports.campaign import OPEN
from lossprobe_reports.json import encode
from lossprobe_reports.model import Finding, Result

_WHEN_SEEN = {
    "to retest": "still present",
    "superseded": "still present",
    "absent before": "came back",
    "fixed": "came back",
    "changed": "came back",
}


class Outcome(NamedTuple):
    """How an old finding's witness comes out on the current code."""

    same: bool = False
    """Whether it fails as it did."""
    otherwise: str = ""
    """The kind that it fails with instead, if any."""


class _Row(NamedTuple):
    number: int
    status: str
    finding: Finding


def _rows(database: sqlite3.Connection, key: str) -> list[_Row]:
    rows = database.execute(
        "SELECT id, status, result, finding FROM findings WHERE stream = ? ORDER BY id", (key,)
    )
    return [_Row(number, status, decoded(*texts).findings[0]) for number, status, *texts in rows]


def _overlaps(first: Finding, second: Finding) -> bool:
    """Regions grow and join as a campaign goes on, so one is known by its kind and its inputs."""
    one, other = (
        (it.kind, it.label_class, it.path, it.witness.batch is None) for it in (first, second)
    )
    if one != other or first.witness.batch is not None:
        return one == other
    (low, high), (start, end) = (map(float.fromhex, it.range) for it in (first, second))
    return (math.isnan(low) and math.isnan(start)) or (low <= end and start <= high)


def record(database: sqlite3.Connection, key: str, result: Result) -> list[Finding]:
    """Stores the result's findings. Returns those that were not open until now."""
    rows, fresh = _rows(database, key), []
    # Enough to word a finding after the code that had it is gone.
    context = encode(
        dataclasses.replace(
            result, findings=[], by_label=[], heat_map=None, approach=None, recipe="", worst=None
        )
    )
    for finding in result.findings:
        matches = [row for row in rows if _overlaps(row.finding, finding)]
        row = min(matches, key=lambda row: row.finding.reach != finding.reach, default=None)
        if row is None or row.status not in OPEN:
            fresh.append(finding)
        if row is None:
            database.execute(
                "INSERT INTO findings VALUES (NULL, ?, 'present', ?, ?, ?)",
                (key, time.time(), encode(finding), context),
            )
            continue
        rows.remove(row)
        database.execute(
            "UPDATE findings SET status = ?, finding = ?, result = ? WHERE id = ?",
            (_WHEN_SEEN.get(row.status, row.status), encode(finding), context, row.number),
        )
    for row in rows:
        if any(_overlaps(row.finding, finding) for finding in result.findings):  # it has joined one
            database.execute("DELETE FROM findings WHERE id = ?", (row.number,))
    return fresh


def await_retest(database: sqlite3.Connection, key: str) -> None:
    for row in _rows(database, key):
        if row.status in (*OPEN, "fixed", "changed"):
            _set(database, row.number, "to retest" if row.status in OPEN else "absent before")


def waiting(database: sqlite3.Connection, key: str) -> dict[int, Finding]:
    rows = _rows(database, key)
    return {row.number: row.finding for row in rows if row.status in ("to retest", "absent before")}


def settle(database: sqlite3.Connection, number: int, outcome: Outcome) -> None:
    (status,) = database.execute("SELECT status FROM findings WHERE id = ?", (number,)).fetchone()
    if outcome.same:
        status = _WHEN_SEEN[status]
    elif outcome.otherwise:
        status = "changed"
        database.execute(
            "INSERT OR REPLACE INTO replays VALUES (?, ?)", (number, outcome.otherwise)
        )
    else:
        status = "fixed"
    _set(database, number, status)


def _set(database: sqlite3.Connection, number: int, status: str) -> None:
    database.execute("UPDATE findings SET status = ? WHERE id = ?", (status, number))
