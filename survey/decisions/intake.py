"""Takes a sheet's rows into the journal: each for its own animal, none over a newer decision."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from callosity.engine.errors import CatalogError
from callosity.engine.labels.places import file_names
from callosity.engine.names import spelling, valid_name
from callosity.survey.decisions.acts import ConflictError, NewDecision, acting
from callosity.survey.decisions.sheet import REMOVED, Row, read_rows, write_rows
from callosity.survey.grouping import new_encounter
from callosity.survey.journal.opening import DECISIONS_FILE, REPORT_LOCK
from callosity.survey.journal.records import Sighting
from callosity.survey.journal.store import locked
from callosity.survey.logbook import Logbook
from callosity.survey.results import WHOLE, same_animals

_EXACT_PX = 1  # a box that was copied from our tables is off by no more, whatever rounded it


def exchange_decisions(book: Logbook, path: Path | None = None) -> list[str]:
    """Takes in a sheet, by default the results' own, which is then rewritten.

    Returns a line for each row that was not taken. Such a row stays in the file.
    """
    own = book.out / DECISIONS_FILE
    path = path or own
    with locked(book.out / REPORT_LOCK):
        book.follow_catalog()
        strays = take_in(book, read_rows(path), path.name)
        book.follow_catalog()
        if path.resolve() == own.resolve():
            write_rows(book, own, strays)
    return [f"{path}: {_about(row)}: {problem}" for row, problem in strays]


def take_in(book: Logbook, rows: Sequence[Row], author: str) -> list[tuple[Row, str]]:
    """Returns the rows that cannot be taken, each with the reason."""
    strays, bound = [], dict[int, list[Row]]()
    with book.journal.writing(durable=True):
        for row in rows:
            try:
                bound.setdefault(_sighting_of(book, row), []).append(row)
            except ConflictError as error:
                if row.is_edited or not _is_known(book, row.token):
                    strays.append((row, str(error)))
        for sighting, own in bound.items():
            for row in own:
                try:
                    _apply(book, row, book.sighting(sighting), author)
                except (ConflictError, CatalogError) as error:
                    strays.append((row, str(error)))
    return sorted(strays, key=lambda stray: stray[0].number)


def _about(row: Row) -> str:
    photo = row.cells.get("photo") or row.cells.get("image") or "no photo"
    return f"'{row.name or row.cells['decision']}' for {photo} was not taken"


def _is_known(book: Logbook, token: str) -> bool:
    return book.journal.row("SELECT 1 FROM decisions WHERE token = ?", token) is not None


def _sighting_of(book: Logbook, row: Row) -> int:
    """Raises `ConflictError` unless the row can only mean one animal of one photo."""
    photos = _photos_of(book, row)
    if not photos:
        raise ConflictError("the journal has no such photo")
    exact, near = set(), set()
    for photo in photos:
        # With the places that it had before a reviewer moved its key points.
        findings = list(
            book.journal.rows(
                "SELECT sighting, x, y, width, height FROM sightings JOIN findings "
                "ON sighting = sightings.id WHERE photo = ? AND finding",
                photo,
            )
        )
        for index in same_animals([each[1:] for each in findings], [row.box]).values():
            sighting, *box = findings[index]
            near.add(sighting)
            if all(abs(a - b) <= _EXACT_PX for a, b in zip(box, row.box, strict=True)):
                exact.add(sighting)
    # Cameras repeat their file names. A row that once fitted nothing must not wait for a card
    # that has another whale at about that place.
    is_sure = row.cells.get("sha256") or (len(photos) == 1 and not row.cells.get("problem"))
    fitting = near if is_sure else exact
    if len(fitting) == 1:
        return int(fitting.pop())
    if near and len(photos) > 1:
        raise ConflictError(
            "several photos have had that name: give its sha256, from sightings.csv"
        )
    raise ConflictError("no animal was found at that place in the photo")


def _photos_of(book: Logbook, row: Row) -> list[int]:
    """Those with the row's checksum, or else all that have ever had its name."""
    video_ms = WHOLE if row.video_s is None else round(1000 * row.video_s)
    if checksum := row.cells.get("sha256", "").lower():
        query = (
            "SELECT id FROM photos WHERE video_ms = ?2 AND (frame_checksum = ?1 OR file IN "
            "(SELECT id FROM files WHERE checksum = ?1 OR stand_in = ?1))"
        )
        keys: list[str | bytes] = [checksum]
    else:
        query = (
            "SELECT id FROM photos WHERE video_ms = ?2 AND width AND file IN "
            "(SELECT file FROM places WHERE name = ?1 OR path = ?1)"
        )
        cells = (row.cells.get(column, "") for column in ("photo", "image"))
        keys = [os.fsencode(name) for cell in cells for name in file_names(cell)]
    found = ([photo for (photo,) in book.journal.rows(query, key, video_ms)] for key in keys)
    return next(filter(None, found), [])


def _apply(book: Logbook, row: Row, sighting: Sighting, author: str) -> None:
    standing = sighting.decision
    history = list(
        book.journal.rows(
            "SELECT token, verdict, given_name, coalesce(name, '') FROM decisions "
            "WHERE sighting = ? ORDER BY id",
            sighting.id,
        )
    )
    tokens = [token for token, *_ in history]
    said_by = [token for token, *decision in history if _says(row, *decision)]
    is_unedited = row.token in tokens and not row.is_edited
    if standing and (standing.token in said_by or (is_unedited and row.token == standing.token)):
        if row.notes and row.notes != standing.notes:
            query = "UPDATE decisions SET notes = ? WHERE id = ?"
            book.journal.db.execute(query, [json.dumps(standing.notes | row.notes), standing.id])
        return
    if is_unedited or (row.verdict is None and standing is None):
        return  # an old copy says what was true then
    if row.verdict is None and row.cells["decision"].lower() == REMOVED:
        return
    if standing and row.token == standing.token:
        is_current = True
    else:  # a row with no version can only follow another such, and never say what it said before
        is_current = not said_by and (standing is None or (standing.unversioned and not row.token))
    if not is_current:
        now = (
            f"{standing.individual or standing.verdict}, by {standing.author}"
            if standing
            else "undecided"
        )
        raise ConflictError(f"it has been decided since, and is now {now}: edit its current row")
    _decide(book, row, sighting, author)


def _says(row: Row, verdict: str, *names: str) -> bool:
    """Whether a row and a decision agree. It is one whale, whether it is called new or a match."""
    if row.name:
        return spelling(row.name) in map(spelling, names)
    return row.verdict == verdict


def _decide(book: Logbook, row: Row, sighting: Sighting, author: str) -> None:
    name = valid_name(row.name) if row.name else ""
    with acting(book.journal, author, f"{row.verdict or 'clear'}, from a sheet") as change:
        if row.verdict is None:
            change.point(sighting.id, decision=None)
            return
        new = NewDecision(row.verdict, name, unversioned=not row.token, notes=row.notes)
        if not row.token or not row.is_edited:  # it was decided elsewhere, by whom it says
            new = replace(
                new, author=row.cells.get("author", ""), time=row.cells.get("decided", "")
            )
        change.decide(sighting.id, new)
        members = book.sightings("encounter = ? AND grouped", sighting.encounter)
        for member in members:
            change.point(member.id)
        if name and any(spelling(s.individual or name) != spelling(name) for s in members):
            change.point(
                sighting.id, encounter=new_encounter(book.journal)
            )  # two names, two whales
