"""The survey's tables and map. Each is written row by row, and takes its place when it is whole."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from callosity.engine.answers import Animal, Ranking
from callosity.engine.files import printable, replacing
from callosity.engine.labels.sheets import as_text_cell
from callosity.survey.decisions import Row
from callosity.survey.encounters import Encounter
from callosity.survey.results import OK, Result
from callosity.survey.sightings import Sighting

Cells: TypeAlias = Mapping[str, Any]

_WHEN = ["time", "latitude", "longitude", "video_s"]
_GUESS = ["guess", "guess_probability", "unknown_probability"]
_VERDICT = ["decision", "confirmed_individual"]
PHOTOS = ["photo", "status", "animals", *_WHEN, "message"]
SIGHTINGS = [
    *("photo", "encounter", *_VERDICT, *_GUESS, *_WHEN),
    *("label", "score", "quality", "x", "y", "width", "height"),
]
ENCOUNTERS = [
    "encounter",
    *_VERDICT,
    *_GUESS,
    "watched",
    "unknown_group",
    "frames",
    "photo",
    *_WHEN,
]
_WILDBOOK_ROWS = 1000


@dataclass(frozen=True)
class WildbookFacts:
    genus: str = ""
    epithet: str = ""
    location_id: str = ""


@contextmanager
def table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Cells], object]]:
    """Gives the function that writes a row."""
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        sheet = csv.writer(file)
        sheet.writerow(columns)
        yield lambda cells: sheet.writerow(
            [as_text_cell(v) if isinstance(v := cells.get(name), str) else v for name in columns]
        )


@contextmanager
def geojson(path: Path) -> Iterator[Callable[[Cells], None]]:
    """A point for each row. A row with no position has no geometry."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        separator = ""

        def write(cells: Cells) -> None:
            nonlocal separator
            place = [cells["longitude"], cells["latitude"]]
            point = None if None in place else {"type": "Point", "coordinates": place}
            feature = {"type": "Feature", "geometry": point, "properties": cells}
            file.write(f"{separator}\n{json.dumps(feature, ensure_ascii=False)}")
            separator = ","

        file.write('{"type": "FeatureCollection", "features": [')
        yield write
        file.write("\n]}\n")


def photo_row(result: Result) -> Cells:
    return _when(result) | {
        "status": result.status,
        "animals": len(result.found) if result.status == OK else None,
        "message": result.message,
    }


def sighting_row(seen: Sighting, encounter: Encounter, decision: Row | None) -> Cells:
    found = seen.found
    kind = {"quality": found.quality} if isinstance(found, Animal) else {"label": found.label}
    place = {"encounter": encounter.number, "score": found.score, **found.box._asdict()}
    return _when(seen.result) | _guess(seen.ranking) | _verdict(decision) | kind | place


def encounter_row(
    encounter: Encounter, shown: Sighting, decision: Row | None, watched: Sequence[str]
) -> Cells:
    facts = {
        "encounter": encounter.number,
        "frames": len(encounter.members),
        "watched": " ".join(watched),
        "unknown_group": encounter.group,
    }
    return facts | _verdict(decision) | _guess(encounter.ranking) | _when(shown.result)


class WildbookSheets:
    """Workbooks for the bulk import: wildbook.xlsx, then wildbook-2.xlsx and so on."""

    def __init__(self, out: Path, facts: WildbookFacts) -> None:
        self._out, self._facts = out, facts
        self._rows: list[dict[str, Any]] = []
        self._books = 0
        self.incomplete = 0
        """Rows that lack the species, the year or a place, which Wildbook demands."""

    def add(self, seen: Sighting, cells: Cells, media: str) -> None:
        """Only a person's decision becomes an individual. A guess is a comment."""
        time, facts = seen.result.metadata.time, self._facts
        parts = {
            "year": "year",
            "month": "month",
            "day": "day",
            "hour": "hour",
            "minutes": "minute",
        }
        guess = (
            cells["guess"]
            and f"; unconfirmed guess {cells['guess']} ({cells['guess_probability']:.0%})"
        )
        encounter = {
            "mediaAsset0": media,
            "genus": facts.genus,
            "specificEpithet": facts.epithet,
            **{column: time and getattr(time, part) for column, part in parts.items()},
            "decimalLatitude": cells["latitude"],
            "decimalLongitude": cells["longitude"],
            "locationID": facts.location_id,
            "state": "unapproved",
            "researcherComments": f"Encounter {cells['encounter']}: {seen.photo}{guess or ''}",
        }
        row = {f"Encounter.{name}": value for name, value in encounter.items()}
        self._rows.append(row | {"MarkedIndividual.individualID": cells["confirmed_individual"]})
        has_place = cells["latitude"] is not None or facts.location_id
        self.incomplete += not (time and facts.genus and has_place)
        if len(self._rows) == _WILDBOOK_ROWS:
            self._save()

    def close(self) -> None:
        if self._rows:
            self._save()
        number = self._books + 1
        while self._path(number).exists():  # from a run that had more rows
            self._path(number).unlink()
            number += 1

    def _path(self, number: int) -> Path:
        return self._out / f"wildbook{f'-{number}' * (number > 1)}.xlsx"

    def _save(self) -> None:
        from openpyxl import Workbook
        from openpyxl.cell import WriteOnlyCell

        book = Workbook(write_only=True)
        sheet = book.create_sheet("Encounters")

        def text(value: str) -> Any:
            cell = WriteOnlyCell(sheet, re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", value))
            cell.data_type = "s"  # or =1+1 would be a formula
            return cell

        sheet.append(list(self._rows[0]))
        for row in self._rows:
            sheet.append(
                [(text(v) if v else None) if isinstance(v, str) else v for v in row.values()]
            )
        self._books, self._rows = self._books + 1, []
        with replacing(self._path(self._books)) as temporary:
            book.save(temporary)


def _when(result: Result) -> dict[str, Any]:
    time = result.metadata.time
    return {
        "photo": printable(result.job.name),
        "time": time and time.isoformat(timespec="milliseconds" if time.microsecond else "seconds"),
        "latitude": result.metadata.latitude,
        "longitude": result.metadata.longitude,
        "video_s": result.video_s,
    }


def _guess(ranking: Ranking) -> dict[str, Any]:
    first = next(iter(ranking.matches), None)
    return {
        "guess": first and first.individual,
        "guess_probability": first and round(first.probability, 4),
        "unknown_probability": round(ranking.unknown_probability, 4),
    }


def _verdict(decision: Row | None) -> dict[str, Any]:
    return {
        "decision": decision and decision["decision"],
        "confirmed_individual": (decision and decision["individual"]) or None,
    }
