"""Cuts the picture that a catalog keeps of each entry, for a later model to embed again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import simplejpeg

from callosity.engine.geometry import Pose, Size, Window, similarity, span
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
    imaging: Imaging, photo: Photo, poses: Sequence[Pose], passport: Window | None, *, fine: bool
) -> list[Crop]:
    """Each head, aligned. A photo that is a `passport` already is kept whole.

    Crops that need not be `fine` have the detail of the first decode, or what the identifier saw
    if that is more, so they cost no further decode.
    """
    checksum, crops = photo.file.sha256, []
    for pose in poses:
        if passport is None:
            at_hand_px = max(span(pose) / photo.file.first_reduction, _IDENTIFIED_SPAN_PX)
            span_px = min(max(span(pose), 16), MAX_SPAN_PX, math.inf if fine else at_hand_px)
            window, size = SURROUNDINGS, SURROUNDINGS.size(span_px)
            view = window.view(pose, size)
        else:
            window, step = passport, -(-max(photo.file.size) // MAX_PASSPORT_PX)
            size = Size(*(max(1, side // step) for side in photo.file.size))
            view = similarity(step, 0, (step - 1) / 2, (step - 1) / 2)
        pixels = on_host(imaging, photo, view, size)
        quality, chroma = (97, "444") if fine else (92, "420")
        jpeg = simplejpeg.encode_jpeg(pixels, quality, colorsubsampling=chroma)
        x, y = pose.mean(axis=0).tolist()
        crops.append(Crop(checksum, (x, y, span(pose)), jpeg, window))
    return crops
