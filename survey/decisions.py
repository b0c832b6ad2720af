"""The file that the review page saves. It is a label sheet, so `catalog add` takes it as it is."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from callosity.engine.errors import LabelError
from callosity.engine.labels.annotations import BOX_COLUMNS
from callosity.engine.labels.numerals import decimal_marks, read_number
from callosity.engine.labels.reader import UNUSABLE, refuse
from callosity.engine.labels.sheets import column_name, read_sheet
from callosity.engine.names import individual_name
from callosity.survey.sightings import Sighting

FILE = "decisions.csv"
KINDS = ("match", "new", UNUSABLE)
Row = dict[str, str]


def columns(keypoints: Sequence[str]) -> list[str]:
    points = [f"{column_name(name)}_{axis}" for name in keypoints for axis in "xy"]
    return ["image", "individual", "decision", *BOX_COLUMNS, *points, "photo", "video_s"]


class Decisions:
    """A decision holds for the animal at its place in its photo, whichever model finds it there."""

    def __init__(self, path: Path) -> None:
        self.rows: list[Row] = []
        self._places: dict[tuple[str, float | None], list[tuple[list[float], Row]]] = defaultdict(
            list
        )
        rows = read_sheet(path, "image", columns(())) if path.exists() else []
        numeric = (*BOX_COLUMNS, "video_s")
        marks = decimal_marks(row.cells.get(name, "") for row in rows for name in numeric) or {"."}
        problems = []
        for number, cells in rows:
            try:
                box = [read_number(cells.get(name, ""), marks) for name in BOX_COLUMNS]
                video_s = read_number(text, marks) if (text := cells.get("video_s")) else None
                row = _checked(cells)
            except (ValueError, LabelError) as error:
                problems.append(f"row {number}: {error}")
            else:
                self.rows.append(row)
                self._places[cells.get("photo", ""), video_s].append((box, row))
        refuse(problems, path)

    def about(self, seen: Sighting, others: Sequence[Sighting]) -> Row | None:
        """The last decision that lies on this animal, and no nearer to another in its photo."""
        for box, row in reversed(self._places.get((seen.photo, seen.result.video_s), ())):
            apart = {each: math.dist(_centre(each.found.box), _centre(box)) for each in others}
            if apart[seen] == min(apart.values()) and apart[seen] < max(box[2:]) / 3:
                return row
        return None


def _checked(cells: Row) -> Row:
    kind, name = (
        column_name(cells.get("decision", "")),
        individual_name(cells.get("individual", "")),
    )
    if kind not in KINDS or not (name or kind == UNUSABLE):
        raise LabelError("the decision is unusable, or else match or new with an individual")
    return cells | {"decision": kind, "individual": name * (kind != UNUSABLE)}


def _centre(box: Sequence[float]) -> tuple[float, float]:
    return box[0] + box[2] / 2, box[1] + box[3] / 2
