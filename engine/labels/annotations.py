"""Reads Sloth and COCO files into the rows that a label sheet would have."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from callosity.engine.errors import LabelError
from callosity.engine.labels.sheets import Row, column_name, read_text

BOX_COLUMNS = ("x", "y", "width", "height")


def read_annotations(path: Path, keypoints: list[str], unnamed: list[str]) -> list[Row]:
    """Points called by one of the `keypoints` go to it. Others take `unnamed` in order."""
    try:
        content = json.loads(read_text(path))
        entries = (
            _sloth(content, keypoints, unnamed)
            if isinstance(content, list)
            else _coco(content, keypoints)
        )
        return [
            Row(number, {key: str(value) for key, value in cells.items()})
            for number, cells in enumerate(entries, 1)
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise LabelError(
            f"{path} is not a Sloth or COCO file that can be used: {error!r}"
        ) from error


def _sloth(
    photos: list[dict[str, Any]], keypoints: list[str], unnamed: list[str]
) -> Iterator[dict[str, Any]]:
    for photo in photos:
        cells, spare = {"image": photo["filename"]}, list(unnamed)
        for mark in photo["annotations"]:
            if "width" in mark:
                new = {column: mark[column] for column in BOX_COLUMNS}
            elif not keypoints:
                continue
            else:
                name = column_name(mark.get("class", ""))
                name = name if name in keypoints or not spare else spare.pop(0)
                new = {f"{name}_{axis}": mark[axis] for axis in "xy"}
            if new.keys() & cells.keys() or (len(new) == 2 and name not in keypoints):
                raise ValueError(
                    f"{photo['filename']} has marks for several animals, "
                    "and Sloth does not say whose each is"
                )
            cells |= new
        yield cells


def _coco(content: dict[str, Any], keypoints: list[str]) -> Iterator[dict[str, Any]]:
    point_names = {
        c["id"]: [column_name(name) for name in c.get("keypoints", ())]
        for c in content.get("categories", ())
    }
    categories = {c["id"]: c.get("name", "") for c in content.get("categories", ())}
    marks = defaultdict(list)
    for mark in content["annotations"]:
        marks[mark["image_id"]].append(mark)
    for photo in content["images"]:
        for mark in marks[photo["id"]] or [{}]:
            cells = {
                "image": photo["file_name"],
                "individual": mark.get("individual") or mark.get("name") or "",
            }
            if mark:
                cells["category"] = categories.get(mark.get("category_id"), "")
                cells["segmentation"] = json.dumps(mark.get("segmentation") or [])
            cells |= zip(BOX_COLUMNS, mark.get("bbox", ()), strict=False)
            names, values = point_names.get(mark.get("category_id"), []), mark.get("keypoints", ())
            if len(values) == 6 and not set(names) & set(keypoints):
                names = keypoints
            for name, x, y, visibility in zip(
                names, values[::3], values[1::3], values[2::3], strict=False
            ):
                if visibility:
                    cells |= {f"{name}_x": x, f"{name}_y": y}
            yield cells
