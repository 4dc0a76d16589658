"""The one writer of a store. Each write is a transaction, so a kill leaves the store whole."""

import contextlib
import dataclasses
import fcntl
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from lossprobe.campaigns.migrations import migrate_from_1
from lossprobe.campaigns.state import State
from lossprobe.campaigns.store import TABLES, Reader, StoreError, decoded
from lossprobe_reports.json import encode
from lossprobe_reports.model import Finding, Result

_MOST_SAMPLES = 1024


class Writer(Reader):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._open = contextlib.ExitStack()
        with self._explained(), contextlib.ExitStack() as opened:
            folder.mkdir(parents=True, exist_ok=True)
            lock = opened.enter_context((folder / "writer.lock").open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StoreError(f"another campaign is writing to the store {folder}") from None
            self._database = opened.enter_context(contextlib.closing(sqlite3.connect(self._path)))
            blank = self._is_blank(self._database)
            (soundness,) = self._database.execute("PRAGMA quick_check(1)").fetchone()
            if soundness != "ok":
                raise sqlite3.DatabaseError(soundness)
            self._database.execute("PRAGMA journal_mode = WAL")
            if blank:
                self._database.executescript(TABLES)
            elif self._database.execute("PRAGMA user_version").fetchone() == (1,):
                migrate_from_1(self._database)
            self._open = opened.pop_all()

    def close(self) -> None:
        self._open.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._database:
            yield self._database

    def open_stream(
        self,
        key: str,
        title: str,
        fingerprint: str,
        behaviour: str,
        sweepable: int,
        as_in_schema_1: bool,
    ) -> State:
        """Coverage of other code or behaviour is dropped; its findings wait to be tried again.

        `as_in_schema_1` says that its tasks are those of that schema, whose coverage then counts.
        """
        with self._writing() as database:
            row = database.execute(
                "SELECT state FROM streams WHERE key = ? AND fingerprint = ?", (key, fingerprint)
            ).fetchone()
            state = State.from_bytes(row[0]) if row else None
            if state and (state.behaviour == behaviour or (as_in_schema_1 and not state.behaviour)):
                state.behaviour = behaviour
                database.execute(
                    "UPDATE streams SET state = ? WHERE key = ?", (state.to_bytes(), key)
                )
                return state
            state = State(behaviour=behaviour)
            database.execute(
                "INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?, NULL, 0, 0, ?)",
                (key, title, fingerprint, state.to_bytes(), sweepable),
            )
            database.execute(
                "UPDATE findings SET status = 'to retest' WHERE stream = ? "
                "AND status NOT IN ('fixed', 'superseded')",
                (key,),
            )
            return state

    def save(self, key: str, state: State, points: int, seconds: float, new_points: int) -> None:
        with self._writing() as database:
            database.execute(
                "UPDATE streams SET state = ?, points = ?, swept = ? WHERE key = ?",
                (state.to_bytes(), points, state.swept_points, key),
            )
            last = database.execute(
                "SELECT seconds, points FROM progress ORDER BY rowid DESC LIMIT 1"
            ).fetchone() or (0, 0)
            database.execute(
                "INSERT INTO progress VALUES (?, ?, ?)",
                (time.time(), last[0] + seconds, last[1] + new_points),
            )
            # Running totals, so that dropping the closest-spaced sample loses only detail.
            database.execute(
                """DELETE FROM progress WHERE (SELECT count(*) FROM progress) > ? AND rowid = (
                    SELECT id FROM (
                        SELECT rowid AS id, lead(seconds) OVER w - lag(seconds) OVER w AS gap
                        FROM progress WINDOW w AS (ORDER BY rowid)
                    ) WHERE gap IS NOT NULL ORDER BY gap LIMIT 1)""",
                (_MOST_SAMPLES,),
            )

    def publish(
        self,
        key: str,
        state: State,
        result: Result,
        retested: bool,
        scope: str,
        witnesses: dict[str, list[str]],
    ) -> None:
        """`witnesses` are by identity, and are kept the first time that a finding is seen."""
        context = encode(_without_details(result))
        with self._writing() as database:
            database.execute(
                "UPDATE streams SET state = ?, result = ? WHERE key = ?",
                (state.to_bytes(), encode(result), key),
            )
            for finding in reversed(result.findings):
                identity = identity_of(finding)
                present = (
                    "SELECT 1 FROM findings WHERE stream = ? AND identity = ? "
                    "AND status IN ('present', 'still present')"
                )
                if not database.execute(present, (key, identity)).fetchone():
                    rows = [(scope, text) for text in witnesses[identity]]
                    database.executemany(
                        "INSERT OR IGNORE INTO witnesses (scope, text) VALUES (?, ?)", rows
                    )
                database.execute(
                    """INSERT INTO findings VALUES (NULL, ?, ?, 'present', ?, ?, ?)
                    ON CONFLICT (stream, identity) DO UPDATE
                    SET finding = excluded.finding, result = excluded.result,
                        status = iif(status = 'present', status, 'still present')""",
                    (key, identity, time.time(), encode(finding), context),
                )
            if retested:
                database.execute(
                    "UPDATE findings SET status = 'fixed' WHERE stream = ? AND status = 'to "
                    "retest'",
                    (key,),
                )

    def result(self, key: str) -> Result | None:
        with self._writing() as database:
            (text,) = database.execute(
                "SELECT result FROM streams WHERE key = ?", (key,)
            ).fetchone()
            return decoded(text) if text else None

    def witnesses_after(self, scope: str, last: int) -> list[tuple[int, str]]:
        with self._writing() as database:
            return database.execute(
                "SELECT id, text FROM witnesses WHERE scope = ? AND id > ? ORDER BY id",
                (scope, last),
            ).fetchall()

    def note_environment(self, environment: dict[str, str]) -> None:
        with self._writing() as database:
            database.executemany(
                "INSERT OR REPLACE INTO environment VALUES (?, ?)", environment.items()
            )


def identity_of(finding: Finding) -> str:
    """Regions grow and join as a campaign goes on, but each keeps to its side of zero."""
    side = (
        "batch"
        if finding.witness.batch
        else "below"
        if float.fromhex(finding.range[1]) < 0
        else "above"
    )
    return f"{finding.kind} {finding.label_class} {side}"


def _without_details(result: Result) -> Result:
    """Enough to word a finding after the code that had it is gone."""
    return dataclasses.replace(
        result, findings=[], by_label=[], heat_map=None, recipe="", worst=None
    )
