"""Lays a survey's positions out on a small map, north up."""

import math
from collections.abc import Sequence

import numpy as np

from callosity.engine.geometry import Points, Size
from callosity.survey.journal.records import EncounterRow

SIZE = Size(244, 160)
_MARGIN_PX = 10
_KM_PER_DEGREE = 111.2
_LEAST_KM = 0.2  # a single position still needs a scale

Spot = tuple[float, float]


class Chart:
    """`track` holds (longitude, latitude) pairs. With no position at all, the chart is empty."""

    def __init__(self, track: Sequence[Spot], rows: Sequence[EncounterRow]) -> None:
        placed = {
            row.number: (row.photo.longitude, row.photo.latitude)
            for row in rows
            if row.photo.longitude is not None and row.photo.latitude is not None
        }
        spots: list[Spot] = []
        self.across_km = 0.0
        if track or placed:
            km = _in_km(np.array([*track, *placed.values()]))
            low, high = km.min(axis=0), km.max(axis=0)
            scale = np.min((np.array(SIZE) - 2 * _MARGIN_PX) / np.maximum(high - low, _LEAST_KM))
            pixels = np.array(SIZE) / 2 + scale * (km - (low + high) / 2)
            spots = [(x, y) for x, y in pixels.round(1).tolist()]
            self.across_km = float(f"{SIZE.width / scale:.2g}")
        self.track = spots[: len(track)]
        self.spots = dict(zip(placed, spots[len(track) :], strict=True))
        """By encounter number."""

    def __bool__(self) -> bool:
        return self.across_km > 0


def _in_km(degrees: Points) -> Points:
    """(n, 2): east and south of the first position, the short way round the date line."""
    longitude, latitude = degrees[0]
    east = ((degrees[:, 0] - longitude + 180) % 360 - 180) * math.cos(math.radians(latitude))
    km: Points = _KM_PER_DEGREE * np.stack([east, latitude - degrees[:, 1]], axis=1)
    return km
