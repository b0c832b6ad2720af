"""Puts each new sighting into an encounter. Sightings that have one stay in it, so numbers last."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from callosity.engine.arrays import Vector, unit
from callosity.survey.finders import Finder
from callosity.survey.journal import records
from callosity.survey.journal.records import BY_TIME, LIVE, SIGHTINGS, Sighting
from callosity.survey.journal.store import Journal

MAX_OPEN = 256  # encounters at once; only a stopped clock makes more
# Of the cosine at which a catalog's match would outweigh "unknown". An animal that was here a
# moment ago is a likelier guess than any one of a catalog.
NEARBY_SHARE = 0.7
_CLOCK = "iif(photos.time IS NULL, files.id, 0)"  # a video with no date has a clock of its own
_NEVER = -1.0


@dataclass(eq=False)
class _Open:
    """An encounter that may take more sightings."""

    number: int
    until_s: float = -math.inf
    is_settled: bool = False
    """Whether it has sightings from an earlier grouping, and so must keep its number."""
    label: str = ""
    direction: Vector | None = None
    """The unit mean of its embeddings."""
    total: Vector | None = None
    individual: str | None = None
    photos: set[int] = field(default_factory=set)

    def add(self, sighting: Sighting) -> None:
        self.label, self.individual = sighting.finding.label, self.individual or sighting.individual
        self.photos.add(sighting.photo.id)
        if (embedding := sighting.finding.embedding) is not None:
            self.total = embedding if self.total is None else self.total + embedding
            self.direction = unit(self.total)

    def likeness(self, sighting: Sighting, least_cosine: float) -> float:
        """From 0 up where the animal may be this one. Regions go by their label alone."""
        names = {self.individual, sighting.individual} - {None}
        finding = sighting.finding
        if sighting.photo.id in self.photos or len(names) > 1 or finding.label != self.label:
            return _NEVER
        if finding.embedding is None or self.direction is None:
            return 0
        return float(np.dot(self.direction, finding.embedding)) - least_cosine


def ungroup(journal: Journal, photos: Iterable[int] | None = None) -> None:
    """Has these photos' sightings, or all, grouped anew, but for those that were reviewed."""
    query = "UPDATE sightings SET grouped = 0 WHERE grouped AND NOT reviewed"
    with journal.writing() as db:
        if photos is None:
            changed = db.execute(query).rowcount
        else:
            changed = db.executemany(f"{query} AND photo = ?", ([p] for p in photos)).rowcount
        if changed > 0:
            db.execute("UPDATE encounters SET summed_up = 0")


def group(journal: Journal, finder: Finder, gap_s: float) -> None:
    with journal.writing():
        waiting = list(
            journal.rows(
                f"SELECT photos.id, {_CLOCK}, clock_s FROM {SIGHTINGS} "
                f"WHERE NOT grouped AND NOT forgotten GROUP BY photos.id ORDER BY {BY_TIME}"
            )
        )
        if waiting:
            grouper = _Grouper(journal, finder, gap_s)
            for photo, clock, clock_s in waiting:
                grouper.add(photo, clock, clock_s)


def new_encounter(journal: Journal) -> int:
    return int(journal.db.execute("INSERT INTO encounters DEFAULT VALUES").lastrowid or 0)


class _Grouper:
    """Goes through time once, holding only the encounters that are near."""

    def __init__(self, journal: Journal, finder: Finder, gap_s: float) -> None:
        self._journal, self._model, self._gap_s = journal, finder.model, gap_s
        self._least_cosine = NEARBY_SHARE * finder.match_cosine
        self._clock = 0
        self._open: dict[int, _Open] = {}
        self._earlier: defaultdict[int, deque[tuple[float, int]]] = defaultdict(deque)
        """For each clock, the time and encounter of the sightings that have one already."""
        # An unusable encounter takes no later frame: that one may be good, and nobody has seen it.
        for clock, clock_s, number in journal.rows(
            f"SELECT {_CLOCK}, clock_s, encounter FROM {SIGHTINGS} "
            f"WHERE {LIVE} AND clock_s IS NOT NULL AND encounter NOT IN "
            "(SELECT encounter FROM sightings JOIN decisions ON decisions.id = decision "
            "WHERE grouped GROUP BY encounter HAVING min(verdict = 'unusable')) ORDER BY clock_s"
        ):
            self._earlier[clock].append((clock_s, number))

    def add(self, photo: int, clock: int, clock_s: float | None) -> None:
        """In order of time. A photo with none is near no other."""
        sightings = self._sightings("photos.id = ? AND NOT grouped", photo)
        joined = {} if clock_s is None else self._pairs(self._near(clock, clock_s), sightings)
        for sighting in sightings:
            encounter = self._numbered(joined.get(sighting), sighting)
            encounter.add(sighting)
            if clock_s is not None:
                encounter.until_s = max(encounter.until_s, clock_s + self._gap_s)
                self._open[encounter.number] = encounter
            db, number = self._journal.db, encounter.number
            db.execute(
                "UPDATE sightings SET encounter = ?, grouped = 1 WHERE id = ?",
                [number, sighting.id],
            )
            db.execute("UPDATE encounters SET summed_up = 0 WHERE number = ?", [number])

    def _near(self, clock: int, clock_s: float) -> list[_Open]:
        if clock != self._clock:
            self._clock, self._open = clock, {}
        earlier = self._earlier[clock]
        while earlier and earlier[0][0] <= clock_s + self._gap_s:
            time_s, number = earlier.popleft()
            if time_s + self._gap_s >= clock_s:
                encounter = self._open.get(number) or self._reopened(number)
                encounter.until_s = max(encounter.until_s, time_s + self._gap_s)
        near = [each for each in self._open.values() if each.until_s >= clock_s][-MAX_OPEN:]
        self._open = {each.number: each for each in near}
        return near

    def _reopened(self, number: int) -> _Open:
        self._open[number] = encounter = _Open(number, is_settled=True)
        for sighting in self._sightings(f"encounter = ? AND {LIVE}", number):
            encounter.add(sighting)
        return encounter

    def _pairs(self, near: Sequence[_Open], sightings: Sequence[Sighting]) -> dict[Sighting, _Open]:
        """The likeliest pairs first. Two animals in one photo are never one."""
        scored = [
            (encounter.likeness(sighting, self._least_cosine), sighting, encounter)
            for sighting in sightings
            for encounter in near
        ]
        pairs: dict[Sighting, _Open] = {}
        for likeness, sighting, encounter in sorted(scored, key=lambda each: -each[0]):
            if likeness >= 0 and sighting not in pairs and encounter not in pairs.values():
                pairs[sighting] = encounter
        return pairs

    def _numbered(self, encounter: _Open | None, joining: Sighting) -> _Open:
        """After a regrouping, it takes the lowest free number that its sightings had before."""
        before = self._journal.row(
            "SELECT encounter FROM sightings WHERE id = ? AND encounter IS NOT NULL AND NOT EXISTS "
            "(SELECT 1 FROM sightings AS other WHERE other.encounter = sightings.encounter "
            "AND other.grouped)",
            joining.id,
        )
        if encounter is None:
            return _Open(before[0] if before else new_encounter(self._journal))
        if before and before[0] < encounter.number and not encounter.is_settled:
            query = "UPDATE sightings SET encounter = ? WHERE encounter = ? AND grouped"
            self._journal.db.execute(query, [before[0], encounter.number])
            del self._open[encounter.number]
            encounter.number = before[0]
        return encounter

    def _sightings(self, condition: str, *values: object) -> list[Sighting]:
        return records.sightings(self._journal, self._model, condition, *values)
