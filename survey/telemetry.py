"""When and where each moment of a video was: from its tags, and from a drone's subtitles."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

from callosity.engine.images.metadata import Metadata
from callosity.engine.images.positions import Position, position

_CUE_REACH_S = 2  # older drones write one cue a second, and the first only after a second
_ZONE_STEP_S = 15 * 60  # every offset from UTC is a multiple of this
_MAX_OFFSET_S = 14 * 3600
_START_SLACK_S = 120  # between a drone's stamp on the file, and its first cue
_FIRST_REAL_YEAR = 1971  # a camera with no clock writes the start of 1904 or of 1970

_NUMBER = r"\s*([+-]?\d+(?:\.\d+)?)\s*"
# 2026-05-01 10:00:00,380,821 or 2026-05-01 10:00:00.380 or 2017.8.5 14:11:51
_TIME = re.compile(r"(\d{4})[-./](\d\d?)[-./](\d\d?)[ T](\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,3}))?")
# [latitude: 41.9] [longitude: -70.2], in some models with more spaces and one more t
_LATITUDE = re.compile(rf"\blatitude\s*:{_NUMBER}", re.IGNORECASE)
_LONGITUDE = re.compile(rf"\blongt?itude\s*:{_NUMBER}", re.IGNORECASE)
# GPS (-70.2, 41.9, 19) ends in a count of satellites. The Matrice's GPS(41.9,-70.2,0.0M) ends in
# metres, and has the latitude first.
_PAIR = re.compile(rf"\b(?:GPS|RTK)\s*\({_NUMBER},{_NUMBER}(,[^)M]*M)?")
# ISO 6709: +41.5-070.6/
_PLACE = re.compile(r"([+-]\d{1,2}(?:\.\d+)?)([+-]\d{1,3}(?:\.\d+)?)(?!\d)")


class Cue(NamedTuple):
    """One subtitle."""

    start_s: float
    end_s: float
    text: str


@dataclass(frozen=True)
class Telemetry:
    start: Metadata
    """Of the recording's first moment."""
    cues: Sequence[Cue] = ()
    """In order of time."""

    def at(self, seconds: float) -> Metadata:
        time, utc_only = self.start.time, self.start.utc_only
        place = self.start.latitude, self.start.longitude
        if self.cues:
            cue = self.cues[max(0, bisect_right(self.cues, seconds, key=lambda c: c.start_s) - 1)]
            if cue.start_s - _CUE_REACH_S <= seconds <= cue.end_s + _CUE_REACH_S:
                place = _cue_position(cue.text) or place
            if local := _cue_time(cue.text):
                time, utc_only = self._zoned(local - timedelta(seconds=cue.start_s)), False
        return Metadata(time and time + timedelta(seconds=seconds), *place, utc_only)

    def _zoned(self, local: datetime) -> datetime:
        """The start by the drone's own clock, with the offset that the file's stamp shows.

        Many cameras stamp their local time as if it were UTC, so no difference shows nothing.
        """
        if self.start.time is None or self.start.time.tzinfo is None:
            return local
        ahead_s = (local.replace(tzinfo=UTC) - self.start.time).total_seconds()
        offset_s = round(ahead_s / _ZONE_STEP_S) * _ZONE_STEP_S
        if 0 < abs(offset_s) <= _MAX_OFFSET_S and abs(ahead_s - offset_s) <= _START_SLACK_S:
            return local.replace(tzinfo=timezone(timedelta(seconds=offset_s)))
        return local


def is_telemetry(text: str) -> bool:
    """Whether a subtitle comes from a drone, and is no caption."""
    return bool(_PAIR.search(text) or _LATITUDE.search(text) or _TIME.search(text))


def start_from_tags(tags: Mapping[str, str]) -> Metadata:
    """When and where the recording began, from FFmpeg's names for a file's tags."""
    # It joins the values of a tag that comes twice with ";". The last has more detail.
    tags = {name.lower(): text.rpartition(";")[2] for name, text in tags.items()}
    found = _PLACE.match(
        tags.get("com.apple.quicktime.location.iso6709") or tags.get("location", "")
    )
    place = position(float(found[1]), float(found[2])) if found else None
    latitude, longitude = place or (None, None)
    # The first two are local times. An editor leaves them, and stamps the others anew.
    for name in ("com.apple.quicktime.creationdate", "date", "creation_time", "modification_date"):
        if time := _tag_time(tags.get(name, "")):
            utc_only = tags[name].endswith("Z") or (
                name == "creation_time" and time.tzinfo is not None and not time.utcoffset()
            )
            with suppress(KeyError, ValueError):
                zone = datetime.strptime(tags["com.samsung.android.utc_offset"], "%z").tzinfo
                time, utc_only = time.astimezone(zone), False
            return Metadata(time, latitude, longitude, utc_only)
    return Metadata(None, latitude, longitude)


def _tag_time(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    has_time_of_day = ":" in text
    return time if has_time_of_day and _FIRST_REAL_YEAR <= time.year < datetime.max.year else None  # noqa: DTZ901


def _cue_time(text: str) -> datetime | None:
    if (found := _TIME.search(text)) is None:
        return None
    *whole, fraction = found.groups("0")
    return _tag_time("{}-{:0>2}-{:0>2}T{:0>2}:{}:{}.{}".format(*whole, fraction))


def _cue_position(text: str) -> Position | None:
    if (latitude := _LATITUDE.search(text)) and (longitude := _LONGITUDE.search(text)):
        return position(float(latitude[1]), float(longitude[1]))
    if (pair := _PAIR.search(text)) is None:
        return None
    first, second, ends_in_metres = float(pair[1]), float(pair[2]), bool(pair[3])
    if ends_in_metres:
        return position(first, second) or position(second, first)
    return position(second, first) or position(first, second)
