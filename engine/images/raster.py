"""Photos in main memory, decoded no finer than the views taken from them need."""

from typing import cast

import cv2
import numpy as np

from callosity.engine.arrays import Pixels
from callosity.engine.geometry import (
    Matrix,
    Points,
    Size,
    crop_window,
    reduced_from_full,
    reduction_for,
    transform,
)
from callosity.engine.images.jpeg import MAX_REDUCTION
from callosity.engine.images.reading import PhotoFile

_EDGE_ROWS = 32  # a decoder smooths colours across rows, so the last ones of a part differ


class Raster:
    """An image that crops can be warped from, at any scale, without aliasing."""

    def __init__(self, pixels: Pixels) -> None:
        self.stored = Size(pixels.shape[1], pixels.shape[0])
        self._copies = {1: pixels}

    def warp(
        self,
        view: Matrix,
        size: Size,
        out: Pixels | None = None,
        border: int = cv2.BORDER_REPLICATE,
    ) -> Pixels:
        """The crop of `size` that `view` shows."""
        return self._cut(reduction_for(view, self.stored), view, size, out, border)

    def _cut(
        self, reduction: int, view: Matrix, size: Size, out: Pixels | None, border: int
    ) -> Pixels:
        to_copy = reduced_from_full(reduction) @ view
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cast(
            "Pixels",
            cv2.warpAffine(self._reduced(reduction), to_copy[:2], size, out, flags, border),
        )

    def _reduced(self, reduction: int) -> Pixels:
        if reduction not in self._copies:
            self._copies[reduction] = halved(self._reduced(reduction // 2))
        return self._copies[reduction]


class HostPhoto(Raster):
    """Decodes on creation, so a broken file raises `PhotoError` here and not later.

    Given an `overview` of a file that is known to be whole, it waits until a view needs more.
    """

    def __init__(self, file: PhotoFile, overview: Pixels | None = None) -> None:
        self.file = file
        self.stored = file.stored
        self._first = file.first_reduction
        self._copies = (
            {self._first: file.decode(self._first)}
            if overview is None
            else {MAX_REDUCTION: overview}
        )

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
        reduction = self.file.reduction_for(stored_view, coarse=coarse)
        if reduction < MAX_REDUCTION:
            self._provide(reduction, transform(stored_view, crop_window(size).corners()))
        return self._cut(reduction, stored_view, size, out, border)

    def _provide(self, reduction: int, corners: Points) -> None:
        """Decode what a view with these corners will read of the stored pixels, or halve."""
        if reduction < self._first:
            # The next view of a head lies a little off the first, or shows more of it.
            spare = int(np.ptp(corners, axis=0).max() * 2 / 3)
            self._decode_finer(reduction, int(np.abs(corners[:, 1]).max()), spare)
        elif self._first not in self._copies:
            self._copies[self._first] = self.file.decode(self._first)

    def _decode_finer(self, reduction: int, row: int, spare: int) -> None:
        """First only down to the head that needs it; then, if another lies lower, all the way.

        The rows that a view reads are the same either way, so the order of views changes nothing.
        """
        held = len(self._copies.get(reduction, ())) * reduction
        if held < min(row + _EDGE_ROWS, self.stored.height):
            rows = None if held else ((row + spare) // _EDGE_ROWS + 2) * _EDGE_ROWS
            self._copies[reduction] = self.file.decode(reduction, rows)


def halved(pixels: Pixels) -> Pixels:
    """The mean of each 2 x 2 pixels. An odd last row or column is left out."""
    height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
    even = pixels[: 2 * height, : 2 * width]
    return cast("Pixels", cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
