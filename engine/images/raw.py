"""Camera RAW files, developed by LibRaw where the `formats` extra is installed."""

import importlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from callosity.engine.errors import Cause, MissingExtraError, PhotoError
from callosity.engine.geometry import Size

SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".dng", ".iiq", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}
)
# Fujifilm's, three of Olympus, and Panasonic's.
_SIGNATURES = (b"FUJIFILMCCD-RAW", b"IIRO", b"IIRS", b"MMOR", b"IIU\x00")
_COLOUR_FILTER_ARRAY = 32803  # TIFF/EP's code for a sensor's own mosaic
_EXIF_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # by LibRaw's flip


def is_raw(data: bytes) -> bool:
    """Of a file that is not laid out as a TIFF."""
    return data.startswith(_SIGNATURES) or data[4:12] == b"ftypcrx "


def is_raw_tiff(data: bytes, tags: Image.Exif) -> bool:
    """Most are TIFF files whose first page is a thumbnail, which must not pass for the photo."""
    from callosity.engine.images import tiff

    base = ExifTags.Base
    is_mosaic = tags.get(base.PhotometricInterpretation) == _COLOUR_FILTER_ARRAY
    is_canon, is_phase_one = data[8:10] == b"CR", data[8:12] == b"IIII"
    if is_mosaic or is_canon or is_phase_one or base.DNGVersion in tags:
        return True
    return base.SubIFDs in tags and base.Make in tags and not tiff.has_developed_photo(data)


def header(name: str, data: bytes) -> tuple[Size, int]:
    """The stored size and the EXIF orientation."""
    with _opened(name, data) as raw:
        return Size(raw.sizes.width, raw.sizes.height), _EXIF_ORIENTATIONS[raw.sizes.flip & 7]


def decode(name: str, data: bytes) -> NDArray[np.uint8]:
    with _opened(name, data) as raw:
        return np.asarray(raw.postprocess(use_camera_wb=True, user_flip=0))


@contextmanager
def _opened(name: str, data: bytes) -> Iterator[Any]:
    rawpy = optional_reader("rawpy", name, "camera RAW")
    try:
        with rawpy.imread(io.BytesIO(data)) as raw:
            yield raw
    except rawpy.LibRawUnsufficientMemoryError as error:
        raise MemoryError from error
    except rawpy.LibRawIOError as error:
        raise PhotoError.cut_short(name) from error
    except rawpy.LibRawError as error:
        raise PhotoError.of(
            name,
            Cause.CORRUPT,
            "is RAW that is damaged, or from a camera that LibRaw does not know",
        ) from error


def optional_reader(module: str, name: str, kind: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        problem = MissingExtraError(f"is {kind}, which", "formats")
        raise PhotoError.of(name, Cause.UNSUPPORTED, str(problem)) from error
