"""The locator's step: rough heads from views of reduced photos."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from callosity.engine.arrays import sigmoid
from callosity.engine.bundles.manifest import Thresholds
from callosity.engine.geometry import Matrix, Points, transform_each
from callosity.engine.identify.heads import SIZE_RATIO, Head, distinct
from callosity.engine.runtime.stage import Photo, Stage

LOCATOR_STRIDE = 8
"""The locator answers once for each square of so many pixels."""
MAX_CANDIDATES = 48  # per photo and scale; bounds the work that a field of glitter can cause
FAINT = 0.3  # candidates this far below the best one are foam, and would take most of the time


def locate(locator: Stage, views: Sequence[tuple[Photo, Matrix]], limits: Thresholds) -> list[Head]:
    """Candidates in each photo, with each place once."""
    out = locator(views)  # logit and prominence (views, 1, rows, columns); pose has 7 channels
    least_logit = math.log(limits.candidate / (1 - limits.candidate))
    peaks = (out["prominence"] >= 0) & (out["logit"] >= least_logit)
    indices, _, rows, columns = np.unravel_index(np.flatnonzero(peaks), peaks.shape)
    matrices = np.array([view for _, view in views])[indices]
    poses = cell_poses(out["pose"][indices, :, rows, columns], rows, columns)
    poses = transform_each(matrices, poses)
    lasts = np.array([photo.file.size for photo, _ in views])[indices, None] - 0.5
    on_photo = ((poses >= -0.5) & (poses <= lasts)).all(axis=2).any(axis=1)
    logits = out["logit"][indices, 0, rows, columns].tolist()
    found: dict[Photo, list[Head]] = defaultdict(list)
    for index, pose, logit in compress(zip(indices.tolist(), poses, logits, strict=True), on_photo):
        found[views[index][0]].append(Head(views[index][0], pose, sigmoid(logit)))
    candidates = []
    for heads in found.values():
        least = FAINT * max(head.score for head in heads)
        candidates += distinct(
            [head for head in heads if head.score >= least], MAX_CANDIDATES, SIZE_RATIO
        )
    return candidates


def cell_poses(values: NDArray[np.float32], rows: ArrayLike, columns: ArrayLike) -> Points:
    """Poses (cells, 2, 2) from values (cells, 7): the centre's offset, log d and the heading.

    The angle comes doubled as well. That gives the body's axis even where the locator cannot tell
    front from back, and the key-point network settles which is which.
    """
    dx, dy, log_span, cos, sin, cos_doubled, sin_doubled = values.astype(np.float64).T
    axis = np.exp(0.5j * np.arctan2(sin_doubled, cos_doubled))
    half = np.copysign(np.exp(log_span) / 2, cos * axis.real + sin * axis.imag) * axis
    centre = dx + columns + 1j * (dy + rows)
    points = LOCATOR_STRIDE * np.stack([centre + half, centre - half], axis=1)
    return np.stack([points.real, points.imag], axis=2)
