"""An aircraft's or a boat's track, which gives a place to photos from a camera with no GPS."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from callosity.engine.errors import LabelError
from callosity.engine.images.positions import Position, position
from callosity.engine.labels.positions import POSITION_COLUMN, position_of_row
from callosity.engine.labels.reader import refuse
from callosity.engine.labels.sheets import read_sheet, read_text
from callosity.engine.labels.times import times_of_rows

MAX_GAP_S = 300
"""Between two fixes. A survey aircraft flies 15 km in that time, so a longer gap says nothing."""


class Fix(NamedTuple):
    time: datetime
    place: Position


class Track:
    def __init__(self, fixes: Sequence[Fix]) -> None:
        """All their times have a zone, or none has."""
        fixes = sorted(fixes)
        self.has_zone = fixes[0].time.tzinfo is not None
        self.span = fixes[0].time, fixes[-1].time
        self._times = np.array([self._seconds(fix.time) for fix in fixes])
        self._places = np.array([fix.place for fix in fixes])  # (fixes, 2)

    def position_at(self, time: datetime) -> Position | None:
        """Between the two nearest fixes. None before the first, after the last and in a gap.

        A track with no zone goes by the time's wall clock. One with a zone needs the time's, and
        raises `ValueError` without it.
        """
        if self.has_zone and time.tzinfo is None:
            raise ValueError(f"the track is in UTC, and {time} has no time zone")
        seconds, times = self._seconds(time), self._times
        if not times[0] <= seconds <= times[-1]:
            return None
        after = int(np.searchsorted(times, seconds))
        if times[after] == seconds:
            return position(*self._places[after].tolist())
        gap_s = times[after] - times[after - 1]
        if gap_s > MAX_GAP_S:
            return None
        start, end = self._places[after - 1], self._places[after]
        share = (seconds - times[after - 1]) / gap_s
        return position(*_wrapped(start + share * _wrapped(end - start)).tolist())

    def _seconds(self, time: datetime) -> float:
        return (time if self.has_zone else time.replace(tzinfo=UTC)).timestamp()


def read_track(paths: Sequence[Path]) -> Track:
    """One track from GPX files and sheets, such as one for each flight. Raises `LabelError`."""
    fixes = []
    for path in paths:
        own = _from_gpx(path) if path.suffix.lower() == ".gpx" else _from_sheet(path)
        if not own:
            raise LabelError(f"{path} has no point with a position, a date and a time of day")
        fixes += own
        if len({fix.time.tzinfo is None for fix in (fixes[0], *own)}) > 1:
            raise LabelError(f"{path}: some of the track's times have a zone, and others have none")
    return Track(fixes)


def _wrapped(degrees: NDArray[np.float64]) -> NDArray[np.float64]:
    """Into -180 to 180, so that a track across the date line takes the short way."""
    return (degrees + 180) % 360 - 180


def _from_gpx(path: Path) -> list[Fix]:
    import gpxpy

    try:
        # Names may be in any encoding, and we read none of them.
        gpx = gpxpy.parse(read_text(path, "replace").lstrip())
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise LabelError(f"{path} cannot be read as GPX: {error}") from error
    points = [*gpx.walk(only_points=True)] or gpx.waypoints
    return [
        # GPX keeps UTC, whether or not a time says so.
        Fix(
            point.time.astimezone(UTC) if point.time.tzinfo else point.time.replace(tzinfo=UTC),
            place,
        )
        for point in points
        if point.time and (place := position(point.latitude, point.longitude))
    ]


def _from_sheet(path: Path) -> list[Fix]:
    rows = read_sheet(path, "latitude", (), POSITION_COLUMN)
    try:
        times = times_of_rows([row.cells for row in rows])
    except LabelError as error:
        raise LabelError(f"{path}: {error}") from error
    fixes, problems = [], []
    for row, time in zip(rows, times, strict=True):
        try:
            if (place := position_of_row(row.cells)) and isinstance(time, datetime):
                fixes.append(Fix(time, place))
        except ValueError as error:
            problems.append(f"row {row.number}: {error}")
    refuse(problems, path)
    return fixes
