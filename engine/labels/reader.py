"""Labels: which photo shows which individual, and where its key points are."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from callosity.engine.errors import LabelError
from callosity.engine.geometry import Pose, span
from callosity.engine.images.folders import list_photos
from callosity.engine.labels.annotations import BOX_COLUMNS, read_annotations
from callosity.engine.labels.numerals import decimal_marks, read_number
from callosity.engine.labels.places import file_names
from callosity.engine.labels.sheets import Row, column_name, read_sheet
from callosity.engine.names import individual_name

UNUSABLE = "unusable"
"""A row with this in its `decision` column is left out."""
_NAME_COLUMNS = ("individual", "whaleid", "whale_id")


@dataclass(frozen=True, eq=False)
class Label:
    """One animal in one photo; with no individual, key points or box, a photo of no animal."""

    image: Path
    individual: str = ""
    pose: Pose | None = None
    box: tuple[float, ...] | None = None
    """x, y, width, height."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """The sheet's whole row, by column."""

    @property
    def is_empty(self) -> bool:
        outlined = self.cells.get("segmentation", "[]") != "[]"
        pointed = any(cell for column, cell in self.cells.items() if column.endswith("_x"))
        return (
            not (self.individual or outlined or pointed) and self.pose is None and self.box is None
        )


def read_labels(
    paths: Sequence[Path], keypoints: Sequence[str] = (), splits: Collection[str] = ()
) -> list[Label]:
    """Read a folder with one folder per individual, or a sheet, a Sloth file or a COCO file.

    Several files describe the same photos, as the challenge's names and two files of points do.
    `keypoints` names the points to read, from columns such as `bonnet_x`. `splits` keeps the rows
    whose `split` column has one of those names. Every faulty row is named in one `LabelError`.
    """
    path = paths[0]
    if path.is_dir():
        if splits or paths[1:]:
            raise LabelError(f"{path} is a folder, so it takes no split and no further label file")
        labels = _from_folders(path)
    else:
        labels = _from_files(paths, [column_name(name) for name in keypoints], splits)
    if not labels:
        raise LabelError(f"{path} lists no photos")
    return labels


def refuse(problems: Sequence[str], subject: object = "the labels") -> None:
    """Raise one error that lists all the problems, if there are any."""
    if problems:
        raise LabelError("\n  ".join([f"{subject} cannot be used:", *problems]))


def _from_folders(root: Path) -> list[Label]:
    places = [(photo, photo.relative_to(root).parts) for photo in list_photos([root]).photos]
    return [
        Label(photo, individual_name(parts[0]) if len(parts) > 1 else "") for photo, parts in places
    ]


def _from_files(
    paths: Sequence[Path], keypoints: list[str], splits: Collection[str]
) -> list[Label]:
    point_columns = [f"{name}_{axis}" for name in keypoints for axis in "xy"]
    rows: list[Row] = []
    for path in paths:
        if path.suffix.lower() == ".json":
            unnamed = [
                name for name in keypoints if not any(f"{name}_x" in row.cells for row in rows)
            ]
            more = read_annotations(path, keypoints, unnamed)
        else:
            more = read_sheet(
                path, "image", {"image", "individual", "split", *point_columns, *BOX_COLUMNS}
            )
        rows = _joined(path, rows, more) if rows else more
    marks = decimal_marks(
        row.cells.get(column, "") for row in rows for column in (*point_columns, *BOX_COLUMNS)
    )
    if {path.suffix.lower() for path in paths} <= {".json", ".xlsx", ".xlsm"}:
        marks = marks or {"."}  # these store numbers, not their spelling
    labels, problems = [], []
    for row in _in_splits(paths[0], rows, splits):
        if column_name(row.cells.get("decision", "")) == UNUSABLE:
            continue
        try:
            labels.append(_label(paths[0].parent, row, point_columns, marks))
        except ValueError as error:
            problems.append(f"row {row.number}: {error}")
    refuse(problems, paths[0])
    return labels


def _joined(path: Path, rows: list[Row], more: list[Row]) -> list[Row]:
    """The rows, with the cells that another file has for the photos of the same names."""
    by_name = [
        {PureWindowsPath(row.cells["image"]).name: row for row in table} for table in (rows, more)
    ]
    if [len(table) for table in by_name] != [len(rows), len(more)]:
        raise LabelError(
            f"{path} cannot be joined to the file before it: a photo's name stands in several rows"
        )
    if not by_name[0].keys() & by_name[1].keys():
        raise LabelError(f"{path} describes none of the photos of the file before it")
    return [
        Row(
            row.number,
            by_name[1].get(name, row).cells
            | {key: cell for key, cell in row.cells.items() if cell},
        )
        for name, row in by_name[0].items()
    ]


def _in_splits(path: Path, rows: list[Row], splits: Collection[str]) -> list[Row]:
    if not splits:
        return rows
    wanted = {column_name(split) for split in splits}
    present = {column_name(row.cells.get("split", "")) for row in rows} - {""}
    if missing := sorted(wanted - present):
        has = f"its splits are {', '.join(sorted(present))}" if present else "it has no splits"
        raise LabelError(f"{path} has no rows in split '{missing[0]}'; {has}")
    return [row for row in rows if column_name(row.cells.get("split", "")) in wanted]


def _label(folder: Path, row: Row, point_columns: Sequence[str], marks: set[str]) -> Label:
    if not row.cells.get("image"):
        raise ValueError("no image is named")
    # The challenge lists bare names, and keeps the photos in imgs.
    places = [
        place / name
        for place in (folder, folder / "imgs")
        for name in file_names(row.cells["image"])
    ]
    if (image := next(filter(os.path.isfile, places), None)) is None:
        raise ValueError(f"{places[0]} does not exist")
    points = _numbers(row, point_columns, marks)
    pose = None if points is None else np.reshape(points, (2, 2))
    if pose is not None and span(pose) < 1:
        raise ValueError("the two key points are the same point")
    # Without x and y, columns called width and height describe the photo.
    box = _numbers(row, BOX_COLUMNS, marks) if "x" in row.cells else None
    return Label(
        image,
        individual_name(next(filter(None, map(row.cells.get, _NAME_COLUMNS)), "")),
        pose,
        box,
        row.cells,
    )


def _numbers(row: Row, columns: Sequence[str], marks: set[str]) -> tuple[float, ...] | None:
    """The values of columns that only make sense together, or None when all are empty."""
    texts = {column: row.cells.get(column, "") for column in columns}
    if not any(texts.values()):
        return None
    values = []
    for column, text in texts.items():
        try:
            values.append(read_number(text, marks))
        except ValueError as error:
            raise ValueError(f"{column} is '{text}', which {error}") from error
    return tuple(values)
