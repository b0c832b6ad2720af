"""Photos in main memory, decoded no finer than the views taken from them need."""

from typing import cast

import cv2
import numpy as np

from callosity.engine.arrays import Pixels
from callosity.engine.geometry import (
    Matrix,
    Size,
    crop_window,
    reduced_from_full,
    reduction_for,
    transform,
)
from callosity.engine.images.reading import PhotoFile

_EDGE_ROWS = 32  # a decoder smooths colours across rows, so the last ones of a part differ


class Raster:
    """An image that crops can be warped from, at any scale, without aliasing."""

    def __init__(self, pixels: Pixels) -> None:
        self.stored = Size(pixels.shape[1], pixels.shape[0])
        self._first = 1
        self._copies = {1: pixels}

    def warp(
        self,
        view: Matrix,
        size: Size,
        out: Pixels | None = None,
        border: int = cv2.BORDER_REPLICATE,
        *,
        coarse: bool = False,
    ) -> Pixels:
        """The crop of `size` that `view` shows."""
        reduction = reduction_for(view, self.stored, self._first, coarse=coarse)
        to_copy = reduced_from_full(reduction) @ view
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cast(
            "Pixels",
            cv2.warpAffine(self._reduced(reduction), to_copy[:2], size, out, flags, border),
        )

    def _reduced(self, reduction: int) -> Pixels:
        if reduction not in self._copies:
            finer = self._reduced(reduction // 2)
            height, width = finer.shape[0] // 2, finer.shape[1] // 2
            even = finer[: 2 * height, : 2 * width]
            halved = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
            self._copies[reduction] = cast("Pixels", halved)
        return self._copies[reduction]


class HostPhoto(Raster):
    """Decodes on creation, so a broken file raises `PhotoError` here and not later."""

    def __init__(self, file: PhotoFile) -> None:
        self.file = file
        self.stored = file.stored
        self._first = file.first_reduction
        self._copies = {self._first: file.decode(self._first)}

    def warp(
        self,
        view: Matrix,
        size: Size,
        out: Pixels | None = None,
        border: int = cv2.BORDER_REPLICATE,
        *,
        coarse: bool = False,
    ) -> Pixels:
        stored_view = self.file.to_stored @ view
        reduction = reduction_for(stored_view, self.stored, self._first, coarse=coarse)
        if reduction < self._first:
            corners = transform(stored_view, crop_window(size).corners())
            # The next view of a head lies a little off the first, or shows more of it.
            spare = int(np.ptp(corners, axis=0).max() * 2 / 3)
            self._decode_finer(reduction, int(np.abs(corners[:, 1]).max()), spare)
        return super().warp(stored_view, size, out, border, coarse=coarse)

    def _decode_finer(self, reduction: int, row: int, spare: int) -> None:
        """First only down to the head that needs it; then, if another lies lower, all the way.

        The rows that a view reads are the same either way, so the order of views changes nothing.
        """
        held = len(self._copies.get(reduction, ())) * reduction
        if held < min(row + _EDGE_ROWS, self.stored.height):
            rows = None if held else ((row + spare) // _EDGE_ROWS + 2) * _EDGE_ROWS
            self._copies[reduction] = self.file.decode(reduction, rows)
