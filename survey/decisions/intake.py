"""Takes a sheet's rows into the journal: each for its own animal, none over a newer decision."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from callosity.engine.errors import CatalogError
from callosity.engine.names import spelling, valid_name
from callosity.survey.decisions.acts import ConflictError, NewDecision, acting
from callosity.survey.decisions.binding import sighting_of
from callosity.survey.decisions.sheet import REMOVED, Row, read_rows, write_rows
from callosity.survey.grouping import new_encounter
from callosity.survey.journal.opening import DECISIONS_FILE, REPORT_LOCK
from callosity.survey.journal.records import Sighting
from callosity.survey.journal.store import locked
from callosity.survey.logbook import Logbook
from callosity.survey.results import Stamp


def exchange_decisions(book: Logbook, path: Path | None = None) -> list[str]:
    """Takes in a sheet, by default the results' own, which is then rewritten.

    Returns a line for each row that was not taken. Such a row stays in the file.
    """
    own = book.out / DECISIONS_FILE
    path = path or own
    with locked(book.out / REPORT_LOCK):
        book.follow_catalog()
        stamp = Stamp.of(path)
        strays = _take_in(book, read_rows(path), path.name)
        book.follow_catalog()
        if path.resolve() == own.resolve() and Stamp.of(path) == stamp:  # not saved meanwhile
            write_rows(book, own, strays)
    return [f"{path}: {_about(row)}: {problem}" for row, problem in strays]


def _take_in(book: Logbook, rows: Sequence[Row], author: str) -> list[tuple[Row, str]]:
    """Returns the rows that cannot be taken, each with the reason."""
    strays = []
    with book.journal.writing(durable=True):
        for row in rows:
            try:
                _apply(book, row, book.sighting(sighting_of(book, row)), author)
            except (ConflictError, CatalogError) as error:
                if row.is_edited or not _is_known(book, row.token):
                    strays.append((row, str(error)))
    return strays


def _about(row: Row) -> str:
    photo = row.cells.get("photo") or row.cells.get("image") or "no photo"
    return f"'{row.name or row.cells['decision']}' for {photo} was not taken"


def _is_known(book: Logbook, token: str) -> bool:
    return book.journal.row("SELECT 1 FROM decisions WHERE token = ?", token) is not None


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
