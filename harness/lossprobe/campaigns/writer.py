"""The one writer of a store. Each write is a transaction, so a kill leaves the store whole."""

import contextlib
import fcntl
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from lossprobe.campaigns import history
from lossprobe.campaigns.migrations import migrate_from_1
from lossprobe.campaigns.origin import Origin
from lossprobe.campaigns.state import State
from lossprobe.campaigns.store import TABLES, Reader, StoreError, decoded
from lossprobe.config import witnesses
from lossprobe.errors import LossprobeError
from lossprobe_reports.campaign import RECENT_SAMPLES
from lossprobe_reports.json import as_text, encode
from lossprobe_reports.model import Finding, Result, Run

_MOST_SAMPLES = 1024
_LOCK_TRIES, _LOCK_PAUSE = 25, 0.02  # a reader holds the lock for a moment, to see if it is free
_CHANGED = "its code has changed since"
_FAILED = "the candidate has since failed to run"


class Writer(Reader):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._open = contextlib.ExitStack()
        with self._explained(), contextlib.ExitStack() as opened:
            folder.mkdir(parents=True, exist_ok=True)
            if not _takes(opened.enter_context(self._lock.open("a"))):
                raise StoreError(f"another campaign is writing to the store {folder}")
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

    @contextlib.contextmanager
    def session(self, seconds: float) -> Iterator[None]:
        """Records a campaign's start and its end. One that is killed or interrupted has no end."""
        with self._writing() as database:
            database.execute("DELETE FROM session")
            database.execute(
                "INSERT INTO session VALUES (?, ?, NULL, NULL)",
                (time.time(), time.time() + seconds),
            )
            # A mistyped name has no results to qualify, and would stay for good.
            database.execute(
                "DELETE FROM omissions WHERE candidate NOT IN (SELECT candidate FROM origins)"
            )
        try:
            yield
        except LossprobeError as error:
            with contextlib.suppress(StoreError):
                self._end(as_text(str(error)))
            raise
        self._end(None)

    def _end(self, failure: str | None) -> None:
        with self._writing() as database:
            database.execute("UPDATE session SET ended = ?, failure = ?", (time.time(), failure))

    def note_code(self, origin: Origin, fingerprints: set[str]) -> None:
        """Marks the candidate's streams as stale if its code has changed, and not if it is back.

        A fingerprint also depends on how the candidate is called, so only a like one can tell.
        """
        with self._writing() as database:
            rows = database.execute(
                "SELECT key, fingerprint, setup IN (?, '') AND stale = '' FROM streams "
                "JOIN origins ON stream = key WHERE candidate = ?",
                (origin.setup, origin.candidate),
            ).fetchall()
            alike = {fingerprint for _, fingerprint, comparable in rows if comparable}
            changed = bool(alike) and not alike & fingerprints
            for key, fingerprint, _ in rows:
                if fingerprint in fingerprints:
                    database.execute("UPDATE origins SET stale = '' WHERE stream = ?", (key,))
                elif changed:
                    database.execute(
                        "UPDATE origins SET stale = ? WHERE stream = ?", (_CHANGED, key)
                    )

    def note_failure(self, candidate: str) -> None:
        with self._writing() as database:
            database.execute(
                "UPDATE origins SET stale = ? WHERE candidate = ? AND stale = ''",
                (_FAILED, as_text(candidate)),
            )

    def note_omissions(self, candidate: str, dtypes: Sequence[str] | None, left_out: Run) -> None:
        """In place of the candidate's earlier ones, but for those of dtypes that were not tried."""
        rows = [
            (as_text(candidate), is_error, encode(skipped))
            for is_error, omissions in ((True, left_out.errors), (False, left_out.skipped))
            for skipped in omissions
        ]
        with self._writing() as database:
            database.execute(
                "DELETE FROM omissions WHERE candidate = :name AND (:dtypes = 'null' OR coalesce("
                "json_extract(skipped, '$.dtype') IN (SELECT value FROM json_each(:dtypes)), 1))",
                {"name": as_text(candidate), "dtypes": encode(dtypes)},
            )
            database.executemany("INSERT INTO omissions VALUES (?, ?, ?)", rows)

    def open_stream(
        self,
        key: str,
        title: str,
        origin: Origin,
        fingerprint: str,
        behaviour: str,
        sweepable: int,
        as_in_schema_1: bool,
    ) -> State:
        """Coverage of other code or behaviour is dropped; its findings wait to be tried again.

        `as_in_schema_1` says that its tasks are those of that schema, whose coverage then counts.
        """
        with self._writing() as database:
            database.execute(
                "INSERT OR REPLACE INTO origins VALUES (?, ?, ?, ?, ?, ?, '')", (key, *origin)
            )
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
            history.await_retest(database, key)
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
                    ) WHERE gap IS NOT NULL AND id <= (SELECT max(rowid) FROM progress) - ?
                    ORDER BY gap LIMIT 1)""",
                (_MOST_SAMPLES, RECENT_SAMPLES),
            )

    def publish(self, key: str, state: State, result: Result, scope: str) -> None:
        """The witnesses of a finding are shared the first time that it is seen."""
        with self._writing() as database:
            database.execute(
                "UPDATE streams SET state = ?, result = ? WHERE key = ?",
                (state.to_bytes(), encode(result), key),
            )
            database.executemany(
                "INSERT OR IGNORE INTO witnesses (scope, text) VALUES (?, ?)",
                [
                    (scope, witnesses.write(witness, result.dtype))
                    for finding in history.record(database, key, result)
                    for witness in (finding.witness, finding.worst)
                ],
            )

    def to_retest(self, key: str) -> dict[int, Finding]:
        with self._writing() as database:
            return history.waiting(database, key)

    def settle(self, number: int, outcome: history.Outcome) -> None:
        with self._writing() as database:
            history.settle(database, number, outcome)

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


def _takes(lock: IO[str]) -> bool:
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_LOCK_PAUSE)
        else:
            return True
    return False
