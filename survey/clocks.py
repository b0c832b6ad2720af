"""Puts every camera on one clock, in local time, and takes missing positions from a track."""

import os
import re
from bisect import bisect
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from callosity.engine.errors import UsageError
from callosity.engine.images.metadata import Metadata
from callosity.survey.grouping import ungroup
from callosity.survey.journal.records import PHOTOS
from callosity.survey.journal.store import Journal
from callosity.survey.results import WHOLE
from callosity.survey.tracks import Track, read_track

_SHIFT = re.compile(r"([+-]?)(?:(\d{1,5})d ?)?(?:(\d{1,4}):([0-5]\d)(?::([0-5]\d))?)?")
_READING = "camera_time, utc_only, clock_shift_s, zone"
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?")


class ClockShift(NamedTuple):
    pattern: str
    seconds: float

    @classmethod
    def parse(cls, text: str) -> "ClockShift":
        """From `+1:00`, `-0:02:30`, `+365d` or `0`, after `PATTERN=` for some files only."""
        pattern, _, shift = text.replace("\N{MINUS SIGN}", "-").rpartition("=")
        parts = _SHIFT.fullmatch("0:00" if shift.strip() == "0" else shift.strip())
        if not (parts and any(parts.groups()[1:])):
            raise UsageError(
                f"--clock '{text}' is no shift such as +1:00, -0:02:30 or 'gopro/*=+2d'"
            )
        days, hours, minutes, seconds = (int(part or 0) for part in parts.groups()[1:])
        length = timedelta(days, seconds, hours=hours, minutes=minutes).total_seconds()
        return cls(pattern or "*", -length if parts[1] == "-" else length)

    def covers(self, name: str) -> bool:
        """The pattern may name the file, its path or a folder above it."""
        name, pattern = name.casefold(), self.pattern.casefold().rstrip("/")
        return fnmatchcase(f"/{name}/", f"*/{pattern}/*")


def zone_of(text: str) -> tzinfo:
    """From an offset such as -04:00, or a name such as America/New_York."""
    try:
        if parts := _OFFSET.fullmatch(text.strip().upper().replace("\N{MINUS SIGN}", "-")):
            offset = f"{parts[1]}{int(parts[2]):02}:{parts[3] or '00'}"
            return datetime.strptime(offset, "%z").tzinfo or UTC
        return ZoneInfo(text)
    except (ValueError, KeyError, OSError) as error:
        problem = "is neither an offset such as -04:00 nor a zone such as America/New_York"
        raise UsageError(f"--timezone '{text}' {problem}") from error


@dataclass(frozen=True)
class Corrections:
    """What the user says about the files in the folder. The journal keeps it with each file."""

    shifts: Sequence[ClockShift] = ()
    zone: str | None = None
    track: Track | None = None

    @classmethod
    def read(cls, shifts: Sequence[str], zone: str | None, tracks: Sequence[Path]) -> "Corrections":
        """As the user gave them. Raises `UsageError` or `LabelError`."""
        if zone is not None:
            zone_of(zone)
        return cls([*map(ClockShift.parse, shifts)], zone, read_track(tracks) if tracks else None)

    def check(self, names: Collection[str]) -> None:
        """Raises `UsageError` for a pattern that is likely a slip."""
        for shift in self.shifts:
            if not any(map(shift.covers, names)):
                raise UsageError(f"--clock: no file in the folder matches '{shift.pattern}'")

    def shift_s(self, name: str) -> float | None:
        return next((s.seconds for s in reversed(self.shifts) if s.covers(name)), None)

    def applied(self, name: str, facts: Metadata) -> Metadata:
        """For a result as it comes, before the other photos can say what the local time is."""
        if facts.time is None:
            return facts
        own = _Reading(facts.time, facts.utc_only)
        time, utc_only = own.corrected(self.shift_s(name) or 0, self.zone)
        place = self.position_at(time) if facts.latitude is None else None
        return Metadata(time, *place or (facts.latitude, facts.longitude), utc_only=utc_only)

    def position_at(self, time: datetime) -> tuple[float, float] | None:
        if self.track is None or (self.track.has_zone and time.tzinfo is None):
            return None
        return self.track.position_at(time)


