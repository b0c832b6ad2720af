"""Cuts the picture that a catalog keeps of each entry, for a later model to embed again."""

from dataclasses import dataclass

import simplejpeg

from callosity.engine.bundles.bundle import sha256
from callosity.engine.geometry import Pose, Size, Window, similarity, span
from callosity.engine.runtime.stage import Imaging, Photo, on_host

SURROUNDINGS = Window(-1.25, -0.625, 1.0, 0.625)  # room for a model that looks at more
MAX_SPAN_PX = 256
MAX_PASSPORT_PX = 1024


@dataclass(frozen=True)
class Crop:
    """The pixels that an entry's vector was made from, and which head of which file they show."""

    sha256: str
    head: tuple[float, float, float]
    jpeg: bytes
    window: Window


def cut_crop(imaging: Imaging, photo: Photo, pose: Pose, passport: Window | None) -> Crop:
    """The head at `pose`, aligned. A photo that is a `passport` already is kept whole."""
    if passport is None:
        window, size = SURROUNDINGS, SURROUNDINGS.size(min(max(span(pose), 16), MAX_SPAN_PX))
        view = window.view(pose, size)
    else:
        window, step = passport, -(-max(photo.file.size) // MAX_PASSPORT_PX)
        size = Size(*(max(1, side // step) for side in photo.file.size))
        view = similarity(step, 0, (step - 1) / 2, (step - 1) / 2)
    pixels = on_host(imaging, photo, view, size)
    x, y = pose.mean(axis=0).tolist()
    jpeg = simplejpeg.encode_jpeg(pixels, quality=97, colorsubsampling="444")
    return Crop(sha256(photo.file.data), (x, y, span(pose)), jpeg, window)
