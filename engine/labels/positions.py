"""Reads the place that a sheet's row gives."""

import re
from collections.abc import Mapping

from callosity.engine.images.positions import Position, position
from callosity.engine.images.positions import read_degrees as read_degrees
from callosity.engine.labels.sheets import is_blank

# With the words that loggers and databases add, as in `Lat (deg)` and `decimalLatitude`.
_NAME = r"(?:(?:gps|decimal|osd|position|dd)_?)?(?:{})(?:_?(?:dd|deg|degrees|wgs_?84))?"
_LATITUDE = re.compile(_NAME.format("latitude|lat"))
_LONGITUDE = re.compile(_NAME.format("longitude|long|lon|lng"))
_BOTH = re.compile("(?:gps_)?(?:position|coordinates)")
POSITION_COLUMN = re.compile("|".join(c.pattern for c in (_LATITUDE, _LONGITUDE, _BOTH)))
# Where one cell parts into its two angles: the first of these that gives two is taken.
_BETWEEN = (r"(?<=.[NSns])[,;/ ]*(?=[\d-])", r"[,;/ ]+(?=[EWew]\s*\d)", "[;/]", ", ", ",", " +")


def is_position_column(name: str) -> bool:
    return bool(POSITION_COLUMN.fullmatch(name)) or name in {"n_s", "e_w"}


def position_of_row(cells: Mapping[str, str]) -> Position | None:
    """From a column for each angle, or one for both. Raises `ValueError` with a sentence."""
    latitude, longitude = _cell(cells, _LATITUDE), _cell(cells, _LONGITUDE)
    if not (latitude or longitude):
        if not (both := _cell(cells, _BOTH)):
            return None
        latitude, longitude = _parted(both)
    # Some loggers keep the hemisphere in a column of its own.
    latitude += cells.get("n_s", "")
    longitude += cells.get("e_w", "")
    return position(read_degrees(latitude, "latitude"), read_degrees(longitude, "longitude"))


def _cell(cells: Mapping[str, str], column: re.Pattern[str]) -> str:
    return next((c for name, c in cells.items() if column.fullmatch(name) and not is_blank(c)), "")


def _parted(text: str) -> list[str]:
    for between in _BETWEEN:
        if len(parts := re.split(between, text.strip("()[] "))) == 2:
            return parts
    raise ValueError(f"position is '{text}', which is not a latitude and a longitude")
