"""Splits labels so that no encounter lies on both sides: photos seconds apart flatter a model."""

from collections import defaultdict
from collections.abc import Sequence

from callosity.engine.errors import LabelError
from callosity.engine.labels.label import Label
from callosity.engine.labels.sheets import column_name
from callosity.engine.labels.times import read_dates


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
