"""What every label format is read into: the cells that a sheet's row would have."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from callosity.engine.errors import LabelError
from callosity.engine.labels.sheets import column_name

BOX_COLUMNS = ("x", "y", "width", "height")
SIZE_COLUMNS = ("image_width", "image_height")
NAME_COLUMNS = ("individual", "whaleid", "whale_id")
Cells = dict[str, str]

# What people call the attribute that they add to a labelling tool, the likeliest first.
_NAME_ATTRIBUTES = (*NAME_COLUMNS, "individual_id", "identity", "animal_id", "name", "id")
_TOOLS_OWN_ATTRIBUTES = {"occluded", "rotation", "track_id", "keyframe", "outside"}
_UNSET = "__undefined__"  # CVAT's first choice in a list
# A class with one of these words, and no digit, says what is shown and not who.
_KINDS = re.compile(
    r"(animal|object|default|background|other|unknown|individual|adult|calf|calves|mother|juvenile"
    r"|male|female|whale|narw|humpback|minke|beluga|orca|dolphin|porpoise|seal|turtle|shark|ray"
    r"|manta|fish|bird|boat|vessel|ship|buoy|person|swimmer|water|sea|head|body|bodies|fluke|tail"
    r"|fin|flipper|dorsal|callosity|callosities|bonnet|blowhead|blowhole|blow|left|right)s?"
)
_NUMBERED_CLASS = re.compile(r"(class|label|category|object)?_?\d\d?")  # as tools name unnamed ones


class CoordinateFrame(Enum):
    """What an annotation's coordinates are measured on."""

    STATED = auto()
    """An image of the size that it states, which may be the photo as stored, or a resized copy."""
    SHOWN = auto()
    """The photo as a viewer shows it, though the size that it states may be the stored one."""
    STRETCHED = auto()
    """The photo as a viewer shows it, stretched to the size stated: 1 x 1 makes them fractions."""


@dataclass
class Annotation:
    """One animal in one photo, or a photo of none."""

    where: str
    """How a message points to it."""
    cells: Cells
    folders: Sequence[Path]
    """Where its photo may be."""
    frame: CoordinateFrame = CoordinateFrame.STATED


@contextmanager
def reading_as(kind: str, path: Path | str) -> Iterator[None]:
    """JSON and YAML may hold anything, so whatever does not fit is the file's fault."""
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise LabelError(f"{path} is not {kind} that can be used: {cause}") from error


def box_cells(box: Iterable[float]) -> Cells:
    return {column: str(float(value)) for column, value in zip(BOX_COLUMNS, box, strict=True)}


def size_cells(width: object, height: object) -> Cells:
    return dict(zip(SIZE_COLUMNS, (str(width or ""), str(height or "")), strict=True))


def outline_cells(corners: ArrayLike) -> Cells:
    """A polygon (points, 2) and the box around it. Pixels' corners lie at integers, as in COCO."""
    points = np.asarray(corners, np.float64).reshape(-1, 2)
    box = box_cells([*points.min(axis=0), *np.ptp(points, axis=0)])
    return box | {"segmentation": json.dumps([points.ravel().tolist()])}


def point_cells(
    points: Sequence[tuple[str, Sequence[float] | None]], keypoints: Sequence[str]
) -> Cells:
    """Points go by their names. If none is a key point's, and the count is right, by order."""
    names = [column_name(name) for name, _ in points]
    if len(points) == len(keypoints) and not set(names) & set(keypoints):
        names = list(keypoints)
    cells: Cells = {}
    for name, (_, point) in zip(names, points, strict=True):
        if point is not None:
            if name in keypoints and f"{name}_x" in cells:
                raise ValueError(f"one animal has two points called {name}: group each animal's")
            cells |= {f"{name}_x": str(float(point[0])), f"{name}_y": str(float(point[1]))}
    return cells


def attribute_cells(mark: Mapping[str, Any]) -> Cells:
    """The individual, and whatever else people noted about it."""
    attributes = mark.get("attributes") or {}
    if isinstance(attributes, list):
        attributes = {each["name"]: each["value"] for each in attributes}
    cells = {
        column_name(name): str(int(value) if isinstance(value, float) and value % 1 == 0 else value)
        for name, value in attributes.items()
        if value not in (None, "", _UNSET)
    }
    names = [mark.get("individual"), mark.get("name"), *map(cells.get, _NAME_ATTRIBUTES)]
    reserved = {*_NAME_ATTRIBUTES, *_TOOLS_OWN_ATTRIBUTES, *BOX_COLUMNS, *SIZE_COLUMNS, "image"}
    others = {name: cell for name, cell in cells.items() if name not in reserved}
    return others | {"individual": str(next(filter(None, names), ""))}


def holder(animals: Sequence[Cells], points: Cells) -> int | None:
    """Whose are points that were drawn apart: the only animal's, or the only box's around them."""
    if len(animals) == 1:
        return 0
    x, y = (
        np.mean([float(c) for name, c in points.items() if name.endswith(f"_{axis}")])
        for axis in "xy"
    )

    def surrounds(cells: Cells) -> bool:
        left, top, width, height = (float(cells.get(column, 0)) for column in BOX_COLUMNS)
        return bool(left <= x <= left + width and top <= y <= top + height)

    around = [index for index, cells in enumerate(animals) if surrounds(cells)]
    return around[0] if len(around) == 1 else None


def name_by_class(annotations: Sequence[Annotation]) -> None:
    """Where a tool has no attributes, people make a class for each individual.

    A class is a name if it has a digit, or if there are several and none is a kind of thing.
    """
    if any(each.cells.get("individual") for each in annotations):
        return
    classes = {each.cells.get("category", "") for each in annotations} - {""}
    words = {name: column_name(name) for name in classes}
    own = {name for name in classes if not _NUMBERED_CLASS.fullmatch(words[name])}
    names = {name for name in own if re.search(r"\d", name)}
    has_kinds = any(
        _KINDS.fullmatch(word) for name in own - names for word in words[name].split("_")
    )
    if len(own) > 1 and not has_kinds:
        names = own
    for each in annotations:
        if each.cells.get("category") in names:
            each.cells["individual"] = each.cells["category"]
