"""Settles which end of a box is the animal's front, where no key points say so.

A bundle's `facing` is a linear score of an embedding: about 1 for an animal that faces forwards,
and -1 for one that faces backwards.
"""

from collections.abc import Sequence

import numpy as np

from callosity.engine.arrays import Outputs, Vector, unit
from callosity.engine.geometry import Matrix
from callosity.engine.runtime.stage import Photo, Stage

_SURE = 0.5  # above this score the other way round is not tried, which spares most crops a pass


def facing_forwards(
    identifier: Stage, heads: Sequence[tuple[Photo, Sequence[Matrix]]], facing: Vector | None
) -> tuple[list[Matrix], Outputs]:
    """Of each head's one or two frames the better, and the identifier's outputs for it."""
    to_head = identifier.window.from_crop(identifier.size)
    chosen = [frames[0] for _, frames in heads]
    out = identifier([(photo, frames[0] @ to_head) for photo, frames in heads])
    if facing is None:
        return chosen, out
    scores = _scores(out, facing)
    unsure = [i for i, (_, frames) in enumerate(heads) if len(frames) > 1 and scores[i] < _SURE]
    if unsure:
        other = identifier([(heads[i][0], heads[i][1][1] @ to_head) for i in unsure])
        for row in np.flatnonzero(_scores(other, facing) > scores[unsure]):
            chosen[unsure[row]] = heads[unsure[row]][1][1]
            for name, values in other.items():
                out[name][unsure[row]] = values[row]
    return chosen, out


def _scores(out: Outputs, facing: Vector) -> Vector:
    """`facing` is a weight for each number of an embedding, and last a bias."""
    scores: Vector = np.einsum("hd,d->h", unit(out["embedding"]), facing[:-1]) + facing[-1]
    return scores
