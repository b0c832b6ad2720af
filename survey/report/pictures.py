"""Cuts every head into one window of the head frame, so that any two pictures lie on each other."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from callosity.engine.bundles.manifest import Manifest
from callosity.engine.geometry import (
    Matrix,
    Size,
    Window,
    crop_window,
    invert,
    reduction_for,
    similarity,
)
from callosity.engine.identify.crops import Crop
from callosity.engine.images.pictures import jpeg, whole
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.survey.journal.records import Sighting
from callosity.survey.logbook import Logbook

_REGION = Window(-1, -0.6, 1, 0.6)  # stands in for a passport where there are no key points
_REGION_MARGIN = 1.1
_SURROUNDINGS = 0.5  # in d, on each side of the passport: the lips, the chin and scars behind
_OVERSAMPLING = 1.4  # turning a picture at its own scale would blur its finest detail
_THUMBNAIL_PX = 320
_LONGEST_PX = 16_000  # what browsers can draw
_QUALITY, _THUMBNAIL_QUALITY = 93, 80


@dataclass(frozen=True)
class Source:
    """A picture file, and where a head lies in it."""

    file: PhotoFile
    from_head: Matrix

    @classmethod
    def of_crop(cls, crop: Crop) -> "Source":
        file = PhotoFile.open(crop.jpeg)
        return cls(file, invert(crop.window.from_crop(file.size)))

    def cut(self, window: Window) -> bytes:
        """A JPEG with all the detail that the file has."""
        span_px = _OVERSAMPLING * float(np.linalg.norm(self.from_head[:2, :2], axis=0).max())
        size = window.size(min(span_px, _LONGEST_PX / _longest(window)))
        return _warped(self.file, self.from_head @ window.from_crop(size), size, _QUALITY)

    def thumbnail(self, window: Window) -> bytes:
        size = window.size(_THUMBNAIL_PX / _longest(window))
        return _warped(self.file, self.from_head @ window.from_crop(size), size, _THUMBNAIL_QUALITY)


def passport_of(book: Logbook) -> Window:
    manifest = book.engine.chain.bundle.manifest
    return manifest.anatomy.passport if isinstance(manifest, Manifest) else _REGION


def window_of(book: Logbook) -> Window:
    """What the picture of a head shows."""
    left, top, right, bottom = passport_of(book)
    grown = _SURROUNDINGS
    return Window(left - grown, top - grown, right + grown, bottom + grown)


def stored(book: Logbook, sighting: Sighting) -> Source | None:
    """From the journal alone: the head's crop, or else the reduced photo."""
    if crop := book.crop(sighting.id):
        return Source.of_crop(crop)
    scene, size = book.scene(sighting.photo.id), sighting.photo.size
    if scene is None or size is None:
        return None
    file = PhotoFile.open(scene)
    return Source(file, invert(crop_window(size).from_crop(file.size)) @ from_head(sighting))


def original(book: Logbook, sighting: Sighting) -> Source | None:
    """None unless the very photo that was surveyed can still be read."""
    data = book.original(sighting.photo.id)
    return None if data is None else Source(PhotoFile.open(data), from_head(sighting))


def whole_photo(data: bytes) -> bytes:
    """Upright, and as a JPEG whatever its format was."""
    file = PhotoFile.open(data)
    return _warped(file, *whole(file.size, _LONGEST_PX), _QUALITY)


def from_head(sighting: Sighting) -> Matrix:
    """A region has no head frame, so it gets an upright one in which its box fits."""
    if sighting.finding.from_head is not None:
        return sighting.finding.from_head
    x, y, width, height = sighting.finding.box
    scale = _REGION_MARGIN * max(width / _REGION.right, height / _REGION.bottom) / 2
    return similarity(scale, 0, x + (width - 1) / 2, y + (height - 1) / 2)


def _longest(window: Window) -> float:
    return max(window.right - window.left, window.bottom - window.top)


def _warped(file: PhotoFile, view: Matrix, size: Size, quality: int) -> bytes:
    """Black beyond the file's edges: repeating them would draw marks that the whale lacks."""
    photo = HostPhoto(replace(file, wanted_reduction=reduction_for(view, file.size)))
    return jpeg(photo.warp(view, size, border=cv2.BORDER_CONSTANT), quality)
