"""Thresholds heat maps into connected areas, and measures them in the photo's own pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from callosity.engine.answers import Region
from callosity.engine.geometry import Box, TurnedBox
from callosity.engine.segment.heat import Heat

# A box's side, in standard deviations of its region along it. An ellipse is 4 of them long, and a
# body that tapers a little more.
_SIDE_DEVIATIONS = 4.5


@dataclass(frozen=True, eq=False)
class Patch:
    """A region, and its pixels at the heat map's size."""

    region: Region
    place: tuple[slice, slice]
    """Its rows and columns."""
    inside: NDArray[np.bool_]


def find_patches(heat: Heat, threshold: float, min_area: float, *, every: bool) -> list[Patch]:
    """Each class's largest area at or above the threshold, or `every` such area; best first."""
    level = -math.inf if threshold <= 0 else math.inf
    if 0 < threshold < 1:
        level = math.log(threshold / (1 - threshold))
    patches = []
    for index in np.flatnonzero(heat.logits.max(axis=(1, 2)) >= level).tolist():
        found = [p for p in _patches(heat, index, level) if p.region.area >= min_area]
        patches += found if every else sorted(found, key=lambda p: p.region.area)[-1:]
    return sorted(patches, key=lambda patch: (-patch.region.score, -patch.region.area))


def photo_mask(heat: Heat, patches: Sequence[Patch]) -> NDArray[np.uint8]:
    """255 in the patches and 0 elsewhere, at the photo's size."""
    mask = np.zeros(heat.photo[::-1], np.uint8)
    xs, ys = _edges(heat)
    for patch in patches:
        rows, columns = patch.place
        grown = patch.inside.repeat(np.diff(xs)[columns], 1).repeat(np.diff(ys)[rows], 0)
        x, y, width, height = patch.region.box
        mask[y : y + height, x : x + width][grown] = 255
    return mask


def turned_box(inside: NDArray[np.bool_], place: Box) -> TurnedBox:
    """Along a region's longest axis. `inside` covers `place` in the photo, at any resolution.

    It goes by all of the region's pixels, so a stray flipper or a ragged edge moves it little.
    """
    rows, columns = inside.shape
    moments = cv2.moments(inside.astype(np.uint8), binaryImage=True)
    step = np.divide(place[2:], (columns, rows))
    middle = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    spread = spread / moments["m00"] + np.eye(2) / 12  # each pixel is a square, not a point
    (xx, xy), (_, yy) = covariance = spread * np.outer(step, step)
    short, long = (_SIDE_DEVIATIONS * np.sqrt(np.linalg.eigvalsh(covariance))).tolist()
    centre = np.add(place[:2], (middle + 0.5) * step - 0.5)
    return TurnedBox.around(centre, long, short, math.atan2(2 * xy, xx - yy) / 2)


def _patches(heat: Heat, index: int, level: float) -> Iterator[Patch]:
    logits, (xs, ys) = heat.upsampled(index), _edges(heat)
    above = (logits >= level).view(np.uint8)
    left, top, width, height = cv2.boundingRect(above)
    if not width:
        return
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(
        above[top : top + height, left : left + width]
    )
    for number, (x, y, width, height, _) in enumerate(stats[1:].tolist(), 1):
        inside = numbers[y : y + height, x : x + width] == number
        rows, columns = np.s_[top + y : top + y + height, left + x : left + x + width]
        widths, heights = np.diff(xs)[columns], np.diff(ys)[rows]
        box = Box(*map(int, (xs[columns.start], ys[rows.start], widths.sum(), heights.sum())))
        score = float(np.mean(0.5 + 0.5 * np.tanh(logits[rows, columns][inside] / 2)))
        area = int(heights @ inside @ widths)
        yield Patch(
            Region(heat.classes[index], round(score, 4), box, area), (rows, columns), inside
        )


def _edges(heat: Heat) -> Iterator[NDArray[np.int64]]:
    """The photo's first column under each of the heat map's, then the same for rows."""
    for photo_px, heat_px in zip(heat.photo, heat.size, strict=True):
        yield np.linspace(0, photo_px, heat_px + 1).round().astype(np.int64)
