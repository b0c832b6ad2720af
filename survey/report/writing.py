"""Writes a survey's outputs from its journal, in one pass that holds only the open encounters."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any
from weakref import WeakKeyDictionary

from callosity.engine.answers import Animal
from callosity.engine.bundles.bundle import sha256
from callosity.engine.files import printable, save
from callosity.engine.labels.reader import UNUSABLE
from callosity.survey import decisions
from callosity.survey.decisions import Decisions, Row
from callosity.survey.encounters import DEFAULT_GAP_S, Encounter, Grouper
from callosity.survey.report import exports, page
from callosity.survey.report.exports import WildbookFacts
from callosity.survey.results import OK
from callosity.survey.sightings import Sighting, sightings_of, watched
from callosity.survey.survey import Survey

_TRACK_POINTS = 4000


@dataclass(frozen=True)
class Reporting:
    gap_s: float = DEFAULT_GAP_S
    watch_list: frozenset[str] = frozenset()
    wildbook: WildbookFacts = field(default_factory=WildbookFacts)


def write_report(survey: Survey, names: Iterable[str], settings: Reporting) -> Counter[str]:
    """The outputs for these files. Returns the counts that sum them up."""
    counts = Counter(absent=survey.journal.select(names))
    with exports.table(survey.out / "photos.csv", exports.PHOTOS) as write:
        for result in survey.journal.results():
            write(exports.photo_row(result))
            counts.update(photos=1, failed=result.status != OK, sightings=len(result.found))
    _Report(survey, settings, counts).write()
    return counts


class _Report:
    def __init__(self, survey: Survey, settings: Reporting, counts: Counter[str]) -> None:
        self.survey, self.settings, self.counts = survey, settings, counts
        self.decisions = Decisions(survey.out / decisions.FILE)
        self.pictures = page.Pictures(survey.out, survey.engine)
        self.columns = decisions.columns(survey.engine.info().keypoints)
        self.decided: WeakKeyDictionary[Sighting, Row] = WeakKeyDictionary()
        self.track: list[tuple[float, float]] = []

    def write(self) -> None:
        out, summary = self.survey.out, dict[str, Any]()
        wildbook = exports.WildbookSheets(out, self.settings.wildbook)
        with ExitStack() as stack:
            add_card = stack.enter_context(page.review_page(out, summary))
            add_sighting = stack.enter_context(
                exports.table(out / "sightings.csv", exports.SIGHTINGS)
            )
            add_row = stack.enter_context(exports.table(out / "encounters.csv", exports.ENCOUNTERS))
            add_point = stack.enter_context(exports.geojson(out / "encounters.geojson"))
            for encounter in Grouper(self.survey.engine, self.settings.gap_s)(self._photos()):
                # A frame that was reviewed stays the one shown, though a better one came later.
                shown = next((s for s in encounter.members if s in self.decided), encounter.best)
                decision, image = self.decided.get(shown), self._image(shown)
                alerts = watched(encounter.ranking, self.settings.watch_list)
                row = exports.encounter_row(encounter, shown, decision, alerts)
                for seen in encounter.members:
                    add_sighting(exports.sighting_row(seen, encounter, self.decided.get(seen)))
                add_row(row)
                add_point(row)
                add_card(self._card(encounter, shown, row, image))
                if row["decision"] != UNUSABLE:
                    wildbook.add(shown, row, PurePosixPath(image).name)
                self.counts.update(encounters=1, watched=bool(alerts))
            wildbook.close()
            self.counts["incomplete"] = wildbook.incomplete
            summary |= self._summary()
        self.pictures.remove_unused()

    def _photos(self) -> Iterator[Sequence[Sighting]]:
        every = 1 + self.counts["photos"] // _TRACK_POINTS
        for index, result in enumerate(self.survey.journal.results(by_time=True)):
            latitude, longitude = result.metadata.latitude, result.metadata.longitude
            if latitude is not None and longitude is not None and index % every == 0:
                self.track.append((longitude, latitude))
            animals = sightings_of(self.survey.engine, result)
            for seen in animals:
                if decision := self.decisions.about(seen, animals):
                    self.decided[seen] = decision
            yield animals

    def _image(self, seen: Sighting) -> str:
        """The file that a decision enrols. A video's frame is saved for that, and never removed."""
        result = seen.result
        if result.video_s is None:
            return printable((self.survey.folder / result.job.name).as_posix())
        jpeg = self.survey.journal.picture(result, "frame")
        name = f"{PurePosixPath(seen.photo).stem[:50]}-{result.video_s:.3f}-{sha256(jpeg)[:8]}.jpg"
        if not (path := self.survey.out / "frames" / name).exists():
            save(path, jpeg)
        return printable(path.as_posix())

    def _card(
        self, encounter: Encounter, shown: Sighting, row: exports.Cells, image: str
    ) -> dict[str, Any]:
        result, found, journal = shown.result, shown.found, self.survey.journal
        points = list(found.keypoints.values()) if isinstance(found, Animal) else []
        matches = [(m.individual, round(m.probability, 4)) for m in encounter.ranking.matches]
        for individual, _ in matches:
            self.pictures.add_candidate(individual)
        cells = [
            image,
            "",
            "",
            *found.box,
            *(v for p in points for v in p),
            shown.photo,
            result.video_s,
        ]
        return {
            **row,
            "label": dict(zip(self.columns, cells, strict=True)),
            "members": [_key(seen) for seen in (shown, *encounter.members)],
            "size": result.size,
            "points": points,
            "quality": shown.quality,
            "scene": self.pictures.add(journal.picture(result, "scene")),
            "passport": points and self.pictures.add(journal.picture(result, str(shown.number))),
            "matches": matches,
            "saved": self.decided.get(shown),
        }

    def _summary(self) -> dict[str, Any]:
        survey = self.survey
        identifies = survey.engine.info().chain == "identify"
        return {
            "folder": printable(survey.folder.name),
            "store": sha256(printable(str(survey.out)).encode())[:16],
            "counts": self.counts,
            "track": self.track,
            "columns": self.columns,
            "individuals": list(survey.engine.gallery().names if identifies else ()),
            "pictures": self.pictures.of_candidates,
            "saved": self.decisions.rows,
        }


def _key(seen: Sighting) -> list[object]:
    """What the page tells a decision's animal by: the photo, the frame and the box."""
    return [seen.photo, seen.result.video_s, *seen.found.box]
