"""Keeps a catalog in step with the journal's decisions, and their names in step with the catalog.

The two cannot share a transaction. So a catalog's entry bears the key of its decision, and whoever
comes next compares the keys: a kill between the two only delays the enrolment.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from callosity.engine import Catalog
from callosity.engine.answers import EnrolReport
from callosity.engine.catalog import entries
from callosity.engine.catalog.enrolment import embed_crops
from callosity.engine.catalog.entries import Circumstances, Entry
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.files import printable
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.identify.crops import Crop
from callosity.engine.images.reading import Upload
from callosity.engine.names import spelling
from callosity.engine.request import Request
from callosity.survey.finders import Finder
from callosity.survey.journal import pixels, records
from callosity.survey.journal.records import Sighting, Verdict
from callosity.survey.journal.store import Journal

_NOTHING = EnrolReport((), (), ())


def place_of(catalog: Catalog | None) -> str:
    """Where a catalog that takes enrolments is, with no password. Empty for any other."""
    if catalog is None or catalog.read_only:
        return ""
    return str(catalog.path.resolve() if isinstance(catalog.path, Path) else catalog)


def follow_catalog(journal: Journal, catalog: Catalog) -> None:
    """Gives each decision its individual's name of today. One that this catalog lacks keeps its."""
    if not journal.row("SELECT 1 FROM decisions"):
        return
    with journal.writing() as db:  # first, so that no older reading can overwrite a newer
        identities, find = catalog.identities(), cache(catalog.find)
        holders = {_token(key): photo.individual_id for key, photo in catalog.decided().items()}
        for number, token, verdict, given, unversioned, *before in db.execute(
            "SELECT id, token, verdict, given_name, unversioned, individual_id, name "
            "FROM decisions WHERE given_name != ''"
        ).fetchall():
            individual_id = holders.get(token, before[0])
            if not individual_id and (found := find(given)) and not found.removed:
                # An old file may use a name that has been changed since. A reviewer's is today's.
                is_same = spelling(found.name) == spelling(given)
                if is_same or unversioned or verdict == Verdict.MATCH:
                    individual_id = found.id
            if identity := identities.get(individual_id):
                now = [individual_id, None if identity.removed else identity.name]
                if now != before:
                    query = "UPDATE decisions SET individual_id = ?, name = ? WHERE id = ?"
                    db.execute(query, [*now, number])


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
    due = [
        sighting
        for key, sighting in named.items()
        if key not in live
        and (everything or sighting.id in outdated.values() or _is_due(sighting, catalog))
    ]
    made: list[Entry | PhotoError] = []
    if finder.catalog:  # a segment bundle has nothing to embed a head with
        chain = finder.engine.identifier
        passports = journal.settings().method.passports
        sources = (_source(journal, catalog, s, passports=passports) for s in due)
        made += chain.in_lanes(partial(_entries, chain, overrule, passports), sources)
    with journal.writing() as db:  # nobody decides otherwise between this look and the enrolment
        named, outdated = _compared(journal, catalog.decided(), only)
        ready = [e for e in made if isinstance(e, Entry) and e.decision in named]
        model = finder.model if ready else catalog.model()
        outcomes = catalog.enrol(ready, model, withdraw=list(outdated)) if ready or outdated else []
        for entry, outcome in zip(ready, outcomes, strict=True):
            sighting = named[entry.decision]
            if outcome.photo and not outcome.refusal and sighting.decision:
                db.execute(
                    "UPDATE sightings SET enrolled = ? WHERE id = ?", [entry.decision, sighting.id]
                )
                db.execute(
                    "UPDATE decisions SET individual_id = ?, name = ? WHERE id = ?",
                    [outcome.photo.individual_id, outcome.photo.individual, sighting.decision.id],
                )
    done = list(zip(ready, outcomes, strict=True))
    return EnrolReport(
        tuple(entry.name for entry, outcome in done if outcome.added),
        (
            *(photo.name for key, photo in live.items() if key in named),
            *(entry.name for entry, outcome in done if not (outcome.added or outcome.refusal)),
        ),
        (
            *(error for error in made if isinstance(error, PhotoError)),
            *(outcome.refusal for outcome in outcomes if outcome.refusal),
        ),
        tuple(dict.fromkeys(note for outcome in outcomes for note in outcome.notes)),
    )


