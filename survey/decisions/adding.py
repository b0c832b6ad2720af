"""`callosity catalog add results/decisions.csv`, which goes by the journal and not by paths."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from callosity.engine import Engine
from callosity.engine.answers import EnrolReport
from callosity.engine.errors import Cause, LabelError, PhotoError
from callosity.engine.labels.sheets import read_sheet
from callosity.survey.decisions.enrolling import update_catalog
from callosity.survey.finders import Finder
from callosity.survey.journal import schema
from callosity.survey.journal.opening import open_journal, stored_settings
from callosity.survey.logbook import Logbook
from callosity.survey.settings import Method


def is_decisions(path: Path) -> bool:
    """Whether it is a sheet of decisions that lies beside a survey's journal."""
    if not (path.is_file() and (path.parent / schema.FILE).is_file()):
        return False
    try:
        return all(
            "x" in row.cells and "guess" not in row.cells
            for row in read_sheet(path, "decision", ())
        )
    except LabelError:
        return False


def enrol_decisions(path: Path, engine: Engine, overrule: Collection[str] = ()) -> EnrolReport:
    """Takes the sheet in, and gives the engine's catalog all that the journal has confirmed."""
    engine.catalog.require_writable()
    out, finder = path.parent.absolute(), Finder.of(engine, Method())
    with closing(Logbook(open_journal(out, finder, stored_settings(out)), finder)) as book:
        problems = book.exchange_decisions(path)
        report = update_catalog(
            book.journal, finder, book.catalog, everything=True, overrule=overrule
        )
    strays = [PhotoError(str(path), Cause.CONFLICT, problem) for problem in problems]
    return replace(report, refused=(*strays, *report.refused))
