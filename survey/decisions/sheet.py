"""decisions.csv: a label sheet with a row for each decision, which can be edited and taken in."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from callosity.engine.files import printable
from callosity.engine.geometry import Pose
from callosity.engine.labels.annotations import BOX_COLUMNS
from callosity.engine.labels.numerals import read_number
from callosity.engine.labels.reader import refuse
from callosity.engine.labels.sheets import column_name, read_sheet
from callosity.engine.names import individual_name, spelling
from callosity.survey.journal import pixels, records
from callosity.survey.journal.records import Decision, Sighting, Verdict
from callosity.survey.journal.store import Journal
from callosity.survey.tables import table

REMOVED = "removed"
"""Stands for the verdict where the catalog has removed the individual."""
UNDO = "undo"
_AFTER_POINTS = ("photo", "video_s", "sha256", "author", "decided", "version", "problem")


@dataclass(frozen=True)
class Row:
    cells: Mapping[str, str]
    numbers: Mapping[str, float]
    """By column: the box, and the key points and `video_s` if it has them."""
    verdict: Verdict | None
    """None takes the decision back."""
    name: str

    @property
    def box(self) -> list[float]:
        return [self.numbers[column] for column in BOX_COLUMNS]

    def pose(self, keypoints: Sequence[str]) -> Pose | None:
        values = [self.numbers.get(column) for column in _point_columns(keypoints)]
        return np.reshape(np.array(values), (2, 2)) if values and None not in values else None

    @property
    def token(self) -> str:
        """Of the decision that the row was written from, if it was."""
        return self.cells.get("version", "").partition("-")[0]

    @property
    def is_edited(self) -> bool:
        return self.cells.get("version") != _version(self.token, self.cells["decision"], self.name)

    @property
    def notes(self) -> dict[str, str]:
        """The cells of the user's own columns."""
        return {
            column: cell
            for column, cell in self.cells.items()
            if column and cell and column not in _columns(()) and not column.endswith(("_x", "_y"))
        }


def verdict_text(decision: Decision) -> str:
    is_removed = decision.individual is None and decision.verdict is not Verdict.UNUSABLE
    return REMOVED if is_removed else decision.verdict


def read_rows(path: Path) -> list[Row]:
    """Every row that cannot be understood is named in one `LabelError`."""
    if not path.exists():
        return []
    sheet = read_sheet(path, "decision", _columns(()))
    points = {column for row in sheet for column in row.cells if column.endswith(("_x", "_y"))}
    marks = sheet.decimal_marks([*BOX_COLUMNS, *points, "video_s"])
    marks = marks or ({"."} if sheet.separator == "," else marks)
    rows, problems = [], []
    for number, cells in sheet:
        try:
            given = [*BOX_COLUMNS, *filter(cells.get, [*points, "video_s"])]
            numbers = {column: _number(cells, column, marks) for column in given}
            rows.append(Row(cells, numbers, *_verdict(cells)))
        except ValueError as error:
            problems.append(f"row {number}: {error}")
    refuse(problems, path)
    return rows


def write_rows(
    journal: Journal, path: Path, keypoints: Sequence[str], strays: Sequence[tuple[Row, str]]
) -> None:
    """The journal's decisions, and then the rows that could not be taken in, with the reason."""
    decided = [(s, s.decision) for s in records.sightings(journal, "", "decision") if s.decision]
    if not (decided or path.exists()):
        return
    rows = [_cells(journal, keypoints, sighting, decision) for sighting, decision in decided]
    for row, problem in strays:
        cells = {column: printable(cell) for column, cell in row.cells.items() if column}
        rows.append({**cells, **row.numbers, "problem": problem})
    columns = dict.fromkeys([*_columns(keypoints), *(name for row in rows for name in row)])
    # With this mark, Excel reads the file as UTF-8 and saves it so again.
    with table(path, list(columns), encoding="utf-8-sig") as write:
        for each in rows:
            write(each)


def _cells(
    journal: Journal, keypoints: Sequence[str], sighting: Sighting, decision: Decision
) -> dict[str, object]:
    photo, pose = sighting.photo, sighting.finding.pose
    points = () if pose is None else pose.round(2).ravel().tolist()
    verdict, name = verdict_text(decision), decision.individual or ""
    return {
        **decision.notes,
        "image": printable(pixels.saved_image(journal, photo)),
        "individual": name,
        "decision": verdict,
        **sighting.finding.box._asdict(),
        **dict(zip(_point_columns(keypoints), points, strict=False)),
        "photo": photo.name,
        "video_s": photo.video_s,
        "sha256": photo.checksum,
        "author": decision.author,
        "decided": decision.time,
        "version": _version(decision.token, verdict, name),
    }


def _version(token: str, verdict: str, name: str) -> str:
    """Tells an edited row from an old one. A spreadsheet's dropping of leading zeros is no edit."""
    content = f"{column_name(verdict)} {spelling(name).lstrip('0')}"
    return f"{token}-{zlib.crc32(content.encode()):08x}"


def _verdict(cells: Mapping[str, str]) -> tuple[Verdict | None, str]:
    word, name = column_name(cells["decision"]), individual_name(cells.get("individual", ""))
    if word in {Verdict.MATCH, Verdict.NEW} and name:
        return Verdict(word), name
    if word == Verdict.UNUSABLE:
        return Verdict.UNUSABLE, ""
    if word == UNDO or (word in {"", REMOVED} and not name):
        return None, ""
    raise ValueError("the decision is unusable, undo, or else match or new with an individual")


def _number(cells: Mapping[str, str], column: str, marks: set[str]) -> float:
    try:
        return read_number(cells.get(column, ""), marks)
    except ValueError as error:
        raise ValueError(f"{column} is '{cells.get(column, '')}', which {error}") from error


def _columns(keypoints: Sequence[str]) -> list[str]:
    return [
        "image",
        "individual",
        "decision",
        *BOX_COLUMNS,
        *_point_columns(keypoints),
        *_AFTER_POINTS,
    ]


def _point_columns(keypoints: Sequence[str]) -> list[str]:
    return [f"{column_name(name)}_{axis}" for name in keypoints for axis in "xy"]
