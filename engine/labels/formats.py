"""Tells which format a label file or folder is in, and reads its annotations."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from callosity.engine.errors import LabelError
from callosity.engine.images.folders import list_photos
from callosity.engine.labels.annotations import Annotation, name_by_class, reading_as
from callosity.engine.labels.coco import coco_files, read_coco
from callosity.engine.labels.labelme import read_labelme
from callosity.engine.labels.places import folders_beside
from callosity.engine.labels.sheets import read_sheet, read_text
from callosity.engine.labels.sloth import read_sloth
from callosity.engine.labels.yolo import is_yolo, read_yolo

_ADVICE = {".zip": "is an archive: unpack it", ".xml": "is XML: export it as COCO or YOLO"}


class Annotations(NamedTuple):
    rows: list[Annotation]
    decimal_marks: set[str]
    from_tool: bool


def read_annotations(
    path: Path, keypoints: list[str], unnamed: list[str], numeric: Collection[str]
) -> Annotations:
    """A plain folder of photos has none. `numeric` are the columns that hold numbers."""
    if path.is_dir() and (files := coco_files(path, wants_keypoints=bool(keypoints))):
        rows = []
        for split, file in files.items():
            for row in _from_json(file, keypoints, unnamed):
                row.cells.setdefault("split", split)
                rows.append(row)
    elif is_yolo(path):
        rows = read_yolo(path, keypoints)
    elif path.is_dir():
        files_of_labelme = filter(_is_labelme, list_photos([path], suffixes={".json"}).photos)
        rows = [row for file in files_of_labelme for row in _from_json(file, keypoints, unnamed)]
    elif path.suffix.lower() == ".json":
        rows = _from_json(path, keypoints, unnamed)
    elif advice := _ADVICE.get(path.suffix.lower()):
        raise LabelError(f"{path} {advice}")
    else:
        sheet = read_sheet(path, "image", {"image", "individual", "split", *numeric})
        folders = folders_beside(path)
        rows = [Annotation(f"row {number}", cells, folders) for number, cells in sheet]
        return Annotations(rows, sheet.decimal_marks(numeric), from_tool=False)
    name_by_class(rows)
    return Annotations(rows, {"."}, from_tool=True)


def _is_labelme(path: Path) -> bool:
    """Cameras, photo services and our own commands leave other JSON files among photos."""
    try:
        return path.is_file() and '"imagePath"' in read_text(path, "replace")
    except LabelError:
        return False


def _from_json(path: Path, keypoints: list[str], unnamed: list[str]) -> list[Annotation]:
    with reading_as("a COCO, labelme or Sloth file", path):
        content = json.loads(read_text(path, "surrogateescape"))
        if isinstance(content, dict):
            return (read_labelme if "shapes" in content else read_coco)(path, content, keypoints)
        if content and "filename" not in content[0] and "id" in content[0]:
            raise LabelError(f"{path} is Label Studio's own JSON: export it as COCO")
        return read_sloth(path, content, keypoints, unnamed)
