"""A head in a photo, and when two of them are the same animal's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from callosity.engine.geometry import (
    Pose,
)
from callosity.engine.runtime.stage import Photo

SAME_HEAD = 0.45  # centres closer than this many d: two animals cannot lie so close
_ELONGATION = 1.5  # a head is longer than wide, so that reach is longer along it


@dataclass(frozen=True, eq=False)
class Head:
    photo: Photo
    pose: Pose
    score: float
    """How sure it is that this is a head, from 0 to 1."""


def distinct(
    heads: Sequence[Head], most: int | None = None, size_ratio: float = math.inf
) -> list[Head]:
    """One photo's heads, best first, with each animal once.

    Two whose sizes differ by more than `size_ratio` are both kept, wherever they lie.
    """
    if len(heads) < 2:
        return list(heads)
    kept: dict[Head, tuple[complex, complex]] = {}
    for head in sorted(heads, key=lambda head: -head.score):
        front, back = (complex(*point) for point in head.pose.tolist())
        place = (front + back) / 2, front - back
        if not any(_same(place, other, size_ratio) for other in kept.values()):
            kept[head] = place
            if len(kept) == most:
                break
    return list(kept)


def _same(one: tuple[complex, complex], other: tuple[complex, complex], size_ratio: float) -> bool:
    """Whether the smaller head is centred on the larger, as a part of it would be too.

    Each is its centre, and the step from its back key point to its front one.
    """
    smaller, larger = sorted((one[1], other[1]), key=abs)
    if abs(larger) > size_ratio * abs(smaller):
        return False
    offset = (one[0] - other[0]) / (larger or 1)
    return math.hypot(offset.real / _ELONGATION, offset.imag) < SAME_HEAD
