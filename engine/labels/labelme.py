"""Reads labelme's files, of which there is one for each photo."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from callosity.engine.geometry import Points
from callosity.engine.labels.annotations import (
    Annotation,
    Cells,
    attribute_cells,
    holder,
    outline_cells,
    point_cells,
    size_cells,
)
from callosity.engine.labels.places import folders_beside

_POINT_SHAPES = {"point", "points", "line", "linestrip"}
_CIRCLE_CORNERS = 48  # its edges then stray by a fifth of a percent of the radius
_NOTE = re.compile(r"([^:=,;\n]+)[:=]([^,;\n]+)")  # in a description: "individual: A1, sex: F"

Shape = Mapping[str, Any]


def read_labelme(path: Path, content: dict[str, Any], keypoints: list[str]) -> list[Annotation]:
    """The shapes of one group are one animal. Of the others, each that has an area is one."""
    groups: dict[object, list[Shape]] = defaultdict(list)
    loose_points = []
    for number, shape in enumerate(content["shapes"]):
        if shape.get("group_id") is not None:
            groups[shape["group_id"]].append(shape)
        elif shape.get("shape_type") in _POINT_SHAPES:
            loose_points.append(shape)
        else:
            groups["alone", number].append(shape)
    animals, strays = list(groups.values()), []
    boxes = [_cells(shapes, keypoints) for shapes in animals]
    for shape in loose_points:
        if (owner := holder(boxes, point_cells(_points([shape]), ()))) is not None:
            animals[owner].append(shape)
        elif len(shape["points"]) > 1:
            animals.append([shape])
        else:
            strays.append(shape)
    if strays:
        animals.append(strays)
    photo = {"image": str(content["imagePath"])}
    photo |= size_cells(content.get("imageWidth"), content.get("imageHeight"))
    rows = [_cells(shapes, keypoints) for shapes in animals] or [{}]
    return [Annotation(path.name, photo | cells, folders_beside(path)) for cells in rows]


def _cells(shapes: Sequence[Shape], keypoints: list[str]) -> Cells:
    areas = [shape for shape in shapes if shape.get("shape_type") not in _POINT_SHAPES]
    # Points that differ in their labels are named for parts, and not for the animal.
    labels = {str(shape["label"]) for shape in areas[:1] or shapes}
    cells = {"category": labels.pop() if len(labels) == 1 else ""}
    for shape in shapes:
        notes = {k.strip(): v.strip() for k, v in _NOTE.findall(shape.get("description") or "")}
        noted = attribute_cells({**shape, "attributes": notes | (shape.get("attributes") or {})})
        cells |= {column: cell for column, cell in noted.items() if cell}
    outlines = [_outline(shape) for shape in areas]
    if outlines:
        cells |= outline_cells(np.concatenate(outlines))
        cells["segmentation"] = _segmentation(areas, outlines)
    return cells | point_cells(_points(shapes), keypoints)


def _points(shapes: Sequence[Shape]) -> list[tuple[str, Sequence[float] | None]]:
    """A line gives two, in the order in which it was drawn."""
    return [
        (str(shape["label"]) if len(shape["points"]) == 1 else "point", point)
        for shape in shapes
        if shape.get("shape_type") in _POINT_SHAPES
        for point in shape["points"]
    ]


def _outline(shape: Shape) -> Points:
    """(corners, 2). A rectangle and a mask give two opposite corners."""
    points = np.array(shape["points"], np.float64).reshape(-1, 2)
    if shape.get("shape_type") != "circle":
        return points
    centre, on_edge = points
    angles = np.linspace(0, 2 * math.pi, _CIRCLE_CORNERS, endpoint=False)
    around = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return np.asarray(centre + math.dist(centre, on_edge) * around)


def _segmentation(areas: Sequence[Shape], outlines: Sequence[Points]) -> str:
    """As COCO's list of polygons. A painted mask goes in as its PNG, with its first corner."""
    parts: list[object] = []
    for shape, outline in zip(areas, outlines, strict=True):
        if shape.get("shape_type") == "mask":
            parts.append({"png": shape["mask"], "at": outline[0].astype(int).tolist()})
        elif shape.get("shape_type") != "rectangle":
            parts.append(outline.ravel().tolist())
    return json.dumps(parts)
