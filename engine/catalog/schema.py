"""The catalog's tables, which are the same in SQLite and in PostgreSQL.

A change never overwrites a row. It retires rows and adds others, in one transaction, which is
what lets any change be undone and lets a reader catch up on only what changed.
"""

import numpy as np

from callosity.engine.arrays import Vector
from callosity.engine.catalog.database import Connection, Database
from callosity.engine.errors import CatalogError

FORMAT_VERSION = 2
VERSIONED = ("entries", "individuals", "circumstances")
"""The tables whose rows changes add and retire."""
PAGE_ROWS = 200  # at once in memory, where each may hold a crop of 200 kB

_SINCE_1 = (
    """CREATE TABLE changes (
        id INTEGER PRIMARY KEY,
        time TEXT NOT NULL,
        action TEXT NOT NULL,
        summary TEXT NOT NULL,
        model TEXT NOT NULL,
        individuals TEXT NOT NULL, -- a JSON list of the names that it touched
        undone INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE sources (
        id INTEGER PRIMARY KEY, -- the photo's id
        name TEXT NOT NULL,
        photos INTEGER NOT NULL, -- more than 1 where the vector is a mean
        sha256 TEXT, -- of the photo's file; this and the rest are null for a mean
        head TEXT, -- JSON: x and y of the head's centre in the photo, and d
        crop {blob}, -- JPEG
        crop_window TEXT -- JSON: what the crop shows, in the head frame
    )""",
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        individual TEXT NOT NULL, -- its name
        source INTEGER NOT NULL REFERENCES sources,
        model TEXT NOT NULL,
        added_by INTEGER NOT NULL, -- the id of a change
        retired_by INTEGER,
        vector {blob} NOT NULL -- little-endian float16
    )""",
    "CREATE INDEX sources_by_file ON sources (sha256)",
    "CREATE INDEX entries_by_individual ON entries (individual, retired_by, model, source)",
    "CREATE INDEX entries_by_source ON entries (source)",
    """CREATE VIEW live AS SELECT entries.*, name, photos, sha256, head, crop, crop_window
        FROM entries JOIN sources ON sources.id = source WHERE retired_by IS NULL""",
)
SINCE_2 = (
    """CREATE TABLE individuals (
        id INTEGER PRIMARY KEY,
        lasting_id TEXT NOT NULL,
        name TEXT NOT NULL,
        fate TEXT NOT NULL, -- present, merged or removed; one name has one row that is present
        merged_into TEXT, -- a lasting id
        facts TEXT NOT NULL, -- JSON: sex, birth_year, death, other_names, attributes
        added_by INTEGER NOT NULL,
        retired_by INTEGER
    )""",
    """CREATE TABLE circumstances (
        id INTEGER PRIMARY KEY,
        source INTEGER NOT NULL, -- a photo of which nothing is known has no row
        time TEXT NOT NULL,
        latitude DOUBLE PRECISION,
        longitude DOUBLE PRECISION,
        place TEXT NOT NULL,
        encounter TEXT NOT NULL,
        decision TEXT NOT NULL, -- the key of the review decision that enrolled it
        added_by INTEGER NOT NULL,
        retired_by INTEGER
    )""",
    "CREATE INDEX individuals_by_id ON individuals (lasting_id)",
    "CREATE INDEX individuals_by_name ON individuals (name)",
    "CREATE INDEX circumstances_by_source ON circumstances (source)",
    "CREATE INDEX circumstances_by_decision ON circumstances (decision) WHERE decision <> ''",
)


def create_tables(database: Database, db: Connection) -> None:
    for statement in (*_SINCE_1, *SINCE_2):
        db.execute(statement.format(blob=database.blob))
    database.set_version(db, FORMAT_VERSION)


def checked_version(database: Database, db: Connection) -> int:
    version = database.version(db)
    if version is None:
        raise database.missing()
    if not 1 <= version <= FORMAT_VERSION:
        raise CatalogError(
            f"{database.location} has format version {version}, and this Callosity reads "
            f"up to version {FORMAT_VERSION}: upgrade it"
        )
    return version


def copy_tables(original: Connection, copy: Connection) -> None:
    for table in ("changes", "sources", *VERSIONED):
        page, last = f"SELECT * FROM {table} WHERE id > ? ORDER BY id LIMIT {PAGE_ROWS}", 0
        while rows := original.execute(page, [last]).fetchall():
            copy.executemany(f"INSERT INTO {table} VALUES ({marks(len(rows[0]))})", rows)
            last = rows[-1][0]


def marks(count: int) -> str:
    return ", ".join("?" * count)


def unpacked(vector: bytes) -> Vector:
    return np.frombuffer(vector, "<f2").astype(np.float32)


def packed(vector: Vector) -> bytes:
    return vector.astype("<f2").tobytes()
