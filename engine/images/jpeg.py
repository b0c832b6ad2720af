"""Decodes JPEG at a reduced size, refusing any file whose pixels the decoder had to make up."""

import re
from functools import partial
from typing import cast

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import Size

MAX_REDUCTION = 8
"""The format itself can shrink by 2, 4 or 8, by leaving out the finer coefficients."""

_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_END_OF_IMAGE, _START_OF_SCAN = 0xD9, 0xDA
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_FRAMES = {0xC2, 0xCA}
_METADATA = {*range(0xE0, 0xEE), 0xEF, 0xFE}  # 0xEE stays: it names the colour transform
_MAX_SEGMENTS = 10_000
_MAX_SCANS = 200  # cameras write 1 and editors about 10; each one is a pass over the image


def decode(name: str, data: bytes, stored: Size, reduction: int) -> NDArray[np.uint8]:
    """Pixels (height, width, channels), `reduction` times smaller than `stored`, rounded up."""
    attempt = partial(_attempt, stored=stored, reduction=reduction)
    try:
        return attempt(data)
    except ValueError:
        # Strict decoding stops at the first oddity, harmless or not. Remove the harmless ones.
        data = tidied(name, data)
    try:
        try:
            return attempt(data)
        except ValueError as error:
            if "extraneous bytes before marker 0xd9" not in str(error):
                raise
            return attempt(data, strict=False)  # every pixel was read before that complaint
    except ValueError as error:
        if "premature end" in str(error).lower():
            raise PhotoError.cut_short(name) from error
        raise PhotoError.of(name, Cause.CORRUPT, f"is a damaged JPEG ({error})") from error


def decode_top(
    name: str, data: bytes, stored: Size, reduction: int, rows: int
) -> NDArray[np.uint8]:
    """Only the first stored rows, of a file that `decode` has accepted."""
    attempt = partial(_attempt, stored=Size(stored.width, rows), reduction=reduction, strict=False)
    try:
        return attempt(_with_height(data, rows))
    except ValueError:
        return attempt(_with_height(tidied(name, data), rows))


def _with_height(data: bytes, rows: int) -> bytes:
    """The header then says that there are no more rows, so the decoder stops there."""
    position = 2
    while (found := _SEGMENT.search(data, position)) and data[found.start() + 1] not in _FRAMES:
        position = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
    place, view = found.end() + 3 if found else 0, memoryview(data)
    return b"".join([view[:place], rows.to_bytes(2), view[place + 2 :]])


def _attempt(
    data: bytes, stored: Size, reduction: int, *, strict: bool = True
) -> NDArray[np.uint8]:
    width, height = (-(-side // reduction) for side in stored)
    pixels = simplejpeg.decode_jpeg(
        data, min_width=width, min_height=height, min_factor=reduction, strict=strict
    )
    return cast("NDArray[np.uint8]", pixels)


def is_flawless(data: bytes) -> bool:
    """Whether it decodes with no complaint at all, found out as cheaply as can be."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_width=1, min_height=1)
    except ValueError:
        return False
    return True


def tidied(name: str, data: bytes) -> bytes:
    """The first picture of the file with no metadata, padding or trailer.

    Zeros after the pixel data go too. They decode as valid pixels, so a file that was only partly
    written into its reserved space would otherwise pass for whole. A progressive file that stops
    between two scans also decodes without complaint, so its scans are counted here.
    """
    kept = [data[:2]]
    unfinished: set[tuple[int, int]] = set()  # (component, coefficient) still lacking its last bit
    position, scans = 2, 0
    for _ in range(_MAX_SEGMENTS):
        found = _SEGMENT.search(data, position)
        if found is None or data[found.start() + 1] == _END_OF_IMAGE:
            break
        start, marker = found.start(), data[found.start() + 1]
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if position > len(data):
            raise PhotoError.cut_short(name)
        body = data[start + 4 : position]
        if marker not in _METADATA:
            kept.append(data[start:position])
        if marker in _PROGRESSIVE_FRAMES:
            unfinished = {(component, k) for component in body[6::3] for k in range(64)}
        elif marker == _START_OF_SCAN and len(body) >= 6:
            scans += 1
            first, last, bits = body[-3:]
            if bits & 0x0F == 0:
                unfinished -= {(c, k) for c in body[1:-3:2] for k in range(first, last + 1)}
            following = _SEGMENT.search(data, position)
            kept.append(_without_padding(data[position : following.start() if following else None]))
            position = following.start() if following else len(data)
    if scans > _MAX_SCANS:
        raise PhotoError.of(name, Cause.TOO_LARGE, f"has {scans} scans; the limit is {_MAX_SCANS}")
    if unfinished or not scans:
        raise PhotoError.cut_short(name)
    return b"".join([*kept, b"\xff\xd9"])


def _without_padding(scan: bytes) -> bytes:
    """A scan's bytes less its trailing zeros, but for the few that real pixel data may end in."""
    scan = scan.rstrip(b"\xff")
    return scan[: len(scan.rstrip(b"\x00")) + 8]


def check_scans(name: str, data: bytes) -> None:
    tidied(name, data)
