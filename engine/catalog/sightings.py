"""The sighting record as biologists take it away: a table, capture histories and Darwin Core."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from itertools import pairwise
from typing import Literal, Protocol

from callosity.engine.catalog.entries import Circumstances, Individual, Photo
from callosity.engine.catalog.facts import FIELDS, as_cells, completed_circumstances
from callosity.engine.catalog.sheet import ATTRIBUTE
from callosity.engine.errors import CatalogError
from callosity.engine.labels.sheets import as_text_cell

type Period = Literal["year", "month", "day"]
_ISO_LENGTH = {"year": 4, "month": 7, "day": 10}
_PHOTO_COLUMNS = ("time", "latitude", "longitude", "place", "encounter")
_SEXES = ("female", "male", "")


@dataclass(frozen=True)
class Sighting:
    """An individual's photos of one encounter. Without an encounter, those of one day and place."""

    circumstances: Circumstances
    """Its earliest photo's, with the gaps filled from the others."""
    photos: tuple[Photo, ...]


class Recorded(Protocol):
    """A catalog, here or on a server."""

    def individuals(self) -> list[Individual]: ...

    def record(self) -> list[Photo]: ...


def whole_record(catalog: Recorded) -> tuple[list[Individual], list[Photo]]:
    """The individuals and their photos, read again if a change came between the two."""
    while True:
        individuals, photos = catalog.individuals(), catalog.record()
        if {i.name for i in individuals} == {photo.individual for photo in photos}:
            return individuals, photos


def sightings(photos: Iterable[Photo]) -> list[Sighting]:
    """By individual, and then by time. A mean of photos is no sighting."""
    groups = defaultdict(list)
    for photo in sorted(photos, key=lambda p: (p.individual, p.circumstances.time)):
        seen = photo.circumstances
        if photo.sha256:
            # Surveys number their encounters from 1, so the day tells two with one number apart.
            groups[photo.individual, seen.date, seen.encounter or seen.place].append(photo)
    found = []
    for group in groups.values():
        seen = group[0].circumstances
        for photo in group[1:]:
            seen, _ = completed_circumstances(seen, photo.circumstances)
        found.append(Sighting(seen, tuple(group)))
    return found


def as_table(individuals: Sequence[Individual], photos: Iterable[Photo]) -> str:
    """CSV with a row for each photo, in the columns that `catalog add` reads."""
    facts = {individual.name: individual.facts for individual in individuals}
    attributes = sorted({name for own in facts.values() for name in own.attributes})
    columns = ["image", "individual", *_PHOTO_COLUMNS, *FIELDS]
    columns += [ATTRIBUTE + name for name in attributes]
    rows = (
        {
            "image": photo.name if photo.sha256 else "",
            "individual": photo.individual,
            **asdict(photo.circumstances),
            **as_cells(facts[photo.individual]),
            **{ATTRIBUTE + n: text for n, text in facts[photo.individual].attributes.items()},
            # A survey may know a lost photo by a shorter checksum.
            "sha256": photo.sha256 if len(photo.sha256 or "") == 64 else "",
            "individual_id": photo.individual_id,
            "photos": photo.photos,
        }
        for photo in sorted(photos, key=lambda p: (p.individual, p.circumstances.time))
    )
    return _csv([*columns, "sha256", "individual_id", "photos"], rows)


def as_darwin_core(individuals: Sequence[Individual], photos: Iterable[Photo], species: str) -> str:
    """CSV of Darwin Core occurrences: a row for each sighting."""
    facts = {individual.name: individual.facts for individual in individuals}
    rows = []
    for sighting in sightings(photos):
        # The photo that was enrolled first, so that later ones leave the occurrence's id alone.
        first, seen = min(sighting.photos, key=lambda p: p.id), sighting.circumstances
        rows.append(
            {
                "occurrenceID": f"urn:callosity:{first.sha256}:{first.id}",
                "basisOfRecord": "HumanObservation",
                "occurrenceStatus": "present",
                "scientificName": species,
                "organismID": first.individual_id,
                "organismName": first.individual,
                "individualCount": 1,
                "sex": facts[first.individual].sex,
                "eventDate": seen.time,
                "fieldNumber": seen.encounter,
                "locality": seen.place,
                "decimalLatitude": seen.latitude,
                "decimalLongitude": seen.longitude,
                "geodeticDatum": "" if seen.latitude is None else "EPSG:4326",
                # The table is made to be published, so it shows nobody's folders.
                "associatedMedia": " | ".join(
                    re.split(r"[/\\]", photo.name)[-1] for photo in sighting.photos
                ),
            }
        )
    if not rows:
        raise CatalogError("the catalog has no photos, so there is no occurrence to export")
    return _csv(list(rows[0]), rows)


def as_capture_histories(
    individuals: Sequence[Individual], photos: Iterable[Photo], period: Period, *, by_sex: bool
) -> str:
    """An input file for MARK. An occasion is a period in which any individual was seen."""
    seen = defaultdict(set)
    for photo in photos:
        if photo.circumstances.date:
            seen[photo.individual].add(photo.circumstances.date[: _ISO_LENGTH[period]])
    occasions = sorted(set().union(*seen.values()))
    if not occasions:
        raise CatalogError("no photo in the catalog has a date, so there is no capture history")
    intervals = (str(_number(b) - _number(a)) for a, b in pairwise(occasions))
    lines = [
        f"/* {len(occasions)} occasions: {' '.join(occasions)} */",
        f"/* time intervals, in {period}s: {' '.join(intervals)} */",
    ]
    if by_sex:
        lines.append("/* 3 groups: female, male, unknown */")
    for individual in individuals:
        if own := seen.get(individual.name):
            history = "".join("1" if occasion in own else "0" for occasion in occasions)
            counts = [int(individual.facts.sex == sex) for sex in _SEXES] if by_sex else [1]
            name = re.sub("[*;]", "_", individual.name)  # these would end the comment or record
            lines.append(f"/* {name} */ {history} {' '.join(map(str, counts))};")
    return "\n".join(lines) + "\n"


def _number(occasion: str) -> int:
    """Of a year, a month or a day, counted in its own unit."""
    year, *rest = map(int, occasion.split("-"))
    if len(rest) == 2:
        return date(year, *rest).toordinal()
    return 12 * year + rest[0] if rest else year


def _csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    sheet = csv.DictWriter(text, columns)
    sheet.writeheader()
    for row in rows:
        sheet.writerow({c: as_text_cell(v) if isinstance(v, str) else v for c, v in row.items()})
    return text.getvalue()
