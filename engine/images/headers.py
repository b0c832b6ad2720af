"""What a photo file says about itself before its pixels. The content decides the format."""

import io
import warnings
from contextlib import suppress
from typing import NamedTuple

from PIL import ExifTags, Image

from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import Size
from callosity.engine.images import jpeg, png, raw
from callosity.engine.images.jpeg_layout import FRAMES, Layout

MAX_PIXELS = 160_000_000  # the largest aerial cameras have 150 MP
MAX_SIDE_PX = 32_000  # OpenCV's warps address pixels with 16 bits

_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "BMP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF's
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", *_TIFF_SIGNATURES)
_HEIF_BRANDS = {b"ftypheic", b"ftypheix", b"ftypmif1"}
# What decoding takes at its peak, the RGB result included. Pillow keeps 4 bytes a pixel, libjpeg
# 2 for each coefficient of a progressive file, and LibRaw four channels of 16 bits.
_BYTES_PER_PIXEL = {"JPEG": 3, "BMP": 7, "WEBP": 20, "HEIF": 14, "RAW": 18}
_COEFFICIENT_BYTES = 2
_MAX_HEIF_BOXES = 1000  # before the pixels; phones write three

# Pillow remarks on odd metadata, which costs us nothing, and on sizes that we limit ourselves.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Header(NamedTuple):
    stored: Size
    orientation: int
    format: str
    decoding_bytes: int
    exif: Image.Exif | None = None
    xmp: bytes = b""
    is_plain_jpeg: bool = False


def read_header(name: str, data: bytes) -> Header:
    """Raises `PhotoError` for a file that is no photo, or is past the limits."""
    try:
        if data.startswith(_TIFF_SIGNATURES):
            header = _tiff_header(name, data)
        elif raw.is_raw(data):
            header = _raw_header(name, data)
        else:
            header = _pillow_header(name, data)
    except (PhotoError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise _too_many_pixels(name) from error
    except Exception as error:  # the parsers raise a dozen unrelated types
        raise _unrecognised(name, data) from error
    if header.stored.width * header.stored.height > MAX_PIXELS or max(header.stored) > MAX_SIDE_PX:
        raise _too_many_pixels(name)
    if min(header.stored) < 1:
        raise _unrecognised(name, data)
    is_valid = header.orientation in range(1, 9)
    return header._replace(orientation=int(header.orientation) if is_valid else 1)


def _tiff_header(name: str, data: bytes) -> Header:
    from callosity.engine.images import tiff  # takes as long to import as three photos to identify

    exif, xmp = Image.Exif(), None
    with suppress(Exception):  # malformed tags cost only their metadata
        exif.load_from_fp(io.BytesIO(data))
        xmp = exif.get(ExifTags.Base.XMLPacket)
    if raw.is_raw_tiff(data, exif):
        return _raw_header(name, data)._replace(exif=exif, xmp=_as_bytes(xmp))
    size, orientation, memory = tiff.header(name, data)
    return Header(size, orientation, "TIFF", memory, exif, _as_bytes(xmp))


def _raw_header(name: str, data: bytes) -> Header:
    size, orientation = raw.header(name, data)
    return Header(size, orientation, "RAW", _BYTES_PER_PIXEL["RAW"] * size.width * size.height)


def _pillow_header(name: str, data: bytes) -> Header:
    formats: tuple[str, ...] = _PILLOW_FORMATS
    if data[4:12] in _HEIF_BRANDS:
        raw.optional_reader("pi_heif", name, "HEIC").register_heif_opener()
        formats = ("HEIF",)
        if not _boxes_are_whole(data):  # libheif would fill the missing tiles without a word
            raise PhotoError.cut_short(name)
    image = Image.open(io.BytesIO(data), formats=formats)
    exif, orientation = None, 1
    with suppress(Exception):  # a malformed block costs only its metadata
        # The base class's reader, because PNG's own decodes the whole image to look behind it.
        exif = Image.Image.getexif(image)
        orientation = exif.get(ExifTags.Base.Orientation, 1)
    size, xmp = Size(*image.size), _as_bytes(image.info.get("xmp"))
    kind = "JPEG" if image.format == "MPO" else str(image.format)
    if kind == "PNG":
        per_pixel = png.decoding_bytes_per_pixel(data, has_transparency=image.has_transparency_data)
    else:
        per_pixel = _BYTES_PER_PIXEL[kind]
    if kind == "JPEG" and image.info.get("progressive"):
        jpeg.check_scans(name, data)
        per_pixel += _COEFFICIENT_BYTES * len(image.getbands())
    if image.mode == "CMYK":
        per_pixel += 4  # its own four channels come before RGB
    is_plain = kind == "JPEG" and image.mode != "CMYK" and image.info.get("adobe_transform") != 0
    memory = per_pixel * size.width * size.height
    return Header(size, orientation, kind, memory, exif, xmp, is_plain)


def _as_bytes(packet: object) -> bytes:
    if isinstance(packet, tuple) and packet:  # as Pillow gives a TIFF tag of undefined type
        packet = packet[0]
    if isinstance(packet, str):
        return packet.encode(errors="replace")
    return packet if isinstance(packet, bytes) else b""


def _boxes_are_whole(data: bytes) -> bool:
    """Whether a HEIF file reaches the end of its box of pixel data."""
    start = 0
    for _ in range(_MAX_HEIF_BOXES):
        length, kind = int.from_bytes(data[start : start + 4]), data[start + 4 : start + 8]
        start += int.from_bytes(data[start + 8 : start + 16]) if length == 1 else length
        if kind == b"mdat" or start >= len(data):
            break
    return start <= len(data)


def _too_many_pixels(name: str) -> PhotoError:
    problem = f"is over the limit of {MAX_PIXELS // 10**6} MP, or of {MAX_SIDE_PX} px a side"
    return PhotoError.of(name, Cause.TOO_LARGE, problem)


def _unrecognised(name: str, data: bytes) -> PhotoError:
    frames = Layout.of(name, data).having(*FRAMES) if data.startswith(b"\xff\xd8") else []
    if frames and frames[0].body[:1] in (bytes([12]), bytes([16])):  # the bits of each sample
        problem = f"is a JPEG of {frames[0].body[0]} bits: save it as TIFF or PNG"
        return PhotoError.of(name, Cause.UNSUPPORTED, problem)
    if data.startswith(_SIGNATURES) or data[8:12] == b"WEBP" or data[4:12] in _HEIF_BRANDS:
        return PhotoError.of(name, Cause.CORRUPT, "has a damaged or incomplete header")
    problem = "is not a JPEG, PNG, TIFF, WebP, BMP, HEIC or RAW photo"
    return PhotoError.of(name, Cause.NOT_A_PHOTO, problem)