def _key(sighting: Sighting) -> str:
    """It changes with the decision, and with the key points."""
    return f"{sighting.decision.token}/{sighting.finding_id}" if sighting.decision else ""


def _token(key: str) -> str:
    return key.partition("/")[0]


def _compared(
    journal: Journal, live: Collection[str], only: Collection[int] | None
) -> tuple[dict[str, Sighting], dict[str, int]]:
    """By key: the sightings that have a name, and the sighting of each entry that must go."""
    among = "(?2 IS NULL OR sightings.id IN (SELECT value FROM json_each(?2)))"
    chosen = None if only is None else json.dumps(list(only))
    condition = f"verdict != '{Verdict.UNUSABLE}' AND {among}"
    standing = {_key(s): s for s in records.sightings(journal, "", condition, chosen)}
    query = "SELECT token, sighting FROM decisions"
    ours: Mapping[str, int] = {
        token: sighting
        for token, sighting in journal.rows(query)
        if only is None or sighting in only
    }
    outdated = {
        key: ours[_token(key)] for key in live if _token(key) in ours and key not in standing
    }
    return {key: s for key, s in standing.items() if s.individual}, outdated


def _is_due(sighting: Sighting, catalog: Catalog) -> bool:
    """What a curator has taken out stays out, and another catalog's decisions stay its own."""
    meant_for = sighting.decision.catalog if sighting.decision else ""
    return sighting.enrolled != _key(sighting) and meant_for in {"", place_of(catalog)}


def _source(
    journal: Journal, catalog: Catalog, sighting: Sighting, *, passports: bool
) -> tuple[Sighting, str, Upload | Crop | None]:
    """With the name for its entry. The original has more detail than the stored crop."""
    name = printable(pixels.image_path(journal, sighting.photo))
    crop = pixels.crop(journal, sighting)
    if (original := pixels.original(journal, sighting.photo)) and not (passports and crop):
        return sighting, name, Upload(name, original)
    if crop and crop.sha256 == sighting.photo.stand_in:  # it may be enrolled under its real one
        checksums = (photo.sha256 for photo in _entries_called(catalog, sighting, name))
        twins = (replace(crop, sha256=checksum) for checksum in checksums if checksum)
        crop = next(filter(catalog.holding, twins), crop)
    return sighting, name, crop


def _entries_called(catalog: Catalog, sighting: Sighting, name: str) -> list[entries.Photo]:
    known = catalog.find(sighting.individual or "")
    record = catalog.record(known.name) if known and not known.removed else []
    return [photo for photo in record if photo.name == name]


def _entries(
    chain: IdentifyChain,
    overrule: Collection[str],
    passports: bool,
    batch: Sequence[tuple[Sighting, str, Upload | Crop | None]],
) -> list[Entry | PhotoError]:
    return [PhotoError.caught(partial(_entry, chain, overrule, passports), item) for item in batch]


def _entry(
    chain: IdentifyChain,
    overrule: Collection[str],
    passports: bool,
    item: tuple[Sighting, str, Upload | Crop | None],
) -> Entry:
    sighting, name, source = item
    photo, pose, decision = sighting.photo, sighting.finding.pose, sighting.decision
    assert decision is not None  # noqa: S101
    # A head that the networks found or a reviewer passed needs no second opinion.
    is_passed = decision.catalog or not {
        name,
        photo.name,
        photo.name.rpartition("/")[2],
    }.isdisjoint(overrule)
    check = (passports or pose is None) and not is_passed
    if source is None:
        raise PhotoError.of(name, Cause.UNREADABLE, "is gone, and the journal has no crop of it")
    if isinstance(source, Crop):
        crop, vector = (
            source,
            PhotoError.raised(embed_crops(chain, [(name, source)], check=check)[0]),
        )
    else:
        request = Request(source, keep_crops=True, check_head=check)
        place = {"box": sighting.finding.box} if pose is None else {"keypoints": pose.tolist()}
        embedded = PhotoError.raised(chain.run([replace(request, **place)])[0])
        crop, vector = embedded.crops[0], embedded.only_head().embedding
    time, encounter = photo.time.isoformat() if photo.time else "", str(sighting.encounter or "")
    return Entry(
        *(decision.individual or "", name, vector, crop),
        circumstances=Circumstances(time, photo.latitude, photo.longitude, encounter=encounter),
        decision=_key(sighting),
        adopt=decision.unversioned,
        individual_id=decision.individual_id,
        distinct=bool(decision.catalog),
    )
