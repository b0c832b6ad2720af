"""Turns photos into catalog entries."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from callosity.engine.answers import EnrolReport
from callosity.engine.arrays import Vector
from callosity.engine.catalog.entries import Circumstances, Enrolment, Entry, Facts
from callosity.engine.catalog.facts import (
    checked_circumstances,
    completed_circumstances,
    completed_facts,
)
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import CatalogError, Cause, PhotoError
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.identify.crops import Crop
from callosity.engine.identify.embedding import EmbeddedPhoto
from callosity.engine.images.metadata import read_metadata
from callosity.engine.images.reading import PhotoFile, Source, Upload
from callosity.engine.request import Request, as_request

type Enrollable = Enrolment | tuple[str, Source | Request]
"""The pair is an individual and its photo."""


def as_enrolment(item: Enrollable) -> Enrolment:
    return item if isinstance(item, Enrolment) else Enrolment(*item)


def enrol(catalog: Catalog, chain: IdentifyChain, photos: Iterable[Enrollable]) -> EnrolReport:
    """Add photos as one change."""
    catalog.require_writable()

    def entries(batch: list[Enrollable]) -> list[Entry | PhotoError]:
        enrolments = [_in_memory(as_enrolment(item)) for item in batch]
        results = chain.run([enrolment.request for enrolment in enrolments])
        return [as_entry(*pair) for pair in zip(enrolments, results, strict=True)]

    return record(catalog, chain.bundle.model_id, chain.in_lanes(entries, photos))


def as_entry(enrolment: Enrolment, seen: EmbeddedPhoto | PhotoError) -> Entry | PhotoError:
    """From what the chain made of `enrolment.request`."""
    return PhotoError.caught(lambda result: _entry(enrolment, result), seen)


def record(
    catalog: Catalog, model: str, results: Iterable[Entry | PhotoError], action: str = "add"
) -> EnrolReport:
    """Add the entries as one change, and say what became of each photo."""
    entries, refused = [], []
    for result in results:
        if isinstance(result, PhotoError):
            refused.append(result)
        else:
            entries.append(result)
    added, present, notes = [], [], list[str]()
    for entry, outcome in zip(entries, catalog.enrol(entries, model, action=action), strict=True):
        notes += outcome.notes
        if outcome.refusal:
            refused.append(outcome.refusal)
        elif outcome.added:
            added.append(entry.name)
        else:
            present.append(entry.name)
    return EnrolReport(tuple(added), tuple(present), tuple(refused), tuple(dict.fromkeys(notes)))


def embed_crops(
    chain: IdentifyChain, crops: Sequence[tuple[str, Crop]], *, check: bool = False
) -> list[Vector | PhotoError]:
    """One batch of stored crops, each with its photo's name. `check` refuses what is no head."""
    requests = [
        Request(Upload(name, crop.jpeg), passport=crop.window, check_head=check)
        for name, crop in crops
    ]
    return [
        seen if isinstance(seen, PhotoError) else seen.only_head().embedding
        for seen in chain.run(requests)
    ]


def _in_memory(enrolment: Enrolment) -> Enrolment:
    """The file is read once, so that the bytes that are checked are those that are enrolled."""
    request = as_request(enrolment.photo)
    file = PhotoError.caught(PhotoFile.open, request.photo)
    if isinstance(file, PhotoError):  # the chain will say so too
        return enrolment
    return replace(enrolment, photo=replace(request, photo=file))


def _entry(enrolment: Enrolment, result: EmbeddedPhoto | PhotoError) -> Entry:
    request = enrolment.request
    file = PhotoFile.open(request.photo)
    former_sha256 = file.sha256_in_catalog_1  # which the export of an upgraded catalog shows
    if enrolment.sha256.lower() not in {"", file.sha256, former_sha256}:
        problem = "is not the photo that was labelled: it has another checksum"
        raise PhotoError.of(request.name, Cause.CONFLICT, problem)
    seen = PhotoError.raised(result)
    head, exif = seen.only_head(), read_metadata(file)
    taken = Circumstances(exif.time.isoformat() if exif.time else "", exif.latitude, exif.longitude)
    try:
        given = checked_circumstances(enrolment.circumstances)
        circumstances, _ = completed_circumstances(given, taken)
        facts, _ = completed_facts(Facts(), enrolment.facts)
    except (ValueError, CatalogError) as error:
        raise request.refusal(str(error)) from error
    return Entry(
        enrolment.individual,
        request.name,
        head.embedding,
        seen.crops[0],
        circumstances=circumstances,
        facts=facts,
        distinct=enrolment.distinct,
        former_sha256=former_sha256,
    )
