"""Turns each head's passport into a vector with a grade."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from callosity.engine.answers import Quality
from callosity.engine.arrays import Vector, unit
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.bundles.manifest import Thresholds
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import (
    UNIT_POSE,
    Matrix,
    Pose,
    Size,
    inside,
    span,
    transform,
)
from callosity.engine.identify.aligning import AlignedHead
from callosity.engine.identify.crops import Crop
from callosity.engine.identify.facing import facing_forwards
from callosity.engine.request import Request
from callosity.engine.runtime.stage import Photo, Stage

_EDGE_MARGIN = 0.1  # in d: where a head runs off the photo, its key point is found near the edge


@dataclass(frozen=True, eq=False)
class EmbeddedHead:
    """One animal in one photo, not yet compared with a catalog."""

    from_head: Matrix
    """From the head frame to the photo."""
    score: float
    embedding: Vector
    """(length,), a unit vector."""
    clarity: float
    """How much of the embedding lies in the directions that tell individuals apart; 1 is usual."""
    quality: Quality

    @property
    def pose(self) -> Pose:
        return transform(self.from_head, UNIT_POSE)


@dataclass(frozen=True)
class EmbeddedPhoto:
    """What a photo shows, not yet compared with a catalog."""

    request: Request
    size: Size
    heads: Sequence[EmbeddedHead]
    """Best first."""
    crops: Sequence[Crop] = ()
    """One for each head, if the request asked for them."""
    pictures: Sequence[bytes] = ()
    """A thumbnail, if the request asked for it and there is a head."""

    def only_head(self) -> EmbeddedHead:
        """Raises `PhotoError` unless there is exactly one animal: it never guesses."""
        if len(self.heads) != 1:
            cause = Cause.SEVERAL_ANIMALS if self.heads else Cause.NO_ANIMAL
            shows = f"shows {len(self.heads)} animals" if self.heads else "shows no animal"
            advice = "give a box or key points for the one that is meant"
            raise PhotoError.of(self.request.name, cause, f"{shows}: {advice}")
        return self.heads[0]


def embed(
    identifier: Stage, heads: Sequence[AlignedHead], bundle: Bundle
) -> defaultdict[Photo, list[EmbeddedHead]]:
    """Each photo's heads, in the order given."""
    embedded: defaultdict[Photo, list[EmbeddedHead]] = defaultdict(list)
    if not heads:
        return embedded
    limits = bundle.manifest.thresholds
    frames, out = facing_forwards(identifier, [(h.photo, h.frames) for h in heads], bundle.facing)
    if "clarity" not in out:  # an imported network tells nothing of a photo's quality
        out["clarity"] = out["sharpness"] = np.ones((len(heads), 1), np.float32)
    rows = zip(unit(out["embedding"]), out["clarity"][:, 0], out["sharpness"][:, 0], strict=True)
    for head, from_head, (embedding, clarity, sharpness) in zip(heads, frames, rows, strict=True):
        is_decoy = bool((bundle.decoys @ embedding > limits.decoy_cosine).any())
        quality = _grade(head, sharpness, limits, is_decoy=is_decoy)
        embedded[head.photo].append(
            EmbeddedHead(from_head, head.score, embedding, float(clarity), quality)
        )
    return embedded


def _grade(head: AlignedHead, sharpness: float, limits: Thresholds, *, is_decoy: bool) -> Quality:
    pose = transform(head.frames[0], UNIT_POSE)
    if head.score < limits.head:  # only a box makes the chain report such a thing
        return Quality.DOUBTFUL
    if span(pose) < limits.min_span_px:
        return Quality.SMALL
    if not all(inside(pose, head.photo.file.size, -_EDGE_MARGIN * span(pose))):
        return Quality.CUT_OFF
    if sharpness < limits.min_sharpness:
        return Quality.BLURRED
    return Quality.DOUBTFUL if is_decoy or head.score < limits.sure else Quality.GOOD
