"""Reads Sloth's files, in which the challenge's points and boxes were published."""

from pathlib import Path
from typing import Any

from callosity.engine.labels.annotations import BOX_COLUMNS, Annotation, box_cells, point_cells
from callosity.engine.labels.places import folders_beside
from callosity.engine.labels.sheets import column_name


def read_sloth(
    path: Path, photos: list[dict[str, Any]], keypoints: list[str], unnamed: list[str]
) -> list[Annotation]:
    """Points called by one of the `keypoints` go to it. Others take `unnamed` in order."""
    annotations, folders = [], folders_beside(path)
    for number, photo in enumerate(photos, 1):
        cells, spare = {"image": str(photo["filename"])}, list(unnamed)
        for mark in photo["annotations"]:
            is_extra_point = False
            if "width" in mark:
                new = box_cells(mark[column] for column in BOX_COLUMNS)
            elif keypoints:
                name = column_name(mark.get("class", ""))
                if name not in keypoints and spare:
                    name = spare.pop(0)
                new = point_cells([(name, (mark["x"], mark["y"]))], ())
                is_extra_point = name not in keypoints
            else:
                continue
            if is_extra_point or new.keys() & cells.keys():
                raise ValueError(
                    f"{photo['filename']} has marks for several animals, "
                    "and Sloth does not say whose each is"
                )
            cells |= new
        annotations.append(Annotation(f"photo {number}", cells, folders))
    return annotations
