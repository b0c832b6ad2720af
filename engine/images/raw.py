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
TIFF_SIGNATURES = (b"II*\x00", b"MM\x00*")
_SIGNATURES = (b"FUJIFILMCCD-RAW", b"IIRO", b"IIRS", b"MMOR", b"IIU\x00")
_COLOUR_FILTER_ARRAY = 32803
_EXIF_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # by LibRaw's flip


def is_raw(data: bytes) -> bool:
    """Many are TIFF files whose first picture is a thumbnail, which must not pass for the photo."""
    if not data.startswith(TIFF_SIGNATURES):
        return data.startswith(_SIGNATURES) or data[4:12] == b"ftypcrx "
    tags, base = Image.Exif(), ExifTags.Base
    try:
        tags.load(data)
        is_mosaic = tags.get(base.PhotometricInterpretation) == _COLOUR_FILTER_ARRAY
    except Exception:  # the TIFF reader will say what is wrong with it
        return False
    nested = base.SubIFDs in tags and base.Make in tags
    return (
        is_mosaic
        or nested
        or base.DNGVersion in tags
        or data[8:10] == b"CR"
        or data[8:12] == b"IIII"
    )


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
