"""The one reader of photo files: checks the header against the limits, then gives pixels."""

import io
import os
import re
import stat
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import ExifTags, Image

from callosity.engine.arrays import Pixels
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.files import printable
from callosity.engine.geometry import Matrix, Size, stored_from_shown
from callosity.engine.images import jpeg, raw

MAX_FILE_BYTES = 256_000_000
MAX_PIXELS = 160_000_000
MAX_SIDE_PX = 32_000  # OpenCV's warps address pixels with 16 bits

# The first decode keeps at least this many pixels on the long side. Entropy decoding makes a
# second one cost most of the first, and at this size a typical head needs no second one.
FIRST_DECODE_PX = 1100

FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP")
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", *raw.TIFF_SIGNATURES)
_HEIF_BRANDS = {b"ftypheic", b"ftypheix", b"ftypmif1"}

# Pillow remarks on odd metadata, which costs us nothing, and on sizes that we limit ourselves.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Upload(NamedTuple):
    """A photo file's content, with the name to call it by in answers and errors."""

    name: str
    data: bytes


Source: TypeAlias = str | os.PathLike[str] | bytes | Upload
"""A photo as callers give it: a path, or the file's bytes with or without a name."""


def name_of(source: Source) -> str:
    if isinstance(source, Upload):
        return source.name
    return "photo" if isinstance(source, bytes) else printable(os.fspath(source))


def load(source: Source) -> Upload:
    """The bytes behind `source`. Raises `PhotoError`."""
    name = name_of(source)
    if isinstance(source, Upload | bytes):
        data = source if isinstance(source, bytes) else source.data
        _check_length(name, len(data))
        return Upload(name, data)
    try:
        status = Path(source).stat()
        if not stat.S_ISREG(status.st_mode):
            raise PhotoError.of(name, Cause.UNREADABLE, "is not a regular file")
        _check_length(name, status.st_size)
        return Upload(name, Path(source).read_bytes())
    except OSError as error:
        raise PhotoError.of(name, Cause.UNREADABLE, f"cannot be read: {error.strerror}") from error


def _check_length(name: str, length: int) -> None:
    if length == 0:
        raise PhotoError.of(name, Cause.EMPTY, "is an empty file")
    if length > MAX_FILE_BYTES:
        problem = f"is {length / 1e6:.0f} MB; the limit is {MAX_FILE_BYTES / 1e6:.0f} MB"
        raise PhotoError.of(name, Cause.TOO_LARGE, problem)


