"""The catalog's file format, and the steps that its changes are made of.

A change never overwrites an entry. It retires entries and adds others, in one transaction, which
is what lets any change be undone and lets a reader catch up on only what changed.
"""

import json
import math
import sqlite3
from datetime import UTC, datetime

import numpy as np

from callosity.engine.arrays import Vector
from callosity.engine.catalog.entries import Change, Entry
from callosity.engine.identify.crops import Crop

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"Call")
_SAME_HEAD = 0.45  # in one file, heads whose centres are closer than this many d are one entry

SCHEMA = (
    """CREATE TABLE changes (
        id INTEGER PRIMARY KEY,
        time TEXT NOT NULL,
        action TEXT NOT NULL,
        summary TEXT NOT NULL,
        model TEXT NOT NULL,
        individuals TEXT NOT NULL, -- a JSON list of the names whose entries changed
        undone INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE sources (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        photos INTEGER NOT NULL, -- more than 1 where the vector is a mean
        sha256 TEXT, -- of the photo's file; this and the rest are null for a mean
        head TEXT, -- JSON: x and y of the head's centre in the photo, and d
        crop BLOB, -- JPEG
        crop_window TEXT -- JSON: what the crop shows, in the head frame
    )""",
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        individual TEXT NOT NULL,
        source INTEGER NOT NULL REFERENCES sources,
        model TEXT NOT NULL,
        added_by INTEGER NOT NULL REFERENCES changes,
        retired_by INTEGER REFERENCES changes,
        vector BLOB NOT NULL -- little-endian float16
    )""",
    "CREATE INDEX sources_by_file ON sources (sha256)",
    "CREATE INDEX entries_by_individual ON entries (individual, retired_by, model, source)",
    "CREATE INDEX entries_by_source ON entries (source)",
    """CREATE VIEW live AS SELECT entries.*, name, photos, sha256, head, crop, crop_window
        FROM entries JOIN sources ON sources.id = source WHERE retired_by IS NULL""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Edit:
    """One change in the making."""

    logged: Change

    def __init__(self, db: sqlite3.Connection, action: str) -> None:
        self.db, self.action, self.summary = db, action, ""
        self.touched: set[str] = set()
        self._number: int = db.execute("SELECT coalesce(max(id), 0) + 1 FROM changes").fetchone()[0]
        self._model_before = live_model(db)

    def insert(self, individual: str, source: int, model: str, vector: bytes) -> None:
        self.db.execute(
            "INSERT INTO entries (individual, source, model, vector, added_by) "
            "VALUES (?, ?, ?, ?, ?)",
            [individual, source, model, vector, self._number],
        )
        self.touched.add(individual)

    def retire(self, condition: str, *values: object) -> list[tuple[str, int, str, bytes]]:
        """Retire the live entries that meet the condition, and return them."""
        query = f"SELECT id, individual, source, model, vector FROM live WHERE {condition}"  # noqa: S608
        rows = self.db.execute(query, values).fetchall()
        self.db.executemany(
            "UPDATE entries SET retired_by = ? WHERE id = ?",
            [(self._number, row[0]) for row in rows],
        )
        self.touched.update(row[1] for row in rows)
        return [row[1:] for row in rows]

    def move(self, old: str, new: str) -> None:
        for _, source, model, vector in self.retire("individual = ?", old):
            self.insert(new, source, model, vector)

    def log(self) -> None:
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        row = (
            self._number,
            now,
            self.action,
            self.summary,
            live_model(self.db) or self._model_before,
        )
        self.db.execute(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, 0)",
            [*row, json.dumps(sorted(self.touched))],
        )
        self.logged = Change(*row, undone=False)


def unpacked(vector: bytes) -> Vector:
    return np.frombuffer(vector, "<f2").astype(np.float32)


def packed(vector: Vector) -> bytes:
    return vector.astype("<f2").tobytes()


def has_individual(db: sqlite3.Connection, individual: str) -> bool:
    return (
        db.execute("SELECT 1 FROM live WHERE individual = ?", [individual]).fetchone() is not None
    )


def live_model(db: sqlite3.Connection, other_than: str | None = None) -> str:
    """The model of the live entries, which all share one; empty when there are none."""
    query = "SELECT model FROM entries WHERE retired_by IS NULL AND model IS NOT ? ORDER BY id DESC"
    row = db.execute(query, [other_than]).fetchone()
    return "" if row is None else str(row[0])


def holder_of(db: sqlite3.Connection, crop: Crop | None) -> str | None:
    if crop is not None:
        for individual, head in db.execute(
            "SELECT individual, head FROM live WHERE sha256 = ?", [crop.sha256]
        ):
            if math.dist(json.loads(head)[:2], crop.head[:2]) < _SAME_HEAD * crop.head[2]:
                return str(individual)
    return None


def store_source(db: sqlite3.Connection, entry: Entry) -> int:
    crop = entry.crop
    details = (
        [crop.sha256, json.dumps(crop.head), crop.jpeg, json.dumps(crop.window)]
        if crop
        else [None] * 4
    )
    cursor = db.execute(
        "INSERT INTO sources VALUES (NULL, ?, ?, ?, ?, ?, ?)", [entry.name, entry.photos, *details]
    )
    return cursor.lastrowid or 0
