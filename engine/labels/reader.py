"""Labels: which photo shows which individual, and where its key points are."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath

import numpy as np

from callosity.engine.errors import LabelError
from callosity.engine.geometry import Size, span
from callosity.engine.images.folders import list_photos
from callosity.engine.labels.annotations import (
    BOX_COLUMNS,
    NAME_COLUMNS,
    SIZE_COLUMNS,
    Annotation,
    Cells,
)
from callosity.engine.labels.formats import Annotations, read_annotations
from callosity.engine.labels.frames import on_photo, photo_shape
from callosity.engine.labels.label import Label as Label
from callosity.engine.labels.label import has_marks
from callosity.engine.labels.numerals import read_number
from callosity.engine.labels.places import PhotoFinder
from callosity.engine.labels.sheets import column_name, is_blank
from callosity.engine.names import individual_name

_WITHOUT_NAME = {"unusable", "undo", "removed"}  # a survey's decisions that leave a row out
_THETA = "theta"  # Wildbook's name for a box's angle
_MOST_THETA = 13  # two whole turns
# The folders of a labelling tool's export, which name no individual.
_LAYOUT_FOLDER = re.compile(
    r"images?|imgs?|photos|labels|data|train|val|valid|test|obj_\w+_data", re.IGNORECASE
)


def read_labels(
    paths: Sequence[Path], keypoints: Sequence[str] = (), splits: Collection[str] = ()
) -> list[Label]:
    """Read a folder with one folder per individual, a sheet, or what a labelling tool exports.

    Several files describe the same photos, as the challenge's names and two files of points do.
    `keypoints` names the points to read, from columns such as `bonnet_x`. `splits` keeps the rows
    whose `split` column has one of those names. Every faulty row is named in one `LabelError`.
    """
    path, names = paths[0], [column_name(name) for name in keypoints]
    table = _read_all(paths, names)
    if path.is_dir() and not table.rows:
        if splits:
            raise LabelError(f"{path} is a folder of photos, so it has no splits")
        labels = [Label(photo, _folder_name(photo, path)) for photo in list_photos([path]).photos]
    else:
        labels = _labels(path, table._replace(rows=_in_splits(path, table.rows, splits)), names)
        if path.is_dir():
            labels = _named_by_folders(path, labels, add_others=not splits)
    if not labels:
        raise LabelError(f"{path} lists no photos")
    return labels


def used_columns(keypoints: Sequence[str]) -> set[str]:
    """Those that `read_labels` and `read_masked` make use of."""
    own = {"image", "split", "decision", "category", "segmentation", _THETA, *NAME_COLUMNS}
    return {*own, *BOX_COLUMNS, *SIZE_COLUMNS, *_point_columns(keypoints)}


def refuse(problems: Sequence[str], subject: object = "the labels") -> None:
    """Raise one error that lists all the problems, if there are any."""
    if problems:
        raise LabelError("\n  ".join([f"{subject} cannot be used:", *problems]))


def _point_columns(keypoints: Sequence[str]) -> list[str]:
    return [f"{column_name(name)}_{axis}" for name in keypoints for axis in "xy"]


def _folder_name(photo: Path, root: Path) -> str:
    parts = photo.relative_to(root).parts if photo.is_relative_to(root) else ()
    return individual_name(parts[0]) if len(parts) > 1 and parts[0] != ".." else ""


def _named_by_folders(root: Path, labels: list[Label], *, add_others: bool) -> list[Label]:
    """Photos with files of marks beside them may still lie in a folder for each individual."""

    def name(photo: Path) -> str:
        folder = _folder_name(photo, root)
        is_own = folder and not any(map(_LAYOUT_FOLDER.fullmatch, photo.relative_to(root).parts))
        return folder if is_own else ""

    if any(label.individual for label in labels) or not all(name(each.image) for each in labels):
        return labels
    marked = {label.image for label in labels if not label.is_empty}
    named = [replace(each, individual=name(each.image)) for each in labels if not each.is_empty]
    others = [photo for photo in list_photos([root]).photos if add_others and photo not in marked]
    return named + [Label(photo, name(photo)) for photo in others]


def _read_all(paths: Sequence[Path], keypoints: list[str]) -> Annotations:
    numeric = (*_point_columns(keypoints), *BOX_COLUMNS, _THETA, *SIZE_COLUMNS)
    table = read_annotations(paths[0], keypoints, keypoints, numeric)
    for path in paths[1:]:
        if paths[0].is_dir() and not table.rows:
            raise LabelError(f"{paths[0]} is a folder of photos, so it takes no further label file")
        unnamed = [k for k in keypoints if not any(f"{k}_x" in row.cells for row in table.rows)]
        more = read_annotations(path, keypoints, unnamed, numeric)
        marks = table.decimal_marks | more.decimal_marks
        table = Annotations(_joined(path, table.rows, more.rows), marks, table.from_tool)
    return table


def _joined(path: Path, rows: list[Annotation], more: list[Annotation]) -> list[Annotation]:
    """The rows, with the cells that another file has for the photos of the same names."""
    ours, theirs = (
        {PureWindowsPath(row.cells["image"].strip()).name: row for row in table}
        for table in (rows, more)
    )
    if (len(ours), len(theirs)) != (len(rows), len(more)):
        raise LabelError(
            f"{path} cannot be joined to the file before it: a photo's name stands in several rows"
        )
    if not ours.keys() & theirs.keys():
        raise LabelError(f"{path} describes none of the photos of the file before it")
    joined = []
    for name, row in ours.items():
        other = theirs.get(name, row)
        if has_marks(row.cells) and has_marks(other.cells) and row.frame is not other.frame:
            raise LabelError(f"{path} measures {name} otherwise than the file before it does")
        cells = other.cells | {column: cell for column, cell in row.cells.items() if cell}
        frame = row.frame if has_marks(row.cells) else other.frame
        joined.append(Annotation(row.where, cells, [*row.folders, *other.folders], frame))
    return joined


def _in_splits(path: Path, rows: list[Annotation], splits: Collection[str]) -> list[Annotation]:
    if not splits:
        return rows
    wanted = {column_name(split) for split in splits}
    present = {column_name(row.cells.get("split", "")) for row in rows} - {""}
    if missing := sorted(wanted - present):
        has = f"its splits are {', '.join(sorted(present))}" if present else "it has no splits"
        raise LabelError(f"{path} has no rows in split '{missing[0]}'; {has}")
    return [row for row in rows if column_name(row.cells.get("split", "")) in wanted]


def _labels(path: Path, table: Annotations, keypoints: list[str]) -> list[Label]:
    finder = PhotoFinder((row.cells["image"] for row in table.rows), from_tool=table.from_tool)
    shape_of, point_columns = cache(photo_shape), _point_columns(keypoints)
    labels, problems = [], []
    for row in table.rows:
        if column_name(row.cells.get("decision", "")) in _WITHOUT_NAME:
            continue
        try:
            if not row.cells["image"]:
                raise ValueError("no image is named")
            image = finder.find(row.cells["image"], row.folders)
            label = _label(image, row.cells, point_columns, table.decimal_marks)
            if has_marks(row.cells) and (stated := _stated_size(row.cells, table.decimal_marks)):
                label = on_photo(label, row.frame, stated, shape_of(image))
            if label.pose is not None and span(label.pose) < 1:
                raise ValueError("the two key points are the same point")
            labels.append(label)
        except ValueError as error:
            problems.append(f"{row.where}: {error}")
    refuse(problems, path)
    return labels


def _label(image: Path, cells: Cells, point_columns: Sequence[str], marks: set[str]) -> Label:
    name = individual_name(next(filter(None, map(cells.get, NAME_COLUMNS)), ""))
    points = _numbers(cells, point_columns, marks)
    box = _numbers(cells, BOX_COLUMNS, marks) if "x" in cells else None
    (theta,) = (box and _numbers(cells, [_THETA], marks)) or (0.0,)
    if abs(theta) > _MOST_THETA:
        raise ValueError(f"{_THETA} is {theta:g}, which is too much for radians: is it in degrees?")
    pose = None if points is None else np.reshape(points, (2, 2))
    return Label(image, name, pose, box, cells, theta=theta)


def _stated_size(cells: Cells, marks: set[str]) -> Size | None:
    # Without x and y, columns called width and height describe the photo.
    columns = SIZE_COLUMNS if "x" in cells or SIZE_COLUMNS[0] in cells else BOX_COLUMNS[2:]
    try:
        sides = _numbers(cells, columns, marks)
    except ValueError:  # they describe something else, then
        return None
    return Size(*map(round, sides)) if sides and min(sides) >= 1 else None


def _numbers(
    cells: Mapping[str, str], columns: Sequence[str], marks: set[str]
) -> tuple[float, ...] | None:
    """The values of columns that only make sense together, or None when all are empty."""
    texts = {column: cells.get(column, "") for column in columns}
    if all(map(is_blank, texts.values())):
        return None
    values = []
    for column, text in texts.items():
        try:
            values.append(read_number(text, marks))
        except ValueError as error:
            raise ValueError(f"{column} is '{text}', which {error}") from error
    return tuple(values)
