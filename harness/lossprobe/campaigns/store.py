"""A campaign's SQLite store: its schema, and reading it."""

import contextlib
import fcntl
import functools
import hashlib
import os
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from lossprobe.errors import FatalError
from lossprobe_reports.campaign import Overview, Progress, Session, StoredFinding
from lossprobe_reports.migrations import upgrade
from lossprobe_reports.model import Finding, Result, Run, Skipped, by_candidate

SCHEMA = 2
_APPLICATION = 0x4C505242  # "LPRB"
FINDINGS = """
CREATE TABLE findings (
    id INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT NOT NULL, status TEXT NOT NULL,
    first_seen REAL NOT NULL, finding TEXT NOT NULL, result TEXT NOT NULL
)"""
# Schema 1 lacks these. `origins` has a row for each stream, and `session` one in all.
ADDED_TABLES = (
    """origins (
        stream TEXT PRIMARY KEY, candidate TEXT NOT NULL, setup TEXT NOT NULL DEFAULT '',
        options TEXT NOT NULL DEFAULT '', file BLOB, digest TEXT, stale TEXT NOT NULL DEFAULT ''
    )""",
    "replays (finding INTEGER PRIMARY KEY, outcome TEXT NOT NULL)",
    "omissions (candidate TEXT NOT NULL, is_error INTEGER NOT NULL, skipped TEXT NOT NULL)",
    "session (started REAL NOT NULL, deadline REAL NOT NULL, ended REAL, failure TEXT)",
)
TABLES = f"""
BEGIN;
CREATE TABLE streams (
    key TEXT PRIMARY KEY, title TEXT NOT NULL, fingerprint TEXT NOT NULL, state BLOB NOT NULL,
    result TEXT, points INTEGER NOT NULL, swept INTEGER NOT NULL, sweepable INTEGER NOT NULL
);
{FINDINGS};
CREATE TABLE witnesses (
    id INTEGER PRIMARY KEY, scope TEXT NOT NULL, text TEXT NOT NULL, UNIQUE (scope, text)
);
CREATE TABLE progress (time REAL NOT NULL, seconds REAL NOT NULL, points INTEGER NOT NULL);
CREATE TABLE environment (name TEXT PRIMARY KEY, value TEXT NOT NULL);
{"".join(f"CREATE TABLE {table};" for table in ADDED_TABLES)}
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {SCHEMA};
COMMIT;
"""


class StoreError(FatalError):
    """The store cannot be used, so the whole campaign stops."""


class NoStore(StoreError):
    """There is none yet; a campaign may still make it."""


def digest_of(file: Path) -> str | None:
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as source:
                return hashlib.file_digest(source, "sha256").hexdigest()
    return None


def decoded(result: str, finding: str | None = None) -> Result:
    """A stored result, with the one finding in place of its own if that is given."""
    whole = msgspec.json.decode(result, type=Result)
    if finding is not None:
        whole.findings = [msgspec.json.decode(finding, type=Finding)]
    upgrade(whole)
    return whole


