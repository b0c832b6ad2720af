"""Random choices and changes of alignment, for examples that are made one at a time."""

import math
from collections.abc import Sequence

from numpy.random import Generator

from callosity.engine.geometry import Matrix, affine, similarity


def pick[T](rng: Generator, items: Sequence[T]) -> T:
    return items[int(rng.integers(len(items)))]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def maybe_mirror(rng: Generator) -> Matrix:
    """Half of the time, the reflection in the x axis: in the head frame, left for right."""
    return affine(1, 0, 0, 0, pick(rng, (1, -1)), 0)


def jitter(rng: Generator, shift: float, radians: float, log_scale: float) -> Matrix:
    """A small similarity, drawn with these standard deviations."""
    x, y, turn, zoom = rng.normal(size=4) * (shift, shift, radians, log_scale)
    return similarity(math.exp(zoom), turn, x, y)
