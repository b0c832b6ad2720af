"""Which content lies at which path, now and before."""

import os
import sqlite3
from collections.abc import Collection, Iterator
from pathlib import Path

from callosity.survey.journal.schema import STAND_IN
from callosity.survey.journal.store import Journal
from callosity.survey.results import OK, PASSING, WHOLE, Checksums, Job, Stamp, checksums, tail_of

_HAS_SIGHTINGS = (
    "EXISTS (SELECT 1 FROM photos JOIN sightings ON photo = photos.id WHERE file = files.id)"
)
_IS_WHOLE = (
    f"EXISTS (SELECT 1 FROM photos WHERE file = files.id AND frame = {WHOLE} AND status = '{OK}')"
)


def at(journal: Journal, path: Path, job: Job) -> tuple[int, bool] | None:
    """The file that had this stamp at this path, and whether it is listed under the job's name."""
    row = journal.row(
        "SELECT file, listed AND name = ? AS is_listed FROM places JOIN files ON files.id = file "
        "WHERE path = ? AND (places.size, modified_ns, changed_ns) = (?, ?, ?) AND crc32 IS NULL "
        "ORDER BY is_listed DESC, places.id DESC",
        *(os.fsencode(job.name), os.fsencode(path), *job.stamp),
    )
    return row and (row[0], bool(row[1]))


def by_content(journal: Journal, path: Path, size: int) -> int | None:
    """The file with this one's content. It is read only if the journal may have it."""
    if journal.row("SELECT 1 FROM files WHERE size = ? AND checksum IS NOT NULL", size) and (
        sums := checksums(path)
    ):
        known = journal.row("SELECT id FROM files WHERE checksum = ?", sums.sha256)
        if file := known[0] if known else _of_format_1(journal, path, size, sums):
            return file
    return _grown(journal, path, size)


def _of_format_1(journal: Journal, path: Path, size: int, sums: Checksums) -> int | None:
    """Such a file is known by its CRC-32 until it is met again."""
    row = journal.row(
        "SELECT file FROM files JOIN places ON files.id = file "
        "WHERE files.size = ? AND crc32 = ? ORDER BY path = ? DESC",
        *(size, sums.crc32, os.fsencode(path)),
    )
    if row is None:
        return None
    with journal.writing() as db:
        query = "UPDATE OR IGNORE files SET checksum = ?, crc32 = NULL WHERE id = ?"
        db.execute(query, [sums.sha256, row[0]])
    return int(row[0])


def _grown(journal: Journal, path: Path, size: int) -> int | None:
    """A video that was read while it was being written goes on as the same file."""
    row = journal.row(
        "SELECT file, files.size, tail FROM places JOIN files ON files.id = file "
        "WHERE path = ? AND files.size < ? AND tail IS NOT NULL ORDER BY places.id DESC",
        *(os.fsencode(path), size),
    )
    if not (row and tail_of(path, row[1]) == row[2] and (sums := checksums(path))):
        return None
    with journal.writing() as db:
        db.execute(
            "UPDATE OR IGNORE files SET checksum = ?, size = ?, tail = ? WHERE id = ?",
            [sums.sha256, size, tail_of(path, size), row[0]],
        )
        db.execute("DELETE FROM photos WHERE file = ? AND frame = ?", [row[0], WHOLE])
    return int(row[0])


def add(db: sqlite3.Connection, file: int, path: Path, job: Job) -> None:
    """Notes that the file is at this path now. What was there before stays in the journal."""
    where, name = os.fsencode(path), os.fsencode(job.name)
    before = db.execute("UPDATE places SET listed = 0 WHERE path = ? RETURNING file", [where])
    others = {other for (other,) in before} - {file}
    db.execute(
        "INSERT INTO places VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, 1) ON CONFLICT DO UPDATE "
        "SET size = ?4, modified_ns = ?5, changed_ns = ?6, listed = 1",
        [file, where, name, *job.stamp],
    )
    db.execute("UPDATE files SET forgotten = 0 WHERE id = ?", [file])
    _choose_place(db, file)
    mark_encounters(db, file)
    for other in others:
        if not _choose_place(db, other):  # a broken file that was mended is no longer news
            db.execute(
                f"DELETE FROM files WHERE id = ? AND NOT {_IS_WHOLE} AND NOT {_HAS_SIGHTINGS}",
                [other],
            )


