"""Boxes from the user's own detector, which take the place of a survey's search."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from callosity.engine.arrays import Pixels
from callosity.engine.bundles.bundle import sha256
from callosity.engine.errors import LabelError
from callosity.engine.geometry import TurnedBox
from callosity.engine.images.reading import PhotoFile
from callosity.engine.labels.reader import read_labels
from callosity.engine.request import Request
from callosity.survey.results import Checksums, Stamp, checksums

MOST_BOXES = 1000  # in one photo; the largest herds that are photographed whole have hundreds


class Boxes:
    """A photo that the label file does not box shows no animal."""

    def __init__(self, path: Path, folder: Path) -> None:
        boxed: dict[Path, list[TurnedBox]] = defaultdict(list)
        for label in read_labels([path]):
            if label.box is not None:
                boxed[label.image.resolve()].append(
                    TurnedBox(*label.box)._replace(theta=label.theta)
                )
        self._by_path = {image: tuple(dict.fromkeys(own)) for image, own in boxed.items()}
        self._by_size: dict[int, list[Path]] = defaultdict(list)
        for image, own in self._by_path.items():
            if len(own) > MOST_BOXES:
                raise LabelError(
                    f"{path} has {len(own)} boxes in {image}; the limit is {MOST_BOXES}"
                )
            self._by_size[Stamp.of(image).size].append(image)
        self._by_content = cache(self._of_size)
        if not any(self.of(photo) for photo in folder.rglob("*") if photo.is_file()):
            raise LabelError(f"{path} has no box for any photo in {folder}")

    def of(self, photo: Path) -> tuple[TurnedBox, ...]:
        """A copy of a boxed photo has its boxes, since the journal knows a photo by its content."""
        if own := self._by_path.get(photo.resolve()):
            return own
        size = Stamp.of(photo).size
        if size <= 0 or size not in self._by_size or (sums := checksums(photo)) is None:
            return ()
        return self._by_content(size).get(sums, ())

    def _of_size(self, size: int) -> dict[Checksums | None, tuple[TurnedBox, ...]]:
        """Read only once, as uncompressed photos all have one size. The first twin counts."""
        return {checksums(image): self._by_path[image] for image in reversed(self._by_size[size])}


def boxes_key(boxes: Sequence[TurnedBox]) -> str:
    """Changes when a photo's boxes do, so that it is then looked at again."""
    return "+" + sha256(json.dumps(sorted(boxes)).encode())[:16]


def box_requests(file: PhotoFile, boxes: Sequence[TurnedBox]) -> list[Request]:
    shared = _SharedFile(**file.facts())
    return [Request(shared, box=box[:4], theta=box.theta, keep_pictures=True) for box in boxes]


@dataclass(frozen=True, kw_only=True)
class _SharedFile(PhotoFile):
    """Decoded once for all of its boxes."""

    _decodes: dict[int, Pixels] = field(default_factory=dict, compare=False, repr=False)

    def _pixels(self, reduction: int, rows: int | None) -> Pixels:
        if reduction not in self._decodes:
            self._decodes[reduction] = super()._pixels(reduction, None)
        return self._decodes[reduction]
