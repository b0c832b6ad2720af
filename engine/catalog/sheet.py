"""Reads the sighting record from a label sheet: when, where, and what is known of whom."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from callosity.engine.catalog.entries import Circumstances, Enrolment, Facts
from callosity.engine.catalog.facts import (
    ENCOUNTER_COLUMNS,
    FIELDS,
    PLACE_COLUMNS,
    changed_facts,
    checked_circumstances,
    completed_facts,
    field_name,
)
from callosity.engine.errors import CatalogError, LabelError
from callosity.engine.labels.annotations import NAME_COLUMNS
from callosity.engine.labels.positions import is_position_column, position_of_row
from callosity.engine.labels.reader import Label, refuse, used_columns
from callosity.engine.labels.sheets import column_name, is_blank
from callosity.engine.labels.times import is_time_column, times_of_rows
from callosity.engine.names import is_no_name, spelling
from callosity.engine.request import Request, as_request

ATTRIBUTE = "attribute_"
"""A column whose name starts so is a free attribute of the individual."""
_DATE_PARTS = {"year", "month", "day"}  # only all three make a date
_IGNORE = "--ignore COLUMN leaves a column out"
_CHECKSUM_COLUMNS = ("sha256", "sha_256", "checksum")


def labelled_photos(labels: Sequence[Label], *, passports: bool) -> list[tuple[str, Request]]:
    """Each label's name and photo. Missing and conflicting names are all refused up front."""
    problems = [f"{label.image} has no individual" for label in labels if not label.individual]
    whole, photos = [], []
    for label in labels:
        if passports or (label.pose is None and label.box is None):
            whole.append(label)
            request = Request(label.image, passport=passports)
        else:
            request = Request(
                label.image,
                keypoints=None if label.pose is None else label.pose.tolist(),
                box=label.box,
                theta=label.theta,
            )
        photos.append((label.individual, request))
    refuse(problems + rival_names(whole))
    return photos


def rival_names(labels: Iterable[Label]) -> list[str]:
    """A problem for each photo that has several names, among labels that stand for all of it."""
    names: dict[object, dict[str, str]] = defaultdict(dict)
    for label in labels:
        if label.individual and not is_no_name(label.individual):
            names[label.image][spelling(label.individual)] = label.individual
    return [
        f"{image} is labelled {' and '.join(sorted(given.values()))}, "
        "with no box or key points to tell them apart"
        for image, given in names.items()
        if len(given) > 1
    ]


def read_enrolments(
    labels: Sequence[Label],
    *,
    passports: bool = False,
    attributes: Collection[str] = (),
    ignored: Collection[str] = (),
) -> list[Enrolment]:
    """The labels with all that their rows say. Every faulty row is named in one `LabelError`.

    The columns `attributes` are kept as free attributes, and the columns `ignored` are not read.
    """
    kept, skipped = set(map(column_name, attributes)), set(map(column_name, ignored))
    if absent := sorted((kept | skipped) - set(_columns(labels))):
        raise LabelError(f"the labels have no column called '{absent[0]}'")
    rows = [{c: cell for c, cell in label.cells.items() if c not in skipped} for label in labels]
    photos = labelled_photos(labels, passports=passports)
    try:
        times = times_of_rows(rows)
    except LabelError as error:
        raise LabelError(f"the labels cannot be used: {error}; {_IGNORE}") from error
    enrolments, problems = [], []
    known: dict[str, Facts] = defaultdict(Facts)
    for (name, request), row, time in zip(photos, rows, times, strict=True):
        try:
            facts = _facts(row, kept)
            enrolments.append(Enrolment(name, request, _seen(row, time), facts, _checksum(row)))
        except (ValueError, CatalogError) as error:
            problems.append(f"{request.name}: {error}")
            continue
        if facts != Facts() and not is_no_name(name):
            known[spelling(name)], differences = completed_facts(known[spelling(name)], facts)
            problems += [f"{request.name}: an earlier row gives {name} {d}" for d in differences]
    refuse([*problems, _IGNORE] if problems else [])
    return enrolments


def occasions_of(labels: Sequence[Label]) -> list[str]:
    """Each label's day, or else its encounter. Days that cannot be read are still told apart."""
    rows = [label.cells for label in labels]
    try:
        days = [time.isoformat() if time else "" for time in times_of_rows(rows)]
    except LabelError:
        return [row.get("date") or _first(row, ENCOUNTER_COLUMNS)[1] for row in rows]
    return [
        Circumstances(day, encounter=_first(row, ENCOUNTER_COLUMNS)[1]).occasion
        for day, row in zip(days, rows, strict=True)
    ]


