"""When and where a photo was taken. Whatever is malformed is left out, and costs nothing else."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image

from callosity.engine.errors import PhotoError
from callosity.engine.images.positions import Position, position, read_degrees
from callosity.engine.images.reading import PhotoFile, Source

_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")
_Base, _Gps = ExifTags.Base, ExifTags.GPS
_VOID = "V"  # the status of a receiver that has lost its fix, and repeats its last position
# DJI's drones write that status beside good positions. Some of their cameras are Hasselblads.
_DRONE_MAKERS = ("dji", "hasselblad")
# In lower case: the standard's names, then those of DJI, who also misspelt one.
_XMP_LATITUDES = ("gpslatitude", "latitude")
_XMP_LONGITUDES = ("gpslongitude", "gpslongtitude", "longitude")
_XMP_TIMES = ("datetimeoriginal", "datecreated", "createdate")
# These describe what a photo shows, or the files that it was made from.
_XMP_ASIDES = ("locationshown", "pantry", "ingredients", "history")


@dataclass(frozen=True)
class Metadata:
    time: datetime | None = None
    """By the camera's clock, with its offset from UTC if it gave one."""
    latitude: float | None = None
    longitude: float | None = None
    utc_only: bool = False
    """The time is in UTC, as videos keep it, and nothing says what the local time was."""


def read_metadata(photo: Source) -> Metadata:
    """From EXIF, and what that lacks from XMP. An open `PhotoFile` is not parsed again."""
    file = PhotoError.caught(PhotoFile.open, photo)
    if isinstance(file, PhotoError):
        return Metadata()
    time, place = _or_none(_time, file.exif), _or_none(_position, file.exif)
    if file.xmp and not (time and place):
        properties = _or_none(_xmp_properties, file.xmp)
        time = time or _or_none(_xmp_time, properties)
        place = place or _or_none(_xmp_position, properties)
    return Metadata(time, *place) if place else Metadata(time)


def _or_none[T](read: Callable[[Any], T], source: object) -> T | None:
    try:
        return read(source)
    except Exception:  # Pillow's parsers raise a dozen unrelated types, and a tag may hold anything
        return None


def _text(tag: object) -> str:
    return (tag.decode("latin-1") if isinstance(tag, bytes) else str(tag)).strip("\0 ")


def _time(exif: Image.Exif) -> datetime | None:
    tags = dict(exif) | exif.get_ifd(ExifTags.IFD.Exif)
    # Editors overwrite DateTime, so it comes last.
    for names in (
        (_Base.DateTimeOriginal, _Base.SubsecTimeOriginal, _Base.OffsetTimeOriginal),
        (_Base.DateTimeDigitized, _Base.SubsecTimeDigitized, _Base.OffsetTimeDigitized),
        (_Base.DateTime, _Base.SubsecTime, _Base.OffsetTime),
    ):
        stamp, fraction, offset = (_text(tags.get(name, "")) for name in names)
        if parts := _TIME.match(stamp):
            text = "{}-{}-{}T{}:{}:{}".format(*parts.groups())
            if fraction.isdecimal():
                text += f".{fraction}"
            if re.fullmatch(r"[+-][01]\d:[0-5]\d", offset):
                text += offset
            if time := _or_none(datetime.fromisoformat, text):
                return time
    return None


def _position(exif: Image.Exif) -> Position | None:
    tags: Mapping[int, Any] = exif.get_ifd(ExifTags.IFD.GPSInfo)
    is_drone = _text(exif.get(_Base.Make)).lower().startswith(_DRONE_MAKERS)
    if _text(tags.get(_Gps.GPSStatus)) == _VOID and not is_drone:
        return None
    latitude, longitude = (
        signs[_text(tags[side]).upper()]
        * sum(float(part) / 60**power for power, part in enumerate(tags[angle]))
        for side, angle, signs in (
            (_Gps.GPSLatitudeRef, _Gps.GPSLatitude, {"N": 1, "S": -1}),
            (_Gps.GPSLongitudeRef, _Gps.GPSLongitude, {"E": 1, "W": -1}),
        )
    )
    return position(latitude, longitude)


def _xmp_properties(packet: bytes) -> dict[str, str]:
    """Each property's text by its bare name in lower case. It may be an attribute or an element."""
    from defusedxml import ElementTree  # few photos need it

    properties: dict[str, str] = {}
    elements = [ElementTree.fromstring(packet.strip(b"\0\r\n "))]
    while elements:
        element = elements.pop()
        if _bare(element.tag) not in _XMP_ASIDES:
            elements += element
            for name, text in [*element.items(), (element.tag, element.text or "")]:
                if text.strip():
                    properties.setdefault(_bare(name), text.strip())
    return properties


def _bare(name: str) -> str:
    return name.rpartition("}")[2].lower()


def _xmp_time(properties: Mapping[str, str]) -> datetime | None:
    # A date alone would pass for midnight.
    stamps = [properties[name] for name in _XMP_TIMES if ":" in properties.get(name, "")]
    return datetime.fromisoformat(stamps[0]) if stamps else None


def _xmp_position(properties: Mapping[str, str]) -> Position | None:
    if properties.get("gpsstatus") == _VOID:
        return None
    # The standard parts degrees from minutes with a comma: 41,54.2N.
    latitude, longitude = (
        next(properties[name] for name in names if name in properties).replace(",", " ")
        for names in (_XMP_LATITUDES, _XMP_LONGITUDES)
    )
    return position(read_degrees(latitude, "latitude"), read_degrees(longitude, "longitude"))
