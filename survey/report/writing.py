"""Writes all of a survey's outputs from its journal, one encounter at a time."""

from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

from callosity.engine.errors import LabelError
from callosity.engine.files import remove_leftovers
from callosity.survey.decisions.enrolling import update_catalog
from callosity.survey.encounters import NO_SUMMARY, SUMMARY, Strangers
from callosity.survey.journal import pixels
from callosity.survey.journal.opening import REPORT_LOCK
from callosity.survey.journal.store import locked
from callosity.survey.logbook import Logbook
from callosity.survey.report import exports, page, wildbook
from callosity.survey.tables import geojson, table


class Summary(NamedTuple):
    counts: Counter[str]
    """Those of `Logbook.counts` and `write_workbooks`; files that are `absent` from the folder,
    and the `failures` among those that are in it."""
    problems: list[str]
    """The decisions that could not be taken in or enrolled."""


def write_report(book: Logbook) -> Summary:
    """It takes in decisions.csv first, and brings the catalog up to date."""
    try:
        problems = book.exchange_decisions()
    except LabelError as error:  # the file is left as it is, for its owner to mend
        problems = [str(error)]
    enrolled = update_catalog(book.journal, book.finder, book.catalog)
    problems += [f"not enrolled: {error}" for error in enrolled.refused]
    with locked(book.out / REPORT_LOCK):
        for folder in (book.out, book.out / pixels.FRAMES, book.out / wildbook.COPIES):
            remove_leftovers(folder)
        counts = _write_tables(book)
        counts.update(wildbook.write_workbooks(book))
        page.write_page(book)
        counts.update(book.counts(), enrolled=len(enrolled.added))
    return Summary(counts, problems)


def _write_tables(book: Logbook) -> Counter[str]:
    out, journal, settings = book.out, book.journal, book.settings
    ranker, strangers = book.finder.ranker(settings.where), Strangers(book.finder.match_cosine)
    counts, summaries = Counter[str](), list[tuple[object, ...]]()
    with journal.reading(), ExitStack() as stack:
        revision = journal.revision()
        add_photo = stack.enter_context(table(out / "photos.csv", exports.PHOTOS))
        add_sighting = stack.enter_context(table(out / "sightings.csv", exports.SIGHTINGS))
        add_encounter = stack.enter_context(table(out / "encounters.csv", exports.ENCOUNTERS))
        add_point = stack.enter_context(geojson(out / "encounters.geojson"))
        for row in exports.photo_rows(book):
            add_photo(row)
            if row["in_folder"] == "no":
                counts["absent"] += 1
            else:
                counts["failures"] += bool(row["message"])
        for number, version in list(journal.rows("SELECT number, version FROM encounters")):
            encounter = book.assembled(number, ranker, settings.watch_list)
            if encounter is None:
                summaries.append((*NO_SUMMARY, None, number, version))
                continue
            for sighting in encounter.sightings:
                add_sighting(exports.sighting_row(sighting, encounter.rankings[sighting.id]))
            group = strangers.group_of(encounter)
            row = exports.encounter_row(encounter, group)
            add_encounter(row)
            add_point(row)
            summaries.append((*encounter.summary(), group, number, version))
    with journal.writing() as db:
        # What changed meanwhile is summed up again when it is next listed.
        is_current = journal.revision() == revision
        db.executemany(
            f"UPDATE encounters SET ({SUMMARY}, unknown_group) = (?1, ?2, ?3, ?4, ?5, ?6, ?7) "
            f"WHERE number = ?8 AND version = ?9 AND ({SUMMARY}, unknown_group) "
            "IS NOT (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            summaries,
        )
        if is_current:
            db.execute("UPDATE encounters SET summed_up = 1 WHERE NOT summed_up")
    return counts
