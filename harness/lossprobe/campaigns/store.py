"""A campaign's SQLite store: its schema, and reading it."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from lossprobe.errors import FatalError
from lossprobe_reports.campaign import Overview, Progress, StoredFinding
from lossprobe_reports.migrations import upgrade
from lossprobe_reports.model import Finding, Result, Run

SCHEMA = 2
_APPLICATION = 0x4C505242  # "LPRB"
TABLES = f"""
BEGIN;
CREATE TABLE streams (
    key TEXT PRIMARY KEY, title TEXT NOT NULL, fingerprint TEXT NOT NULL, state BLOB NOT NULL,
    result TEXT, points INTEGER NOT NULL, swept INTEGER NOT NULL, sweepable INTEGER NOT NULL
);
CREATE TABLE findings (
    id INTEGER PRIMARY KEY, stream TEXT NOT NULL, identity TEXT NOT NULL, status TEXT NOT NULL,
    first_seen REAL NOT NULL, finding TEXT NOT NULL, result TEXT NOT NULL, UNIQUE (stream, identity)
);
CREATE TABLE witnesses (
    id INTEGER PRIMARY KEY, scope TEXT NOT NULL, text TEXT NOT NULL, UNIQUE (scope, text)
);
CREATE TABLE progress (time REAL NOT NULL, seconds REAL NOT NULL, points INTEGER NOT NULL);
CREATE TABLE environment (name TEXT PRIMARY KEY, value TEXT NOT NULL);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {SCHEMA};
COMMIT;
"""


class StoreError(FatalError):
    """The store cannot be used, so the whole campaign stops."""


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
            raise StoreError(f"there is no campaign store in {self.folder}")
        # A reader makes files beside the store, unless it is told that no writer can come.
        frozen = not os.access(self.folder, os.W_OK) and not Path(f"{self._path}-wal").exists()
        address = f"{self._path.resolve().as_uri()}?mode=ro&immutable={frozen:d}"
        with self._explained(), contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("BEGIN")
            if self._is_blank(database):
                raise StoreError(f"the store {self.folder} is empty")
            yield database

    def run(self) -> Run:
        with self._reading() as database:
            rows = database.execute(
                "SELECT result FROM streams WHERE result IS NOT NULL ORDER BY rowid"
            )
            results = [decoded(text) for (text,) in rows]
            return Run(
                results=results, environment=dict(database.execute("SELECT * FROM environment"))
            )

    def overview(self) -> Overview:
        with self._reading() as database:
            streams = database.execute(
                "SELECT title, json_extract(result, '$.verdict'), points, swept, sweepable FROM "
                "streams ORDER BY rowid"
            )
            findings = database.execute(
                "SELECT id, status, first_seen, finding, result FROM findings ORDER BY id"
            )
            stored = []
            for number, status, seen, finding, text in findings:
                result = decoded(text, finding)
                stored.append(StoredFinding(number, status, seen, result.findings[0], result))
            progress = database.execute("SELECT * FROM progress ORDER BY rowid").fetchall()
            return Overview([Progress(*row) for row in streams], stored, progress)
