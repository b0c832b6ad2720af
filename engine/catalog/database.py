"""Where a catalog lives. All that differs between SQLite and PostgreSQL is behind `Database`."""

import os
import re
import sqlite3
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol
from urllib.parse import unquote

from callosity.engine.errors import CatalogError, CatalogUnavailableError

APPLICATION_ID = int.from_bytes(b"Call")
LOCK_WAIT_S = 120  # a change of 100,000 photos takes well under this


@dataclass(frozen=True, repr=False)
class Url:
    """A PostgreSQL URL, which prints without its passwords."""

    secret: str

    def __str__(self) -> str:
        address, _, query = re.sub(r"^(\w+://[^:@/]*):.*@", r"\1@", self.secret).partition("?")
        kept = [o for o in query.split("&") if "password" not in unquote(o).lower()]
        return f"{address}?{'&'.join(kept)}".removesuffix("?")

    __repr__ = __str__


type Location = str | os.PathLike[str] | Url


class Connection(Protocol):
    """An open transaction. Its SQL is what both databases understand, with `?` for values."""

    def execute(self, query: str, values: Sequence[Any] = ..., /) -> Any: ...

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


class Database(ABC):
    location: Path | Url
    blob: ClassVar[str]
    """The type of a column of bytes."""
    _commits: ClassVar[Counter[Path | Url]] = Counter()

    @abstractmethod
    def transaction(
        self, *, write: bool = False, create: bool = False
    ) -> AbstractContextManager[Connection]:
        """A reader sees one moment. Writers take turns, and `create` may find nothing there."""

    @abstractmethod
    def version(self, db: Connection) -> int | None:
        """Of the catalog's format, or None where there is nothing yet."""

    @abstractmethod
    def set_version(self, db: Connection, version: int) -> None: ...

    def stamp(self) -> object:
        """What shows another process's change without asking the database, if anything does."""
        return None

    @property
    def commits(self) -> int:
        """How many changes this process has made here, through any object."""
        return self._commits[self.location]

    def count_commit(self) -> None:
        self._commits[self.location] += 1

    def missing(self) -> CatalogError:
        return NoCatalogError(f"there is no catalog at {self.location}")


class NoCatalogError(CatalogError):
    """Nothing is there, so one could be created."""


class Sqlite(Database):
    """Each transaction opens the file anew, so it may be replaced or restored at any time."""

    location: Path
    blob = "BLOB"

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.location, self._file, self._read_only = path, path.absolute(), read_only

    @contextmanager
    def transaction(
        self, *, write: bool = False, create: bool = False
    ) -> Iterator[sqlite3.Connection]:
        if not (create or os.path.isfile(self._file)):
            raise self.missing()
        if write and not create and not os.access(self._file, os.W_OK):
            raise CatalogError(
                f"{self.location} is read-only; callosity catalog backup makes a copy to change"
            )
        # Even a reader opens it writable if it can, to roll back what a killed writer left.
        mode = "rwc" if create else "ro" if self._read_only else "rw"
        uri = f"{self._file.as_uri()}?mode={mode}"
        try:
            if create:
                self._file.parent.mkdir(parents=True, exist_ok=True)
            with closing(
                sqlite3.connect(uri, timeout=LOCK_WAIT_S, isolation_level=None, uri=True)
            ) as db:
                db.execute("PRAGMA temp_store = MEMORY")  # the disk may be read-only
                if write and not create:
                    # Until it commits, a change neither touches the file nor holds readers up.
                    db.execute("PRAGMA cache_spill = OFF")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
                db.execute("COMMIT")
        except (OSError, sqlite3.Error) as error:
            is_busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            kind = CatalogUnavailableError if is_busy else CatalogError
            raise kind(f"{self.location} cannot be used: {error}") from error

    def version(self, db: Connection) -> int | None:
        if db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID:
            return int(db.execute("PRAGMA user_version").fetchone()[0])
        if db.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise CatalogError(f"{self.location} is not a Callosity catalog")
        return None

    def set_version(self, db: Connection, version: int) -> None:
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {version}")

    def stamp(self) -> object:
        try:
            status = self._file.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def locate(location: Location) -> Path | Url:
    """No message here repeats the text, which may hold a password."""
    if isinstance(location, Url):
        return location
    text = os.fspath(location)
    if text.startswith(("postgresql://", "postgres://")):
        # The driver would take a part of such a password for the host, and print it.
        if "@" in text and not re.fullmatch(r"\w+://[^@/?]*@[^@]*", text):
            raise CatalogError("in a catalog's URL, write @, / and ? in a value as %40, %2F, %3F")
        return Url(text)
    if re.search(r"^\s*postgres[\w+]*:|^[a-z][\w+]+://|\bpassword\s*=", text, re.IGNORECASE):
        raise CatalogError("a catalog is a file, or a URL given as text that starts postgresql://")
    return Path(text)
