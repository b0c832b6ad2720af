"""Reads an individual's facts from text, and joins what two sources say."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from callosity.engine.catalog.entries import Circumstances, Facts
from callosity.engine.errors import CatalogError, LabelError
from callosity.engine.images.positions import position
from callosity.engine.labels.sheets import column_name
from callosity.engine.names import is_no_name, spelling, valid_name

FIELDS = {
    "sex": ("sex", "gender"),
    "birth_year": ("birth_year", "born", "birth", "year_of_birth", "year_born", "birthyear"),
    "death": ("death", "died", "dead", "death_year", "year_of_death", "death_date"),
    "other_names": ("other_names", "other_name", "alias", "aliases", "nickname"),
}
"""What each fact may be called, in a sheet's header or on the command line."""
PLACE_COLUMNS = ("place", "location", "locality", "site", "region")
ENCOUNTER_COLUMNS = ("encounter", "encounter_id")
MAX_TEXT_LENGTH = 2000
_NO_ATTRIBUTES = ("name", "individual", "seen", "alive", "near", "place", *ENCOUNTER_COLUMNS)
_SEXES = {
    "female": ("f", "female", "\N{FEMALE SIGN}"),
    "male": ("m", "male", "\N{MALE SIGN}"),
    "": ("u", "x", "undetermined"),
}
_YEAR = re.compile(r"([12]\d{3})([.,]0+)?")


def field_name(text: str) -> str:
    """The fact that a heading stands for, or else the attribute."""
    name = column_name(text)
    return next((field for field, headings in FIELDS.items() if name in headings), name)


def changed_facts(facts: Facts, cells: Mapping[str, str]) -> Facts:
    """With these fields and attributes set. An empty text clears one."""
    fields: dict[str, Any] = {}
    attributes = dict(facts.attributes)
    for heading, text in cells.items():
        name = field_name(heading)
        if not name or len(name + text) > MAX_TEXT_LENGTH:
            raise CatalogError(f"a fact has a name, and at most {MAX_TEXT_LENGTH} characters")
        if _is_reserved(name):
            raise CatalogError(
                f"{name} cannot be an attribute of an individual: rename gives it another name, "
                "and a time, position, place or encounter belongs to a photo (--photo)"
            )
        if name in FIELDS:
            fields[name] = _READERS[name]("" if is_no_name(text) else text.strip())
        else:
            attributes[name] = text.strip()
    kept = {name: text for name, text in sorted(attributes.items()) if text}
    return replace(facts, **fields, attributes=kept)


def as_cells(facts: Facts) -> dict[str, str]:
    """The fields as `changed_facts` reads them, without the attributes."""
    texts = facts.sex, str(facts.birth_year or ""), facts.death, "|".join(facts.other_names)
    return dict(zip(FIELDS, texts, strict=True))


def completed_facts(known: Facts, more: Facts) -> tuple[Facts, list[str]]:
    """`known` with its gaps filled, and where `more` says otherwise."""
    ours, theirs = ({**as_cells(facts), **facts.attributes} for facts in (known, more))
    names = {spelling(name): name for name in (*known.other_names, *more.other_names)}
    cells, differences = {"other_names": "|".join(names.values())}, []
    for field, text in theirs.items():
        held = ours.get(field, "")
        if field == "other_names" or not text or spelling(held) == spelling(text):
            continue
        if not held or (field == "death" and _is_finer(text, held)):
            cells[field] = text
        elif not (field == "death" and _is_finer(held, text)):
            differences.append(f"{field} {held}, and not {text}")
    return changed_facts(known, cells), differences


def completed_circumstances(
    known: Circumstances, more: Circumstances
) -> tuple[Circumstances, list[str]]:
    """`known` with its gaps filled, and the names of what `more` gives otherwise."""
    position = known if known.latitude is not None else more
    joined = Circumstances(
        more.time if more.time.startswith(known.time) else known.time,
        position.latitude,
        position.longitude,
        known.place or more.place,
        known.encounter or more.encounter,
    )
    differs = {
        "time": not joined.time.startswith(more.time),
        "position": more.latitude is not None
        and (more.latitude, more.longitude) != (joined.latitude, joined.longitude),
        "place": more.place not in {"", joined.place},
        "encounter": more.encounter not in {"", joined.encounter},
    }
    return joined, [name for name, is_different in differs.items() if is_different]


def checked_circumstances(seen: Circumstances) -> Circumstances:
    """As a catalog stores them. Raises `ValueError` with a sentence."""
    try:
        kind = datetime if len(seen.time) > len("2024-02-25") else date
        time = kind.fromisoformat(seen.time).isoformat() if seen.time else ""
    except ValueError as error:
        raise ValueError(f"the time '{seen.time}' is not like 2024-02-25T14:30:00") from error
    if max(len(seen.place), len(seen.encounter)) > MAX_TEXT_LENGTH:
        raise ValueError(f"a place or an encounter has at most {MAX_TEXT_LENGTH} characters")
    if seen.latitude is None and seen.longitude is None:
        return replace(seen, time=time)
    if (
        seen.latitude is None
        or seen.longitude is None
        or (place := position(seen.latitude, seen.longitude)) is None
    ):
        raise ValueError("the latitude and longitude are no place")
    return Circumstances(time, *place, seen.place, seen.encounter)


def read_sex(text: str) -> str:
    for sex, words in _SEXES.items():
        if text.casefold() in (sex, *words):
            return sex
    raise CatalogError(f"the sex is '{text}', which is not female, male or unknown")


def _is_reserved(name: str) -> bool:
    # The readers of sheets are imported where they are used, to spare `identify` their start.
    from callosity.engine.labels.positions import is_position_column
    from callosity.engine.labels.times import is_time_column

    return name in _NO_ATTRIBUTES or is_time_column(name) or is_position_column(name)


def _read_birth(text: str) -> int | None:
    return int(_year_or_date(text, "birth")[:4]) if text else None


def _read_death(text: str) -> str:
    if text.casefold() in {"", "no", "n", "false", "0", "alive"}:
        return ""
    if text.casefold() in {"dead", "yes", "y", "true", "1"}:
        return "dead"
    return _year_or_date(text, "death")


def _read_names(text: str) -> tuple[str, ...]:
    parts = (part for part in re.split("[|;]", text) if not is_no_name(part))
    return tuple(dict.fromkeys(map(valid_name, parts)))


def _year_or_date(text: str, what: str) -> str:
    from callosity.engine.labels.times import read_dates

    if year := _YEAR.fullmatch(text):
        return year[1]
    try:
        return read_dates([text])[0].isoformat()
    except LabelError as error:
        raise CatalogError(f"the {what} is not a year, and {error}") from error


def _is_finer(death: str, than: str) -> bool:
    return than == "dead" or death.startswith(than)


_READERS = {
    "sex": read_sex,
    "birth_year": _read_birth,
    "death": _read_death,
    "other_names": _read_names,
}
