"""A head in a photo, and when two of them are the same animal's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from callosity.engine.geometry import Pose
from callosity.engine.runtime.stage import Photo

SAME_HEAD = 0.45  # centres closer than this many d: two animals cannot lie so close
SIZE_RATIO = 1.8  # a small whale in foam also looks like one large head: both get a closer look
_ELONGATION = 1.5  # a head is longer than wide, so that reach is longer along it


@dataclass(frozen=True, eq=False)
class Head:
    photo: Photo
    pose: Pose
    score: float
    """How sure it is that this is a head, from 0 to 1."""

    @cached_property
    def place(self) -> tuple[complex, complex]:
        """Its centre, and the step from its back key point to its front one."""
        front, back = (complex(*point) for point in self.pose.tolist())
        return (front + back) / 2, front - back


def distinct(
    heads: Sequence[Head], most: int | None = None, size_ratio: float = math.inf
) -> list[Head]:
    """One photo's heads, best first, with each animal once.

    Two whose sizes differ by more than `size_ratio` are both kept, wherever they lie.
    """
    kept: list[Head] = []
    for head in sorted(heads, key=lambda head: -head.score):
        if not any(are_one(head, other, size_ratio) for other in kept):
            kept.append(head)
            if len(kept) == most:
                break
    return kept


def are_one(one: Head, other: Head, size_ratio: float) -> bool:
    """Whether the smaller head is centred on the larger, as a part of it would be too."""
    (centre, step), (other_centre, other_step) = one.place, other.place
    smaller, larger = sorted((step, other_step), key=abs)
    if abs(larger) > size_ratio * abs(smaller):
        return False
    offset = (centre - other_centre) / (larger or 1)
    return math.hypot(offset.real / _ELONGATION, offset.imag) < SAME_HEAD
