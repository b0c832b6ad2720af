"""Pictures that show a person why the engine answered as it did."""

from collections.abc import Sequence

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from callosity.engine.answers import Identification
from callosity.engine.geometry import Matrix, Size, crop_window, invert, transform
from callosity.engine.heat import Heat
from callosity.engine.photo import HostPhoto
from callosity.engine.reading import PhotoFile, Pixels, Source
from callosity.engine.regions import Patch

# These two stay apart for colour-blind eyes, and from blue and green water.
ORANGE, PINK = (255, 176, 0), (255, 80, 200)
_ANNOTATED_PX = 1536


def jpeg(pixels: Pixels, quality: int = 88) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "RGB", "420"))


def png(grey: NDArray[np.uint8]) -> bytes:
    return cv2.imencode(".png", grey)[1].tobytes()


def whole(photo: Size, long_px: int) -> tuple[Matrix, Size]:
    """The view of all of a photo, in a picture that is no longer than `long_px`."""
    scale = min(1, long_px / max(photo))
    size = Size(*(max(1, round(side * scale)) for side in photo))
    return crop_window(photo).from_crop(size), size


def overlaid(pixels: Pixels, heat: Heat, patches: Sequence[Patch]) -> Pixels:
    """A photo at the heat map's size, tinted by the heat, with each region outlined and named."""
    strongest = cv2.resize(heat.logits.max(axis=0), heat.size)
    tint = np.asarray(0.2 + 0.2 * np.tanh(strongest / 2), np.float32)
    colour = np.full(pixels.shape, PINK, np.uint8)
    shown = np.asarray(cv2.blendLinear(pixels, colour, 1 - tint, tint), np.uint8)
    for patch in patches:
        rows, columns = patch.place
        outlines, _ = cv2.findContours(
            patch.inside.view(np.uint8),
            cv2.RETR_LIST,
            cv2.CHAIN_APPROX_SIMPLE,
            offset=(columns.start, rows.start),
        )
        cv2.drawContours(shown, outlines, -1, PINK, 2, cv2.LINE_AA)
    captions = [(p.region.box, f"{p.region.label} {p.region.score:.2f}") for p in patches]
    return boxed(shown, heat.photo, captions)


def annotated(source: Source, answer: Identification) -> bytes:
    """A JPEG with each animal's box, likeliest answer and key points. The front one is filled."""
    photo = HostPhoto(PhotoFile.open(source))
    view, size = whole(photo.file.size, _ANNOTATED_PX)
    captions = []
    for animal in answer.animals:
        shares = [(match.probability, match.individual) for match in animal.matches]
        share, name = max([(animal.unknown_probability, "unknown"), *shares])
        captions.append((animal.box, f"{name} {share:.0%}"))
    shown = boxed(photo.warp(view, size), photo.file.size, captions)
    for animal in answer.animals:
        points = transform(invert(view), animal.pose).round().astype(int).tolist()
        for point, thickness in zip(points, (-1, 2), strict=True):
            cv2.circle(shown, point, 5, PINK, thickness, cv2.LINE_AA)
    return jpeg(shown)


def boxed(pixels: Pixels, photo: Size, boxes: Sequence[tuple[Sequence[float], str]]) -> Pixels:
    """A reduced photo with these boxes of the full one, each under its caption."""
    image = Image.fromarray(pixels)
    draw, scale = ImageDraw.Draw(image), np.divide(image.size, photo)
    for box, caption in boxes:
        (left, top), (right, bottom) = box[:2] * scale, np.add(box[:2], box[2:]) * scale
        draw.rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=ORANGE, width=2)
        if caption:
            line = " ".join(caption.split())
            x = max(0, min(left, image.width - draw.textlength(line, font_size=16)))
            place = x, max(0, top - 24)
            draw.text(place, line, ORANGE, font_size=16, stroke_width=2, stroke_fill="black")
    return np.array(image)
