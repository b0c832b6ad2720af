"""The one reader of photo files: checks the header against the limits, then gives pixels."""

import hashlib
import io
import os
import re
import stat
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from callosity.engine.arrays import Pixels
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.files import printable
from callosity.engine.geometry import Matrix, Size, reduction_for, step_of, stored_from_shown
from callosity.engine.images import jpeg, png, raw
from callosity.engine.images.depth import STRIP_ROWS
from callosity.engine.images.headers import read_header
from callosity.engine.images.jpeg_layout import Layout

MAX_FILE_BYTES = 256_000_000  # RAW from a 150 MP camera fits

# The first decode keeps at least this many pixels on the long side. Entropy decoding makes a
# second one cost most of the first, and at this size a typical head needs no second one.
FIRST_DECODE_PX = 1100
_LEAST_SEARCHED_PX = 1800  # the long side. Of a smaller photo, a locator wants more than an eighth.
# A coarse look enlarges the overview by up to 8 / 3. The key-point network learns from worse.
_LEAST_OVERVIEW_STEP = 3


class Upload(NamedTuple):
    """A photo file's content, with the name to call it by in answers and errors."""

    name: str
    data: bytes


@dataclass(frozen=True)
class PhotoFile:
    """A photo whose header has been read and accepted. Its pixels may still prove broken."""

    name: str
    data: bytes = field(repr=False)
    stored: Size
    orientation: int
    format: str
    decoding_bytes: int = 0
    """The most memory that decoding it at full size takes, besides the file's own bytes."""
    exif: Image.Exif | None = field(default=None, compare=False, repr=False)
    xmp: bytes = field(default=b"", repr=False)
    is_plain_jpeg: bool = False
    """Its colours are YCbCr or grey, which every JPEG decoder converts alike."""
    wanted_reduction: int | None = None
    """Set by a chain that knows in advance how closely it will look."""
    is_searched: bool = False
    """Set by a chain that will look over all of it coarsely, and closely at few places."""
    # Shared with a chain's copy of this object, which a cached property would not be.
    _checksums: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def open(cls, source: "Source") -> "PhotoFile":
        """The content decides the format, not the name. Raises `PhotoError`."""
        if isinstance(source, PhotoFile):
            return source
        name, data = load(source)
        try:
            return cls(name, data, *read_header(name, data))
        except MemoryError as error:
            raise out_of_memory(name) from error

    def facts(self, **changes: object) -> dict[str, Any]:
        """To make the same photo of a subclass."""
        return {each.name: getattr(self, each.name) for each in fields(PhotoFile)} | changes

    @property
    def sha256(self) -> str:
        """Of the file's bytes, worked out once."""
        if "sha256" not in self._checksums:
            self._checksums["sha256"] = hashlib.sha256(self.data).hexdigest()
        return self._checksums["sha256"]

    @property
    def sha256_in_catalog_1(self) -> str:
        """Catalogs of format 1 know a progressive JPEG by its picture alone, with no metadata."""
        if self.format == "JPEG" and (layout := Layout.of(self.name, self.data)).is_progressive():
            return hashlib.sha256(layout.joined()).hexdigest()
        return self.sha256

    @property
    def size(self) -> Size:
        """The size that a viewer shows."""
        is_on_its_side = self.orientation in {5, 6, 7, 8}
        return Size(self.stored.height, self.stored.width) if is_on_its_side else self.stored

    @property
    def pixel_count(self) -> int:
        return self.stored.width * self.stored.height

    @cached_property
    def to_stored(self) -> Matrix:
        return stored_from_shown(self.orientation, self.stored)

    @property
    def max_reduction(self) -> int:
        """The most that `decode` can shrink this file by. Tiny ones would shrink ambiguously."""
        is_tiny = min(self.stored) < jpeg.MAX_REDUCTION**2
        return jpeg.MAX_REDUCTION if self.format == "JPEG" and not is_tiny else 1

    @cached_property
    def first_reduction(self) -> int:
        """What to decode it at, before knowing how large its heads are."""
        affordable = max(1, max(self.stored) // FIRST_DECODE_PX)
        power_of_two = 1 << (affordable.bit_length() - 1)
        return min(self.max_reduction, self.wanted_reduction or power_of_two)

    @property
    def has_overview(self) -> bool:
        """Whether a copy at an eighth of its size comes cheaper than any finer one."""
        is_large = max(self.stored) >= _LEAST_SEARCHED_PX and self.max_reduction > 1
        return self.is_searched and is_large

    def reduction_for(self, view: Matrix, *, coarse: bool) -> int:
        """Of the copy that a view of the stored pixels is cut from."""
        is_enough = coarse and self.has_overview and step_of(view) >= _LEAST_OVERVIEW_STEP
        at_hand = jpeg.MAX_REDUCTION if is_enough else self.first_reduction
        return reduction_for(view, self.stored, at_hand, coarse=coarse)

    def decode(self, reduction: int = 1, rows: int | None = None) -> Pixels:
        """The pixels as stored, not yet oriented. Raises `PhotoError`.

        With `rows`, it may stop after so many stored rows, and checks nothing.
        """
        try:
            return self._pixels(reduction, rows)
        except PhotoError:
            raise
        except MemoryError as error:
            raise out_of_memory(self.name) from error
        except Exception as error:  # the decoders raise a dozen unrelated types
            if re.search("truncated|end of file|too small", str(error), re.IGNORECASE):
                raise PhotoError.cut_short(self.name) from error
            raise PhotoError.of(self.name, Cause.CORRUPT, f"is damaged ({error})") from error

    def _pixels(self, reduction: int, rows: int | None) -> Pixels:
        if self.format == "JPEG" and rows is not None and rows < self.stored.height:
            return jpeg.decode_top(self.name, self.data, self.stored, reduction, rows)
        if self.format == "JPEG":
            return jpeg.decode(self.name, self.data, self.stored, reduction)
        if self.format == "RAW":
            return raw.decode(self.name, self.data)
        if self.format == "TIFF":
            from callosity.engine.images import tiff

            return tiff.decode(self.name, self.data)
        if self.format == "PNG":
            return png.decode(self.data)
        return _as_rgb(Image.open(io.BytesIO(self.data), formats=[self.format]))


type Source = str | os.PathLike[str] | bytes | Upload | PhotoFile
"""A photo as callers give it: a path, the file's bytes with or without a name, or the open file."""


def name_of(source: Source) -> str:
    if isinstance(source, Upload | PhotoFile):
        return source.name
    return "photo" if isinstance(source, bytes) else printable(os.fspath(source))


def load(source: Source) -> Upload:
    """The bytes behind `source`. Raises `PhotoError`."""
    name = name_of(source)
    if isinstance(source, Upload | PhotoFile | bytes):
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
    except MemoryError as error:
        raise out_of_memory(name) from error


def out_of_memory(name: str) -> PhotoError:
    return PhotoError.of(name, Cause.INTERNAL, "needs more memory than is free")


def _check_length(name: str, length: int) -> None:
    if length == 0:
        raise PhotoError.of(name, Cause.EMPTY, "is an empty file")
    if length > MAX_FILE_BYTES:
        problem = f"is {length / 1e6:.0f} MB; the limit is {MAX_FILE_BYTES / 1e6:.0f} MB"
        raise PhotoError.of(name, Cause.TOO_LARGE, problem)


def _as_rgb(image: Image.Image) -> Pixels:
    """In strips, since Pillow would hold the whole image twice more on its way to an array."""
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, STRIP_ROWS):
        strip = image.crop((0, top, image.width, min(top + STRIP_ROWS, image.height)))
        pixels[top : top + STRIP_ROWS] = np.asarray(
            strip if strip.mode == "RGB" else strip.convert("RGB")
        )
    return pixels
