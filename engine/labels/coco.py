"""Reads COCO's JSON, as CVAT, Label Studio and Roboflow export it."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from callosity.engine.labels.annotations import (
    Annotation,
    Cells,
    CoordinateFrame,
    attribute_cells,
    box_cells,
    holder,
    point_cells,
    size_cells,
)
from callosity.engine.labels.places import folders_beside

_TASKS = ("person_keypoints_", "instances_")  # with which COCO and CVAT begin a file's name
_ROBOFLOW = "_annotations.coco.json"
_LABEL_STUDIO = "result.json"


def coco_files(root: Path, *, wants_keypoints: bool) -> dict[str, Path]:
    """The files of an unpacked export, by the name of their split."""
    for alone in (root / _ROBOFLOW, root / _LABEL_STUDIO):
        if alone.is_file() and (alone.name == _ROBOFLOW or (root / "images").is_dir()):
            return {"": alone}
    files = {path.parent.name: path for path in sorted(root.glob(f"*/{_ROBOFLOW}"))}
    # Both kinds describe the same animals, so one file is taken for each split.
    for task in _TASKS if wants_keypoints else _TASKS[::-1]:
        for path in sorted(root.glob(f"annotations/{task}*.json")):
            files.setdefault(_subset(path), path)
    return files


def read_coco(path: Path, content: dict[str, Any], keypoints: list[str]) -> list[Annotation]:
    categories = {category["id"]: category for category in content.get("categories", ())}
    marks = defaultdict(list)
    for mark in content["annotations"]:
        marks[mark["image_id"]].append(mark)
    root, subset = path.absolute().parent.parent, _subset(path)
    folders = folders_beside(path)
    if path.absolute().parent.name.lower() == "annotations":
        folders += [root / "images" / subset, root / subset, root / "images", root]
    info = content.get("info")
    is_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
    annotations = []
    for photo in content["images"]:
        own = {"image": str(photo["file_name"])} | size_cells(
            photo.get("width"), photo.get("height")
        )
        if is_label_studio:
            animals = _label_studios(marks[photo["id"]], categories, keypoints)
        else:
            animals = [
                (_cells(m, categories, keypoints), CoordinateFrame.STATED)
                for m in marks[photo["id"]]
            ]
        annotations += [
            Annotation(f"image {photo['id']} of {path.name}", own | cells, folders, frame)
            for cells, frame in animals or [({}, CoordinateFrame.STATED)]
        ]
    return annotations


def _subset(path: Path) -> str:
    return next((path.stem.removeprefix(t) for t in _TASKS if path.stem.startswith(t)), path.stem)


def _cells(mark: Mapping[str, Any], categories: Mapping[Any, Any], keypoints: list[str]) -> Cells:
    category = categories.get(mark.get("category_id"), {})
    outline = mark.get("segmentation") or []
    cells = attribute_cells(mark)
    cells |= {"category": str(category.get("name", "")), "segmentation": json.dumps(outline)}
    if isinstance(outline, dict):  # a run-length mask has a size of its own
        cells |= size_cells(*outline["size"][::-1])
    if (box := mark.get("bbox")) and any(box[2:]):
        cells |= box_cells(box)
    values = mark.get("keypoints") or []
    points = [values[i : i + 2] if values[i + 2] else None for i in range(0, len(values), 3)]
    names = category.get("keypoints") or [f"point {n}" for n in range(len(points))]
    return cells | point_cells(list(zip(map(str, names), points, strict=False)), keypoints)


def _label_studios(
    marks: list[dict[str, Any]],
    categories: Mapping[Any, Any],
    keypoints: list[str],
) -> list[tuple[Cells, CoordinateFrame]]:
    """Label Studio shows a photo turned, but states its stored size, and scales polygons to that.

    It also writes a photo's key points as an annotation of their own.
    """
    animals: list[tuple[Cells, CoordinateFrame]] = []
    for mark in sorted(marks, key=lambda each: "keypoints" in each):
        cells = _cells(mark, categories, keypoints)
        if "keypoints" in mark:
            points = {name: cell for name, cell in cells.items() if name.endswith(("_x", "_y"))}
            owner = holder([own for own, _ in animals], points) if points else None
            if owner is None:
                animals.append((points, CoordinateFrame.SHOWN))
            else:
                animals[owner] = animals[owner][0] | points, CoordinateFrame.SHOWN
        elif isinstance(mark.get("segmentation"), list) and mark["segmentation"]:
            animals.append((cells, CoordinateFrame.STRETCHED))
        else:
            animals.append((cells, CoordinateFrame.SHOWN))
    return animals
