"""Reads places on the globe as people type them, and as XMP spells them."""

import re
import unicodedata
from typing import Literal, NamedTuple

Axis = Literal["latitude", "longitude"]

_SIDES = {"latitude": ("N", "S"), "longitude": ("E", "W")}
_LIMITS = {"latitude": 90, "longitude": 180}
_NUMBER = r"\d+(?:[.,]\d+)?"
_DECIMAL = re.compile(r"-?\d+\.\d+([eE][+-]\d+)?")
_ANGLE = re.compile(
    rf"""(?P<before>[NSEW])? \s* (?P<sign>[+-])? \s*
    (?P<degrees>{_NUMBER}) [\s°:-]*
    (?: (?<=[\s°:-]) (?P<minutes>{_NUMBER}) [\s':-]*
        (?: (?<=[\s':-]) (?P<seconds>{_NUMBER}) [\s'"]* )?
    )? (?P<after>[NSEW])?""",
    re.VERBOSE,
)
# What keyboards and word processors put for the signs of degrees, minutes, seconds and minus.
_SIGNS = str.maketrans("\xba\u02da\u2032\u2019\xb4\u2033\u201d\u2212\u2013", "°°'''\"\"--")
_DECIMALS = 7  # a centimetre


class Position(NamedTuple):
    latitude: float
    longitude: float


def position(latitude: float, longitude: float) -> Position | None:
    """None for what is no place, and for 0, 0, which cameras write when they have no fix."""
    if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude):
        return Position(round(latitude, _DECIMALS), round(longitude, _DECIMALS))
    return None


def read_degrees(text: str, axis: Axis) -> float:
    """Such as -70.2, 70,2 W, 70°12'05"W or W070 12.1. Raises `ValueError` with a sentence."""
    if _DECIMAL.fullmatch(text) and abs(float(text)) <= _LIMITS[axis]:  # as a track has thousands
        return float(text)
    plain = unicodedata.normalize("NFKC", text.translate(_SIGNS)).upper().strip()
    plain = re.sub(r"\s*DEG(REES)?", "°", re.sub(r"\b([NSEW])(ORTH|OUTH|AST|EST)", r"\1", plain))
    found = _ANGLE.fullmatch(" ".join(plain.split()))
    # A dash may part degrees from minutes. One at the end would be a sign, and must not get lost.
    if found is None or (found["before"] and found["after"]) or re.search(r"-(?!\s*\d)", plain):
        raise ValueError(f"{axis} is '{text}', which is not an angle such as 41.9 or 41°54'N")
    side = found["before"] or found["after"]
    positive, negative = _SIDES[axis]
    if side not in (None, positive, negative):
        raise ValueError(f"{axis} is '{text}', which is not {positive} or {negative}")
    if found["sign"] == "-" and side == positive:
        raise ValueError(f"{axis} is '{text}', whose sign and letter disagree")
    parts = [float(part.replace(",", ".")) for part in found.groups()[2:5] if part]
    degrees = sum(part / 60**power for power, part in enumerate(parts))
    has_inner_fraction = any(part % 1 for part in parts[:-1])
    if degrees > _LIMITS[axis] or max(parts[1:], default=0) > 60 or has_inner_fraction:
        raise ValueError(f"{axis} is '{text}', which is out of range")
    return -degrees if found["sign"] == "-" or side == negative else degrees
