"""Opens the journal. Each change is a transaction, so a kill loses no other."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from callosity.engine.errors import CallosityError
from callosity.survey.journal.schema import APPLICATION_ID, FORMAT_VERSION, SCHEMA
from callosity.survey.settings import Settings

_LOCK_WAIT_S = 120  # grouping a season's sightings is one transaction


class JournalError(CallosityError):
    """The journal cannot be opened or written."""


class Journal:
    """One thread's connection. Other processes may have the file open too."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with errors_of(path):
            self.db = sqlite3.connect(path, timeout=_LOCK_WAIT_S, isolation_level=None)
            try:
                self._set_up()
            except BaseException:
                self.db.close()
                raise

    def close(self) -> None:
        self.db.close()

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        with errors_of(self.path):
            yield from self.db.execute(query, values)

    def row(self, query: str, *values: object) -> Any:
        """The first, or None."""
        with errors_of(self.path):
            return self.db.execute(query, values).fetchone()

    def revision(self) -> int:
        return int(self.row("SELECT revision FROM survey")[0])

    def settings(self) -> Settings:
        return Settings.from_json(self.row("SELECT settings FROM survey")[0])

    def save(self, settings: Settings) -> None:
        with self.writing() as db:
            db.execute("UPDATE survey SET settings = ?", [settings.as_json()])

    @contextmanager
    def waiting(self, seconds: float) -> Iterator[None]:
        """Within it, a change waits no longer than this for another process's."""
        self.row(f"PRAGMA busy_timeout = {round(1000 * seconds)}")
        try:
            yield
        finally:
            self.row(f"PRAGMA busy_timeout = {1000 * _LOCK_WAIT_S}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Within it, the journal stays as it was at one moment."""
        with self._transaction("DEFERRED"):
            yield

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """A `durable` change outlasts a power cut too, at the cost of waiting for the disk."""
        if self.db.in_transaction:
            yield self.db
            return
        self.row(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        with self._transaction("IMMEDIATE"):
            before = self.db.total_changes
            yield self.db
            if self.db.total_changes != before:
                self.db.execute("UPDATE survey SET revision = revision + 1")

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        if self.db.in_transaction:
            yield
            return
        with errors_of(self.path), self.db:
            self.db.execute(f"BEGIN {kind}")
            yield

    def _set_up(self) -> None:
        self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON")
        if not self.row("SELECT 1 FROM sqlite_schema"):
            with self.writing() as db:
                for statement in SCHEMA:
                    db.execute(statement)
                db.execute("INSERT INTO survey VALUES (0, ?, 0)", [Settings().as_json()])


def format_of(path: Path) -> int | None:
    """None if there is no journal yet. Raises `JournalError` for a file that we cannot read."""
    if not path.exists():
        return None
    with errors_of(path), closing(sqlite3.connect(path)) as db:
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    if not tables:
        return None
    if application != APPLICATION_ID:
        raise JournalError(f"{path} is not a survey's journal")
    if version > FORMAT_VERSION:
        raise JournalError(f"{path} has format version {version}: upgrade Callosity")
    return int(version)


@contextmanager
def locked(path: Path, wait_s: float = _LOCK_WAIT_S) -> Iterator[None]:
    """Keeps other processes out. SQLite's lock works on every system, and ends with a kill."""
    with errors_of(path, path.parent):
        db = sqlite3.connect(path, timeout=wait_s, isolation_level=None)
    with closing(db):
        with errors_of(path, path.parent):
            db.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        yield


@contextmanager
def errors_of(path: Path, guarded: Path | None = None) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        message = {
            "SQLITE_BUSY": f"{guarded or path} is in use by another survey",
            "SQLITE_FULL": f"{path} cannot be written: the disk is full",
        }.get(getattr(error, "sqlite_errorname", ""), f"{path} cannot be used: {error}")
        raise JournalError(message) from error
