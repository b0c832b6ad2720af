"""Finds likely mistakes in a catalog from its stored vectors, with no network and no photo."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from callosity.engine.arrays import Vector, unit
from callosity.engine.catalog.entries import Photo
from callosity.engine.catalog.queries import listed_names, photos_where
from callosity.engine.catalog.reader import CatalogReader
from callosity.engine.catalog.schema import unpacked

_BLOCK = 20_000_000  # cosines at once: 80 MB


@dataclass(frozen=True)
class Misfit:
    """A photo that looks more like another individual than like the rest of its own."""

    individual: str
    photo: str
    """As `remove` and `move` take it."""
    looks_like: str
    likeness: float
    """The cosine to that individual's mean."""
    own_likeness: float
    """The cosine to the mean of its own individual's other photos."""


@dataclass(frozen=True)
class Lookalikes:
    """Two names that may be one individual."""

    individual: str
    looks_like: str
    likeness: float
    """The cosine between their means."""


def audit(catalog: CatalogReader, limit: int) -> tuple[list[Misfit], list[Lookalikes]]:
    """The most suspect of each kind, worst first."""
    with catalog.reading() as db:
        photos = photos_where(db)
        stored = db.execute("SELECT vector FROM live ORDER BY source").fetchall()
    names = sorted({photo.individual for photo in photos})
    if len(names) < 2:
        return [], []
    vectors = unpacked(b"".join(vector for (vector,) in stored)).reshape(len(photos), -1)
    vectors *= np.array([[photo.photos] for photo in photos], np.float32)
    numbers = {name: number for number, name in enumerate(names)}
    owners = np.array([numbers[photo.individual] for photo in photos])
    sums = np.zeros((len(names), vectors.shape[1]), np.float32)
    np.add.at(sums, owners, vectors)
    return (
        _misfits(photos, names, vectors, owners, sums)[:limit],
        _lookalikes(photos, names, unit(sums))[:limit],
    )


def _misfits(
    photos: Sequence[Photo],
    names: Sequence[str],
    vectors: Vector,
    owners: NDArray[np.int_],
    sums: Vector,
) -> list[Misfit]:
    """`vectors` (photos, length) add up to `sums` (individuals, length) by their `owners`."""
    by_individual = defaultdict(list)
    for photo in photos:
        by_individual[photo.individual].append(photo)
    listed = {p.id: name for own in by_individual.values() for name, p in listed_names(own).items()}
    directions = unit(vectors)
    own_likeness = np.einsum("pd,pd->p", directions, unit(sums[owners] - vectors))
    found = [
        Misfit(photo.individual, listed[photo.id], names[other], likeness, float(own))
        for photo, own, (other, likeness) in zip(
            photos, own_likeness, _nearest_other(directions, owners, unit(sums)), strict=True
        )
        # An only photo has nothing to disagree with: if it is another's, the pair shows that.
        if likeness > own and photo.sha256 and len(by_individual[photo.individual]) > 1
    ]
    return sorted(found, key=lambda misfit: misfit.own_likeness - misfit.likeness)


def _lookalikes(photos: Sequence[Photo], names: Sequence[str], means: Vector) -> list[Lookalikes]:
    files = defaultdict(set)
    for photo in photos:
        if photo.sha256:
            files[photo.individual].add(photo.sha256)
    pairs = {
        (names[min(one, other)], names[max(one, other)]): likeness
        for one, (other, likeness) in enumerate(_nearest_other(means, np.arange(len(names)), means))
    }
    found = [
        Lookalikes(one, other, likeness)
        for (one, other), likeness in pairs.items()
        if files[one].isdisjoint(files[other])  # two heads in one photo are two animals
    ]
    return sorted(found, key=lambda pair: -pair.likeness)


def _nearest_other(
    directions: Vector, owners: NDArray[np.int_], means: Vector
) -> Iterator[tuple[int, float]]:
    """For each direction, the likest mean but its owner's, and the cosine to it."""
    step = max(1, _BLOCK // len(means))
    for start in range(0, len(directions), step):
        cosines = directions[start : start + step] @ means.T
        cosines[np.arange(len(cosines)), owners[start : start + step]] = -np.inf
        yield from zip(cosines.argmax(axis=1).tolist(), cosines.max(axis=1).tolist(), strict=True)
