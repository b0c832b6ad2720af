"""What the engine and the client give back. Coordinates are pixels of the photo as shown."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Box, Pose


class Quality(StrEnum):
    """Whether a head can be identified. Only a good one gets a confident name."""

    GOOD = "good"
    SMALL = "small"
    BLURRED = "blurred"
    CUT_OFF = "cut_off"
    DOUBTFUL = "doubtful"
    """It may not be a head of this species."""


@dataclass(frozen=True)
class Match:
    individual: str
    probability: float


@dataclass(frozen=True)
class Ranking:
    matches: tuple[Match, ...]
    """Best first."""
    unknown_probability: float
    """That it is none of the catalog's individuals, or that the photo cannot tell."""


@dataclass(frozen=True)
class Detection:
    """Where an animal's head is, and how well it shows."""

    score: float
    """How sure it is that this is a head, from 0 to 1."""
    box: Box
    keypoints: dict[str, tuple[float, float]]
    quality: Quality

    @property
    def pose(self) -> Pose:
        return np.array(list(self.keypoints.values()))


@dataclass(frozen=True)
class Animal(Ranking, Detection):
    contested: bool
    """Another animal in the photo has a stronger claim to this one's best match."""


@dataclass(frozen=True)
class Embedding(Detection):
    vector: tuple[float, ...]
    """Of unit length. Compare two by their dot product."""


@dataclass(frozen=True)
class Embeddings:
    photo: str
    width: int
    height: int
    model: str
    """Vectors of different models cannot be compared."""
    animals: tuple[Embedding, ...]


@dataclass(frozen=True)
class BundleInfo:
    name: str
    model: str
    backend: str
    device: str
    keypoints: tuple[str, ...]
    chain: str = "identify"
    classes: tuple[str, ...] = ()
    """The labels of a segment bundle's regions."""


@dataclass(frozen=True)
class EnrolReport:
    added: tuple[str, ...]
    """The names of the photos that are new to the catalog."""
    present: tuple[str, ...]
    """Those that it held already, under the same individual."""
    refused: tuple[PhotoError, ...]
    notes: tuple[str, ...] = ()
    """Where a name was taken for another spelling, or the catalog kept what it knew otherwise."""


@dataclass(frozen=True)
class Identification:
    photo: str
    width: int
    height: int
    animals: tuple[Animal, ...]
    """Best first."""


@dataclass(frozen=True)
class Region:
    """A connected area of one class's heat map."""

    label: str
    score: float
    """Its mean heat, from 0 to 1."""
    box: Box
    area: int
    """In pixels."""


@dataclass(frozen=True)
class Segmentation:
    photo: str
    width: int
    height: int
    regions: tuple[Region, ...]
    """Best first."""
    mask: bytes | None = field(default=None, repr=False)
    """If asked for: a PNG of the photo's size, 255 in the regions and 0 elsewhere."""
    overlay: bytes | None = field(default=None, repr=False)
    """If asked for: a JPEG of the reduced photo, with its heat and its regions."""


Answer = Identification | PhotoError


def as_json(answer: Answer | Segmentation) -> dict[str, Any]:
    """One line of `--json`, which holds no pictures."""
    if isinstance(answer, PhotoError):
        return {"photo": answer.photo, "error": {"code": answer.code, "message": answer.message}}
    return {key: value for key, value in asdict(answer).items() if key not in {"mask", "overlay"}}
