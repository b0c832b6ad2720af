"""Takes a label's coordinates from the image that it was drawn on to the photo as it is shown."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Matrix, Size, crop_window, inside, invert, transform
from callosity.engine.images.reading import PhotoFile
from callosity.engine.labels.annotations import CoordinateFrame
from callosity.engine.labels.label import Label

_SHAPE_TOLERANCE = 0.02  # a resized copy's sides are rounded, and RAW has a margin that JPEG lacks


class PhotoShape(NamedTuple):
    shown: Size
    stored: Size
    to_stored: Matrix


def photo_shape(path: Path) -> PhotoShape | None:
    """None for a file that cannot be opened, which is reported when its pixels are needed."""
    file = PhotoError.caught(PhotoFile.open, path)
    return (
        None if isinstance(file, PhotoError) else PhotoShape(file.size, file.stored, file.to_stored)
    )


def have_one_shape(first: Size, second: Size) -> bool:
    return abs(first.width * second.height / (first.height * second.width) - 1) <= _SHAPE_TOLERANCE


def on_photo(label: Label, frame: CoordinateFrame, stated: Size, photo: PhotoShape | None) -> Label:
    """A label from an image of the size `stated`. Raises `ValueError` if that cannot be placed."""
    if photo is None:
        return replace(label, pose=None, box=None) if frame is CoordinateFrame.STRETCHED else label
    if stated == photo.shown or (frame is CoordinateFrame.STATED and not _lies_on(label, stated)):
        return label
    if label.theta and not have_one_shape(stated, photo.shown):
        raise ValueError(f"{label.image} has a turned box from a copy of another shape")
    matrix = _to_photo(label.image, frame, stated, photo)
    pose, box = None if label.pose is None else transform(matrix, label.pose), None
    if label.box is not None:
        x, y, width, height = label.box  # its outer edges lie half a pixel before these
        edges = transform(matrix, np.subtract([(x, y), (x + width, y + height)], 0.5)) + 0.5
        box = (*edges.min(axis=0).tolist(), *np.ptp(edges, axis=0).tolist())
    return replace(label, pose=pose, box=box, to_photo=matrix)


def _lies_on(label: Label, size: Size) -> bool:
    """If it does not, that size is of something else, such as the animal."""
    centres = [] if label.pose is None else [label.pose.mean(axis=0)]
    if label.box is not None:
        centres.append(np.add(label.box[:2], np.divide(label.box[2:], 2)))
    return all(inside(np.reshape(centres, (-1, 2)), size))


def _to_photo(image: Path, frame: CoordinateFrame, stated: Size, photo: PhotoShape) -> Matrix:
    if frame is CoordinateFrame.STRETCHED or have_one_shape(stated, photo.shown):
        return crop_window(photo.shown).from_crop(stated)
    if not have_one_shape(stated, photo.stored):
        raise ValueError(
            f"{image} is {photo.shown.width} x {photo.shown.height} px, but was labelled at "
            f"{stated.width} x {stated.height}, on a copy that was turned, cropped or stretched"
        )
    if frame is CoordinateFrame.SHOWN:
        return crop_window(photo.shown).from_crop(Size(stated.height, stated.width))
    return np.asarray(invert(photo.to_stored) @ crop_window(photo.stored).from_crop(stated))
