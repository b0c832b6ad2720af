"""Cuts the picture that a catalog keeps of each entry, for a later model to embed again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import simplejpeg

from callosity.engine.arrays import Pixels
from callosity.engine.geometry import (
    UNIT_POSE,
    Matrix,
    TurnedBox,
    Window,
    reduction_for,
    span,
    transform,
)
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.engine.runtime.stage import Imaging, Photo, on_host

SURROUNDINGS = Window(-1.25, -0.625, 1.0, 0.625)  # room for a model that looks at more
MAX_SPAN_PX = 256  # about the median head of a survey frame
_IDENTIFIED_SPAN_PX = 179  # d in the input of the default identifier
MAX_PASSPORT_PX = 1024


@dataclass(frozen=True)
class Crop:
    """The pixels that an entry's vector was made from, and which head of which file they show."""

    sha256: str
    head: tuple[float, float, float]
    jpeg: bytes
    """Or a PNG, for a chip that must give exactly the same vector again."""
    window: Window


def cut_crops(
    imaging: Imaging, photo: Photo, frames: Sequence[Matrix], boxed: Window | None, *, fine: bool
) -> list[Crop]:
    """Each head, aligned. Where a passport or a box showed the window `boxed`, just that is kept.

    Crops that need not be `fine` have the detail of the first decode, or what the identifier saw
    if that is more, so they cost no further decode.
    """
    checksum, crops = photo.file.sha256, []
    for from_head in frames:
        pose = transform(from_head, UNIT_POSE)
        at_hand_px = max(span(pose) / photo.file.first_reduction, _IDENTIFIED_SPAN_PX)
        span_px = span(pose) if fine else min(span(pose), at_hand_px)
        if boxed is None:
            window, size = SURROUNDINGS, SURROUNDINGS.size(min(max(span_px, 16), MAX_SPAN_PX))
        else:
            box = TurnedBox.showing(boxed, from_head)
            longest_px = max(box.width, box.height) * span_px / span(pose)
            window, size = boxed, box.size(min(longest_px, MAX_PASSPORT_PX))
        pixels = on_host(imaging, photo, from_head @ window.from_crop(size), size)
        quality, chroma = (97, "444") if fine else (92, "420")
        jpeg = simplejpeg.encode_jpeg(pixels, quality, colorsubsampling=chroma)
        x, y = pose.mean(axis=0).tolist()
        crops.append(Crop(checksum, (x, y, span(pose)), jpeg, window))
    return crops


def cut_box(file: PhotoFile, box: TurnedBox, longest_px: float) -> Pixels:
    """What the box shows, from a decode that is no finer than it needs. Raises `PhotoError`."""
    size = box.size(longest_px)
    view = box.view(size)
    photo = HostPhoto(replace(file, wanted_reduction=reduction_for(view, file.size)))
    return photo.warp(view, size)