def unlist_others(journal: Journal, folder: Path, names: Collection[str]) -> None:
    """Notes that all but these files of this folder are out of sight."""
    here = {(os.fsencode(folder / name), os.fsencode(name)) for name in names}
    listed = journal.rows("SELECT id, file, path, name FROM places WHERE listed")
    gone = [(place, file) for place, file, path, name in listed if (path, name) not in here]
    with journal.writing() as db:
        for place, file in gone:
            db.execute("UPDATE places SET listed = 0 WHERE id = ?", [place])
            if not _choose_place(db, file):
                db.execute("DELETE FROM files WHERE id = ? AND checksum IS NULL", [file])


def forget_unlisted(journal: Journal) -> None:
    """They leave the tables. Their decisions stay, and are back if the photo ever is."""
    with journal.writing() as db:
        unlisted = "id NOT IN (SELECT file FROM places WHERE listed) AND NOT forgotten"
        query = f"UPDATE files SET forgotten = 1 WHERE {unlisted} RETURNING id"
        for (file,) in db.execute(query).fetchall():
            mark_encounters(db, file)


def done_frames(journal: Journal, file: int, method: str) -> Collection[int] | None:
    """None if nothing is left to do for this file."""
    rows = journal.rows(
        "SELECT frame, status FROM photos WHERE file = ? AND method = ?", file, method
    )
    statuses = dict(rows)
    done = {frame for frame, status in statuses.items() if status not in PASSING}
    return None if WHOLE in done and len(done) == len(statuses) else done - {WHOLE}


def find(journal: Journal, photo: int, out: Path) -> Path | None:
    """Where the photo's file is now, of all the places that it has had."""
    before = journal.settings().out
    for where, stamp, file, checksum in list(_places_of(journal, photo)):
        # The results may have moved together with the photos, as on a disk that is mounted anew.
        for path in (Path(where), out / os.path.relpath(where, before or out)):
            if (now := Stamp.of(path)).size != stamp.size:
                continue
            if now == stamp and not checksum.startswith(STAND_IN):
                return path
            if (sums := checksums(path)) and (
                sums.sha256 == checksum or _of_format_1(journal, path, now.size, sums) == file
            ):
                return path
    return None


def _places_of(journal: Journal, photo: int) -> Iterator[tuple[str, Stamp, int, str]]:
    for path, file, checksum, *stamp in journal.rows(
        "SELECT path, files.id, checksum, places.size, modified_ns, changed_ns FROM places "
        "JOIN files ON files.id = places.file JOIN photos ON photos.file = files.id "
        "WHERE photos.id = ? AND checksum IS NOT NULL ORDER BY listed DESC, places.id DESC",
        photo,
    ):
        yield os.fsdecode(path), Stamp(*stamp), file, checksum


def _choose_place(db: sqlite3.Connection, file: int) -> bool:
    """A file goes by the first of its listed names, or keeps its last. Says if it is listed."""
    query = "SELECT id FROM places WHERE file = ? AND listed ORDER BY name"
    if row := db.execute(query, [file]).fetchone():
        db.execute("UPDATE files SET place = ? WHERE id = ?", [row[0], file])
    return row is not None


def mark_encounters(db: sqlite3.Connection, file: int) -> None:
    db.execute(
        "UPDATE encounters SET summed_up = 0 WHERE number IN "
        "(SELECT encounter FROM photos JOIN sightings ON photo = photos.id WHERE file = ?)",
        [file],
    )
