"""A photo's heat maps, from tiles of one size, so that photos of every shape can share a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from callosity.engine.geometry import Size, crop_window, reduction_for, similarity
from callosity.engine.images.reading import PhotoFile
from callosity.engine.runtime.stage import Photo, Stage

STRIDE = 8
"""A segmenter gives one logit for each class and each square of so many pixels."""
MAX_TILES_LONG = 16  # a longer panorama is shrunk further, so that no photo takes unbounded work
_MIN_OVERLAP = 0.2  # of a tile


@dataclass(frozen=True, eq=False)
class Heat:
    classes: Sequence[str]
    logits: NDArray[np.float32]
    """(classes, rows, columns). The cells cover the photo exactly."""
    photo: Size

    @property
    def size(self) -> Size:
        """What it is thresholded at: the working size, or the photo's own where that is less."""
        _, rows, columns = self.logits.shape
        return Size(min(columns * STRIDE, self.photo.width), min(rows * STRIDE, self.photo.height))

    def upsampled(self, index: int) -> NDArray[np.float32]:
        """One class's logits at `size`."""
        return np.asarray(cv2.resize(self.logits[index], self.size), np.float32)


def working_size(photo: Size, tile: Size) -> Size:
    """The smallest copy of the photo that fills a tile, with both sides in whole cells."""
    to_tile = [tile_px / photo_px for tile_px, photo_px in zip(tile, photo, strict=True)]
    scale = min(max(to_tile), MAX_TILES_LONG * min(to_tile))
    return Size(*(STRIDE * max(1, round(side * scale / STRIDE)) for side in photo))


def for_working_size(file: PhotoFile, tile: Size) -> PhotoFile:
    """The one scale that a segmenter looks at is known, so a photo is decoded at no finer one."""
    view = crop_window(file.size).from_crop(working_size(file.size, tile))
    return replace(file, wanted_reduction=reduction_for(view, file.stored))


def heat_maps(segmenter: Stage, photos: Sequence[Photo], classes: Sequence[str]) -> list[Heat]:
    """Where tiles overlap, each counts for less towards its edge, where it sees less around."""
    if not photos:
        return []
    across, down = (side // STRIDE for side in segmenter.size)
    sizes = [working_size(photo.file.size, segmenter.size) for photo in photos]
    corners = [
        list(product(_starts(s.width // STRIDE, across), _starts(s.height // STRIDE, down)))
        for s in sizes
    ]
    views = [
        (photo, crop_window(photo.file.size).from_crop(size) @ similarity(1, 0, *corner))
        for photo, size, own in zip(photos, sizes, corners, strict=True)
        for corner in (STRIDE * np.array(own)).tolist()
    ]
    tiles = iter(segmenter(views)["logit"])
    weight = np.outer(_ramp(down), _ramp(across))
    heats = []
    for photo, size, own in zip(photos, sizes, corners, strict=True):
        rows, columns = size.height // STRIDE, size.width // STRIDE
        weights = np.zeros((max(rows, down), max(columns, across)), np.float32)
        sums = np.zeros((len(classes), *weights.shape), np.float32)
        for x, y in own:
            sums[:, y : y + down, x : x + across] += weight * next(tiles)
            weights[y : y + down, x : x + across] += weight
        heats.append(Heat(classes, (sums / weights)[:, :rows, :columns], photo.file.size))
    return heats


def _ramp(cells: int) -> NDArray[np.float32]:
    steps: NDArray[np.int64] = np.minimum(np.arange(1, cells + 1), np.arange(cells, 0, -1))
    return steps.astype(np.float32) ** 2


def _starts(side: int, tile: int) -> list[int]:
    spare = max(0, side - tile)
    count = 1 + math.ceil(spare / (tile * (1 - _MIN_OVERLAP)))
    starts: list[int] = np.linspace(0, spare, count).round().astype(int).tolist()
    return starts
