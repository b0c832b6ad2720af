"""Reads dates and times as people and spreadsheets write them in a column."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from datetime import time as time_of_day
from functools import lru_cache

from dateutil import parser

from callosity.engine.errors import LabelError
from callosity.engine.labels.sheets import is_blank

# With the words that loggers add to a column's name, as in `Time (UTC)` and `gps_date`.
_COLUMN = re.compile(
    r"(?:(?:gps|local|utc|gmt|iso)_?)?(?P<part>date_?time|time_?stamp|date|time)"
    r"(?:_(?:local|utc|gmt|z|iso))?"
)
_DAY_AND_MONTH = re.compile(r"(?:^|\s)(\d\d?)[./-] ?(\d\d?)[./-]")
_DAY_AND_CLOCK = re.compile(r"([^:]+) (\d\d:\d\d:\d\d(?:\.\d+)?)")
# Ten digits count seconds from 2001 to 2286, and thirteen count milliseconds.
_UNIX_TIME = re.compile(r"(\d{10})(?:\.?(\d{3}|(?<=\.)\d+))?")
# A spreadsheet counts days from here. Five digits reach from 1927 to 2173.
_SERIAL_ORIGIN = datetime(1899, 12, 30)  # noqa: DTZ001
_SERIAL = re.compile(r"(\d{5}(?:[.,]\d+)?)( \d\d?:.*)?")
# Whatever part of a date or time a text lacks comes out differently with these two.
_DEFAULTS = datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 1)  # noqa: DTZ001


def read_times(texts: Sequence[str]) -> list[datetime | date | None]:
    """A column's cells: None for an empty one, and a `date` for one with no time of day.

    Whether 01/02/2024 is day or month first is settled by the rest of the column, or refused.
    """
    distinct = [text for text in dict.fromkeys(texts) if not is_blank(text)]
    day_first = _is_day_first(distinct)
    times = {text: _read(text.strip(), day_first=day_first) for text in distinct}
    return [times.get(text) for text in texts]


def read_dates(texts: Sequence[str]) -> list[date]:
    """The days of a column that has no empty cell."""
    days = []
    for text, time in zip(texts, read_times(texts), strict=True):
        if time is None:
            raise LabelError(f"'{text}' is not a date")
        days.append(time.date() if isinstance(time, datetime) else time)
    return days


def is_time_column(name: str) -> bool:
    return bool(_COLUMN.fullmatch(name)) or name in {"year", "month", "day"}


def times_of_rows(rows: Sequence[Mapping[str, str]]) -> list[datetime | date | None]:
    """Each row's time, from one column or from several, such as `date` and `time`."""
    cells = [_time_cells(row) for row in rows]
    times = read_times([" ".join(own.values()) for own in cells])
    return [
        time.replace(tzinfo=time.tzinfo or UTC)
        if isinstance(time, datetime) and re.search("utc|gmt|_z", " ".join(own))
        else time
        for time, own in zip(times, cells, strict=True)
    ]


def _time_cells(row: Mapping[str, str]) -> dict[str, str]:
    """The cells that together spell a row's time, by column."""
    columns: dict[str, str] = {}
    for column, cell in row.items():
        if (found := _COLUMN.fullmatch(column)) and not is_blank(cell):
            part = found["part"] if found["part"] in {"date", "time"} else "both"
            columns.setdefault(part, column)
    day = {}
    if "date" in columns:
        day = {columns["date"]: row[columns["date"]]}
    elif all(row.get(name) for name in ("year", "month", "day")):
        day = {"year": f"{row['year']}-{row['month']}-{row['day']}"}
    column = columns.get("both") or columns.get("time", "")
    if not column:
        return day
    if day and re.match(r"\d\d?(:\d\d|\s*[ap]m)|\d{4}(\d\d)?$", row[column], re.IGNORECASE):
        # A workbook's dates come with a midnight of their own.
        day = {name: cell.removesuffix(" 00:00:00") for name, cell in day.items()}
        return day | {column: re.sub(r"^(\d\d)(\d\d)(?=\d\d$)", r"\1:\2:", row[column])}
    return {column: row[column]}


def _is_day_first(texts: Sequence[str]) -> bool:
    """25/02/2024 can be read one way only, which shows how the column is written."""
    pairs = {text: (int(m[1]), int(m[2])) for text in texts if (m := _DAY_AND_MONTH.search(text))}
    styles = {first > 12 for first, second in pairs.values() if max(first, second) > 12}
    doubtful = [text for text, (a, b) in pairs.items() if a != b and max(a, b) <= 12]
    if doubtful and len(styles) != 1:
        raise LabelError(
            f"the date '{doubtful[0]}' may be day or month first: write dates as 2024-02-25"
        )
    return True in styles


def _read(text: str, *, day_first: bool) -> datetime | date:
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(f"{unix[1]}.{unix[2] or 0}"), UTC)
    if serial := _SERIAL.fullmatch(text):
        time = _SERIAL_ORIGIN + timedelta(
            seconds=round(float(serial[1].replace(",", ".")) * 86_400)
        )
        if serial[2]:
            return _read(f"{time.date()}{serial[2]}", day_first=day_first)
        return time.date() if text.isdecimal() else time
    spelt = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)  # as cameras write it
    # dateutil takes UTC-4 as POSIX does, for four hours ahead, and people mean behind.
    spelt = re.sub(r"(?:UTC|GMT) ?(?=[+-]\d)", "", spelt)
    for read_iso in (date.fromisoformat, datetime.fromisoformat):  # fifty times as fast
        with suppress(ValueError):
            return read_iso(spelt)
    if parts := _DAY_AND_CLOCK.fullmatch(spelt):  # a track has a row a second, and one day
        with suppress(ValueError, LabelError):
            day = _parsed(parts[1], day_first=day_first)
            return datetime.combine(day, time_of_day.fromisoformat(parts[2]))
    return _parsed(spelt, day_first=day_first)


@lru_cache
def _parsed(text: str, *, day_first: bool) -> datetime | date:
    day_first = day_first and not text[:4].isdecimal()
    try:
        one, other = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)
            for default in _DEFAULTS
        )
    except (ValueError, OverflowError) as error:
        raise LabelError(f"'{text}' is not a date") from error
    if one.date() != other.date():
        raise LabelError(f"'{text}' is not a date")
    if one.year > date.today().year + 1 and str(one.year) not in text:  # noqa: DTZ011
        one = one.replace(year=one.year - 100)  # two digits name no year that is still to come
    return one if one.hour == other.hour else one.date()


def _zone(_name: str | None, offset_s: int | None) -> tzinfo | None:
    """Only an offset counts. A name such as AST stands for several zones, so it means local."""
    return None if offset_s is None else timezone(timedelta(seconds=offset_s))