class _Reading(NamedTuple):
    time: datetime
    utc_only: bool

    @classmethod
    def stored(cls, time: str, utc_only: int, shift_s: float, zone: str | None) -> "_Reading":
        """From `_READING`."""
        return cls(datetime.fromisoformat(time), bool(utc_only)).corrected(shift_s, zone)

    def corrected(self, shift_s: float, zone: str | None) -> "_Reading":
        try:
            time = self.time + timedelta(seconds=shift_s)
            if zone is None:
                return _Reading(time, self.utc_only)
            return _Reading(_in_zone(time, zone_of(zone)), utc_only=False)
        except OverflowError:  # a camera that was never set may say that it is the year 1
            return self


def set_clocks(journal: Journal, corrections: Corrections) -> Counter[str]:
    """Gives each photo its time. Counts those still `in_utc`, and those `off_track`."""
    counts, times, places = Counter[str](), [], []
    with journal.writing() as db:
        _note(journal, corrections)
        offsets = _Offsets(journal)
        for photo, shown, clock_s, latitude, longitude, needs_place, *row in journal.rows(
            "SELECT photos.id, time, clock_s, latitude, longitude, "
            f"(latitude IS NULL OR tracked) AND listed, {_READING} "
            f"FROM {PHOTOS} WHERE camera_time IS NOT NULL"
        ):
            reading = _Reading.stored(*row)
            instant = offsets.local(reading)
            time = (instant if reading.utc_only else reading.time).isoformat()
            counts["in_utc"] += reading.utc_only and not offsets.zones
            if (time, _seconds(instant)) != (shown, clock_s):
                times.append((time, _seconds(instant), photo))
            if corrections.track and needs_place:
                place = corrections.position_at(instant)
                counts["off_track"] += place is None and latitude is None
                if place and place != (latitude, longitude):
                    places.append((*place, photo))
        db.executemany("UPDATE photos SET time = ?, clock_s = ? WHERE id = ?", times)
        db.executemany(
            "UPDATE photos SET latitude = ?, longitude = ?, tracked = 1 WHERE id = ?", places
        )
        db.executemany(  # so that the catalog's record of them is corrected too
            "UPDATE sightings SET enrolled = NULL WHERE photo = ? AND enrolled IS NOT NULL",
            [(photo,) for *_, photo in (*times, *places)],
        )
        db.execute(
            "UPDATE photos SET time = NULL, clock_s = video_ms / 1000.0 WHERE camera_time IS NULL "
            "AND video_ms != ? AND clock_s IS NOT video_ms / 1000.0",
            [WHOLE],
        )
        ungroup(journal, [photo for *_, photo in times])
    return counts


def _note(journal: Journal, corrections: Corrections) -> None:
    """A position that a track gave for another time is no longer true."""
    query = (
        "SELECT files.id, name, clock_shift_s, zone FROM files "
        "JOIN places ON places.id = place WHERE listed"
    )
    for file, name, *before in list(journal.rows(query)):
        shift_s = corrections.shift_s(os.fsdecode(name))
        now = [before[0] if shift_s is None else shift_s, corrections.zone or before[1]]
        if now != before:
            db = journal.db
            db.execute("UPDATE files SET clock_shift_s = ?, zone = ? WHERE id = ?", [*now, file])
            db.execute(
                "UPDATE photos SET latitude = NULL, longitude = NULL, tracked = 0 "
                "WHERE file = ? AND tracked",
                [file],
            )


class _Offsets:
    """The offsets from UTC that photos give. A photo that has none takes the nearest one's."""

    def __init__(self, journal: Journal) -> None:
        query = (
            f"SELECT {_READING} FROM photos JOIN files ON files.id = file WHERE camera_time NOTNULL"
        )
        readings = (_Reading.stored(*row) for row in journal.rows(query))
        times = sorted(time for time, utc_only in readings if time.tzinfo and not utc_only)
        changes = [(a, b) for a, b in pairwise(times) if a.utcoffset() != b.utcoffset()]
        self.zones = [time.tzinfo or UTC for time in (*times[:1], *(b for _, b in changes))]
        self._starts_s = [(_seconds(a) + _seconds(b)) / 2 for a, b in changes]

    def local(self, reading: _Reading) -> datetime:
        if not self.zones or (reading.time.tzinfo and not reading.utc_only):
            return reading.time
        return _in_zone(reading.time, self.zones[bisect(self._starts_s, _seconds(reading.time))])


def _in_zone(time: datetime, zone: tzinfo) -> datetime:
    return time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)


def _seconds(time: datetime) -> float:
    """Where no photo gives an offset, all clocks are compared as they read."""
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
