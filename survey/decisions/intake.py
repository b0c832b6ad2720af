"""Takes a sheet's rows into the journal: each for its own animal, none over a newer decision."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from callosity.engine import Catalog
from callosity.engine.errors import CatalogError
from callosity.engine.names import spelling, valid_name
from callosity.survey.decisions.acts import ConflictError, NewDecision, acting
from callosity.survey.decisions.binding import sighting_of
from callosity.survey.decisions.enrolling import follow_catalog
from callosity.survey.decisions.sheet import REMOVED, Row, read_rows, write_rows
from callosity.survey.grouping import new_encounter
from callosity.survey.journal import records
from callosity.survey.journal.opening import DECISIONS_FILE, REPORT_LOCK
from callosity.survey.journal.records import Sighting
from callosity.survey.journal.store import Journal, locked
from callosity.survey.results import Stamp


def exchange_decisions(
    journal: Journal, catalog: Catalog | None, keypoints: Sequence[str], path: Path | None = None
) -> list[str]:
    """Takes in a sheet, by default the results' own, which is then rewritten.

    Returns a line for each row that was not taken. Such a row stays in the file.
    """
    own = journal.path.with_name(DECISIONS_FILE)
    path, strays = path or own, []
    with locked(journal.path.with_name(REPORT_LOCK)):
        stamp, rows = Stamp.of(path), read_rows(path)
        follow_catalog(journal, catalog)
        with journal.writing(durable=True):
            for row in rows:
                try:
                    sighting = sighting_of(journal, row, keypoints)
                    _take(journal, row, records.sighting(journal, "", sighting), path.name)
                except (ConflictError, CatalogError) as error:
                    strays.append((row, str(error)))
        follow_catalog(journal, catalog)
        is_unchanged = Stamp.of(path) == stamp  # or someone has just saved it
        if path.resolve() == own.resolve() and is_unchanged:
            write_rows(journal, own, keypoints, strays)
    return [f"{path}: {_about(row)} was not taken: {problem}" for row, problem in strays]


def _about(row: Row) -> str:
    photo = row.cells.get("photo") or row.cells.get("image") or "no photo"
    return f"'{row.name or row.cells['decision']}' for {photo}"


def _take(journal: Journal, row: Row, sighting: Sighting, author: str) -> None:
    standing = sighting.decision
    if standing and row.notes.items() - standing.notes.items():
        notes = json.dumps(standing.notes | row.notes)
        journal.db.execute("UPDATE decisions SET notes = ? WHERE id = ?", [notes, standing.id])
    if _is_news(journal, row, sighting):
        _decide(journal, row, sighting, author)


def _is_news(journal: Journal, row: Row, sighting: Sighting) -> bool:
    """Raises `ConflictError` if whoever wrote the row cannot have known the standing decision."""
    standing = sighting.decision
    query = "SELECT token, verdict, given_name, name FROM decisions WHERE sighting = ?"
    history = {token: said for token, *said in journal.rows(query, sighting.id)}
    if row.token in history and not row.is_edited:
        return False  # a copy says what was true when it was written
    if row.verdict is None and (standing is None or row.cells["decision"].lower() == REMOVED):
        return False
    if standing and row.token == standing.token:
        return not _says(row, standing.verdict, standing.individual)
    if standing and _says(row, *history[standing.token]):
        return False
    # A row with no version may correct another such row, unless it only says what was said before.
    is_open = standing is None or (standing.unversioned and not row.token)
    if is_open and not any(_says(row, *said) for said in history.values()):
        return True
    now = f"{standing.individual or standing.verdict}, by {standing.author}" if standing else "open"
    raise ConflictError(f"it has been decided since, and is now {now}")


def _says(row: Row, verdict: str, *names: str | None) -> bool:
    """Whether a row and a decision agree. It is one whale, whether it is called new or a match."""
    if row.name:
        return spelling(row.name) in {spelling(name) for name in names if name}
    return row.verdict == verdict


def _decide(journal: Journal, row: Row, sighting: Sighting, author: str) -> None:
    name = valid_name(row.name) if row.name else ""
    with acting(journal, author, f"{row.verdict or 'clear'}, from a sheet") as change:
        if row.verdict is None:
            change.point(sighting.id, decision=None)
            return
        new = NewDecision(row.verdict, name, unversioned=not row.token, notes=row.notes)
        if not (row.token and row.is_edited):  # it was decided elsewhere, by whom it says
            cells = row.cells
            new = replace(new, author=cells.get("author", ""), time=cells.get("decided", ""))
        change.decide(sighting.id, new)
        members = records.sightings(journal, "", "encounter = ? AND grouped", sighting.encounter)
        for member in members:
            change.point(member.id)
        # Two names in one encounter make two encounters.
        if name and any(spelling(s.individual or name) != spelling(name) for s in members):
            change.point(sighting.id, encounter=new_encounter(journal))
