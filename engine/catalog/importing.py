"""Brings a colleague's catalog into one's own."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from callosity.engine.answers import EnrolReport
from callosity.engine.catalog.enrolment import record
from callosity.engine.catalog.entries import Entry
from callosity.engine.catalog.reembedding import embedded_again, require_model
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.identify.chain import IdentifyChain


def import_catalog(
    catalog: Catalog,
    other: Catalog,
    chain: IdentifyChain | None = None,
    *,
    prefix: str = "",
    distinct: Collection[str] = (),
) -> EnrolReport:
    """Add the other's photos and facts as one change. Where the two disagree, `catalog` stands.

    Individuals go by their ids, which two copies of one catalog share whatever has been renamed,
    and otherwise by their names, with `prefix` before the other's. `chain` embeds the other's
    crops again, which catalogs of two models need.
    """
    if chain:
        require_model(catalog, chain.bundle)
    model = chain.bundle.model_id if chain else other.model()
    return record(catalog, model, _offered(catalog, other, chain, prefix, distinct), "import")


def _offered(
    catalog: Catalog,
    other: Catalog,
    chain: IdentifyChain | None,
    prefix: str,
    distinct: Collection[str],
) -> Iterator[Entry | PhotoError]:
    photos = {photo.id: photo for photo in other.record()}
    facts = {individual.name: individual.facts for individual in other.individuals()}
    removed = catalog.removed_heads()
    # What is enrolled in the other from now on waits for the next import.
    stored = ((photo, entry) for photo, entry in other.entries() if photo in photos)
    embedded = embedded_again(chain, stored) if chain else ((p, e, e.vector) for p, e in stored)
    for photo_id, entry, vector in embedded:
        photo = photos[photo_id]
        if vector is None:
            yield PhotoError.of(entry.name, Cause.BAD_REQUEST, "has no stored crop to embed again")
        elif entry.crop and (entry.crop.sha256, entry.crop.head) in removed:
            yield PhotoError.of(entry.name, Cause.CONFLICT, f"has been removed from {catalog}")
        else:
            yield replace(
                entry,
                individual=prefix + photo.individual,
                individual_id=photo.individual_id,
                vector=vector,
                circumstances=photo.circumstances,
                facts=facts[photo.individual],
                distinct=photo.individual in distinct,
            )
