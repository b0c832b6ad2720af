"""TIFF files, whose photo may be of any depth and on any page."""

import io
import logging
from itertools import islice
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from callosity.engine.arrays import Pixels
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import Size
from callosity.engine.images.depth import to_8_bits

_MAX_PAGES = 1000  # that are looked at; a pyramid of reduced copies has about ten
_MAX_EQUAL_PAGES = 4  # each is decoded, to see whether it is blank
_MAX_BYTES = 2 * 10**9  # the largest photo that we take, in three channels of float32
_Colours = tifffile.PHOTOMETRIC
_MODES = {_Colours.SEPARATED: "CMYK", _Colours.YCBCR: "YCbCr", _Colours.CIELAB: "LAB"}

# It remarks on odd tags, which cost us nothing. Faults in the pixels are raised.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def header(name: str, data: bytes) -> tuple[Size, int, int]:
    """The stored size, the EXIF orientation, and the memory that `decode` takes at most."""
    page, *others = _largest_pages(data)
    if page.nbytes > _MAX_BYTES:
        raise PhotoError.of(name, Cause.TOO_LARGE, f"unpacks to over {_MAX_BYTES // 10**9} GB")
    size = Size(int(page.imagewidth), int(page.imagelength))
    # A page that is one strip is held packed and unpacked, and then as RGB.
    rgb_copies = 1 + bool(others) + 3 * (page.photometric in _MODES)
    memory = len(data) + 2 * page.nbytes + rgb_copies * 3 * size.width * size.height
    return size, page.tags.valueof("Orientation", 1), memory


def has_developed_photo(data: bytes) -> bool:
    """False for camera RAW, where the largest page is the sensor's, or just a thumbnail."""
    try:
        page = _largest_pages(data)[0]
    except Exception:  # its makers take many liberties with the format
        return False
    return bool(page.photometric == _Colours.RGB and not page.is_reduced)


def decode(name: str, data: bytes) -> Pixels:
    """The largest page. Of several that size, the only one that is not blank."""
    pages = _largest_pages(data)
    several = f"has {len(pages)} pages of one size: save each photo as a file of its own"
    if len(pages) > _MAX_EQUAL_PAGES:
        raise PhotoError.of(name, Cause.UNSUPPORTED, several)
    photo = _pixels(name, pages[0], len(data))
    for page in pages[1:]:
        other = _pixels(name, page, len(data))
        if _is_blank(photo):
            photo = other
        elif not (_is_blank(other) or np.array_equal(photo, other)):
            raise PhotoError.of(name, Cause.UNSUPPORTED, several)
    return photo


def _largest_pages(data: bytes) -> list[Any]:
    """Thumbnails and masks may come before the photo, which may also hang below one of them."""
    pages: list[Any] = []
    for page in islice(tifffile.TiffFile(io.BytesIO(data)).pages, _MAX_PAGES):
        pages += [page, *islice(page.pages or (), max(0, _MAX_PAGES - len(pages)))]

    def rank(page: Any) -> tuple[bool, int, int, bool]:
        area = page.imagewidth * page.imagelength
        return not page.is_mask, area, page.imagewidth, page.samplesperpixel >= 3

    best = max(map(rank, pages))
    return [page for page in pages if rank(page) == best]


def _pixels(name: str, page: Any, file_length: int) -> Pixels:
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file_length:
        raise PhotoError.cut_short(name)
    # tifffile's shape is (planes, depth, height, width, channels), with 1 for planes or channels.
    values = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    values = values[0] if len(values) == 1 else np.moveaxis(values[..., 0], 0, -1)
    if page.photometric == _Colours.PALETTE:
        palette = to_8_bits(page.colormap.T[None])[0]
        return np.asarray(palette[values[..., 0].astype(np.uint16)])
    if page.bitspersample in (2, 4):
        values = values * np.uint8(255 // (2**page.bitspersample - 1))
    if values.shape[2] < 3:  # grey, perhaps with alpha
        grey = to_8_bits(values[..., :1])
        return (~grey if page.photometric == _Colours.MINISWHITE else grey).repeat(3, axis=2)
    mode = _MODES.get(page.photometric)
    if mode is None or (mode == "YCbCr" and page.compression in (6, 7)):  # JPEG's decoder converts
        return np.ascontiguousarray(to_8_bits(values[..., :3]))
    channels = to_8_bits(values[..., : Image.getmodebands(mode)])
    return np.asarray(
        Image.frombytes(mode, channels.shape[1::-1], channels.tobytes()).convert("RGB")
    )


def _is_blank(pixels: Pixels) -> bool:
    return bool((pixels == pixels[0, 0]).all())
