"""Decodes JPEG at a reduced size, refusing any file whose pixels the decoder had to make up."""

from typing import cast

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from callosity.engine.geometry import Size
from callosity.engine.images.jpeg_layout import Layout, with_size
from callosity.engine.images.jpeg_oddities import complaint, without_oddities

MAX_REDUCTION = 8
"""The format itself can shrink by 2, 4 or 8, by leaving out the finer coefficients."""


def decode(name: str, data: bytes, stored: Size, reduction: int) -> NDArray[np.uint8]:
    """Pixels (height, width, channels), `reduction` times smaller than `stored`, rounded up."""
    try:
        return attempt(data, stored, reduction)
    except ValueError:  # strict decoding stops at the first oddity, harmless or not
        return attempt(without_oddities(name, data), stored, reduction, strict=False)


def decode_top(
    name: str, data: bytes, stored: Size, reduction: int, rows: int
) -> NDArray[np.uint8]:
    """Only the first stored rows, of a file that `decode` has accepted."""
    top = Size(stored.width, rows)  # the header then says that there are no more
    try:
        return attempt(with_size(data, top), top, reduction, strict=False)
    except ValueError:
        picture = Layout.of(name, data).joined()
        return attempt(with_size(picture, top), top, reduction, strict=False)


def check_scans(name: str, data: bytes) -> None:
    """Raises `PhotoError` if a progressive file lacks scans, which no decoder complains of."""
    if Layout.of(name, data).lacks_scans():
        without_oddities(name, data)


def is_flawless(data: bytes) -> bool:
    """Whether it decodes with no complaint at all."""
    return not complaint(data)


def attempt(data: bytes, stored: Size, reduction: int, *, strict: bool = True) -> NDArray[np.uint8]:
    """libjpeg alone. It raises `ValueError` for bad headers and, if `strict`, for any oddity."""
    width, height = (-(-side // reduction) for side in stored)
    pixels = simplejpeg.decode_jpeg(
        data, min_width=width, min_height=height, min_factor=reduction, strict=strict
    )
    return cast("NDArray[np.uint8]", pixels)
