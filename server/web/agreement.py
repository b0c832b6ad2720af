"""Shows two aligned heads, and where the identifier finds that they agree.

Each part of one passport is blurred in turn. The more that lowers its likeness to the other
passport, the more the match rests on that part. This needs nothing but a bundle's embeddings.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from callosity.engine.arrays import Pixels, Vector
from callosity.engine.bundles.manifest import Manifest
from callosity.engine.geometry import Size, invert, transform
from callosity.engine.identify.crops import Crop
from callosity.engine.images import pictures
from callosity.engine.images.raster import Raster
from callosity.engine.images.reading import PhotoFile, Upload
from callosity.engine.request import Request

PARTS = 24  # roughly, in each passport; each costs one run of the identifier
_SPAN_PX = 256  # between the key points, in the picture
_BLUR_PX = 41  # wipes out a callosity, and keeps the colour of the skin
_FULL_COLOUR = 0.05  # a loss of likeness that shows in full, so that a poor match stays faint
_OPACITY = 0.6


class Pair:
    def __init__(self, manifest: Manifest, first: Crop, second: Crop) -> None:
        self._window = manifest.anatomy.passport
        size = self._window.size(_SPAN_PX)
        self._passports = [self._passport(crop, size) for crop in (first, second)]
        # The parts divide what the identifier looks at, which may be less than the passport.
        looked_at = manifest.networks["identifier"].window.corners()
        corners = transform(invert(self._window.from_crop(size)), looked_at).round().clip(0, size)
        (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0)
        side = math.sqrt((right - left) * (bottom - top) / PARTS)
        self._xs, self._ys = (
            np.linspace(start, end, max(1, round((end - start) / side)) + 1).astype(int)
            for start, end in ((left, right), (top, bottom))
        )
        self.requests = [
            Request(Upload("a passport", pictures.jpeg(pixels, 95)), passport=self._window)
            for passport in self._passports
            for pixels in (passport, *self._with_each_part_blurred(passport))
        ]

    def agreement(self, embeddings: Vector) -> NDArray[np.float32]:
        """(rows, columns): the likeness lost with each part, from the embeddings of `requests`."""
        first, second = np.split(embeddings, 2)
        remaining = ((first[1:] * second[0]).sum(axis=1) + (second[1:] * first[0]).sum(axis=1)) / 2
        lost: NDArray[np.float32] = first[0] @ second[0] - remaining
        return lost.reshape(len(self._ys) - 1, len(self._xs) - 1)

    def png(self, embeddings: Vector) -> bytes:
        """The passports side by side, and below them the same with their agreement in orange."""
        lost = self.agreement(embeddings)
        strength = (lost / max(float(lost.max()), _FULL_COLOUR)).clip(0, 1)
        weight = np.zeros(self._passports[0].shape[:2], np.float32)
        inside = weight[self._ys[0] : self._ys[-1], self._xs[0] : self._xs[-1]]
        inside[:] = cv2.resize(strength, inside.shape[::-1], interpolation=cv2.INTER_NEAREST)
        smooth = np.asarray(cv2.GaussianBlur(weight, (_BLUR_PX, _BLUR_PX), 0))
        plain, share = np.hstack(self._passports), _OPACITY * np.tile(smooth, 2)[..., None]
        tinted = (plain * (1 - share) + np.array(pictures.ORANGE) * share).astype(np.uint8)
        return pictures.png(np.vstack([plain, tinted])[..., ::-1])  # OpenCV writes BGR

    def _passport(self, crop: Crop, size: Size) -> Pixels:
        stored = Raster(PhotoFile.open(crop.jpeg).decode())
        view = invert(crop.window.from_crop(stored.stored)) @ self._window.from_crop(size)
        return stored.warp(view, size)

    def _with_each_part_blurred(self, passport: Pixels) -> list[Pixels]:
        blurred, copies = cv2.blur(passport, (_BLUR_PX, _BLUR_PX)), []
        for top, bottom in zip(self._ys, self._ys[1:], strict=False):
            for left, right in zip(self._xs, self._xs[1:], strict=False):
                copies.append(passport.copy())
                copies[-1][top:bottom, left:right] = blurred[top:bottom, left:right]
        return copies
