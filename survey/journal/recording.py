"""Writes a result into the journal, keeping all that people have done with its photo."""

import json
import os
import sqlite3
from pathlib import Path

from callosity.survey.journal import places
from callosity.survey.journal.store import Journal
from callosity.survey.results import OK, WHOLE, Finding, Result, same_animals, video_ms


def record(journal: Journal, result: Result, folder: Path, method: str, model: str) -> None:
    """`method` is the key of how it was made, and `model` the maker of its embeddings."""
    with journal.writing() as db:
        file = _file(db, result, folder / result.job.name)
        moment = video_ms(result.video_s)
        before = db.execute(
            "SELECT id, width, height, method = ? AND status = ?, "
            "EXISTS (SELECT 1 FROM sightings WHERE photo = photos.id AND reviewed) "
            "FROM photos WHERE file = ? AND video_ms = ?",
            [method, OK, file, moment],
        ).fetchone()
        _, *size, is_done, is_reviewed = before or (None, None, None, False, False)
        if is_done and result.size:  # a copy, or a job that a cluster did twice
            return
        (photo,) = db.execute(
            "INSERT INTO photos (file, video_ms, frame, method, status, message) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE "
            "SET frame = ?3, method = ?4, status = ?5, message = ?6 RETURNING id",
            [file, moment, result.frame, method, result.status, result.message],
        ).fetchone()
        if result.size or not before:
            _note_metadata(db, photo, result)
        # Decisions are in the pixels of the frame that was reviewed, so that frame stays.
        if result.size and not is_reviewed:
            _note_pixels(db, photo, result)
        if result.size and (not is_reviewed or result.size == tuple(size)):
            _note_findings(db, photo, result, model)
        if result.frame == WHOLE:
            _drop_frames_not_sampled(db, file, result, method)


def add_finding(db: sqlite3.Connection, sighting: int, finding: Finding, model: str) -> int:
    from_head, embedding = finding.from_head, finding.embedding
    (number,) = db.execute(
        "INSERT INTO findings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        [
            *(sighting, *finding.box, finding.score, finding.quality, finding.label, finding.area),
            None if from_head is None else from_head.astype("<f8").tobytes(),
            *(finding.clarity, model),
            None if embedding is None else embedding.astype("<f4").tobytes(),
        ],
    ).fetchone()
    if crop := finding.crop:
        db.execute(
            "INSERT INTO crops VALUES (?, ?, ?)", [number, json.dumps(crop.window), crop.jpeg]
        )
    return int(number)


def add_sighting(db: sqlite3.Connection, photo: int) -> int:
    query = "INSERT INTO sightings (photo) VALUES (?) RETURNING id"
    return int(db.execute(query, [photo]).fetchone()[0])


def add_pictures(
    db: sqlite3.Connection, photo: int, scene: bytes | None, frame: bytes | None
) -> None:
    rows = [(photo, kind, jpeg) for kind, jpeg in (("scene", scene), ("frame", frame)) if jpeg]
    db.executemany("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?)", rows)


def _file(db: sqlite3.Connection, result: Result, path: Path) -> int:
    job = result.job
    row = db.execute(
        "SELECT id, EXISTS (SELECT 1 FROM places WHERE file = files.id AND listed "
        "AND (path, name, size, modified_ns, changed_ns) = (?, ?, ?, ?, ?)) "
        "FROM files WHERE checksum = ?",
        [os.fsencode(path), os.fsencode(job.name), *job.stamp, result.checksum],
    ).fetchone()
    file, is_placed = (
        row
        or db.execute(
            "INSERT INTO files (checksum, size, tail) VALUES (?, ?, ?) RETURNING id, 0",
            [result.checksum, job.stamp.size, result.tail],
        ).fetchone()
    )
    if not is_placed:
        places.add(db, file, path, job)
    return int(file)


def _note_metadata(db: sqlite3.Connection, photo: int, result: Result) -> None:
    """A position from a track, or from a sidecar that is gone, stays if the file has none."""
    facts = result.metadata
    db.execute(
        "UPDATE photos SET camera_time = ?1, time = coalesce(time, ?1), utc_only = ?2, "
        "latitude = coalesce(?3, latitude), longitude = coalesce(?4, longitude), "
        "tracked = tracked AND ?3 IS NULL WHERE id = ?5",
        [
            facts.time and facts.time.isoformat(),
            facts.utc_only,
            *(facts.latitude, facts.longitude, photo),
        ],
    )


def _note_pixels(db: sqlite3.Connection, photo: int, result: Result) -> None:
    db.execute(
        "UPDATE photos SET width = ?, height = ?, orientation = ?, frame_checksum = ? WHERE id = ?",
        [*(result.size or ()), result.orientation, result.frame_checksum, photo],
    )
    db.execute("DELETE FROM pictures WHERE photo = ?", [photo])
    add_pictures(db, photo, result.scene, result.frame_jpeg)


def _note_findings(db: sqlite3.Connection, photo: int, result: Result, model: str) -> None:
    """An animal that is found again stays the same sighting. A reviewed one stays as it is."""
    old = db.execute(
        "SELECT sightings.id, reviewed, encounter, from_head IS NULL, x, y, width, height "
        "FROM sightings JOIN findings ON findings.id = finding WHERE photo = ?",
        [photo],
    ).fetchall()
    pairs = same_animals([row[4:] for row in old], [finding.box for finding in result.findings])
    for index, finding in enumerate(result.findings):
        if index in pairs:
            sighting, is_reviewed, _, is_region = old[pairs[index]][:4]
            if not is_reviewed:
                db.execute("DELETE FROM findings WHERE sighting = ?", [sighting])
            elif not is_region or finding.from_head is None:  # only a head says more than a region
                continue
        else:
            sighting = add_sighting(db, photo)
        number = add_finding(db, sighting, finding, model)
        db.execute("UPDATE sightings SET finding = ? WHERE id = ?", [number, sighting])
    for index, (sighting, is_reviewed, encounter, *_) in enumerate(old):
        db.execute("UPDATE encounters SET summed_up = 0 WHERE number = ?", [encounter])
        if not is_reviewed and index not in pairs.values():
            db.execute("DELETE FROM sightings WHERE id = ?", [sighting])


def _drop_frames_not_sampled(db: sqlite3.Connection, file: int, end: Result, method: str) -> None:
    """Those of an earlier rate. If the video failed, they may be all that there is of its end."""
    if end.status == OK and end.size is None:
        places.mark_encounters(db, file)
        db.execute(
            "DELETE FROM photos WHERE file = ? AND method != ? AND NOT EXISTS "
            "(SELECT 1 FROM sightings WHERE photo = photos.id AND reviewed)",
            [file, method],
        )
