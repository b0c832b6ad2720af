"""Questions about a catalog's photos, for readers and for changes alike."""

import json
import math
from collections.abc import Sequence

from callosity.engine.catalog.database import Connection
from callosity.engine.catalog.entries import Circumstances, Photo
from callosity.engine.geometry import Window
from callosity.engine.identify.crops import Crop

CROP_COLUMNS = "sha256, head, crop, crop_window"
_SAME_HEAD = 0.45  # in one file, heads whose centres are closer than this many d are one entry


def live_model(db: Connection) -> str:
    """The model of the live entries, which all share one; empty when there are none."""
    query = "SELECT model FROM entries WHERE retired_by IS NULL ORDER BY id DESC LIMIT 1"
    row = db.execute(query).fetchone()
    return "" if row is None else str(row[0])


def has_had(db: Connection, model: str) -> bool:
    query = "SELECT 1 FROM entries WHERE model = ? LIMIT 1"
    return db.execute(query, [model]).fetchone() is not None


def last_id(db: Connection, table: str) -> int:
    return int(db.execute(f"SELECT coalesce(max(id), 0) FROM {table}").fetchone()[0])


def photos_where(db: Connection, condition: str = "TRUE", *values: object) -> list[Photo]:
    """In the order of their enrolment."""
    rows = db.execute(
        f"""SELECT live.source, live.name, individual, lasting_id, photos, sha256,
            decision, time, latitude, longitude, place, encounter
        FROM live
        JOIN individuals i ON i.name = individual AND fate = 'present' AND i.retired_by IS NULL
        LEFT JOIN circumstances c ON c.source = live.source AND c.retired_by IS NULL
        WHERE {condition} ORDER BY live.source""",
        values,
    )
    return [
        Photo(*row[:6]) if row[6] is None else Photo(*row[:6], Circumstances(*row[7:]), row[6])  # type: ignore[call-arg]
        for row in rows
    ]


def holding(db: Connection, crop: Crop) -> Photo | None:
    """The live entry of the same head in the same file."""
    heads = db.execute("SELECT source, head FROM live WHERE sha256 = ?", [crop.sha256]).fetchall()
    for source, head in heads:
        if math.dist(json.loads(head)[:2], crop.head[:2]) < _SAME_HEAD * crop.head[2]:
            return photos_where(db, "live.source = ?", source)[0]
    return None


def crop_of(db: Connection, photo: int) -> Crop | None:
    row = db.execute(f"SELECT {CROP_COLUMNS} FROM sources WHERE id = ?", [photo]).fetchone()
    return None if row is None else stored_crop(*row)


def stored_crop(checksum: str, head: str, jpeg: bytes | None, window: str) -> Crop | None:
    if jpeg is None:
        return None
    return Crop(checksum, tuple(json.loads(head)), jpeg, Window(*json.loads(window)))


def listed_names(photos: Sequence[Photo]) -> dict[str, Photo]:
    """One individual's photos, each under a name of its own: a repeated path gets its `#id`."""
    listed: dict[str, Photo] = {}
    for photo in photos:
        listed[f"{photo.name}#{photo.id}" if photo.name in listed else photo.name] = photo
    return listed
