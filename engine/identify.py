"""The identify chain of Bogucki et al. (2019): locate, crop, align, identify."""

from collections.abc import Mapping
from dataclasses import dataclass

from callosity.engine.answers import Quality
from callosity.engine.bundle import Bundle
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
from callosity.engine.heads import HeadFinder
from callosity.engine.manifest import Role
from callosity.engine.ranking import Vector, unit
from callosity.engine.request import Request
from callosity.engine.stage import Photo, Stage


@dataclass(frozen=True, eq=False)
class Sighting:
    """An animal in a photo, not yet compared with a catalog."""

    from_head: Matrix
    """From the head frame to the photo."""
    score: float
    embedding: Vector
    clarity: float
    """How much of the embedding lies in the directions that tell individuals apart; 1 is usual."""
    quality: Quality

    @property
    def pose(self) -> Pose:
        return transform(self.from_head, UNIT_POSE)


class IdentifyChain:
    def __init__(self, bundle: Bundle, stages: Mapping[Role, Stage]) -> None:
        self.manifest = manifest = bundle.manifest
        self.decoys = bundle.decoys()
        self.identifier = stages["identifier"]
        self.finder = None
        if "locator" in stages:
            window = manifest.networks["keypoints"].window
            self.finder = HeadFinder(
                stages["locator"], stages["keypoints"], window, manifest.thresholds
            )

    def __call__(self, requests: Mapping[Photo, Request]) -> dict[Photo, list[Sighting]]:
        """The animals in each photo, best first."""
        heads = self._heads(requests)
        sightings: dict[Photo, list[Sighting]] = {photo: [] for photo in requests}
        if not heads:
            return sightings
        passport = self.manifest.networks["identifier"].window.from_crop(self.identifier.size)
        out = self.identifier([(photo, from_head @ passport) for photo, from_head, _ in heads])
        for (photo, from_head, score), embedding, clarity, sharpness in zip(
            heads, unit(out["embedding"]), out["clarity"][:, 0], out["sharpness"][:, 0], strict=True
        ):
            quality = self._grade(
                transform(from_head, UNIT_POSE), photo.file.size, score, embedding, sharpness
            )
            sightings[photo].append(Sighting(from_head, score, embedding, float(clarity), quality))
        return sightings

    def _heads(self, requests: Mapping[Photo, Request]) -> list[tuple[Photo, Matrix, float]]:
        """Each head's frame and score: as the request gives it, or as the networks find it."""
        heads, boxes = [], {}
        for photo, request in requests.items():
            if request.passport:
                window = (
                    self.manifest.anatomy.passport if request.passport is True else request.passport
                )
                heads.append((photo, invert(window.from_crop(photo.file.size)), 1.0))
            elif (pose := request.pose) is not None:
                heads.append((photo, head_frame(pose), 1.0))
            else:
                boxes[photo] = request.box
        if self.finder is not None:
            for (photo, box), found in zip(boxes.items(), self.finder(list(boxes)), strict=True):
                meant = found if box is None else [self.finder.in_box(photo, box, found)]
                heads += [(photo, head_frame(head.pose), head.score) for head in meant]
        return heads

    def check(self, request: Request) -> None:
        if self.finder is None and not request.passport and request.keypoints is None:
            raise request.refusal(
                f"the bundle {self.manifest.name} has no locator, so it only takes passports"
            )

    def _grade(
        self, pose: Pose, photo: Size, score: float, embedding: Vector, sharpness: float
    ) -> Quality:
        limits = self.manifest.thresholds
        if score < limits.head:  # only a box makes the chain report such a thing
            return Quality.DOUBTFUL
        if span(pose) < limits.min_span_px:
            return Quality.SMALL
        # Where a head runs off the photo, its key point is found near the edge.
        if not all(inside(pose, photo, -0.1 * span(pose))):
            return Quality.CUT_OFF
        if sharpness < limits.min_sharpness:
            return Quality.BLURRED
        is_decoy = (self.decoys @ embedding > limits.decoy_cosine).any()
        return Quality.DOUBTFUL if is_decoy or score < limits.sure else Quality.GOOD