def unused_columns(
    labels: Sequence[Label], keypoints: Sequence[str], also_used: Iterable[str] = ()
) -> list[str]:
    """Those that hold something, and that neither `read_labels` nor `read_enrolments` reads."""
    filled = {column for label in labels for column, cell in label.cells.items() if cell}
    chosen = set(map(column_name, also_used))
    used = used_columns(keypoints) | chosen
    for synonyms in (PLACE_COLUMNS, ENCOUNTER_COLUMNS, _CHECKSUM_COLUMNS):
        used.update(_first(label.cells, synonyms)[0] for label in labels)
    used.update(c for c in filled if _is_fact(c) or is_time_column(c) or is_position_column(c))
    if not filled >= _DATE_PARTS:
        used -= _DATE_PARTS - chosen
    return [column for column in _columns(labels) if column in filled - used]


def without_backgrounds(labels: Sequence[Label]) -> Sequence[Label]:
    """A labelling tool also lists the photos that were not marked. A sheet's empty name stays."""
    marked = [
        label
        for label in labels
        if not (label.is_empty and label.cells and label.cells.keys().isdisjoint(NAME_COLUMNS))
    ]
    return marked or labels


def overruled(
    enrolments: Sequence[Enrolment], photos: Iterable[str], distinct: Iterable[str]
) -> list[Enrolment]:
    """With the user's word that these photos show heads, and that these names are new.

    A photo is named by its path, or by as much of its end as tells it from the others.
    """
    paths = [Path(as_request(enrolment.photo).name).absolute() for enrolment in enrolments]
    trusted = set()
    for photo in map(Path, photos):
        meant = {path for path in paths if path == photo.absolute()} or {
            path for path in paths if path.parts[-len(photo.parts) :] == photo.parts
        }
        if len(meant) != 1:
            raise LabelError(f"{photo} must name one of the labelled photos, and fits {len(meant)}")
        trusted |= meant
    names = set(map(spelling, distinct))
    return [
        replace(each, overrule=path in trusted, distinct=spelling(each.individual) in names)
        for each, path in zip(enrolments, paths, strict=True)
    ]


def changed_circumstances(known: Circumstances, cells: Mapping[str, str]) -> Circumstances:
    """With what these cells of a row give in its place. An empty cell clears its part."""
    row = {column_name(heading): text.strip() for heading, text in cells.items()}
    try:
        given = checked_circumstances(_seen(row, times_of_rows([row])[0]))
    except (ValueError, LabelError) as error:
        raise CatalogError(str(error)) from error
    for column in row:
        if is_time_column(column):
            known = replace(known, time=given.time)
        elif is_position_column(column):
            known = replace(known, latitude=given.latitude, longitude=given.longitude)
        elif column in PLACE_COLUMNS:
            known = replace(known, place=given.place)
        elif column in ENCOUNTER_COLUMNS:
            known = replace(known, encounter=given.encounter)
        else:
            raise CatalogError(f"a photo has a time, position, place and encounter, no {column}")
    return known


def _seen(row: Mapping[str, str], time: date | None) -> Circumstances:
    latitude, longitude = position_of_row(row) or (None, None)
    place, encounter = _first(row, PLACE_COLUMNS)[1], _first(row, ENCOUNTER_COLUMNS)[1]
    return Circumstances(time.isoformat() if time else "", latitude, longitude, place, encounter)


def _facts(row: Mapping[str, str], attributes: Collection[str]) -> Facts:
    cells = {
        column.removeprefix(ATTRIBUTE): cell
        for column, cell in row.items()
        if (_is_fact(column) or column in attributes) and not is_blank(cell)
    }
    return changed_facts(Facts(), cells)


def _checksum(row: Mapping[str, str]) -> str:
    column, text = _first(row, _CHECKSUM_COLUMNS)
    checksum = text.lower().removeprefix("sha256:")
    if not re.fullmatch("([0-9a-f]{64})?", checksum):
        raise ValueError(f"{column} is '{text}', which is not a SHA-256")
    return checksum


def _is_fact(column: str) -> bool:
    return column.startswith(ATTRIBUTE) or field_name(column) in FIELDS


def _first(row: Mapping[str, str], columns: Sequence[str]) -> tuple[str, str]:
    """The first of these columns that holds something, and its cell."""
    return next(((c, row[c]) for c in columns if not is_blank(row.get(c, ""))), ("", ""))


def _columns(labels: Sequence[Label]) -> list[str]:
    return list(dict.fromkeys(column for label in labels for column in label.cells))
