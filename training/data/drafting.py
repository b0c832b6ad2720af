"""The minke paper's step between its networks: a segmenter drafts masks for a person to check."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from callosity.engine.answers import Segmentation
from callosity.engine.api import Segmenting
from callosity.engine.errors import PhotoError
from callosity.engine.files import printable, save
from callosity.engine.images import pictures
from callosity.engine.images.folders import mirrored
from callosity.engine.labels.masks import CONTACT_SHEETS, MaskedPhoto, Origin
from callosity.engine.request import SegmentRequest

_COLUMNS, _ROWS = 6, 5
_CELL = (320, 240)
_CAPTION_PX = 22


@dataclass(frozen=True)
class Drafted:
    problem: str | None = None
    failed: bool = False
    """The photo could not be read, as opposed to showing no animal."""


class Drafting:
    """A draft that exists is never replaced, since a person may have corrected it."""

    def __init__(self, photos: Sequence[MaskedPhoto], root: Path, out: Path) -> None:
        self.out = out
        places = mirrored([photo.image for photo in photos], [root], out, ".png")
        self.places = {
            photo.image: places[photo.image]
            for photo in photos
            if photo.origin is not Origin.MASK and not places[photo.image].exists()
        }

    def run(self, segmenter: Segmenting, threshold: float | None) -> Iterator[Drafted]:
        requests = (SegmentRequest(image, threshold, overlay=True) for image in self.places)
        sheets = (self.out / CONTACT_SHEETS / f"{number:04}.jpg" for number in count(1))
        free = (path for path in sheets if not path.exists())
        cells: list[tuple[str, bytes]] = []
        answers = zip(self.places.values(), segmenter.segment_many(requests), strict=True)
        for done, (place, answer) in enumerate(answers, 1):
            if isinstance(answer, PhotoError):
                outcome = Drafted(str(answer), failed=True)
            else:
                outcome = _draft(answer, place)
                name = printable(place.relative_to(self.out).as_posix())
                cells.append(("no draft: " * bool(outcome.problem) + name, answer.overlay or b""))
            if len(cells) == _COLUMNS * _ROWS or (cells and done == len(self.places)):
                save(next(free), _contact_sheet(cells))
                cells = []
            yield outcome


def _draft(answer: Segmentation, place: Path) -> Drafted:
    if not answer.regions:
        return Drafted(f"{answer.photo} has no draft: the segmenter found nothing")
    x, y, width, height = max(answer.regions, key=lambda region: region.area).box
    mask = np.zeros((answer.height, answer.width), np.uint8)
    mask[y : y + height, x : x + width] = 255
    save(place, pictures.png(mask))
    return Drafted()


def _contact_sheet(cells: Sequence[tuple[str, bytes]]) -> bytes:
    width, height = _CELL
    sheet = Image.new("RGB", (_COLUMNS * width, -(-len(cells) // _COLUMNS) * height))
    for index, (caption, overlay) in enumerate(cells):
        cell, photo = Image.new("RGB", _CELL), Image.open(io.BytesIO(overlay))
        photo.thumbnail((width - 4, height - _CAPTION_PX), reducing_gap=1)
        cell.paste(photo)
        line = " ".join(caption.split())[-42:]
        ImageDraw.Draw(cell).text((2, photo.height + 2), line, "white", font_size=14)
        sheet.paste(cell, (index % _COLUMNS * width, index // _COLUMNS * height))
    return pictures.jpeg(np.asarray(sheet))