@dataclass(frozen=True)
class PhotoFile:
    """A photo whose header has been read and accepted. Its pixels may still prove broken."""

    name: str
    data: bytes
    stored: Size
    orientation: int
    format: str
    is_plain_jpeg: bool = False
    """Its colours are YCbCr or grey, which every JPEG decoder converts alike."""
    wanted_reduction: int | None = None
    """Set by a chain that knows in advance how closely it will look."""

    @classmethod
    def open(cls, source: Source) -> "PhotoFile":
        """The content decides the format, not the name. Raises `PhotoError`."""
        name, data = load(source)
        file = (
            cls(name, data, *raw.header(name, data), "RAW")
            if raw.is_raw(data)
            else cls._from_header(name, data)
        )
        if file.pixel_count > MAX_PIXELS or max(file.stored) > MAX_SIDE_PX:
            raise _too_many_pixels(name)
        return file

    @classmethod
    def _from_header(cls, name: str, data: bytes) -> "PhotoFile":
        formats: tuple[str, ...] = FORMATS
        if data[4:12] in _HEIF_BRANDS:
            raw.optional_reader("pi_heif", name, "HEIC").register_heif_opener()
            formats = ("HEIF",)
            if not _boxes_are_whole(data):  # libheif would fill the missing tiles without a word
                raise PhotoError.cut_short(name)
        try:
            image = Image.open(io.BytesIO(data), formats=formats)
        except Image.DecompressionBombError as error:
            raise _too_many_pixels(name) from error
        except Exception as error:  # Pillow's parsers raise a dozen unrelated types
            raise _unrecognised(name, data) from error
        size, orientation = Size(*image.size), _orientation(image)
        if image.format not in {"JPEG", "MPO"}:
            return cls(name, data, size, orientation, str(image.format))
        if image.info.get("progressive"):
            data = jpeg.tidied(name, data)
        is_plain = image.mode != "CMYK" and image.info.get("adobe_transform") != 0
        return cls(name, data, size, orientation, "JPEG", is_plain)

    @property
    def size(self) -> Size:
        """The size that a viewer shows."""
        return Size(*self.stored[::-1]) if self.orientation > 4 else self.stored

    @property
    def pixel_count(self) -> int:
        return self.stored.width * self.stored.height

    @cached_property
    def to_stored(self) -> Matrix:
        return stored_from_shown(self.orientation, self.stored)

    @property
    def max_reduction(self) -> int:
        """The most that `decode` can shrink this file by. Tiny ones would shrink ambiguously."""
        return jpeg.MAX_REDUCTION if self.format == "JPEG" and min(self.stored) >= 64 else 1

    @cached_property
    def first_reduction(self) -> int:
        """What to decode it at, before knowing how large its heads are."""
        affordable = max(1, max(self.stored) // FIRST_DECODE_PX)
        return min(self.max_reduction, self.wanted_reduction or 1 << (affordable.bit_length() - 1))

    def decode(self, reduction: int = 1, rows: int | None = None) -> Pixels:
        """The pixels as stored, not yet oriented. Raises `PhotoError`.

        With `rows`, it may stop after so many stored rows, and checks nothing.
        """
        if self.format == "JPEG" and rows is not None and rows < self.stored.height:
            return jpeg.decode_top(self.name, self.data, self.stored, reduction, rows)
        if self.format == "JPEG":
            return jpeg.decode(self.name, self.data, self.stored, reduction)
        if self.format == "RAW":
            return raw.decode(self.name, self.data)
        try:
            return _as_rgb(Image.open(io.BytesIO(self.data), formats=[self.format]))
        except MemoryError:
            raise
        except Exception as error:
            if re.search("truncated|end of file", str(error), re.IGNORECASE):
                raise PhotoError.cut_short(self.name) from error
            raise PhotoError.of(self.name, Cause.CORRUPT, f"is damaged ({error})") from error


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":
        return 1  # Pillow turns these itself
    try:
        # The base class's reader, because PNG's own decodes the whole image to look behind it.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except Exception:  # a malformed block costs only its metadata
        return 1
    return int(value) if value in range(1, 9) else 1


def _boxes_are_whole(data: bytes) -> bool:
    """Whether a HEIF file reaches the end of its box of pixel data."""
    start = 0
    for _ in range(1000):
        length, kind = int.from_bytes(data[start : start + 4]), data[start + 4 : start + 8]
        start += int.from_bytes(data[start + 8 : start + 16]) if length == 1 else length
        if kind == b"mdat" or start >= len(data):
            break
    return start <= len(data)


def _as_rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip these, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _too_many_pixels(name: str) -> PhotoError:
    problem = f"is over the limit of {MAX_PIXELS // 10**6} MP, or of {MAX_SIDE_PX} px a side"
    return PhotoError.of(name, Cause.TOO_LARGE, problem)


def _unrecognised(name: str, data: bytes) -> PhotoError:
    if data.startswith(_SIGNATURES) or data[8:12] == b"WEBP" or data[4:12] in _HEIF_BRANDS:
        return PhotoError.of(name, Cause.CORRUPT, "has a damaged or incomplete header")
    problem = "is not a JPEG, PNG, TIFF, WebP, BMP, HEIC or RAW photo"
    return PhotoError.of(name, Cause.NOT_A_PHOTO, problem)
