"""Narrows the candidates of a ranking by the sighting record: `sex=female`, `seen>=2020`."""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from callosity.engine.catalog.entries import Circumstances, Facts
from callosity.engine.catalog.facts import PLACE_COLUMNS, field_name, read_sex
from callosity.engine.errors import CatalogError, UsageError
from callosity.engine.identify.gallery import Gallery
from callosity.engine.names import is_no_name, spelling

MAX_CONDITIONS, MAX_CONDITION_LENGTH = 32, 20_000  # room for a list of a thousand names
_CONDITION = re.compile(r"([^=!<>]+)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DATED = ("birth_year", "death", "seen", "alive")
_OF_A_SIGHTING = ("seen", "place", "encounter", "near")
_OF_AN_INDIVIDUAL = ("name", "sex", "birth_year", "death", "alive")
_SYNONYMS = {"individual": "name", "other_names": "name", "date": "seen", "year": "seen"}
_EARTH_RADIUS_KM = 6371.0


class Profile(NamedTuple):
    """What a filter can know of an individual."""

    facts: Facts = Facts()
    sightings: Sequence[Circumstances] = ()


@dataclass(frozen=True)
class _Condition:
    field: str
    sign: str
    wanted: frozenset[str]
    """In their plain spelling. Empty text stands for unknown."""
    circle: tuple[float, ...] = ()
    """For `near`: latitude, longitude and kilometres."""

    def holds_of_individual(self, name: str, facts: Facts) -> bool:
        if self.field == "name":
            return self._holds(name, *facts.other_names)
        if self.field == "alive":
            return self._verdict(any(_may_live(facts, int(when[:4])) for when in self.wanted))
        if self.field in _OF_AN_INDIVIDUAL:
            return self._holds(str(getattr(facts, self.field) or ""))
        return self._holds(facts.attributes.get(self.field, ""))

    def holds_of_sighting(self, seen: Circumstances) -> bool:
        if self.field == "near":
            return self._verdict(_km(seen, *self.circle[:2]) <= self.circle[2])
        return self._holds(seen.date if self.field == "seen" else getattr(seen, self.field))

    def _holds(self, *texts: str) -> bool:
        if self.field not in _DATED:
            return self._verdict(not self.wanted.isdisjoint(map(_plain, texts)))
        compare: Callable[[str, str], bool] = _ORDERS.get(self.sign, operator.eq)
        (text,) = texts
        if not text[:1].isdigit():
            return self._verdict(self.sign not in _ORDERS and text in self.wanted)
        # As far as both are known, so that seen<=2020 takes in all of that year.
        dates = [when for when in self.wanted if when]
        return self._verdict(any(compare(text[: len(w)], w[: len(text)]) for w in dates))

    def _verdict(self, matches: bool) -> bool:
        return not matches if self.sign == "!=" else matches


def narrowed(gallery: Gallery, profiles: Mapping[str, Profile], where: Sequence[str]) -> Gallery:
    """With those that meet every condition. One sighting must meet all that are about sightings."""
    if not where:
        return gallery
    if len(where) > MAX_CONDITIONS or max(map(len, where)) > MAX_CONDITION_LENGTH:
        raise UsageError(
            f"a filter has at most {MAX_CONDITIONS} conditions of {MAX_CONDITION_LENGTH} characters"
        )
    attributes = sorted({name for own in profiles.values() for name in own.facts.attributes})
    conditions = [_parsed(text, attributes) for text in where]
    of_sighting = [c for c in conditions if c.field in _OF_A_SIGHTING]
    of_individual = [c for c in conditions if c.field not in _OF_A_SIGHTING]

    def passes(name: str) -> bool:
        facts, sightings = profiles.get(name, Profile())
        return all(c.holds_of_individual(name, facts) for c in of_individual) and any(
            all(c.holds_of_sighting(seen) for c in of_sighting)
            for seen in sightings or [Circumstances()]
        )

    return gallery.among(set(filter(passes, gallery.names)))


def uses_position(where: Sequence[str]) -> bool:
    """Whoever may ask such conditions can work out where an individual was seen."""
    return any(field_name(parts[1]) == "near" for parts in map(_CONDITION.match, where) if parts)


def _parsed(text: str, attributes: Sequence[str]) -> _Condition:
    """No message repeats the value of `near`, or of what may have been meant for it."""
    if (parts := _CONDITION.fullmatch(text)) is None:
        raise UsageError("a condition is a field, a sign and a value, such as sex=female")
    field, sign, value = field_name(parts[1]), parts[2], parts[3]
    if field not in attributes:
        field = "place" if field in PLACE_COLUMNS else _SYNONYMS.get(field, field)
    if field not in (fields := (*_OF_AN_INDIVIDUAL, *_OF_A_SIGHTING, *attributes)):
        raise UsageError(f"there is no '{field}' to filter by; there are {', '.join(fields)}")
    if sign in _ORDERS and field not in {"birth_year", "death", "seen"}:
        raise UsageError(f"{field} takes = or !=, and not {sign}")
    if field == "near":
        return _Condition(field, sign, frozenset(), _circle(value))
    wanted = frozenset(map(_plain, value.split("|")))
    if field == "sex":
        try:
            wanted = frozenset(map(read_sex, wanted))
        except CatalogError as error:
            raise UsageError(str(error)) from error
    may_be_unknown = field != "alive" and sign not in _ORDERS
    if field in _DATED and not all(_is_date(w) or (may_be_unknown and not w) for w in wanted):
        raise UsageError(f"{field} takes a year or a date, such as 2024 or 2024-02-25")
    return _Condition(field, sign, wanted)


def _plain(text: str) -> str:
    return "" if is_no_name(text) else spelling(text)


def _is_date(text: str) -> bool:
    """A year, a month or a day."""
    try:
        date.fromisoformat(text + "-01-01"[len(text) - 4 :])
    except ValueError:
        return False
    return bool(re.fullmatch(r"\d{4}(-\d\d){0,2}", text))


def _circle(text: str) -> tuple[float, ...]:
    try:
        latitude, longitude, km = map(float, text.split(","))
    except ValueError:
        latitude = longitude = km = math.nan
    if not (abs(latitude) <= 90 and abs(longitude) <= 180 and km > 0):
        raise UsageError("near takes a latitude, a longitude and kilometres: near=41.9,-70.2,50")
    return latitude, longitude, km


def _may_live(facts: Facts, year: int) -> bool:
    is_born = facts.birth_year is None or facts.birth_year <= year
    return is_born and facts.death != "dead" and (not facts.death or int(facts.death[:4]) >= year)


def _km(seen: Circumstances, latitude: float, longitude: float) -> float:
    """Along the great circle. What has no position is near nothing."""
    if seen.latitude is None or seen.longitude is None:
        return math.inf
    here, there = math.radians(seen.latitude), math.radians(latitude)
    cosine = math.sin(here) * math.sin(there) + math.cos(here) * math.cos(there) * math.cos(
        math.radians(seen.longitude - longitude)
    )
    return _EARTH_RADIUS_KM * math.acos(max(-1.0, min(1.0, cosine)))
