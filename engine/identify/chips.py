"""Chips: what a box shows of a photo, for a bundle that has no locator to find a head in it.

For an imported network they are cut as Wildbook's ml-service cuts them, rounding and blur included,
since it must give the vectors that Wildbook holds.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from callosity.engine.arrays import Pixels
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.bundles.manifest import Resizing
from callosity.engine.geometry import (
    Matrix,
    Pose,
    Size,
    TurnedBox,
    Window,
    head_frame,
    invert,
    similarity,
    span,
    transform,
)
from callosity.engine.identify.crops import Crop, cut_box
from callosity.engine.images import pictures
from callosity.engine.images.raster import Raster
from callosity.engine.images.reading import PhotoFile
from callosity.engine.request import Request

_WHITE = (255, 255, 255)  # what lies beyond the photo
_MOST_AREA = 4  # of a box, in photos. With the next, it bounds the memory that a request can take.
_MOST_ELONGATION = 100
_SPARE_DETAIL = 2  # our own networks' chips are kept this much larger than their input
_PILLOW = {"pillow-bilinear": Image.Resampling.BILINEAR, "pillow-bicubic": Image.Resampling.BICUBIC}


@dataclass(frozen=True, kw_only=True)
class ChipFile(PhotoFile):
    """A photo that decodes to the identifier's input. Coordinates remain the whole photo's."""

    whole: PhotoFile = field(repr=False)
    box: TurnedBox
    window: Window
    """What the chip shows of a head."""
    looked_at: Window
    """What the input shows."""
    resizing: Resizing | None
    """An imported network's."""

    @property
    def size(self) -> Size:
        return self.whole.size

    @property
    def pixel_count(self) -> int:
        return self.whole.pixel_count

    @cached_property
    def from_head(self) -> Matrix:
        return self.box.frame(self.window)

    @cached_property
    def to_stored(self) -> Matrix:
        return invert(self.from_head @ self.looked_at.from_crop(self.stored))

    def crop(self, pose: Pose, *, fine: bool) -> Crop:
        """Facing as `pose` does. A `fine` one is lossless, and gives the same vector again."""
        is_reversed = (pose[0] - pose[1]) @ self.from_head[:2, 0] < 0
        kept = self._kept[::-1, ::-1] if is_reversed else self._kept
        x, y = pose.mean(axis=0).tolist()
        data = pictures.png(kept[..., ::-1]) if fine else pictures.jpeg(kept)  # OpenCV writes BGR
        return Crop(self.sha256, (x, y, span(pose)), data, self.window)

    def _pixels(self, reduction: int, rows: int | None) -> Pixels:
        if self.resizing is None:  # just as a passport is looked at
            chip = Raster(self._kept)
            view = invert(self.window.from_crop(chip.stored)) @ self.looked_at.from_crop(
                self.stored
            )
            return chip.warp(view, self.stored)
        resized = _resized(self._kept, self.resizing)
        halve = round if self.resizing.round_margins else math.floor
        (width, height), (rows, columns) = self.stored, resized.shape[:2]
        left, top = halve((columns - width) / 2), halve((rows - height) / 2)
        return resized[top : top + height, left : left + width].copy()

    @cached_property
    def _kept(self) -> Pixels:
        """The chip, or its resized copy where that is smaller: resizing again changes nothing."""
        if self.resizing is None:
            return cut_box(self.whole, self.box, _SPARE_DETAIL * max(self.stored))
        chip = _cut(self.whole, self.box)
        is_smaller = chip[..., 0].size <= math.prod(_resized_size(chip, self.resizing))
        return chip if is_smaller else _resized(chip, self.resizing)


def as_chip(request: Request, file: PhotoFile, bundle: Bundle) -> PhotoFile:
    """The file as a bundle with no locator must decode it. Raises `PhotoError`."""
    manifest, window = bundle.manifest, bundle.manifest.anatomy.passport
    if not (request.needs_search or bundle.imported):
        return file
    box = TurnedBox(0, 0, *file.size) if request.passport else request.turned_box
    if (pose := request.pose) is not None:
        box = TurnedBox.showing(window, head_frame(pose))
        box = TurnedBox.around(box.centre, *box.size(), box.theta)
    if box is None:
        takes = "passports, boxes and key points"
        raise request.refusal(
            f"the bundle {manifest.name} has no locator, so it only takes {takes}"
        )
    sides = Size(int(box.width), int(box.height))
    if max(sides) > _MOST_ELONGATION * min(sides):
        raise request.refusal(f"{sides.width} x {sides.height} px is too narrow to show an animal")
    if math.prod(sides) > _MOST_AREA * file.pixel_count:
        raise request.refusal(f"{sides.width} x {sides.height} px is far larger than the photo")
    spec, box = manifest.networks["identifier"], box if bundle.facing is None else box.lying()
    facts = file.facts(stored=spec.size, format="chip", is_plain_jpeg=False)
    resizing = bundle.imported.resizing if bundle.imported else None
    return ChipFile(
        **facts, whole=file, box=box, window=window, looked_at=spec.window, resizing=resizing
    )


def _cut(file: PhotoFile, box: TurnedBox) -> Pixels:
    """ml-service turns the whole photo on a white square, and samples the box from that.

    Both steps blur, by how far their pixels lie off the grid before. So this takes the same two
    steps on the same grid, but turns only the part that the box needs.
    """
    (x, y, width, height), photo = map(int, box[:4]), file.size
    pixels, size = file.decode(), Size(width, height)
    if not box.theta and 0 <= x <= photo.width - width and 0 <= y <= photo.height - height:
        if file.orientation == 1:
            return pixels[y : y + height, x : x + width]
        return _warped(pixels, file.to_stored @ similarity(1, 0, x, y), size)
    side = int(math.hypot(*photo))
    pivot = side // 2 - (side - np.array(photo)) // 2
    from_turned = similarity(1, box.theta, *pivot)
    centre = transform(invert(from_turned), (x + width // 2, y + height // 2))
    corner = np.floor(centre - np.divide(size, 2)) - 1
    view = file.to_stored @ from_turned @ similarity(1, 0, *corner)
    turned = _warped(pixels, view, Size(width + 4, height + 4))
    return np.asarray(cv2.getRectSubPix(turned, size, (centre - corner).tolist()), np.uint8)


def _warped(pixels: Pixels, view: Matrix, size: Size) -> Pixels:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(pixels, view[:2], size, None, flags, cv2.BORDER_CONSTANT, _WHITE)
    return np.asarray(warped, np.uint8)


def _resized_size(chip: Pixels, resizing: Resizing) -> Size:
    (rows, columns), (width, height) = chip.shape[:2], resizing.size
    if not resizing.keep_shape:
        return resizing.size
    return Size(max(width, height * columns // rows), max(height, width * rows // columns))


def _resized(chip: Pixels, resizing: Resizing) -> Pixels:
    """By the routine that the network was trained with: another moves its vectors by degrees."""
    size = _resized_size(chip, resizing)
    if resizing.interpolation in _PILLOW:
        return np.asarray(Image.fromarray(chip).resize(size, _PILLOW[resizing.interpolation]))
    return np.asarray(cv2.resize(chip, size, interpolation=cv2.INTER_LINEAR), np.uint8)
