"""Finds heads: the locator proposes them, and the key-point network places and confirms them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from callosity.engine import search
from callosity.engine.geometry import (
    UNIT_POSE,
    Matrix,
    Points,
    Pose,
    Window,
    head_frame,
    inside,
    similarity,
    span,
    transform,
)
from callosity.engine.manifest import Thresholds
from callosity.engine.stage import Photo, Stage

LOCATOR_STRIDE = 8
MAX_CANDIDATES = 48  # per photo and scale; bounds the work that a field of glitter can cause
FAINT = 0.3  # candidates this far below the best one are foam, and would take most of the time
CERTAIN = 0.9  # a head that scores less may be just a part of one that is too large to find
SAME_HEAD = 0.45  # centres closer than this many d: two animals cannot lie so close


@dataclass(frozen=True, eq=False)
class Head:
    photo: Photo
    pose: Pose
    score: float
    """How sure it is that this is a head, from 0 to 1."""


@dataclass(frozen=True)
class HeadFinder:
    locator: Stage
    keypoints: Stage
    window: Window
    """What the key-point network looks at."""
    thresholds: Thresholds

    def __call__(self, photos: Sequence[Photo]) -> list[list[Head]]:
        """The heads in each photo, best first. Most photos need only the first scale."""
        found: dict[Photo, list[Head]] = {photo: [] for photo in photos}
        plans = {photo: self._steps(photo, found[photo]) for photo in photos}
        while scales := [(p, step) for p, plan in plans.items() if (step := next(plan, None))]:
            candidates = locate(self.locator, scales, self.thresholds.candidate)
            for head in self.confirm(candidates):
                found[head.photo].append(head)
        return [distinct(found[photo]) for photo in photos]

    def confirm(self, candidates: Sequence[Head]) -> list[Head]:
        """The candidates that are heads, with exact key points.

        The second pass starts from the first one's key points, so it sees an aligned head.
        """
        first = refine(self.keypoints, self.window, candidates)
        hopeful = [i for i, head in enumerate(first) if head.score >= self.thresholds.head**4]
        second = refine(self.keypoints, self.window, [first[i] for i in hopeful])
        heads = [
            replace(head, score=head.score * candidates[i].score ** 0.25)
            for i, head in zip(hopeful, second, strict=True)
        ]
        return [
            head
            for head in heads
            if head.score >= self.thresholds.head and any(inside(head.pose, head.photo.file.size))
        ]

    def in_box(self, photo: Photo, box: Sequence[float], found: Sequence[Head]) -> Head:
        """The head that a box points out: a found one, or else the best fit at any heading."""
        sides = np.array(box[2:])
        centre = box[:2] + sides / 2
        if held := [h for h in found if (np.abs(h.pose.mean(axis=0) - centre) <= sides / 2).all()]:
            return min(held, key=lambda head: math.dist(head.pose.mean(axis=0), centre))
        guesses = [
            Head(photo, transform(similarity(share * sides.max(), turn, *centre), UNIT_POSE), 0)
            for share in (0.45, 0.7)
            for turn in np.arange(8) * math.tau / 8
        ]
        for _ in range(2):
            guesses = distinct(refine(self.keypoints, self.window, guesses), 1)
        return guesses[0]

    def _steps(self, photo: Photo, found: list[Head]) -> Iterator[float]:
        """The scales to search a photo at. `found` grows between them."""
        step = search.fitting_step(photo.file.size, self.locator.size)
        yield step
        if all(head.score < CERTAIN for head in found):
            yield step * search.SCALE_RATIO  # a close-up
        for finer in search.finer_steps(photo.file.size, self.locator.size):
            # Animals in one photo are equally far away, and a calf is over 40% of its mother.
            if found and 0.4 * max(span(h.pose) for h in found) > search.SMALLEST_SPAN_PX * step:
                return
            step = finer
            yield step


def locate(locator: Stage, scales: Sequence[tuple[Photo, float]], threshold: float) -> list[Head]:
    """Rough heads in each photo, searched at the step given with it."""
    views = [
        (photo, view)
        for photo, step in scales
        for view in search.tile_views(photo.file.size, locator.size, step)
    ]
    out = locator(views)
    peaks = (out["prominence"] >= 0) & (out["logit"] >= math.log(threshold / (1 - threshold)))
    indices, _, rows, columns = np.unravel_index(np.flatnonzero(peaks), peaks.shape)
    matrices = np.array([view for _, view in views])[indices]
    poses = _cell_poses(out["pose"][indices, :, rows, columns], rows, columns)
    poses = poses @ matrices[:, :2, :2].swapaxes(1, 2) + matrices[:, None, :2, 2]
    lasts = np.array([photo.file.size for photo, _ in views])[indices, None] - 0.5
    on_photo = ((poses >= -0.5) & (poses <= lasts)).all(axis=2).any(axis=1)
    logits = out["logit"][indices, 0, rows, columns].tolist()
    found: dict[Photo, list[Head]] = defaultdict(list)
    for index, pose, logit in compress(zip(indices.tolist(), poses, logits, strict=True), on_photo):
        found[views[index][0]].append(Head(views[index][0], pose, _sigmoid(logit)))
    candidates = []
    for heads in found.values():
        least = FAINT * max(head.score for head in heads)
        candidates += distinct([head for head in heads if head.score >= least], MAX_CANDIDATES)
    return candidates


def refine(keypoints: Stage, window: Window, heads: Sequence[Head]) -> list[Head]:
    """The key-point network's own pose and score for each head, from a crop aligned with it."""
    if not heads:
        return []
    to_head = window.from_crop(keypoints.size)
    views: list[tuple[Photo, Matrix]] = [(h.photo, head_frame(h.pose) @ to_head) for h in heads]
    out = keypoints(views)
    shortest_px = keypoints.size.width / 8  # points this close together say nothing of a head
    return [
        Head(photo, transform(view, points), _sigmoid(logit) * (span(points) > shortest_px))
        for (photo, view), points, logit in zip(
            views, out["points"], out["logit"][:, 0], strict=True
        )
    ]


