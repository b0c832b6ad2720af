"""Keeps a catalog in step with the journal's decisions, and their names in step with the catalog.

The two cannot share a transaction. So a catalog's entry bears the key of its decision, and whoever
comes next compares the keys: a kill between the two only delays the enrolment.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from callosity.engine import Catalog
from callosity.engine.answers import EnrolReport
from callosity.engine.catalog.entries import Entry, Identity, Outcome
from callosity.engine.errors import PhotoError
from callosity.engine.names import spelling
from callosity.survey.decisions.entries import Confirmed, EntryMaker, token_of
from callosity.survey.finders import Finder
from callosity.survey.journal import records
from callosity.survey.journal.records import Verdict
from callosity.survey.journal.store import Journal

_NOTHING = EnrolReport((), (), ())
_NAMES_KEPT = 4096  # more individuals than one survey meets


def place_of(catalog: Catalog | None) -> str:
    """Where a catalog that takes enrolments is, with no password. Empty for any other."""
    if catalog is None or catalog.read_only:
        return ""
    return str(catalog.path.resolve() if isinstance(catalog.path, Path) else catalog)


def follow_catalog(journal: Journal, catalog: Catalog | None) -> None:
    """Gives each decision its individual's name of today. One that this catalog lacks keeps its."""
    if catalog is None or not journal.row("SELECT 1 FROM decisions"):
        return
    with journal.writing() as db:  # first, so that no older reading can overwrite a newer
        identities, revision = catalog.identities(), catalog.revision()
        holders = {token_of(key): photo.individual_id for key, photo in catalog.decided().items()}
        for number, token, verdict, given, unversioned, *before in db.execute(
            "SELECT id, token, verdict, given_name, unversioned, individual_id, name "
            "FROM decisions WHERE given_name != ''"
        ).fetchall():
            if catalog.read_only and before[0]:
                continue  # a bundle's own catalog never changes, so it has only older names
            individual_id = holders.get(token, before[0])
            if (
                not individual_id
                and (found := _find(catalog, revision, given))
                and not found.removed
            ):
                # An old file may use a name that has been changed since. A reviewer's is today's.
                is_same = spelling(found.name) == spelling(given)
                if is_same or unversioned or verdict == Verdict.MATCH:
                    individual_id = found.id
            if identity := identities.get(individual_id):
                now = [individual_id, None if identity.removed else identity.name]
                if now != before:
                    query = "UPDATE decisions SET individual_id = ?, name = ? WHERE id = ?"
                    db.execute(query, [*now, number])


@lru_cache(maxsize=_NAMES_KEPT)
def _find(catalog: Catalog, revision: int, name: str) -> Identity | None:
    """Names that only the journal has are asked for again after every decision."""
    return catalog.find(name)


def update_catalog(
    journal: Journal,
    finder: Finder,
    catalog: Catalog | None,
    *,
    only: Collection[int] | None = None,
    everything: bool = False,
    overrule: Collection[str] = (),
) -> EnrolReport:
    """Enrols what is newly confirmed, and takes back what no longer is, as one change.

    `only` limits it to some sightings. `everything` also enrols what went to another catalog.
    """
    if catalog is None or not journal.row("SELECT 1 FROM decisions"):
        return _NOTHING
    if only is None:
        follow_catalog(journal, catalog)
    if catalog.read_only:
        return _NOTHING
    live = catalog.decided()
    named, outdated = _compared(journal, live, only)
    corrected, here = set(outdated.values()), {"", place_of(catalog)}

    def is_due(each: Confirmed) -> bool:
        """What a curator has taken out stays out, and another catalog's decisions stay its own."""
        has_changed = each.sighting.enrolled != each.key
        if each.key in live:
            return has_changed
        is_ours = has_changed and each.decision.catalog in here
        return everything or is_ours or each.sighting.id in corrected

    due = {key: each for key, each in named.items() if is_due(each)}
    # A segment bundle has nothing to embed a head with.
    made = EntryMaker(journal, finder.engine, overrule)(due.values()) if finder.catalog else []
    with journal.writing():  # nobody decides otherwise between this look and the enrolment
        named, outdated = _compared(journal, catalog.decided(), only)
        ready = [entry for entry in made if isinstance(entry, Entry) and entry.decision in named]
        model = finder.model if ready else catalog.model()
        outcomes = catalog.enrol(ready, model, withdraw=list(outdated)) if ready or outdated else []
        _note_enrolled(journal, [named[entry.decision] for entry in ready], outcomes)
    taken = [(e.name, o.added) for e, o in zip(ready, outcomes, strict=True) if not o.refusal]
    taken += [(photo.name, False) for key, photo in live.items() if key in named and key not in due]
    errors = [*made, *(outcome.refusal for outcome in outcomes)]
    return EnrolReport(
        added=tuple(name for name, is_new in taken if is_new),
        present=tuple(name for name, is_new in taken if not is_new),
        refused=tuple(error for error in errors if isinstance(error, PhotoError)),
        notes=tuple(dict.fromkeys(note for outcome in outcomes for note in outcome.notes)),
    )


def _compared(
    journal: Journal, live: Collection[str], only: Collection[int] | None
) -> tuple[dict[str, Confirmed], dict[str, int]]:
    """By key: the sightings that have a name, and the sighting of each live entry that must go."""
    among = "1" if only is None else f"sightings.id IN ({', '.join(map(str, only))})"
    sightings = records.sightings(journal, "", f"verdict != '{Verdict.UNUSABLE}' AND {among}")
    confirmed = (Confirmed(each, each.decision) for each in sightings if each.decision)
    standing = {each.key: each for each in confirmed}
    query = "SELECT token, sighting FROM decisions JOIN sightings ON sightings.id = sighting"
    ours: Mapping[str, int] = dict(journal.rows(f"{query} WHERE {among}"))
    owners = {key: ours.get(token_of(key)) for key in live if key not in standing}
    named = {key: each for key, each in standing.items() if each.decision.individual}
    return named, {key: sighting for key, sighting in owners.items() if sighting}


def _note_enrolled(
    journal: Journal, confirmed: Sequence[Confirmed], outcomes: Sequence[Outcome]
) -> None:
    for each, outcome in zip(confirmed, outcomes, strict=True):
        if (photo := outcome.photo) and not outcome.refusal:
            journal.db.execute(
                "UPDATE sightings SET enrolled = ?, enrolled_checksum = ? WHERE id = ?",
                [each.key, photo.sha256, each.sighting.id],
            )
            journal.db.execute(
                "UPDATE decisions SET individual_id = ?, name = ? WHERE id = ?",
                [photo.individual_id, photo.individual, each.decision.id],
            )
