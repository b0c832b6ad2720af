"""Checks that a head is where a caller says, before a catalog keeps it under a name."""

from collections.abc import Mapping

from callosity.engine.answers import Quality
from callosity.engine.arrays import sigmoid
from callosity.engine.bundles.manifest import Manifest, Role
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import UNIT_POSE, Matrix, Pose, head_frame, keypoint_error, transform
from callosity.engine.identify.crops import MAX_PASSPORT_PX
from callosity.engine.identify.embedding import EmbeddedHead
from callosity.engine.request import Request
from callosity.engine.runtime.stage import Photo, Stage

# Far below what the search asks of a head: a person has seen one here, perhaps under spray.
_LEAST_SCORE = 0.02
_SURE_SCORE = 0.9  # only from here on are the network's key points trusted over a person's
_MOST_ERROR = 0.4  # in d. Two people's points differ by about a tenth of this.
_ADVICE = "Was that marked on a resized copy, or before the photo was turned upright?"


def check_head(
    stages: Mapping[Role, Stage],
    photo: Photo,
    request: Request,
    head: EmbeddedHead,
    manifest: Manifest,
) -> PhotoError | None:
    """Why the head that a request gives cannot be one, if it cannot."""
    if "keypoints" not in stages:  # all that such a bundle can tell is the likeness of a decoy
        return _no_head(request, "of this species") if head.quality is Quality.DOUBTFUL else None
    if request.needs_search:
        is_head = head.score >= manifest.thresholds.head
        return None if is_head else _no_head(request, "in that box")
    score, pose = _second_opinion(stages["keypoints"], photo, head.from_head)
    if request.passport:
        is_frame_sized = max(photo.file.size) > MAX_PASSPORT_PX
        least = _SURE_SCORE if is_frame_sized else _LEAST_SCORE
        return None if score >= least else _no_head(request, "as a passport does")
    if score < _LEAST_SCORE:
        return _no_head(request, "at those key points")
    if score < _SURE_SCORE or (error := keypoint_error(pose, UNIT_POSE)) <= _MOST_ERROR:
        return None
    if keypoint_error(pose[::-1], UNIT_POSE) <= _MOST_ERROR:
        front, back = manifest.anatomy.keypoints
        return request.refusal(f"the key points are swapped: {front} is where {back} should be")
    return request.refusal(f"the key points lie {error:.1f} d from those of the head. {_ADVICE}")


def _no_head(request: Request, where: str) -> PhotoError:
    advice = "" if request.passport else f". {_ADVICE}"
    return PhotoError.of(request.name, Cause.NO_ANIMAL, f"shows no head {where}{advice}")


def _second_opinion(keypoints: Stage, photo: Photo, from_head: Matrix) -> tuple[float, Pose]:
    """The key-point network's best score in two passes, and its pose in the given head frame."""
    pose, score = UNIT_POSE, 0.0
    for _ in range(2):
        to_given = head_frame(pose) @ keypoints.window.from_crop(keypoints.size)
        out = keypoints([(photo, from_head @ to_given)])
        pose, score = transform(to_given, out["points"][0]), max(score, sigmoid(out["logit"][0, 0]))
    return score, pose
