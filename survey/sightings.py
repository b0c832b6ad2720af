"""Each animal in a result, ranked against the catalog as it is now."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from callosity.engine import Engine
from callosity.engine.answers import Animal, Match, Quality, Ranking, Region
from callosity.engine.bundles.manifest import SegmentManifest
from callosity.engine.errors import LabelError, PhotoError
from callosity.engine.files import printable
from callosity.engine.geometry import Box, Size
from callosity.engine.identify.embedding import EmbeddedHead, EmbeddedPhoto
from callosity.engine.labels.reader import refuse
from callosity.engine.labels.sheets import read_sheet, read_text
from callosity.engine.names import individual_name
from callosity.engine.request import Request
from callosity.survey.journal import clock_s
from callosity.survey.results import Result

WATCHED_PROBABILITY = 0.15
"""A whale on the watch list stands out from here on: a second look costs less than a miss."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """One animal in one photo or frame."""

    result: Result
    number: int
    found: Animal | Region
    ranking: Ranking
    """A recogniser's holds its one name, and a locator's holds none."""
    head: EmbeddedHead | None = None

    @property
    def photo(self) -> str:
        return printable(self.result.job.name)

    @property
    def quality(self) -> Quality:
        return self.head.quality if self.head else Quality.GOOD

    @property
    def clock(self) -> tuple[str, float] | None:
        """A clock's name and its seconds. A video with no date has a clock of its own."""
        if time := self.result.metadata.time:
            return "", clock_s(time)
        return None if self.result.video_s is None else (self.photo, self.result.video_s)


def sightings_of(engine: Engine, result: Result) -> list[Sighting]:
    if not result.found or result.size is None:
        return []
    manifest = engine.chain.bundle.manifest
    if isinstance(manifest, SegmentManifest):
        regions = [Region(f["label"], f["score"], Box(*f["box"]), f["area"]) for f in result.found]
        return [
            Sighting(result, number, region, _ranking(region, named=manifest.individuals))
            for number, region in enumerate(regions)
        ]
    vectors = np.frombuffer(result.vectors, "<f4").reshape(len(result.found), -1)
    sightings = [
        EmbeddedHead(
            np.array(f["from_head"]), f["score"], vector, f["clarity"], Quality(f["quality"])
        )
        for f, vector in zip(result.found, vectors, strict=True)
    ]
    observation = EmbeddedPhoto(Request(result.job.name), Size(*result.size), sightings)
    animals = PhotoError.raised(engine.rank([observation])[0]).animals
    return [
        Sighting(result, number, animal, animal, sighting)
        for number, (animal, sighting) in enumerate(zip(animals, sightings, strict=True))
    ]


def watched(ranking: Ranking, names: frozenset[str]) -> list[str]:
    likely = (match for match in ranking.matches if match.probability >= WATCHED_PROBABILITY)
    return [match.individual for match in likely if match.individual in names]


def _ranking(region: Region, *, named: bool) -> Ranking:
    return (
        Ranking((Match(region.label, region.score),), 1 - region.score) if named else Ranking((), 1)
    )


def read_watch_list(path: Path, engine: Engine) -> frozenset[str]:
    """One name a line, or a sheet with an `individual` column. A misspelt name is refused."""
    known = engine.info().classes or engine.gallery().names
    spellings = {name.casefold(): name for name in known} | {name: name for name in known}
    try:
        lines = [row.cells["individual"] for row in read_sheet(path, "individual", ["individual"])]
    except LabelError:
        if path.suffix.lower() == ".xlsx":
            raise
        lines = read_text(path).splitlines()
    given = filter(None, map(individual_name, lines))
    names = {name: spellings.get(name) or spellings.get(name.casefold()) for name in given}
    refuse([f"there is no individual '{name}'" for name in names if not names[name]], path)
    return frozenset(filter(None, names.values()))
