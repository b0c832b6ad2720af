"""What the journal holds, as it is read back."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

import numpy as np

from callosity.engine.answers import Quality
from callosity.engine.errors import UsageError
from callosity.engine.files import printable
from callosity.engine.geometry import Box, Size
from callosity.survey.journal.store import Journal
from callosity.survey.results import WHOLE, Finding


class Verdict(StrEnum):
    MATCH = "match"
    NEW = "new"
    UNUSABLE = "unusable"


@dataclass(frozen=True)
class Photo:
    """A photo, a video's frame, or a file that failed."""

    id: int
    name: str
    """Under the folder that was surveyed when it was last seen."""
    path: str
    """Where it was last seen. `Logbook.original` checks that it is still there."""
    checksum: str | None
    """The SHA-256 of the file, or of the frame as a JPEG. See `schema.STAND_IN`."""
    status: str
    message: str
    time: datetime | None
    latitude: float | None
    longitude: float | None
    video_s: float | None
    size: Size | None
    orientation: int | None


@dataclass(frozen=True)
class Decision:
    id: int
    token: str
    verdict: Verdict
    individual: str | None
    """Its name now. None if the photo is unusable, or if the catalog has removed the individual."""
    individual_id: str
    author: str
    time: str
    catalog: str
    unversioned: bool
    notes: dict[str, str]


@dataclass(frozen=True, eq=False)
class Sighting:
    """One animal in one photo."""

    id: int
    photo: Photo
    encounter: int
    """0 until it is grouped."""
    finding: Finding
    finding_id: int
    decision: Decision | None
    enrolled: str | None
    """The key that a catalog took it under. None once it has changed."""
    enrolled_checksum: str | None
    """What that catalog knows its photo by."""

    @property
    def individual(self) -> str | None:
        """As a person confirmed it."""
        return self.decision.individual if self.decision else None


@dataclass(frozen=True)
class EncounterRow:
    """An encounter in a list. Its guess is as of the last report, or its last change."""

    number: int
    version: int
    frames: int
    sighting: int
    """The one that is shown. The photo, box, quality and decision are its."""
    photo: Photo
    box: Box
    quality: Quality
    decision: Decision | None
    guess: str | None
    guess_probability: float | None
    unknown_probability: float
    watched: tuple[str, ...]
    unknown_group: int | None
    names: tuple[str, ...]
    """Of the files of all its frames."""


LIVE = "NOT forgotten AND grouped"
"""The condition on the sightings that encounters and tables show."""
BY_TIME = (
    "photos.time IS NULL, iif(photos.time IS NULL, 0, clock_s), places.name, files.id, video_ms"
)
PHOTOS = "photos JOIN files ON files.id = photos.file JOIN places ON places.id = files.place"
SIGHTINGS = (
    f"{PHOTOS} JOIN sightings ON sightings.photo = photos.id "
    "JOIN findings ON findings.id = sightings.finding "
    "LEFT JOIN decisions ON decisions.id = sightings.decision"
)
PHOTO_COLUMNS = (
    "photos.id, places.name, path, coalesce(frame_checksum, checksum), status, message, "
    "photos.time, latitude, longitude, video_ms, photos.width, photos.height, orientation"
)
_DECISION_COLUMNS = (
    "decisions.id, token, verdict, decisions.name, individual_id, author, decisions.time, "
    "catalog, unversioned, notes"
)
_BOX_COLUMNS = "x, y, findings.width, findings.height"
_PHOTO, _DECISION, _REST = slice(13), slice(13, 23), slice(23, None)


def photos(journal: Journal, condition: str, *values: object) -> Iterator[Photo]:
    query = f"SELECT {PHOTO_COLUMNS} FROM {PHOTOS} WHERE {condition}"
    return map(as_photo, journal.rows(query, *values))


def sightings(journal: Journal, model: str, condition: str, *values: object) -> list[Sighting]:
    """In order of time. Only the embeddings that `model` made are given, as no others compare."""
    query = (
        f"SELECT {PHOTO_COLUMNS}, {_DECISION_COLUMNS}, sightings.id, "
        f"iif(grouped, encounter, 0), finding, enrolled, enrolled_checksum, {_BOX_COLUMNS}, "
        "score, quality, label, area, "
        f"from_head, clarity, iif(model = ?, vector, NULL) FROM {SIGHTINGS} "
        f"WHERE {condition} ORDER BY {BY_TIME}, sightings.id"
    )
    return [_sighting(row) for row in journal.rows(query, model, *values)]


def sighting(journal: Journal, model: str, number: int) -> Sighting:
    for found in sightings(journal, model, "sightings.id = ?", number):
        return found
    raise UsageError(f"there is no sighting {number}")


def encounter_rows(journal: Journal) -> Iterator[EncounterRow]:
    names: defaultdict[int, list[str]] = defaultdict(list)
    for number, name in journal.rows(
        f"SELECT DISTINCT encounter, name FROM {PHOTOS} JOIN sightings ON photo = photos.id "
        f"WHERE {LIVE} AND finding"
    ):
        names[number].append(printable(os.fsdecode(name)))
    for row in journal.rows(
        f"SELECT {PHOTO_COLUMNS}, {_DECISION_COLUMNS}, number, version, frames, shown, "
        f"{_BOX_COLUMNS}, quality, guess, guess_probability, unknown_probability, watched, "
        f"unknown_group FROM {SIGHTINGS} JOIN encounters ON shown = sightings.id ORDER BY number"
    ):
        number, version, frames, shown, *box, quality, guess, share, unknown, watched, group = row[
            _REST
        ]
        yield EncounterRow(
            *(number, version, frames, shown),
            photo=as_photo(row[_PHOTO]),
            box=Box(*box),
            quality=Quality(quality),
            decision=_decision(row[_DECISION]),
            guess=guess,
            guess_probability=share,
            unknown_probability=unknown,
            watched=tuple(watched.splitlines()),
            unknown_group=group,
            names=tuple(names[number]),
        )


def as_photo(row: Sequence[Any]) -> Photo:
    """From `PHOTO_COLUMNS`."""
    number, name, path, checksum, status, message, time = row[:7]
    latitude, longitude, video_ms, width, height, orientation = row[7:]
    return Photo(
        *(number, printable(os.fsdecode(name)), os.fsdecode(path)),
        *(checksum, status, message),
        time=time and datetime.fromisoformat(time),
        latitude=latitude,
        longitude=longitude,
        video_s=None if video_ms == WHOLE else video_ms / 1000,
        size=width and Size(width, height),
        orientation=orientation,
    )


def _decision(row: Sequence[Any]) -> Decision | None:
    number, token, verdict, name, individual_id, author, time, catalog, unversioned, notes = row
    if number is None:
        return None
    facts = name, individual_id, author, time, catalog
    return Decision(number, token, Verdict(verdict), *facts, bool(unversioned), json.loads(notes))


def _sighting(row: Sequence[Any]) -> Sighting:
    number, encounter, finding_id, enrolled, checksum, *box = row[_REST][:9]
    score, quality, label, area, from_head, clarity, vector = row[_REST][9:]
    finding = Finding(
        *(Box(*box), score, Quality(quality), label, area),
        from_head=from_head and np.frombuffer(from_head, "<f8").reshape(3, 3),
        clarity=clarity,
        embedding=vector and np.frombuffer(vector, "<f4"),
    )
    photo, decision = as_photo(row[_PHOTO]), _decision(row[_DECISION])
    return Sighting(number, photo, encounter, finding, finding_id, decision, enrolled, checksum)
