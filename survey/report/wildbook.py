"""Workbooks for Wildbook's bulk import: wildbook.xlsx, then wildbook-2.xlsx and so on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, groupby
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from callosity.engine.errors import PhotoError
from callosity.engine.files import replacing, save
from callosity.engine.images import pictures
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.survey.journal import pixels
from callosity.survey.journal.records import EncounterRow, Photo, Verdict
from callosity.survey.logbook import Logbook
from callosity.survey.settings import WildbookFacts

MAX_ROWS = 200  # Wildbook's limit for one import, of rows and of photos
COPIES = "wildbook-photos"
_ACCEPTED = {".jpg", ".jpeg", ".png"}
# Its import page splits a cell of file names at commas, and trims each. A backslash stands for a
# byte that is no text, and a workbook cannot hold the others.
_MISREAD = re.compile(r"[,\\\x00-\x1f\ufffe\uffff]|^\s")
_JPEG_QUALITY = 95
_TIME_COLUMNS = {
    "year": "year",
    "month": "month",
    "day": "day",
    "hour": "hour",
    "minutes": "minute",
}


def write_workbooks(book: Logbook) -> Counter[str]:
    """Counts the rows that are `incomplete`, and the photos that are `copied` or `unavailable`."""
    facts, counts = book.settings.wildbook, Counter[str]()
    usable = [
        e for e in book.encounters() if not e.decision or e.decision.verdict is not Verdict.UNUSABLE
    ]
    photos = {encounter.photo.id: encounter.photo for encounter in usable}
    # Any photo of that name, an empty one too, could be uploaded in its place.
    names = (photo.name.rpartition("/")[2] for photo in book.photos() if photo.video_s is None)
    uses = Counter(name.casefold() for name in names)
    media = {
        number: _media(book, photo, uses, counts, upright=bool(facts.box_class))
        for number, photo in photos.items()
    }
    paths = (book.out / ("wildbook.xlsx" if n == 1 else f"wildbook-{n}.xlsx") for n in count(1))
    for part in _parts(usable):
        _save(
            next(paths), [_row(encounter, media[encounter.photo.id], facts) for encounter in part]
        )
    while (path := next(paths)).exists():  # from a run that had more rows
        path.unlink()
    for encounter in usable:
        has_place = encounter.photo.latitude is not None or facts.location_id
        counts["incomplete"] += not (encounter.photo.time and facts.species and has_place)
    return counts


def _parts(encounters: Iterable[EncounterRow]) -> Iterator[list[EncounterRow]]:
    """The animals of one photo stay in one import, as Wildbook would store it twice otherwise."""
    first: dict[int, int] = {}
    ordered = sorted(encounters, key=lambda e: first.setdefault(e.photo.id, e.number))
    part: list[EncounterRow] = []
    for _, same_photo in groupby(ordered, lambda encounter: encounter.photo.id):
        animals = list(same_photo)
        if part and len(part) + len(animals) > MAX_ROWS:
            yield part
            part = []
        part += animals
    if part:
        yield part


def _media(
    book: Logbook, photo: Photo, uses: Counter[str], counts: Counter[str], *, upright: bool
) -> str:
    """The file to upload: the photo itself, or a copy that Wildbook can take and tell apart.

    Wildbook measures a box in the pixels as they are stored, so a box needs an `upright` photo.
    """
    own = PurePosixPath(photo.name)
    if photo.video_s is not None:
        return Path(pixels.saved_image(book.journal, photo)).name
    converts = own.suffix.lower() not in _ACCEPTED or (upright and photo.orientation != 1)
    if not (converts or _MISREAD.search(own.name) or uses[own.name.casefold()] > 1):
        return own.name
    ending = "-upright.jpg" if converts else own.suffix.lower()
    path = book.out / COPIES / f"{pixels.plain_stem(photo)}{ending}"
    if not path.exists() and (data := book.original(photo.id)):
        copy = PhotoError.caught(_as_upright_jpeg, data) if converts else data
        if isinstance(copy, bytes):
            save(path, copy)
    counts["copied" if path.exists() else "unavailable"] += 1
    return path.name


def _as_upright_jpeg(data: bytes) -> bytes:
    file = PhotoFile.open(data)
    return pictures.jpeg(HostPhoto(file).warp(np.eye(3), file.size), _JPEG_QUALITY)


def _row(encounter: EncounterRow, media: str, facts: WildbookFacts) -> dict[str, Any]:
    """Only a person's decision becomes an individual. A guess is a comment."""
    photo, box = encounter.photo, ",".join(map(str, encounter.box))
    individual = encounter.decision and encounter.decision.individual
    comment = f"Encounter {encounter.number}: {photo.name}, box {box}"
    if encounter.guess and not individual:
        comment += f"; unconfirmed guess {encounter.guess} ({encounter.guess_probability:.0%})"
    genus, _, epithet = facts.species.strip().partition(" ")
    cells = {
        "mediaAsset0": media,
        "mediaAsset0.bbox": box if facts.box_class else None,
        "mediaAsset0.iaClass": facts.box_class,
        "genus": genus,
        "specificEpithet": epithet.strip(),
        **{
            column: photo.time and getattr(photo.time, part)
            for column, part in _TIME_COLUMNS.items()
        },
        "decimalLatitude": photo.latitude,
        "decimalLongitude": photo.longitude,
        "locationID": facts.location_id,
        "state": "unapproved",
        "researcherComments": comment,
    }
    row = {f"Encounter.{name}": value for name, value in cells.items()}
    return row | {"MarkedIndividual.individualID": individual}


def _save(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Encounters")

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", value))
        text.data_type = "s"  # or =1+1 would be a formula
        return text if value else None

    # Wildbook demands a value in every row of a locationID column, so none may stand empty.
    columns = [name for name in rows[0] if any(row[name] not in {None, ""} for row in rows)]
    sheet.append(columns)
    for row in rows:
        sheet.append([cell(row[name]) for name in columns])
    with replacing(path) as temporary:
        book.save(temporary)
