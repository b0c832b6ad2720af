"""What a catalog holds."""

from dataclasses import dataclass

from callosity.engine.arrays import Vector
from callosity.engine.identify.crops import Crop


@dataclass(frozen=True, eq=False)
class Entry:
    individual: str
    name: str
    """The photo's. For a mean of several photos, the individual's name where it was made."""
    vector: Vector
    crop: Crop | None = None
    photos: int = 1


@dataclass(frozen=True)
class Individual:
    name: str
    photos: int


@dataclass(frozen=True)
class Change:
    number: int
    time: str
    action: str
    summary: str
    model: str
    undone: bool
