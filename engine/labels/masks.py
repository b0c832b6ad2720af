"""Labels for the segment chain: outlines from a label file, mask images, drafts or boxes."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from callosity.engine.errors import LabelError, PhotoError
from callosity.engine.geometry import Matrix, Points, Size, transform
from callosity.engine.images.folders import list_photos
from callosity.engine.images.reading import PhotoFile
from callosity.engine.labels.outlines import labelled_outlines, traced
from callosity.engine.labels.reader import Label, read_labels, refuse
from callosity.engine.runtime.cores import on_every_core

DEFAULT_CLASS = "animal"
CONTACT_SHEETS = "contact-sheets"
"""The folder among drafts that holds no drafts."""
_MASK_ENDING = re.compile(r"(\.(jpe?g|png|tiff?|webp|bmp|heic))?([_-]mask)?$")
_SIXTEENTHS = 4  # OpenCV draws with this many fractional bits


class Origin(Enum):
    MASK = auto()
    DRAFT = auto()
    BOX = auto()
    NONE = auto()
    """Nothing says where the animal is."""


@dataclass(frozen=True, eq=False)
class Shape:
    label: str
    individual: str
    outlines: Sequence[Points]
    """In the photo's pixels. One that lies inside another is a hole."""

    def drawn(self, to_image: Matrix, size: Size) -> NDArray[np.uint8]:
        """255 where it is in an image of `size`, and 0 elsewhere."""
        image = np.zeros(size[::-1], np.uint8)
        points = [transform(to_image, outline) * 2**_SIXTEENTHS for outline in self.outlines]
        cv2.fillPoly(image, [p.round().astype(np.int32) for p in points], 255, shift=_SIXTEENTHS)
        return image


@dataclass(frozen=True, eq=False)
class MaskedPhoto:
    """With an origin but no shape, it shows no animal."""

    image: Path
    origin: Origin
    shapes: Sequence[Shape] = ()
    individuals: Collection[str] = ()
    cells: Mapping[str, str] = field(default_factory=dict)

    @property
    def shows_animal(self) -> bool:
        return bool(self.shapes) or self.origin is Origin.NONE


def read_masked(
    labels: Path,
    splits: Collection[str] = (),
    masks: Path | None = None,
    drafts: Path | None = None,
) -> list[MaskedPhoto]:
    """Each photo, outlined by the first it has of: polygons, a mask image, a draft, boxes."""
    rows: dict[Path, list[Label]] = defaultdict(list)
    inner = [f for f in (masks, drafts) if f and labels.absolute() in f.absolute().parents]
    for label in read_labels([labels], (), splits):
        if not any(label.image.absolute().is_relative_to(f.absolute()) for f in inner):
            rows[label.image].append(label)
    root = labels if labels.is_dir() else labels.parent
    folders = {Origin.MASK: masks, Origin.DRAFT: drafts}
    files = {origin: _paired(list(rows), root, path) for origin, path in folders.items() if path}

    def masked(own: Sequence[Label]) -> MaskedPhoto | str:
        image = own[0].image
        images = {origin: found[image] for origin, found in files.items() if image in found}
        # In a plain folder, or beside mask images, a photo with no label is merely unlabelled.
        is_empty = all(row.is_empty and row.cells for row in own) and not masks
        try:
            origin, shapes = _outlined(own, images, is_empty=is_empty)
        except (PhotoError, ValueError) as error:
            return str(error)
        return MaskedPhoto(
            image, origin, shapes, {row.individual for row in own} - {""}, own[0].cells
        )

    results = on_every_core(masked, rows.values())
    refuse([result for result in results if isinstance(result, str)], labels)
    return [result for result in results if isinstance(result, MaskedPhoto)]


def rectangle(box: Sequence[float]) -> Points:
    """The outline that fills a box's pixels."""
    x, y, width, height = box
    right, bottom = x + width - 1, y + height - 1
    return np.array([(x, y), (right, y), (right, bottom), (x, bottom)], np.float64)


def _outlined(
    rows: Sequence[Label], images: Mapping[Origin, Path], *, is_empty: bool
) -> tuple[Origin, list[Shape]]:
    def shape(row: Label, outlines: Sequence[Points]) -> Shape:
        return Shape(row.cells.get("category") or DEFAULT_CLASS, row.individual, outlines)

    if polygons := [(row, outlines) for row in rows if (outlines := labelled_outlines(row))]:
        return Origin.MASK, [shape(*each) for each in polygons]
    for origin, path in images.items():
        if len({row.individual for row in rows}) > 1:
            raise ValueError(f"{rows[0].image} shows several individuals: give each a polygon")
        outlines = traced(path, PhotoFile.open(rows[0].image))
        return origin, [shape(rows[0], outlines)] if outlines else []
    if boxes := [shape(row, [rectangle(row.box)]) for row in rows if row.box]:
        return Origin.BOX, boxes
    return Origin.MASK if is_empty else Origin.NONE, []


def _paired(photos: Sequence[Path], root: Path, folder: Path) -> dict[Path, Path]:
    """Each photo's mask image: the one at the same path, or else the only one of the same name."""
    if not folder.is_dir():
        raise LabelError(f"{folder} is not a folder")
    files = list_photos([folder], lambda inner: inner.name == CONTACT_SHEETS).photos
    pairs: dict[Path, Path] = {}
    for key in (_whole_path, _path_without_type, _bare_name):
        groups: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, (paths, top) in enumerate(((photos, root), (files, folder))):
            for path in paths:
                place = path.relative_to(top) if path.is_relative_to(top) else path
                groups[key(place.with_suffix("") if side else place)][side].append(path)
        taken = set(pairs.values())
        for own, masks in groups.values():
            if len(own) == len(masks) == 1 and masks[0] not in taken:
                pairs.setdefault(own[0], masks[0])
    if files and not pairs:
        raise LabelError(f"no image in {folder} is named like one of the photos")
    return pairs


def _whole_path(place: Path) -> str:
    return place.as_posix().casefold()


def _path_without_type(place: Path) -> str:
    return _MASK_ENDING.sub("", _whole_path(place), count=1)


def _bare_name(place: Path) -> str:
    return _path_without_type(Path(place.name))