class Reader:
    """Sees the last finished transaction, also while a campaign runs."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / "campaign.sqlite"
        self._lock = folder / "writer.lock"

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreError(f"cannot use the store {self.folder}: {error}") from error
        except (sqlite3.DatabaseError, msgspec.DecodeError, zlib.error) as error:
            raise StoreError(
                f"the store {self.folder} is damaged, and was left as it is: {error}"
            ) from error

    def _is_blank(self, database: sqlite3.Connection) -> bool:
        (application,), (schema,), (tables,) = (
            database.execute(query).fetchone()
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_schema",
            )
        )
        if tables and application != _APPLICATION:
            raise StoreError(f"{self._path} is not a lossprobe store")
        if tables and not 1 <= schema <= SCHEMA:
            raise StoreError(
                f"the store {self.folder} has schema {schema}, and this lossprobe reads 1 to "
                f"{SCHEMA}; upgrade it"
            )
        return not tables

    @contextlib.contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        if not self._path.is_file():
            kind = StoreError if self.folder.is_file() else NoStore
            raise kind(f"there is no campaign store in {self.folder}")
        # A reader makes files beside the store, unless it is told that no writer can come.
        frozen = not os.access(self.folder, os.W_OK) and not Path(f"{self._path}-wal").exists()
        address = f"{self._path.resolve().as_uri()}?mode=ro&immutable={frozen:d}"
        with self._explained(), contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("BEGIN")
            if self._is_blank(database):
                raise NoStore(f"the store {self.folder} is empty")
            if database.execute("PRAGMA user_version").fetchone() == (1,):
                for table in ADDED_TABLES:
                    database.execute(f"CREATE TEMP TABLE {table}")
            yield database

    def _is_locked(self) -> bool:
        """Whether a campaign is alive. The system drops its lock however it ends."""
        try:
            with self._lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def run(self) -> Run:
        with self._reading() as database:
            origins, run = _origins(database), Run()
            for key, text in database.execute(
                "SELECT key, result FROM streams WHERE result IS NOT NULL ORDER BY rowid"
            ):
                result = decoded(text)
                result.options, result.stale = origins[key]
                result.untested += [f"it is stale, as {result.stale}"] * bool(result.stale)
                run.results.append(result)
            for results in by_candidate(run).values():
                if len({result.options for result in results}) == 1:
                    for result in results:
                        result.options = ""
            run.errors, run.skipped = _omissions(database, True), _omissions(database, False)
            run.environment = dict(database.execute("SELECT * FROM environment"))
            return run

    def overview(self) -> Overview:
        running = self._is_locked()  # first, so that one which ends now is not taken for killed
        with self._reading() as database:
            origins = _origins(database)
            streams = [
                Progress(title, verdict, points, swept, sweepable, *origins[key])
                for key, title, verdict, points, swept, sweepable in database.execute(
                    "SELECT key, title, json_extract(result, '$.verdict'), points, swept, "
                    "sweepable FROM streams ORDER BY title, key"
                )
            ]
            stored = []
            for number, key, status, seen, finding, text, outcome in database.execute(
                "SELECT id, stream, status, first_seen, findings.finding, result, outcome "
                "FROM findings LEFT JOIN replays ON replays.finding = id ORDER BY id"
            ):
                result = decoded(text, finding)
                result.options, result.stale = origins[key]
                waits = status == "absent before" or (result.stale and status != "superseded")
                status = "to retest" if waits else status
                now = outcome if status == "changed" else ""
                stored.append(StoredFinding(number, status, seen, result.findings[0], result, now))
            session = database.execute("SELECT * FROM session").fetchone()
            return Overview(
                streams,
                stored,
                database.execute("SELECT * FROM progress ORDER BY rowid").fetchall(),
                _omissions(database, True),
                Session(*session) if session else None,
                running or self._is_locked(),
                time.time(),
            )


def _origins(database: sqlite3.Connection) -> dict[str, tuple[str, str]]:
    """For each stream, its options and why it is stale. A file that is not here proves nothing."""
    origins: dict[str, tuple[str, str]] = defaultdict(lambda: ("", ""))
    digests = functools.cache(digest_of)
    for key, options, file, digest, stale in database.execute(
        "SELECT stream, options, file, digest, stale FROM origins"
    ):
        edited = file and digests(Path(os.fsdecode(file))) not in (None, digest)
        origins[key] = options, stale or ("its file has been edited since" if edited else "")
    return origins


def _omissions(database: sqlite3.Connection, errors: bool) -> list[Skipped]:
    rows = database.execute(
        "SELECT skipped FROM omissions WHERE is_error = ? ORDER BY rowid", (errors,)
    )
    return [msgspec.json.decode(text, type=Skipped) for (text,) in rows]
