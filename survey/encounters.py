"""An encounter as a person meets it: its best frame, its decision and the engine's guess."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from callosity.engine.answers import Quality, Ranking
from callosity.engine.arrays import Vector, unit
from callosity.engine.geometry import Size, span
from callosity.survey.finders import Ranker
from callosity.survey.journal.records import Decision, Sighting, Verdict

WATCHED_PROBABILITY = 0.15
"""A whale on the watch list stands out from here on: a second look costs less than a miss."""
LINK_SHARE = 0.9  # of the cosine at which a catalog's match would outweigh "unknown"
SUMMARY = "shown, frames, guess, guess_probability, unknown_probability, watched"
"""The journal's columns for `Encounter.summary`."""
NO_SUMMARY = (None,) * 6
_ENOUGH_SPAN_PX = 160  # a larger head shows the identifier no more
_SPAN_POWER = 0.25  # size counts for less than clarity: half the size costs a sixth


@dataclass(frozen=True, eq=False)
class Encounter:
    number: int
    version: int
    sightings: Sequence[Sighting]
    """In order of time."""
    shown: Sighting
    """The one that was decided, or else the one that a person would most like to see."""
    ranking: Ranking
    """Of all its good frames, against a catalog without its own photos."""
    rankings: Mapping[int, Ranking]
    """Likewise for each sighting, by its id."""
    watched: tuple[str, ...]
    companions: tuple[int, ...]
    """The encounters that share a photo with it."""

    @classmethod
    def of(
        cls,
        number: int,
        version: int,
        photos: Sequence[Sequence[Sighting]],
        ranker: Ranker,
        watch_list: Collection[str],
    ) -> "Encounter":
        """From all the animals of each of its photos."""
        own = [s for animals in photos for s in animals if s.encounter == number]
        candidates, rankings = ranker(checksums_of(own)), dict[int, Ranking]()
        for animals in photos:
            size = animals[0].photo.size or Size(1, 1)
            ranked = candidates.in_photo([sighting.finding for sighting in animals], size)
            rankings |= zip((sighting.id for sighting in animals), ranked, strict=True)
        best_first = sorted(own, key=_merit, reverse=True)
        ranking = (
            candidates.together([sighting.finding for sighting in best_first])
            if len(own) > 1
            else rankings[own[0].id]
        )
        companions = {s.encounter for animals in photos for s in animals} - {number, 0}
        return cls(
            *(number, version, own, max(best_first, key=_standing), ranking, rankings),
            watched=watched(ranking, watch_list),
            companions=tuple(sorted(companions)),
        )

    @property
    def decision(self) -> Decision | None:
        return self.shown.decision

    def summary(self) -> tuple[int, int, str | None, float | None, float, str]:
        """What the journal keeps for its `EncounterRow`."""
        return self.shown.id, len(self.sightings), *guess_of(self.ranking), "\n".join(self.watched)


def checksums_of(sightings: Sequence[Sighting]) -> set[str]:
    """All that a catalog may know their photos by."""
    return {each for s in sightings for each in (s.photo.checksum, s.enrolled_checksum) if each}


def guess_of(ranking: Ranking) -> tuple[str | None, float | None, float]:
    """The likeliest individual, its probability, and that of "unknown", as tables give them."""
    unknown = round(ranking.unknown_probability, 4)
    if not ranking.matches:
        return None, None, unknown
    return ranking.matches[0].individual, round(ranking.matches[0].probability, 4), unknown


def watched(ranking: Ranking, names: Collection[str]) -> tuple[str, ...]:
    likely = (match for match in ranking.matches if match.probability >= WATCHED_PROBABILITY)
    return tuple(match.individual for match in likely if match.individual in names)


class Strangers:
    """Links the encounters of animals that the catalog lacks, where they look alike."""

    def __init__(self, match_cosine: float) -> None:
        self._least_cosine = LINK_SHARE * match_cosine
        self._leaders: list[int] = []
        self._directions: Vector = np.empty((0, 0), np.float32)

    def group_of(self, encounter: Encounter) -> int | None:
        """The first encounter that may show the same stranger.

        Each is compared with the first of every group, so that likenesses do not chain.
        """
        embeddings = [e for s in encounter.sightings if (e := s.finding.embedding) is not None]
        is_good = any(s.finding.quality is Quality.GOOD for s in encounter.sightings)
        if not (embeddings and is_good and encounter.ranking.unknown_probability > 0.5):
            return None
        direction, count = unit(np.sum(embeddings, axis=0)), len(self._leaders)
        if count:
            cosines = np.einsum("kd,d->k", self._directions[:count], direction)
            if cosines.max() >= self._least_cosine:
                return self._leaders[int(cosines.argmax())]
        if count == len(self._directions):
            self._directions = np.resize(self._directions, (2 * count + 1, len(direction)))
        self._directions[count] = direction
        self._leaders.append(encounter.number)
        return encounter.number


def _standing(sighting: Sighting) -> tuple[bool, bool, int]:
    """A name outranks "unusable", which is about one frame. Of two alike, the later stands."""
    if (decision := sighting.decision) is None:
        return False, False, 0
    return decision.individual is not None, decision.verdict is not Verdict.UNUSABLE, decision.id


def _merit(sighting: Sighting) -> tuple[bool, float]:
    finding = sighting.finding
    if (pose := finding.pose) is None:
        return True, finding.score * finding.area
    size = min(span(pose), _ENOUGH_SPAN_PX) ** _SPAN_POWER
    return finding.quality is Quality.GOOD, finding.clarity * finding.score * size
