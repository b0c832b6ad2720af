"""Outlines in a photo's pixels, from polygons, run-length masks and mask images."""

import base64
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Points, crop_window, invert, transform
from callosity.engine.images.headers import MAX_PIXELS
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile, Source
from callosity.engine.labels.frames import have_one_shape
from callosity.engine.labels.label import Label

_FARTHEST_PX = 1e6  # OpenCV draws with 32 bits, four of them fractional
# Each count is a few characters that say "more follows" and one that does not. pycocotools would
# read past the end of any other string.
_PACKED_COUNTS = re.compile(r"(?:[P-o]{0,6}[0-O])+")


def labelled_outlines(label: Label) -> list[Points]:
    """Those of a label's `segmentation`. Raises `ValueError` with a sentence."""
    try:
        parts = json.loads(label.cells.get("segmentation") or "[]")
        outlines = [
            o for part in ([parts] if isinstance(parts, dict) else parts) for o in _part(part)
        ]
    except (ValueError, TypeError, LookupError, OverflowError, PhotoError) as error:
        problem = "has a segmentation that is not polygons, nor a whole run-length mask"
        raise ValueError(f"{label.image} {problem}") from error
    return outlines if label.to_photo is None else [transform(label.to_photo, o) for o in outlines]


def traced(path: Path, photo: PhotoFile) -> list[Points]:
    """The outlines of what is not black in a mask image.

    It may be a scaled copy, and may have been painted on the photo as stored.
    """
    file = PhotoFile.open(path)
    if have_one_shape(file.size, photo.size):
        to_photo = crop_window(photo.size).from_crop(file.size)
    elif have_one_shape(file.size, photo.stored):
        to_photo = invert(photo.to_stored) @ crop_window(photo.stored).from_crop(file.size)
    else:
        raise ValueError(
            f"{path} is {file.size.width} x {file.size.height} px, "
            f"which is not the shape of its photo, {photo.size.width} x {photo.size.height}"
        )
    inside = _inside(file)
    if inside.all():
        raise ValueError(f"{path} has no black: a mask shows the animal on black")
    return [transform(to_photo, contour) for contour in _contours(inside)]


def _part(part: Any) -> list[Points]:
    if isinstance(part, dict) and "png" in part:  # labelme's, of the painted pixels' box alone
        return [
            contour + part["at"] for contour in _contours(_inside(base64.b64decode(part["png"])))
        ]
    if isinstance(part, dict):
        # They run down the columns. Turning the outlines is far cheaper than turning the mask.
        return [contour[:, ::-1] for contour in _contours(_run_lengths(part).T)]
    polygon = np.array(part, np.float64).reshape(-1, 2)
    if len(polygon) < 3 or not (np.abs(polygon) < _FARTHEST_PX).all():
        raise ValueError("no polygon")
    return [polygon - 0.5]  # COCO puts the corners of pixels at integers, and not their centres


def _run_lengths(mask: Mapping[str, Any]) -> NDArray[np.bool_]:
    """COCO's counts are a list, as CVAT writes them, or packed into a string."""
    from pycocotools import mask as coco

    (height, width), counts = map(int, mask["size"]), mask["counts"]
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError("no photo has this size")
    packed = {"size": [height, width], "counts": counts}
    if isinstance(counts, list) and sum(counts) == height * width:
        return np.asarray(coco.decode(coco.frPyObjects(packed, height, width)).view(bool))
    if not _PACKED_COUNTS.fullmatch(counts):
        raise ValueError("these are no counts")
    inside = coco.decode(packed)
    if coco.encode(inside)["counts"].decode() != counts:
        raise ValueError("the counts do not fill the mask")
    return np.asarray(inside.view(bool))


def _inside(mask: Source) -> NDArray[np.bool_]:
    file = PhotoFile.open(mask)
    pixels = HostPhoto(file).warp(np.eye(3), file.size)
    levels = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    is_lossy = file.format in {"JPEG", "WEBP"}  # then black is not quite black near an edge
    return np.asarray(levels > (levels.max() // 2 if is_lossy else 0))


def _contours(inside: NDArray[np.bool_]) -> list[Points]:
    contours, _ = cv2.findContours(inside.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [contour[:, 0].astype(np.float64) for contour in contours]
