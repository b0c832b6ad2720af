"""Reads YOLO's text files of boxes, polygons or poses, of which there is one for each photo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from callosity.engine.errors import LabelError
from callosity.engine.images.folders import list_photos
from callosity.engine.labels.annotations import (
    Annotation,
    Cells,
    CoordinateFrame,
    box_cells,
    outline_cells,
    point_cells,
    reading_as,
    size_cells,
)
from callosity.engine.labels.sheets import read_text

_SETTINGS = ("data.yaml", "dataset.yaml", "data.yml")
# One class a line, from Label Studio and labelImg, from CVAT, and from Roboflow.
_CLASS_LISTS = ("classes.txt", "obj.names", "_darknet.labels")
_SPLITS = ("train", "val", "valid", "test")
_VISIBLE = 2  # as a key point's third number. No coordinate is that large.
_MAX_FRACTION = 1.5  # a box may reach a little past the photo's edge


@dataclass(frozen=True)
class _Settings:
    root: Path
    classes: Mapping[int, str] = field(default_factory=dict)
    numbers_per_point: int = 0
    """2 or 3 where the lines are poses."""
    point_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a class's number or name."""


def is_yolo(path: Path) -> bool:
    """Whether it is the folder of such a data set, or the file that names its classes."""
    if not path.is_dir():
        return path.suffix.lower() in {".yaml", ".yml"} or path.name in {*_CLASS_LISTS, "obj.data"}
    signs = [*_SETTINGS, *_CLASS_LISTS, *(f"*/{name}" for name in _CLASS_LISTS)]
    signs += ["labels/**/*.txt", "*/labels/*.txt"]
    return any(any(path.glob(sign)) for sign in signs)


def read_yolo(path: Path, keypoints: list[str]) -> list[Annotation]:
    settings = _settings(path)
    root = settings.root
    texts = {photo: _text_of(photo, root) for photo in list_photos([root]).photos}
    labelled_folders = {photo.parent for photo, text in texts.items() if text.is_file()}
    _require_photos(root, set(texts.values()))
    class_list = cache(lambda folder: _class_list(folder, root))
    annotations = []
    for photo, text in texts.items():
        place = photo.relative_to(root)
        if photo.parent not in labelled_folders and "images" not in place.parts:
            continue  # such as the plots of a training run
        own = {"image": place.as_posix(), "split": _split(place)} | size_cells(1, 1)
        classes = settings.classes or class_list(text.parent)
        # By YOLO's custom, a photo with no file shows nothing.
        lines = read_text(text).splitlines() if text.is_file() else []
        rows = {}
        for number, line in enumerate(lines, 1):
            with reading_as("a YOLO label", f"{text}, line {number},"):
                if line.strip():
                    rows[f"{text.name}, line {number}"] = _cells(line, classes, settings, keypoints)
        annotations += [
            Annotation(where, own | cells, [root], CoordinateFrame.STRETCHED)
            for where, cells in (rows or {photo.name: {}}).items()
        ]
    return annotations


def _settings(path: Path) -> _Settings:
    import yaml

    if path.is_dir():
        path = next((path / name for name in _SETTINGS if (path / name).is_file()), path)
    if path.is_dir():
        return _Settings(path)
    if path.suffix.lower() not in {".yaml", ".yml"}:
        return _Settings(path.parent.parent if path.parent.name == "labels" else path.parent)
    with reading_as("a YOLO data set", path):
        try:
            # This loader makes nothing but text, lists and dicts, so a class 0042 is not a number.
            content = yaml.load(read_text(path), yaml.BaseLoader)  # noqa: S506
        except yaml.YAMLError as error:
            raise ValueError(error) from error
        names = content["names"]
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        # `path` is often that of the machine that the set came from.
        root = path.parent / str(content.get("path") or "")
        return _Settings(
            root if root.is_dir() else path.parent,
            {int(number): name for number, name in pairs if isinstance(name, str)},
            int((content.get("kpt_shape") or [0, 0])[1]),
            dict(content.get("kpt_names") or {}),
        )


def _text_of(photo: Path, root: Path) -> Path:
    """In the twin of the last folder called images, which is called labels, or else beside it."""
    beside = photo.with_suffix(".txt")
    parts = list(beside.relative_to(root).parts)
    if "images" not in parts or beside.is_file():
        return beside
    parts[max(index for index, part in enumerate(parts) if part == "images")] = "labels"
    return root.joinpath(*parts)


def _require_photos(root: Path, expected: set[Path]) -> None:
    for text in list_photos([root], suffixes={".txt"}).photos:
        is_label = "labels" in text.relative_to(root).parts and text.name not in _CLASS_LISTS
        if is_label and text not in expected:
            raise LabelError(f"{text} has no photo of its name in a folder called images")


def _class_list(folder: Path, root: Path) -> dict[int, str]:
    """The nearest one at or above a folder."""
    depth = len(folder.relative_to(root).parts)
    for place in [folder, *folder.parents[:depth]]:
        for name in _CLASS_LISTS:
            if (place / name).is_file():
                return dict(enumerate(map(str.strip, read_text(place / name).splitlines())))
    return {}


def _split(place: Path) -> str:
    folders = (part.lower().removeprefix("obj_").removesuffix("_data") for part in place.parts)
    return next((folder for folder in folders if folder in _SPLITS), "")


def _cells(
    line: str, classes: Mapping[int, str], settings: _Settings, keypoints: list[str]
) -> Cells:
    """A class, then a box's centre and size and perhaps key points, or else a polygon."""
    first, *values = map(float, line.split())
    number = int(first)
    if classes and number not in classes:
        raise ValueError(f"there is no class {number}")
    cells = {"category": classes.get(number, f"class {number}")}
    step = settings.numbers_per_point or (3 if _VISIBLE in values[6::3] else 0)
    if not step and len(values) >= 6:
        del values[len(values) // 2 * 2 :]  # a prediction ends with its confidence
        return cells | outline_cells(_fractions(values))
    if len(values) < 4:
        raise ValueError("a line needs a class and at least four numbers")
    x, y, width, height = _fractions(values[:4])
    cells |= box_cells((x - width / 2, y - height / 2, width, height))
    points: list[Sequence[float] | None] = []
    for start in range(4, len(values) - step + 1, step) if step else ():
        point = values[start : start + step]
        is_marked = point[2] > 0 if step == 3 else max(point) > 0
        # A point is measured from the first pixel's centre, and the whole photo is that pixel.
        points.append([value - 0.5 for value in _fractions(point[:2])] if is_marked else None)
    names = settings.point_names.get(str(number)) or settings.point_names.get(cells["category"])
    names = names or [f"point {n}" for n in range(len(points))]
    return cells | point_cells(list(zip(names, points, strict=False)), keypoints)


def _fractions(values: list[float]) -> list[float]:
    if not all(abs(value) <= _MAX_FRACTION for value in values):
        raise ValueError("its coordinates must be fractions of the photo's sides, not pixels")
    return values
