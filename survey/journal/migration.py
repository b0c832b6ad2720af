"""Carries a journal of format 1, which knew a photo by its path, into today's format."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from callosity.engine.answers import Quality
from callosity.engine.bundles.bundle import sha256
from callosity.engine.bundles.manifest import Anatomy
from callosity.engine.files import replacing
from callosity.engine.geometry import Box, Size, bounding_box, transform
from callosity.engine.identify.crops import Crop
from callosity.engine.identify.embedding import EmbeddedHead
from callosity.engine.images.metadata import Metadata
from callosity.survey.journal import schema
from callosity.survey.journal.recording import record
from callosity.survey.journal.store import Journal, errors_of
from callosity.survey.results import Finding, Job, Result, Stamp
from callosity.survey.settings import Settings

COPY = "journal-1.sqlite"


def holds_regions(path: Path) -> bool:
    """Whether a journal of format 1 was made by the segment chain."""
    query = "SELECT length(vectors) = 0 FROM results WHERE found != '[]' ORDER BY id DESC"
    with errors_of(path), closing(sqlite3.connect(path)) as db:
        return bool((db.execute(query).fetchone() or [False])[0])


def migrate(out: Path, settings: Settings, anatomy: Anatomy, models: Mapping[str, str]) -> None:
    """The old file stays beside the new one. A kill leaves the old one in force.

    Format 1 names no bundle, only the key of each file's method. `models` gives the model of the
    keys that are known. Other vectors are made anew from their passports when they are needed.
    """
    path = out / schema.FILE
    with errors_of(path), closing(sqlite3.connect(path)) as old:
        old.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # takes in the log that a kill left
    with replacing(out / COPY) as temporary:
        shutil.copyfile(path, temporary)
    with (
        errors_of(path),
        replacing(path) as temporary,
        closing(sqlite3.connect(out / COPY)) as old,
        closing(Journal(temporary)) as journal,
    ):
        journal.db.execute("PRAGMA journal_mode = OFF")  # a kill leaves one file, to be swept up
        with journal.writing() as db:
            journal.save(settings)
            stand_ins: dict[str, dict[bytes, str]] = {}
            for number, name, *stamp, method, crc32 in old.execute("SELECT * FROM files"):
                job = Job(os.fsdecode(name), Stamp(*stamp))
                checksum = _stand_in(old, number, job, crc32, stand_ins)
                for result in _results(old, number, Result(job, checksum=checksum), anatomy):
                    record(journal, result, Path(settings.folder), method, models.get(method, ""))
                db.execute(
                    "UPDATE files SET crc32 = ?, stand_in = checksum WHERE checksum = ?",
                    [crc32, checksum],
                )


def _stand_in(
    old: sqlite3.Connection,
    file: int,
    job: Job,
    crc32: int | None,
    given: dict[str, dict[bytes, str]],
) -> str | None:
    """In place of a SHA-256. CRCs collide in an archive, so copies must have equal results too."""
    if crc32 is None:
        return None
    query = "SELECT time, found FROM results WHERE file = ? ORDER BY frame"
    results = sha256(repr(old.execute(query, [file]).fetchall()).encode()).encode()
    stand_in = f"{schema.STAND_IN}{crc32:08x}-{job.stamp.size}"
    twins = given.setdefault(stand_in, {})
    return twins.setdefault(results, f"{stand_in}-{len(twins)}" if twins else stand_in)


def _results(
    old: sqlite3.Connection, file: int, blank: Result, anatomy: Anatomy
) -> Iterator[Result]:
    for row in old.execute(
        "SELECT id, frame, status, message, time, latitude, longitude, video_s, width, height, "
        "found, vectors FROM results WHERE file = ? ORDER BY frame < 0, frame",
        [file],
    ):
        number, frame, status, message, stamp, latitude, longitude, video_s = row[:8]
        width, height, found, vectors = row[8:]
        pictures = dict(old.execute("SELECT kind, jpeg FROM pictures WHERE result = ?", [number]))
        time = stamp and datetime.fromisoformat(stamp)
        utc_only = bool(time and video_s is not None and time.utcoffset() == timedelta(0))
        size = width and Size(width, height)
        yield replace(
            blank,
            frame=frame,
            status=status,
            message=message,
            metadata=Metadata(time, latitude, longitude, utc_only),
            video_s=video_s,
            size=size,
            orientation=None if video_s is None else 1,
            findings=list(_findings(json.loads(found), vectors, pictures, size, anatomy)),
            scene=pictures.get("scene"),
            frame_checksum=sha256(pictures["frame"]) if "frame" in pictures else None,
            frame_jpeg=pictures.get("frame"),
        )


def _findings(
    found: list[dict[str, Any]],
    vectors: bytes,
    pictures: Mapping[str, bytes],
    size: Size,
    anatomy: Anatomy,
) -> Iterator[Finding]:
    for index, each in enumerate(found):
        if "label" in each:
            yield Finding(Box(*each["box"]), each["score"], label=each["label"], area=each["area"])
            continue
        vector = np.frombuffer(vectors, "<f4").reshape(len(found), -1)[index]
        facts = each["score"], vector, each["clarity"], Quality(each["quality"])
        head = EmbeddedHead(np.array(each["from_head"]), *facts)
        passport = Crop("", (0, 0, 0), pictures[str(index)], anatomy.passport)
        box = bounding_box(transform(head.from_head, anatomy.head.corners()), size)
        yield Finding.of_head(head, passport, box)