def distinct(heads: Sequence[Head], most: int | None = None) -> list[Head]:
    """One photo's heads, best first, with each animal once."""
    if len(heads) < 2:
        return list(heads)
    kept: dict[Head, tuple[complex, complex]] = {}
    for head in sorted(heads, key=lambda head: -head.score):
        front, back = (complex(*point) for point in head.pose.tolist())
        place = (front + back) / 2, front - back
        if not any(_same(place, other) for other in kept.values()):
            kept[head] = place
            if len(kept) == most:
                break
    return list(kept)


def _same(one: tuple[complex, complex], other: tuple[complex, complex]) -> bool:
    """Whether the smaller head is centred on the larger, as a part of it would be too.

    Each is its centre, and the step from its back key point to its front one.
    """
    offset = (one[0] - other[0]) / (max(one[1], other[1], key=abs) or 1)
    return math.hypot(offset.real / 1.5, offset.imag) < SAME_HEAD


def _cell_poses(values: NDArray[np.float32], rows: ArrayLike, columns: ArrayLike) -> Points:
    """Decode locator cells: centre offset in cells, log d, and the heading's angle.

    The angle comes doubled as well. That gives the body's axis even where the locator cannot tell
    front from back, and the key-point network settles which is which.
    """
    dx, dy, log_span, cos, sin, cos_doubled, sin_doubled = values.astype(np.float64).T
    axis = np.exp(0.5j * np.arctan2(sin_doubled, cos_doubled))
    half = np.copysign(np.exp(log_span) / 2, cos * axis.real + sin * axis.imag) * axis
    centre = dx + columns + 1j * (dy + rows)
    points = LOCATOR_STRIDE * np.stack([centre + half, centre - half], axis=1)
    return np.stack([points.real, points.imag], axis=2)


def _sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
