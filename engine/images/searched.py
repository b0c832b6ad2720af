"""Large photos that a chain searches: an overview of all, and finer pixels only where it looks.

A view has the same pixels whether the file was skimmed or libjpeg read all of it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import count
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from callosity.engine.geometry import Box, Points
from callosity.engine.images import pictures
from callosity.engine.images.jpeg_camera import CameraJpeg
from callosity.engine.images.raster import HostPhoto, halved
from callosity.engine.images.reading import PhotoFile

if TYPE_CHECKING:
    from callosity.engine.images.jpeg_skim import Skim

_CELL_PX = 16  # the largest unit
_SPARE = 0.04  # of a view, on each side: the next view of a head lies a little off the last
# Numba takes half a second to load, which is about what skimming saves on so many photos.
_PHOTOS_BEFORE_SKIMMING = 40
_photos_so_far = count()


def host_photo(file: PhotoFile) -> HostPhoto:
    """The quickest for this file. Raises `PhotoError`."""
    if not file.has_overview or (photo := CameraJpeg.of(file)) is None:
        return HostPhoto(file)
    if skimmer.cache_info().currsize or next(_photos_so_far) >= _PHOTOS_BEFORE_SKIMMING:
        skim = skimmer()
        with suppress(LookupError, ValueError):  # libjpeg then tells harmless flaws from damage
            return SkimmedPhoto(skim(photo))
    return HostPhoto(file, photo.overview())


@cache
def skimmer() -> Callable[[CameraJpeg], "Skim"]:
    """Has Numba load its loops, or compile them the first time. Photos are skimmed from then on."""
    from callosity.engine.images.jpeg_skim import Skim

    sample = PhotoFile.open(pictures.jpeg(np.zeros((_CELL_PX, _CELL_PX, 3), np.uint8)))
    if photo := CameraJpeg.of(sample):
        skim = Skim(photo)
        skim.overview()
        skim.part(Box(0, 0, _CELL_PX, _CELL_PX), 1)
    return Skim


class SkimmedPhoto(HostPhoto):
    """Its finer copies hold only the cells that views have needed. No view reads the others."""

    def __init__(self, skim: "Skim") -> None:
        super().__init__(skim.photo.file, skim.overview())
        self._skim = skim
        self._is_filled: dict[int, NDArray[np.uint8]] = {}

    def _provide(self, reduction: int, corners: Points) -> None:
        least, most = corners.min(axis=0), corners.max(axis=0)
        reach = 2.0 * reduction  # of the pixels that a sample mixes
        if self._unfilled(reduction, self._cells(least - reach, most + reach)):
            reach += _SPARE * (most - least).max()
            self._fill(reduction, self._cells(least - reach, most + reach))

    def _cells(self, least: NDArray[np.float64], most: NDArray[np.float64]) -> Box:
        """Between these corners. Beyond an edge, the cells at that edge are what a view shows."""
        last = np.subtract(self.stored, 1)
        # A halved copy may end a few pixels short of the photo's edge.
        first, final = least.clip(0, last - _CELL_PX) // _CELL_PX, most.clip(0, last) // _CELL_PX
        return Box(*map(int, (*first, *(final - first + 1))))

    def _unfilled(self, reduction: int, cells: Box) -> Box | None:
        if reduction not in self._is_filled:
            return cells
        x, y, width, height = cv2.boundingRect(1 - self._is_filled[reduction][_slices(cells)])
        return Box(cells.x + x, cells.y + y, width, height) if width else None

    def _fill(self, reduction: int, wanted: Box) -> None:
        """As `HostPhoto` does it: decoded at the first reduction or a finer one, or else halved."""
        if (cells := self._unfilled(reduction, wanted)) is None:
            return
        if reduction not in self._copies:
            decoded = min(reduction, self._first)
            width, height = (-(-side // decoded) * decoded // reduction for side in self.stored)
            self._copies[reduction] = np.empty((height, width, 3), np.uint8)
            grid = [-(-side // _CELL_PX) for side in self.stored[::-1]]
            self._is_filled[reduction] = np.zeros(grid, np.uint8)
        pixels = self._copies[reduction][_slices(cells, _CELL_PX // reduction)]
        if reduction <= self._first:
            pixels[:] = self._skim.part(Box(*(_CELL_PX * side for side in cells)), reduction)
        elif pixels.size:
            self._fill(finer := reduction // 2, cells)
            pixels[:] = halved(self._copies[finer][_slices(cells, _CELL_PX // finer)])
        self._is_filled[reduction][_slices(cells)] = 1


def _slices(cells: Box, cell_px: int = 1) -> tuple[slice, slice]:
    x, y, width, height = (cell_px * side for side in cells)
    return slice(y, y + height), slice(x, x + width)
