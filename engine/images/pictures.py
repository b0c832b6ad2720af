"""Encodes and marks up pictures for people to look at."""

from collections.abc import Sequence

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from callosity.engine.arrays import Pixels
from callosity.engine.geometry import Matrix, Size, crop_window

# These two stay apart for colour-blind eyes, and from blue and green water.
ORANGE, PINK = (255, 176, 0), (255, 80, 200)
_QUALITY = 88  # shows no blocks on a screen, at half the size of 95
_FONT_PX, _LINE_PX = 16, 2  # can be read in a thumbnail


def jpeg(pixels: Pixels, quality: int = _QUALITY) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "RGB", "420"))


def png(grey: NDArray[np.uint8]) -> bytes:
    return cv2.imencode(".png", grey)[1].tobytes()


def whole(photo: Size, long_px: int) -> tuple[Matrix, Size]:
    """The view of all of a photo, in a picture that is no longer than `long_px`."""
    scale = min(1, long_px / max(photo))
    size = Size(*(max(1, round(side * scale)) for side in photo))
    return crop_window(photo).from_crop(size), size


def boxed(pixels: Pixels, photo: Size, boxes: Sequence[tuple[Sequence[float], str]]) -> Pixels:
    """A reduced photo with these boxes of the full one, each under its caption."""
    image = Image.fromarray(pixels)
    draw, scale = ImageDraw.Draw(image), np.divide(image.size, photo)
    for box, caption in boxes:
        (left, top), (right, bottom) = box[:2] * scale, np.add(box[:2], box[2:]) * scale
        outside = left - _LINE_PX, top - _LINE_PX, right + _LINE_PX - 1, bottom + _LINE_PX - 1
        draw.rectangle(outside, outline=ORANGE, width=_LINE_PX)
        if caption:
            line = " ".join(caption.split())
            x = max(0, min(left, image.width - draw.textlength(line, font_size=_FONT_PX)))
            place = x, max(0, top - 1.5 * _FONT_PX)
            draw.text(
                place, line, ORANGE, font_size=_FONT_PX, stroke_width=_LINE_PX, stroke_fill="black"
            )
    return np.array(image)
