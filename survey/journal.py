"""The survey's results in one SQLite file. Each is a transaction, so a kill loses no other."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from callosity.engine.errors import CallosityError
from callosity.engine.images.metadata import Metadata
from callosity.survey.results import Job, Result, Stamp

FILE = "journal.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"CalJ")
_SCHEMA = f"""
BEGIN;
CREATE TABLE files (
    id INTEGER PRIMARY KEY, name BLOB UNIQUE NOT NULL, size INTEGER, modified_ns INTEGER,
    changed_ns INTEGER, method TEXT, checksum INTEGER
);
CREATE TABLE results (
    id INTEGER PRIMARY KEY, file INTEGER REFERENCES files ON DELETE CASCADE, frame INTEGER,
    status TEXT, message TEXT, time TEXT, clock_s REAL, latitude REAL, longitude REAL, video_s REAL,
    width INTEGER, height INTEGER, found TEXT, vectors BLOB, UNIQUE (file, frame)
);
CREATE TABLE pictures (
    result INTEGER REFERENCES results ON DELETE CASCADE, kind TEXT, jpeg BLOB, UNIQUE (result, kind)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_ROWS = """
SELECT name, frame, status, message, time, latitude, longitude, video_s, width, height,
    found, vectors
FROM results JOIN files ON files.id = file
WHERE name IN listed AND (width IS NOT NULL OR status != 'ok')
"""


class JournalError(CallosityError):
    """The journal cannot be opened or written."""


class Known(NamedTuple):
    stamp: Stamp
    method: str
    checksum: int | None
    status: str | None
    """None for a video that was not sampled to its end."""


class Journal:
    """It is locked while open, so that two surveys cannot write to one folder."""

    def __init__(self, out: Path) -> None:
        self.path = out / FILE
        out.mkdir(parents=True, exist_ok=True)
        with self._errors():
            self._db = db = sqlite3.connect(self.path, timeout=1)
            try:
                # With an exclusive lock, the log needs no shared memory, which network drives lack.
                db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
                self._check_format()
                db.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
                    "PRAGMA foreign_keys = ON; CREATE TEMP TABLE listed (name BLOB PRIMARY KEY)"
                )
            except BaseException:
                db.close()
                raise

    def close(self) -> None:
        self._db.close()

    def known(self, name: str) -> Known | None:
        row = self._one(
            "SELECT size, modified_ns, changed_ns, method, checksum, status FROM files "
            "LEFT JOIN results ON file = files.id AND frame < 0 WHERE name = ?",
            name,
        )
        return Known(Stamp(*row[:3]), *row[3:]) if row else None

    def done_frames(self, name: str) -> set[int]:
        query = "SELECT frame FROM results JOIN files ON files.id = file WHERE name = ? AND width"
        with self._errors():
            return {frame for (frame,) in self._db.execute(query, [os.fsencode(name)])}

    def restamp(self, name: str, stamp: Stamp) -> None:
        with self._errors(), self._db:
            self._db.execute(
                "UPDATE files SET size = ?, modified_ns = ?, changed_ns = ? WHERE name = ?",
                [*stamp, os.fsencode(name)],
            )

    def record(self, result: Result, method: str) -> None:
        """It replaces whatever came of another version of the file, or of another method."""
        db, time = self._db, result.metadata.time
        file = os.fsencode(result.job.name), *result.job.stamp, method
        with self._errors(), db:
            db.execute(
                "DELETE FROM files WHERE name = ? "
                "AND (size, modified_ns, changed_ns, method) != (?, ?, ?, ?)",
                file,
            )
            db.execute("INSERT OR IGNORE INTO files VALUES (NULL, ?, ?, ?, ?, ?, NULL)", file)
            (number,) = db.execute(
                "UPDATE files SET checksum = ? WHERE name = ? RETURNING id",
                [result.checksum, file[0]],
            ).fetchone()
            db.execute("DELETE FROM results WHERE file = ? AND frame = ?", [number, result.frame])
            row = db.execute(
                "INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    *(number, result.frame, result.status, result.message),
                    *(time and time.isoformat(), time and clock_s(time)),
                    *(result.metadata.latitude, result.metadata.longitude, result.video_s),
                    *(result.size or (None, None)),
                    *(json.dumps(result.found), result.vectors),
                ],
            ).lastrowid
            db.executemany(
                "INSERT INTO pictures VALUES (?, ?, ?)",
                [(row, *p) for p in result.pictures.items()],
            )

    def select(self, names: Iterable[str]) -> int:
        """Make `results` give these files'. Returns how many other files it has results of."""
        with self._errors(), self._db as db:
            db.execute("DELETE FROM listed")
            db.executemany("INSERT INTO listed VALUES (?)", ([os.fsencode(n)] for n in names))
            return int(
                db.execute("SELECT count(*) FROM files WHERE name NOT IN listed").fetchone()[0]
            )

    def results(self, *, by_time: bool = False) -> Iterator[Result]:
        """Without their pictures, and without the ends of videos that were whole."""
        order = f" ORDER BY {'clock_s NULLS LAST, ' * by_time}name, frame < 0, frame"
        with self._errors():
            for row in self._db.execute(_ROWS + order):
                name, frame, status, message, time, *place, video_s, width, height = row[:-2]
                yield Result(
                    Job(os.fsdecode(name), Stamp()),
                    frame,
                    status,
                    message,
                    metadata=Metadata(time and datetime.fromisoformat(time), *place),
                    video_s=video_s,
                    size=width and (width, height),
                    found=json.loads(row[-2]),
                    vectors=row[-1],
                )

    def picture(self, result: Result, kind: str) -> bytes:
        (jpeg,) = self._one(
            "SELECT jpeg FROM pictures JOIN results ON results.id = result "
            "JOIN files ON files.id = file WHERE name = ? AND frame = ? AND kind = ?",
            result.job.name,
            result.frame,
            kind,
        )
        return bytes(jpeg)

    def _one(self, query: str, name: str, *values: object) -> Any:
        with self._errors():
            return self._db.execute(query, [os.fsencode(name), *values]).fetchone()

    def _check_format(self) -> None:
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:
            self._db.executescript(_SCHEMA)
        elif application != _APPLICATION_ID:
            raise JournalError(f"{self.path} is not a survey's journal")
        elif version != FORMAT_VERSION:
            raise JournalError(f"{self.path} has format version {version}: upgrade Callosity")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            problem = {
                "SQLITE_BUSY": "is in use by another survey",
                "SQLITE_FULL": "cannot be written: the disk is full",
            }.get(getattr(error, "sqlite_errorname", ""), f"cannot be used: {error}")
            raise JournalError(f"{self.path} {problem}") from error


def clock_s(time: datetime) -> float:
    """Seconds by the camera's own clock. Most cameras give no offset, so none is applied."""
    return time.replace(tzinfo=UTC).timestamp()
