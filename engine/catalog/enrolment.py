"""Turns photos into catalog entries, and moves entries from one model to another."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from callosity.engine.answers import EnrolReport
from callosity.engine.arrays import Vector
from callosity.engine.catalog.entries import Entry
from callosity.engine.catalog.gallery import bundled_catalog
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import CatalogError, Cause, PhotoError
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.identify.embedding import EmbeddedPhoto
from callosity.engine.images.reading import Source, Upload
from callosity.engine.labels.reader import Label, refuse
from callosity.engine.names import valid_name
from callosity.engine.request import Request, as_request


def labelled_photos(labels: Sequence[Label], *, passports: bool) -> list[tuple[str, Request]]:
    """What to enrol from a label file. Missing and conflicting names are all refused up front."""
    problems = [f"{label.image} has no individual" for label in labels if not label.individual]
    names: dict[Path, set[str]] = defaultdict(set)
    photos = []
    for label in labels:
        if passports or (label.pose is None and label.box is None):
            names[label.image] |= {label.individual} - {""}
            request = Request(label.image, passport=passports)
        else:
            request = Request(
                label.image,
                keypoints=None if label.pose is None else label.pose.tolist(),
                box=label.box,
            )
        photos.append((label.individual, request))
    problems += [
        f"{image} is labelled {' and '.join(sorted(given))}, "
        "with no box or key points to tell them apart"
        for image, given in names.items()
        if len(given) > 1
    ]
    refuse(problems)
    return photos


def enrol(
    catalog: Catalog, chain: IdentifyChain, photos: Iterable[tuple[str, Source | Request]]
) -> EnrolReport:
    """Add (individual, photo) pairs, as one change."""
    catalog.require_writable()

    def entries(batch: list[tuple[str, Source | Request]]) -> list[Entry | PhotoError]:
        requests = [replace(as_request(photo), keep_crops=True) for _, photo in batch]
        results = chain.run(requests)
        return [as_entry(name, result) for (name, _), result in zip(batch, results, strict=True)]

    return record(catalog, chain.bundle.model_id, chain.in_lanes(entries, photos))


def as_entry(individual: str, photo: EmbeddedPhoto | PhotoError) -> Entry | PhotoError:
    if isinstance(photo, PhotoError):
        return photo
    head = PhotoError.caught(EmbeddedPhoto.only_head, photo)
    if isinstance(head, PhotoError):
        return head
    try:
        return Entry(
            valid_name(individual),
            photo.request.name,
            head.embedding,
            photo.crops[0],
        )
    except CatalogError as error:
        return photo.request.refusal(str(error))


def record(catalog: Catalog, model: str, results: Iterable[Entry | PhotoError]) -> EnrolReport:
    """Add the entries as one change, and say what became of each photo."""
    entries, refused = [], []
    for result in results:
        if isinstance(result, PhotoError):
            refused.append(result)
        else:
            entries.append(result)
    added, present = [], []
    for entry, holder in zip(entries, catalog.add(entries, model), strict=True):
        if holder is None:
            added.append(entry.name)
        elif holder == entry.individual:
            present.append(entry.name)
        else:
            problem = f"is in the catalog as {holder}, so it cannot be {entry.individual} too"
            refused.append(PhotoError.of(entry.name, Cause.CONFLICT, problem))
    return EnrolReport(tuple(added), tuple(present), tuple(refused))


def reembed(
    catalog: Catalog, chain: IdentifyChain, *, drop_missing: bool = False
) -> tuple[int, list[str]]:
    """Move a catalog to the chain's model. Returns how many entries moved, and those dropped.

    An entry that came from a bundle's catalog has no crop, and takes the new bundle's vector of
    the same name. Any other without a crop stops the move, unless `drop_missing` is set.
    """
    bundle = chain.bundle
    bundled = {entry.name: entry.vector for _, entry in bundled_catalog(bundle).entries()}

    def embed(batch: list[tuple[int, Entry]]) -> list[tuple[int, Vector | None, str]]:
        requests = [
            Request(Upload(e.name, e.crop.jpeg), passport=e.crop.window) for _, e in batch if e.crop
        ]
        vectors = (PhotoError.raised(seen).only_head().embedding for seen in chain.run(requests))
        return [
            (number, next(vectors) if e.crop else bundled.get(e.name), e.individual)
            for number, e in batch
        ]

    moved = list(chain.in_lanes(embed, catalog.entries(not_of_model=bundle.model_id)))
    missing = sorted(individual for _, vector, individual in moved if vector is None)
    if missing and not drop_missing:
        raise CatalogError(
            f"{catalog.path} is unchanged: {len(missing)} entries have no stored crop, and "
            f"--drop-missing would drop them: {', '.join(missing)}"
        )
    catalog.replace_vectors([(number, vector) for number, vector, _ in moved], bundle.model_id)
    return len(moved) - len(missing), missing
