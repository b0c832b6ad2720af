"""The rows of a survey's tables. A name comes from a person alone, and a guess from the engine."""

import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from callosity.engine.answers import Ranking
from callosity.engine.files import printable
from callosity.survey.decisions.sheet import verdict_text
from callosity.survey.encounters import Encounter, guess_of
from callosity.survey.journal.records import PHOTO_COLUMNS, Decision, Photo, Sighting, as_photo
from callosity.survey.logbook import IN_TABLES, Logbook
from callosity.survey.results import OK
from callosity.survey.tables import Cells

_WHEN = ["time", "latitude", "longitude", "video_s"]
_GUESS = ["guess", "guess_probability", "unknown_probability"]
_VERDICT = ["decision", "confirmed_individual"]
PHOTOS = ["photo", "status", "animals", *_WHEN, "message", "sha256", "in_folder", "copy_of"]
SIGHTINGS = [
    *("photo", "encounter", *_VERDICT, *_GUESS, *_WHEN),
    *("label", "score", "quality", "x", "y", "width", "height", "sha256"),
]
ENCOUNTERS = [
    *("encounter", *_VERDICT, *_GUESS, "watched", "unknown_group", "frames"),
    *("photo", *_WHEN, "sha256", "author", "decided"),
]


def photo_rows(book: Logbook) -> Iterator[Cells]:
    """One for each file in the folder, and for each photo that no longer is."""
    for *row, is_listed, first_name, animals in book.journal.rows(
        f"SELECT {PHOTO_COLUMNS}, places.listed, iif(places.id = first.id, NULL, first.name), "
        "(SELECT count(finding) FROM sightings WHERE photo = photos.id) "
        "FROM photos JOIN files ON files.id = photos.file "
        "JOIN (SELECT id, name FROM places) AS first ON first.id = files.place "
        "JOIN places ON places.file = files.id AND (places.listed OR places.id = first.id) "
        f"WHERE {IN_TABLES} ORDER BY places.name, files.id, video_ms < 0, video_ms"
    ):
        photo = as_photo(row)
        yield _when(photo) | {
            "status": photo.status,
            "animals": animals if photo.status == OK else None,
            "message": photo.message,
            "in_folder": "yes" if is_listed else "no",
            "copy_of": first_name and printable(os.fsdecode(first_name)),
        }


def sighting_row(sighting: Sighting, ranking: Ranking) -> Cells:
    finding = sighting.finding
    return {
        **_when(sighting.photo),
        **_guess(ranking),
        **_verdict(sighting.decision),
        **finding.box._asdict(),
        "encounter": sighting.encounter,
        "score": finding.score,
        "label": finding.label,
        "quality": None if finding.from_head is None else finding.quality,
    }


def encounter_row(encounter: Encounter, unknown_group: int | None) -> Cells:
    return {
        "encounter": encounter.number,
        "frames": len(encounter.sightings),
        "watched": " ".join(encounter.watched),
        "unknown_group": unknown_group,
        **_verdict(encounter.decision),
        **_guess(encounter.ranking),
        **_when(encounter.shown.photo),
    }


def time_text(time: datetime | None) -> str | None:
    if time is None:
        return None
    return time.isoformat(timespec="milliseconds" if time.microsecond else "seconds")


def _when(photo: Photo) -> dict[str, Any]:
    return {
        "photo": photo.name,
        "time": time_text(photo.time),
        "latitude": photo.latitude,
        "longitude": photo.longitude,
        "video_s": photo.video_s,
        "sha256": photo.checksum,
    }


def _guess(ranking: Ranking) -> dict[str, Any]:
    return dict(zip(_GUESS, guess_of(ranking), strict=True))


def _verdict(decision: Decision | None) -> dict[str, Any]:
    return {
        "decision": decision and verdict_text(decision),
        "confirmed_individual": decision and decision.individual,
        "author": decision and decision.author,
        "decided": decision and decision.time,
    }
