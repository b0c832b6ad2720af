"""Splits labels so that no encounter lies on both sides: photos seconds apart flatter a model."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime

from dateutil import parser

from callosity.engine.errors import LabelError
from callosity.engine.labels.reader import Label
from callosity.engine.labels.sheets import column_name


def split_by(labels: Sequence[Label], column: str) -> tuple[list[Label], list[Label]]:
    """Labels to enrol, and labels to ask about: each individual's last date or encounter.

    Dates go by the calendar, and any other column by the sheet's order. An individual with only
    one is enrolled, and not asked about.
    """
    column = column_name(column)
    if lacking := [label.image.name for label in labels if not label.cells.get(column)]:
        raise LabelError(f"{len(lacking)} rows have no '{column}', the first being {lacking[0]}")
    texts = list(dict.fromkeys(label.cells[column] for label in labels))
    places = (
        [day.toordinal() for day in read_dates(texts)] if column == "date" else range(len(texts))
    )
    order = dict(zip(texts, places, strict=True))
    seen: dict[str, set[int]] = defaultdict(set)
    for label in labels:
        seen[label.individual].add(order[label.cells[column]])
    last = {name: max(places) for name, places in seen.items() if len(places) > 1}
    asked = {label for label in labels if last.get(label.individual) == order[label.cells[column]]}
    if not asked:
        raise LabelError(
            f"no individual has more than one '{column}', so there is nothing to ask about"
        )
    return [label for label in labels if label not in asked], [
        label for label in labels if label in asked
    ]


def read_dates(texts: Sequence[str]) -> list[date]:
    """Whether 01/02/2024 is day or month first is settled by the rest of the column, or refused."""
    readings = [(_read(text, day_first=True), _read(text, day_first=False)) for text in texts]
    # 25/02/2024 can be read one way only, which shows how the column is written.
    numbers = [
        (int(m[1]), int(m[2]))
        for text in texts
        if (m := re.match(r"(\d\d?)[./-](\d\d?)[./-]", text))
    ]
    styles = {first > 12 for first, second in numbers if max(first, second) > 12}
    doubtful = [text for text, (day, month) in zip(texts, readings, strict=True) if day != month]
    if doubtful and len(styles) != 1:
        raise LabelError(
            f"the date '{doubtful[0]}' may be day or month first: write dates as 2024-02-25"
        )
    return [day if True in styles else month for day, month in readings]


def _read(text: str, *, day_first: bool) -> date:
    spelt = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)  # as cameras write it
    try:
        # Two defaults expose a date that lacks its day, month or year.
        days = {
            parser.parse(
                spelt, default=default, dayfirst=day_first and not text[:4].isdigit(), ignoretz=True
            ).date()
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
        }
    except (ValueError, OverflowError):
        days = set()
    if len(days) != 1:
        raise LabelError(f"'{text}' is not a date")
    return days.pop()
