"""Aligns each head as a passport, and turns that into a vector with a grade."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from callosity.engine.answers import Quality
from callosity.engine.arrays import Vector, unit
from callosity.engine.bundles.manifest import Anatomy, Thresholds
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import (
    UNIT_POSE,
    Matrix,
    Pose,
    Size,
    head_frame,
    inside,
    invert,
    span,
    transform,
)
from callosity.engine.identify.chips import ChipFile
from callosity.engine.identify.crops import Crop
from callosity.engine.identify.heads import Head
from callosity.engine.request import Request
from callosity.engine.runtime.stage import Photo, Stage

_EDGE_MARGIN = 0.1  # in d: where a head runs off the photo, its key point is found near the edge


@dataclass(frozen=True, eq=False)
class AlignedHead:
    """A head whose passport can be cut."""

    photo: Photo
    from_head: Matrix
    """From the head frame to the photo. It stretches where the photo is a squashed passport."""
    score: float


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


def align(
    requests: Mapping[Photo, Request], found: Iterable[Head], anatomy: Anatomy
) -> list[AlignedHead]:
    """The heads that the networks found, and those that requests give, which count as certain."""
    heads = [AlignedHead(head.photo, head_frame(head.pose), head.score) for head in found]
    for photo, request in requests.items():
        if isinstance(photo.file, ChipFile):
            heads.append(AlignedHead(photo, photo.file.from_head, 1.0))
        elif window := request.passport_window(anatomy.passport):
            heads.append(AlignedHead(photo, invert(window.from_crop(photo.file.size)), 1.0))
        elif (pose := request.pose) is not None:
            heads.append(AlignedHead(photo, head_frame(pose), 1.0))
    return heads


def embed(
    identifier: Stage, heads: Sequence[AlignedHead], thresholds: Thresholds, decoys: Vector
) -> defaultdict[Photo, list[EmbeddedHead]]:
    """Each photo's heads, in the order given. `decoys` is (count, length)."""
    embedded: defaultdict[Photo, list[EmbeddedHead]] = defaultdict(list)
    if not heads:
        return embedded
    to_head = identifier.window.from_crop(identifier.size)
    out = identifier([(head.photo, head.from_head @ to_head) for head in heads])
    if "clarity" not in out:  # an imported network tells nothing of a photo's quality
        out["clarity"] = out["sharpness"] = np.ones((len(heads), 1), np.float32)
    for head, embedding, clarity, sharpness in zip(
        heads, unit(out["embedding"]), out["clarity"][:, 0], out["sharpness"][:, 0], strict=True
    ):
        is_decoy = bool((decoys @ embedding > thresholds.decoy_cosine).any())
        quality = _grade(head, sharpness, thresholds, is_decoy=is_decoy)
        embedded[head.photo].append(
            EmbeddedHead(head.from_head, head.score, embedding, float(clarity), quality)
        )
    return embedded


def _grade(head: AlignedHead, sharpness: float, limits: Thresholds, *, is_decoy: bool) -> Quality:
    pose = transform(head.from_head, UNIT_POSE)
    if head.score < limits.head:  # only a box makes the chain report such a thing
        return Quality.DOUBTFUL
    if span(pose) < limits.min_span_px:
        return Quality.SMALL
    if not all(inside(pose, head.photo.file.size, -_EDGE_MARGIN * span(pose))):
        return Quality.CUT_OFF
    if sharpness < limits.min_sharpness:
        return Quality.BLURRED
    return Quality.DOUBTFUL if is_decoy or head.score < limits.sure else Quality.GOOD
