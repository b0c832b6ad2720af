"""When and where a photo was taken. Whatever is malformed is left out, and costs nothing else."""

import io
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from PIL import ExifTags, Image

from callosity.engine.images import raw
from callosity.engine.images.reading import FORMATS

_T = TypeVar("_T")
_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")
_Base, _Gps = ExifTags.Base, ExifTags.GPS


@dataclass(frozen=True)
class Metadata:
    time: datetime | None = None
    """By the camera's clock, with its offset from UTC if it gave one."""
    latitude: float | None = None
    longitude: float | None = None


def read_metadata(data: bytes) -> Metadata:
    """Call it after `PhotoFile.open`, which sets up the reader of HEIC."""
    exif = _or_none(_exif, data)
    if exif is None:
        return Metadata()
    return Metadata(_or_none(_time, exif), *_or_none(_position, exif) or ())


def position(latitude: float, longitude: float) -> tuple[float, float] | None:
    """None for what is no place, and for 0, 0, which cameras write when they have no fix."""
    is_place = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    return (round(latitude, 7), round(longitude, 7)) if is_place else None


def _or_none(read: Callable[[Any], _T], source: object) -> _T | None:
    try:
        return read(source)
    except Exception:  # Pillow's parsers raise a dozen unrelated types, and a tag may hold anything
        return None


def _exif(data: bytes) -> Image.Exif:
    if data.startswith(raw.TIFF_SIGNATURES):  # as most RAW files do
        exif = Image.Exif()
        exif.load(data)
        return exif
    image = Image.open(io.BytesIO(data), formats=["HEIF"] if data[4:8] == b"ftyp" else FORMATS)
    return Image.Image.getexif(image)  # PNG's own reader would decode the pixels


def _time(exif: Image.Exif) -> datetime | None:
    tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
    # Editors overwrite DateTime, so it comes last.
    for names in (
        (_Base.DateTimeOriginal, _Base.SubsecTimeOriginal, _Base.OffsetTimeOriginal),
        (_Base.DateTimeDigitized, _Base.SubsecTimeDigitized, _Base.OffsetTimeDigitized),
        (_Base.DateTime, _Base.SubsecTime, _Base.OffsetTime),
    ):
        stamp, fraction, offset = (str(tags.get(name, "")).strip("\0 ") for name in names)
        if parts := _TIME.match(stamp):
            text = "{}-{}-{}T{}:{}:{}".format(*parts.groups())
            text += f".{fraction}" * fraction.isdecimal()
            if time := _or_none(datetime.fromisoformat, text):
                is_offset = re.fullmatch(r"[+-][01]\d:[0-5]\d", offset)
                return datetime.fromisoformat(text + offset) if is_offset else time
    return None


def _position(exif: Image.Exif) -> tuple[float, float] | None:
    tags: Mapping[int, Any] = exif.get_ifd(ExifTags.IFD.GPSInfo)
    if tags.get(_Gps.GPSStatus) == "V":  # void: the receiver had lost its fix
        return None
    latitude, longitude = (
        signs[tags[side].strip("\0 ").upper()]
        * sum(float(part) / 60**power for power, part in enumerate(tags[angle]))
        for side, angle, signs in (
            (_Gps.GPSLatitudeRef, _Gps.GPSLatitude, {"N": 1, "S": -1}),
            (_Gps.GPSLongitudeRef, _Gps.GPSLongitude, {"E": 1, "W": -1}),
        )
    )
    return position(latitude, longitude)
