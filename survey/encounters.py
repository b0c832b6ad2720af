"""Groups the sightings of one animal that are close in time, and links the unknown ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from callosity.engine import Engine
from callosity.engine.answers import Quality, Ranking, Region
from callosity.engine.arrays import Vector, unit
from callosity.engine.geometry import span
from callosity.engine.request import DEFAULT_TOP
from callosity.survey.sightings import Sighting

DEFAULT_GAP_S = 120
MAX_OPEN = 256  # encounters at once; only a stopped clock makes more
# As a share of the cosine at which a catalog's match would outweigh "unknown". An animal that was
# here a moment ago is a likelier guess than any one of a catalog.
NEARBY_SHARE, LINK_SHARE = 0.7, 0.9


@dataclass(eq=False)
class Encounter:
    number: int
    members: list[Sighting] = field(default_factory=list)
    direction: Vector = field(default_factory=lambda: np.zeros(1, np.float32))
    """The sum of its embeddings."""
    ranking: Ranking = field(default_factory=lambda: Ranking((), 1))
    group: int | None = None
    """For an unknown animal: the number of the first encounter that may show the same one."""

    @property
    def best(self) -> Sighting:
        """The frame that a person would most like to be shown."""
        return max(self.members, key=_merit)

    def add(self, seen: Sighting) -> None:
        self.members.append(seen)
        if seen.head:
            self.direction = self.direction + seen.head.embedding


class Grouper:
    def __init__(self, engine: Engine, gap_s: float) -> None:
        self._engine, self._gap_s = engine, gap_s
        self._match_cosine = 1.0
        if engine.info().chain == "identify":
            calibration = engine.bundle.manifest.calibration
            self._match_cosine = calibration.unknown_logit / calibration.scale
        self._leaders: list[int] = []
        self._leader_vectors: Vector = np.empty((0, 0), np.float32)

    def __call__(self, photos: Iterable[Sequence[Sighting]]) -> Iterator[Encounter]:
        """From each photo's animals, in order of time. An encounter is given when it has ended."""
        current: list[Encounter] = []
        count = 0
        for animals in filter(None, photos):
            going_on = [e for e in current if self._is_near(e.members[-1], animals[0])][-MAX_OPEN:]
            yield from map(self._closed, (e for e in current if e not in going_on))
            current, joined = going_on, self._pairs(going_on, animals)
            for seen in animals:
                if seen not in joined:
                    count += 1
                    current.append(Encounter(count))
                joined.get(seen, current[-1]).add(seen)
        yield from map(self._closed, current)

    def _is_near(self, earlier: Sighting, later: Sighting) -> bool:
        if earlier.clock is None or later.clock is None or earlier.clock[0] != later.clock[0]:
            return False
        return later.clock[1] - earlier.clock[1] <= self._gap_s

    def _pairs(
        self, current: Sequence[Encounter], animals: Sequence[Sighting]
    ) -> dict[Sighting, Encounter]:
        """The likeliest pairs first. Two animals in one photo are never one."""
        if not current:
            return {}
        likeness = np.array([self._likeness(current, seen) for seen in animals])
        pairs = {}
        while likeness.max() >= 0:
            row, column = divmod(int(likeness.argmax()), len(current))
            pairs[animals[row]] = current[column]
            likeness[row] = likeness[:, column] = -1
        return pairs

    def _likeness(self, current: Sequence[Encounter], seen: Sighting) -> Vector:
        """From 0 up where the animal may be that of an encounter. Regions go by label alone."""
        if seen.head is None:
            labels = [
                getattr(each.found, "label", "")
                for each in (seen, *(e.members[0] for e in current))
            ]
            return np.array([label == labels[0] for label in labels[1:]], np.float32) - 1
        directions = unit(np.array([encounter.direction for encounter in current]))
        cosines: Vector = np.einsum("kd,d->k", directions, seen.head.embedding)
        return cosines - np.float32(NEARBY_SHARE * self._match_cosine)

    def _closed(self, encounter: Encounter) -> Encounter:
        sightings = [seen.head for seen in encounter.members if seen.head]
        best = encounter.best
        encounter.ranking = best.ranking
        if len(sightings) > 1:
            encounter.ranking = self._engine.identifier.rank_together(
                sightings, self._engine.gallery(), DEFAULT_TOP
            )
        if (
            sightings
            and best.quality is Quality.GOOD
            and encounter.ranking.unknown_probability > 0.5
        ):
            encounter.group = self._linked(encounter)
        return encounter

    def _linked(self, encounter: Encounter) -> int:
        """Each is compared with the first of every group, so that likenesses do not chain."""
        vector, count = unit(encounter.direction), len(self._leaders)
        if count:
            cosines = np.einsum("kd,d->k", self._leader_vectors[:count], vector)
            if cosines.max() >= LINK_SHARE * self._match_cosine:
                return self._leaders[int(cosines.argmax())]
        if count == len(self._leader_vectors):
            self._leader_vectors = np.resize(self._leader_vectors, (2 * count + 8, len(vector)))
        self._leader_vectors[count] = vector
        self._leaders.append(encounter.number)
        return encounter.number


def _merit(seen: Sighting) -> tuple[bool, float]:
    if isinstance(seen.found, Region):
        return True, seen.found.score * seen.found.area
    clarity = seen.head.clarity if seen.head else 1
    enough_px = min(span(seen.found.pose), 160) ** 0.25
    return seen.quality is Quality.GOOD, clarity * seen.found.score * enough_px
