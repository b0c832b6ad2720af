"""Covers a photo with the locator's views, at each of several scales."""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from callosity.engine.geometry import Matrix, Size, centred, similarity

# The locator is trained on heads whose d is 8 to 72 px of its input.
SMALLEST_SPAN_PX, LARGEST_SPAN_PX = 8.0, 72.0
SCALE_RATIO = 3.5  # at most this between scales, so that every size is well inside one's range
FINEST_STEP = 6.5  # photo pixels per input pixel: finds d down to about 55 px
# The finest step may stretch by this much, where that saves a row or a column of tiles.
_STRETCH = 1.06
TILE_OVERLAP_PX = 24  # the smallest heads lie whole in some tile, and larger ones mostly


def fitting_step(photo: Size, tile: Size) -> float:
    """Photo pixels per input pixel, when the whole photo just fits in one tile."""
    return max(max(photo) / max(tile), min(photo) / min(tile))


@lru_cache(maxsize=64)
def finer_steps(photo: Size, tile: Size) -> list[float]:
    """The scales for heads too small to find in the whole photo, coarsest first."""
    fitting = fitting_step(photo, tile)
    if fitting < 1.75 * FINEST_STEP:
        return []
    finest = min(
        np.linspace(FINEST_STEP, _STRETCH * FINEST_STEP, 7).tolist(),
        key=lambda step: len(tile_views(photo, tile, step)),
    )
    count = math.ceil(math.log(fitting / finest, SCALE_RATIO))
    steps: list[float] = np.geomspace(fitting, finest, count + 1)[1:].tolist()
    return steps


@lru_cache(maxsize=256)
def tile_views(photo: Size, tile: Size, step: float) -> list[Matrix]:
    """Views that cover the photo at `step`, turned so that their long side follows the photo's."""
    turned = (photo.height > photo.width) != (tile.height > tile.width)
    reach = tile[::-1] if turned else tile
    xs, ys = (_centres(side, span, step) for side, span in zip(photo, reach, strict=True))
    return [
        similarity(step, turned * math.pi / 2, x, y) @ centred(tile) for y, x in product(ys, xs)
    ]


def _centres(photo_px: int, tile_px: int, step: float) -> list[float]:
    spare = photo_px / step - tile_px
    middle = (photo_px - 1) / 2
    if spare < 0.5:
        return [middle]
    count = 1 + math.ceil(spare / (tile_px - min(TILE_OVERLAP_PX, tile_px / 2)))
    centres: list[float] = (middle + step * np.linspace(-spare / 2, spare / 2, count)).tolist()
    return centres
