"""The journal's file format.

A file is its content, and a place is where that content has been seen. A sighting points at its
finding, its encounter and its decision. A person's act only moves those pointers, and notes where
they were, which is what lets it be undone.
"""

FILE = "journal.sqlite"
FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"CalJ")
STAND_IN = "crc32-"
"""Starts what stands for the SHA-256 of a file of format 1, until the file is met again."""

SCHEMA = (
    """CREATE TABLE survey (
        revision INTEGER NOT NULL, -- goes up with every change
        settings TEXT NOT NULL, -- JSON
        gap_s REAL NOT NULL -- that the encounters were grouped with
    )""",
    """CREATE TABLE files (
        id INTEGER PRIMARY KEY,
        checksum TEXT UNIQUE, -- SHA-256, or else the stand-in; null if it could not be read
        size INTEGER NOT NULL,
        crc32 INTEGER, -- until the SHA-256 of a file of format 1 is known
        stand_in TEXT, -- what such a file was called in exports meanwhile
        tail INTEGER, -- a video's, by which it is known again after it has grown
        place INTEGER, -- the one that it goes by
        clock_shift_s REAL NOT NULL DEFAULT 0,
        zone TEXT,
        forgotten INTEGER NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE places (
        id INTEGER PRIMARY KEY,
        file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
        path BLOB NOT NULL,
        name BLOB NOT NULL, -- under the folder that was surveyed
        size INTEGER NOT NULL,
        modified_ns INTEGER NOT NULL,
        changed_ns INTEGER NOT NULL,
        listed INTEGER NOT NULL, -- whether the latest survey found it there
        UNIQUE (file, path, name)
    )""",
    """CREATE TABLE photos ( -- also each frame of a video, and its end
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
        video_ms INTEGER NOT NULL, -- -1 for a whole file
        frame INTEGER NOT NULL,
        frame_checksum TEXT,
        method TEXT NOT NULL,
        status TEXT NOT NULL,
        message TEXT NOT NULL,
        width INTEGER,
        height INTEGER,
        orientation INTEGER,
        camera_time TEXT, -- as the file gives it
        utc_only INTEGER NOT NULL DEFAULT 0,
        time TEXT, -- corrected, and local where that is known
        clock_s REAL, -- for grouping: since 1970, or since the start of a video with no date
        latitude REAL,
        longitude REAL,
        tracked INTEGER NOT NULL DEFAULT 0, -- whether the position comes from a track
        UNIQUE (file, video_ms)
    )""",
    """CREATE TABLE pictures (
        photo INTEGER NOT NULL REFERENCES photos ON DELETE CASCADE,
        kind TEXT NOT NULL, -- scene or frame
        jpeg BLOB NOT NULL,
        UNIQUE (photo, kind)
    )""",
    """CREATE TABLE sightings (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        photo INTEGER NOT NULL REFERENCES photos ON DELETE CASCADE,
        finding INTEGER, -- null once the act that added it is undone
        encounter INTEGER,
        decision INTEGER,
        grouped INTEGER NOT NULL DEFAULT 0, -- if not, `encounter` is only where it was before
        reviewed INTEGER NOT NULL DEFAULT 0, -- then no later model moves or drops it
        enrolled TEXT, -- the key that a catalog took it under; null once it has changed
        enrolled_checksum TEXT -- what that catalog knows the photo by
    )""",
    """CREATE TABLE findings (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        sighting INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
        x INTEGER NOT NULL,
        y INTEGER NOT NULL,
        width INTEGER NOT NULL,
        height INTEGER NOT NULL,
        score REAL NOT NULL,
        quality TEXT NOT NULL,
        label TEXT NOT NULL,
        area INTEGER NOT NULL,
        from_head BLOB, -- 3 x 3 little-endian float64
        clarity REAL NOT NULL,
        model TEXT NOT NULL, -- that made the vector
        vector BLOB -- little-endian float32
    )""",
    """CREATE TABLE crops (
        finding INTEGER PRIMARY KEY REFERENCES findings ON DELETE CASCADE,
        crop_window TEXT NOT NULL, -- JSON: what it shows, in the head frame
        jpeg BLOB NOT NULL
    )""",
    """CREATE TABLE encounters (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        version INTEGER NOT NULL DEFAULT 0, -- the act that left it as it is
        summed_up INTEGER NOT NULL DEFAULT 0, -- whether the columns below are current
        shown INTEGER, -- a sighting; null if it has none
        frames INTEGER,
        guess TEXT,
        guess_probability REAL,
        unknown_probability REAL,
        watched TEXT, -- names, one a line
        unknown_group INTEGER
    )""",
    """CREATE TABLE acts (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        time TEXT NOT NULL,
        author TEXT NOT NULL,
        action TEXT NOT NULL,
        pointers TEXT NOT NULL, -- JSON: each sighting's, before
        versions TEXT NOT NULL -- JSON: each encounter's, before and after
    )""",
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        sighting INTEGER NOT NULL REFERENCES sightings,
        token TEXT UNIQUE NOT NULL, -- names it in catalogs and in decisions.csv
        verdict TEXT NOT NULL,
        given_name TEXT NOT NULL,
        individual_id TEXT NOT NULL, -- the catalog's lasting one; empty until it is known
        name TEXT, -- the individual's, when a catalog last told; null if it was removed
        author TEXT NOT NULL,
        time TEXT NOT NULL,
        catalog TEXT NOT NULL, -- where it is meant to be enrolled; empty for any
        unversioned INTEGER NOT NULL, -- it came from a row that bore no version
        notes TEXT NOT NULL -- JSON: that row's further cells
    )""",
    "CREATE INDEX files_by_size ON files (size)",
    "CREATE INDEX files_by_stand_in ON files (stand_in) WHERE stand_in IS NOT NULL",
    "CREATE INDEX places_by_path ON places (path)",
    "CREATE INDEX places_by_name ON places (name)",
    "CREATE INDEX frames_by_checksum ON photos (frame_checksum) WHERE frame_checksum IS NOT NULL",
    "CREATE INDEX sightings_by_photo ON sightings (photo)",
    "CREATE INDEX sightings_by_encounter ON sightings (encounter)",
    "CREATE INDEX findings_by_sighting ON findings (sighting)",
    "CREATE INDEX decisions_by_sighting ON decisions (sighting)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
