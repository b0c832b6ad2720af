"""A catalog in PostgreSQL: the tables of the first schema on the connection's search path."""

import os
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from callosity.engine.catalog.database import (
    APPLICATION_ID,
    LOCK_WAIT_S,
    Connection,
    Database,
    Url,
)
from callosity.engine.catalog.schema import VERSIONED
from callosity.engine.errors import CatalogError, CatalogUnavailableError

# A dead link is noticed in about ten seconds, and not in TCP's usual hours. The URL overrides them.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
    "application_name": "callosity",
    "client_encoding": "utf8",
}
_BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# A writer that freezes is thrown out before those that wait for it give up.
_BEGIN_WRITING = f"""BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '{LOCK_WAIT_S}s';
    SET LOCAL idle_in_transaction_session_timeout = '{LOCK_WAIT_S // 2}s';
    SELECT pg_advisory_xact_lock({APPLICATION_ID}, hashtext(current_schema()))"""
_ANALYSE_ROWS = 1000  # any plan is quick with fewer
_MOST_IDLE = 2  # connections kept open: one watches for changes, and one makes them


class Postgres(Database):
    location: Url
    blob = "BYTEA"

    def __init__(self, url: Url) -> None:
        self.location = url
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url.secret)
        except (psycopg.Error, UnicodeError):  # its message quotes the URL
            raise CatalogError(
                "the catalog's URL is malformed: write postgresql://USER:PASSWORD@HOST:PORT/NAME, "
                "with each % in a value as %25"
            ) from None
        self._idle: deque[psycopg.Connection] = deque()
        weakref.finalize(self, _close, self._idle, os.getpid())

    @contextmanager
    def transaction(self, *, write: bool = False, create: bool = False) -> Iterator[Connection]:
        try:
            connection = self._begin(_BEGIN_WRITING if write else _BEGIN_READING)
            try:
                yield _Transaction(connection)
                connection.commit()
            finally:
                self._release(connection)
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0]  # later lines quote rows, positions and all
            if isinstance(error, psycopg.OperationalError):
                raise CatalogUnavailableError(
                    f"{self.location} cannot be reached: {cause}"
                ) from None
            raise CatalogError(f"{self.location} cannot be used: {cause}") from None

    def version(self, db: Connection) -> int | None:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        if db.execute(query, ["callosity_format"]).fetchone() is None:
            return None
        return int(db.execute("SELECT version FROM callosity_format").fetchone()[0])

    def set_version(self, db: Connection, version: int) -> None:
        db.execute("CREATE TABLE callosity_format (version INTEGER NOT NULL)")
        db.execute("INSERT INTO callosity_format VALUES (?)", [version])

    def _begin(self, begin: str) -> psycopg.Connection:
        while True:
            try:
                connection, is_new = self._idle.pop(), False
            except IndexError:
                connection, is_new = psycopg.connect(**self._options, autocommit=True), True
            try:
                connection.execute(begin)
            except psycopg.Error:
                was_dropped = connection.broken  # as when the server has restarted meanwhile
                connection.close()
                if is_new or not was_dropped:
                    raise
            else:
                return connection

    def _release(self, connection: psycopg.Connection) -> None:
        with suppress(psycopg.Error):
            connection.rollback()
            if len(self._idle) < _MOST_IDLE:
                self._idle.append(connection)
                return
        connection.close()


class _Transaction:
    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection
        self._written, self._analyse_at = 0, _ANALYSE_ROWS

    def execute(self, query: str, values: Sequence[Any] = (), /) -> Any:
        cursor = self._connection.execute(query.replace("?", "%s"), values, binary=True)
        if query.startswith("INSERT"):
            self._count(cursor.rowcount)
        return cursor

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        cursor = self._connection.cursor()
        cursor.executemany(query.replace("?", "%s"), rows)
        self._count(cursor.rowcount)

    def _count(self, rows: int) -> None:
        """Plans that were made for small tables would make a large change take quadratic time."""
        self._written += rows
        if self._written >= self._analyse_at:
            self._connection.execute(f"ANALYZE sources, {', '.join(VERSIONED)}")
            self._analyse_at = 2 * self._written


def _close(connections: deque[psycopg.Connection], owner: int) -> None:
    while connections and os.getpid() == owner:  # a forked child leaves its parent's alone
        connections.pop().close()
