"""A catalog as it is searched: each individual's vectors, in memory."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from callosity.engine.arrays import Vector, unit


@dataclass(frozen=True, eq=False)
class Enrolled:
    """One individual's entries."""

    vectors: NDArray[np.float16]
    """(entries, length)."""
    photos: Sequence[int]
    """For each entry: 1, or how many photos it is the mean of."""
    checksums: Sequence[str | None]
    """For each entry: the SHA-256 of its photo's file. A mean has none."""
    days: int = 1
    """On how many it was seen. Photos with no date count as one."""

    @cached_property
    def direction(self) -> Vector:
        """Of the mean over all photos."""
        return unit(np.einsum("e,ed->d", np.array(self.photos, np.float32), self.vectors))

    def without(self, checksums: Collection[str]) -> "Enrolled":
        kept = [i for i, checksum in enumerate(self.checksums) if checksum not in checksums]
        if len(kept) == len(self.checksums):
            return self
        photos, others = [self.photos[i] for i in kept], [self.checksums[i] for i in kept]
        return Enrolled(self.vectors[kept], photos, others, self.days)


class Gallery:
    def __init__(self, individuals: Mapping[str, Enrolled]) -> None:
        self.individuals = {name: own for name, own in sorted(individuals.items()) if own.photos}
        self.names = list(self.individuals)
        self._directions = np.array([own.direction for own in self.individuals.values()])
        self.days = np.array([own.days for own in self.individuals.values()])

    def cosines(self, embedding: Vector) -> Vector:
        """(individuals,), in the order of `names`."""
        if not self.names:
            return np.empty(0, np.float32)
        # Not `@`: the BLAS threads that it wakes would spin on cores that are decoding photos.
        cosines: Vector = np.einsum("kd,d->k", self._directions, embedding)
        return cosines

    def among(self, names: Collection[str]) -> "Gallery":
        """With only these individuals."""
        return Gallery({name: own for name, own in self.individuals.items() if name in names})

    def without(self, checksums: Collection[str]) -> "Gallery":
        """Less the entries of these photos, so that none is matched with itself."""
        return Gallery({name: own.without(checksums) for name, own in self.individuals.items()})
