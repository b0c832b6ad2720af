"""The key-point network's step: it places each candidate's points, and refuses what is no head."""

import math
from collections.abc import Sequence

import numpy as np

from callosity.engine.arrays import sigmoid
from callosity.engine.bundles.manifest import Thresholds
from callosity.engine.geometry import (
    UNIT_POSE,
    Matrix,
    affine,
    head_frame,
    inside,
    keypoint_error,
    similarity,
    span,
    transform,
    transform_each,
)
from callosity.engine.identify.heads import Head, distinct
from callosity.engine.runtime.stage import Photo, Stage

# The first pass sees a head that may be badly aligned, so it is let through on far less than a
# head needs: the threshold to this power, which makes 0.18 of 0.65.
_FIRST_PASS_POWER = 4
# The locator sees a head's surroundings but little detail, so its score counts only as this root.
_LOCATOR_WEIGHT = 0.25
_PLAIN_LOOK = similarity()
_OTHER_LOOK = affine(1.12, 0, -0.03, 0, -1.12, 0)  # mirrored, a little wider and further back
_SETTLED, _MOST_PASSES = 0.05, 2  # in d: about the key points' usual error
_BOX_SPANS = (0.45, 0.7)  # d as a share of a box's longer side: for a loose box and a tight one
_BOX_HEADINGS = 8  # the network corrects a heading that is off by half of the gap between these


def place_keypoints(keypoints: Stage, candidates: Sequence[Head], limits: Thresholds) -> list[Head]:
    """The candidates that are heads, with exact key points.

    Most candidates are foam, so the first pass makes do with the pixels that are decoded already.
    The second starts from the first one's key points, so it sees an aligned head.
    """
    # The fainter ones could not reach the threshold, however sure this network were of them.
    candidates = [each for each in candidates if each.score**_LOCATOR_WEIGHT >= limits.head]
    first = refine(keypoints, candidates, coarse=True)
    hopeful = [i for i, head in enumerate(first) if head.score >= limits.head**_FIRST_PASS_POWER]
    second = _settled(keypoints, [first[i] for i in hopeful])
    heads = [
        Head(head.photo, head.pose, head.score * candidates[i].score ** _LOCATOR_WEIGHT)
        for i, head in zip(hopeful, second, strict=True)
    ]
    return [h for h in heads if h.score >= limits.head and any(inside(h.pose, h.photo.file.size))]


def _settled(keypoints: Stage, heads: Sequence[Head]) -> list[Head]:
    """A blowhead can have two likely places, and one look at it tips either way with the noise.

    So each head gets the mean of two looks, and two more if that still moved it.
    """
    heads, moving = list(heads), list(range(len(heads)))
    for _ in range(_MOST_PASSES):
        own = [heads[i] for i in moving]
        # The wider look comes first, so that its pixels serve both.
        seen = refine(keypoints, own, looks=(_OTHER_LOOK, _PLAIN_LOOK))
        for i, two, one in zip(moving, seen[::2], seen[1::2], strict=True):
            heads[i] = Head(one.photo, (one.pose + two.pose) / 2, one.score)
        moving = [
            i
            for i, before in zip(moving, own, strict=True)
            if heads[i].score > 0.5 and keypoint_error(heads[i].pose, before.pose) > _SETTLED
        ]
    return heads


def head_in_box(
    keypoints: Stage, photo: Photo, box: Sequence[float], found: Sequence[Head]
) -> Head:
    """The head that a box points out: a found one, or else the best fit at any heading."""
    sides = np.array(box[2:])
    centre = box[:2] + sides / 2
    if held := [h for h in found if (np.abs(h.pose.mean(axis=0) - centre) <= sides / 2).all()]:
        return min(held, key=lambda head: math.dist(head.pose.mean(axis=0), centre))
    guesses = [
        Head(photo, transform(similarity(share * sides.max(), turn, *centre), UNIT_POSE), 0)
        for share in _BOX_SPANS
        for turn in np.linspace(0, math.tau, _BOX_HEADINGS, endpoint=False)
    ]
    for _ in range(2):
        guesses = distinct(refine(keypoints, guesses), 1)
    return guesses[0]


def refine(
    keypoints: Stage,
    heads: Sequence[Head],
    *,
    coarse: bool = False,
    looks: Sequence[Matrix] = (_PLAIN_LOOK,),
) -> list[Head]:
    """The key-point network's own pose and score for each head, from a crop aligned with it.

    Each of the `looks` moves that crop within the head frame, and gives a result of its own.
    """
    if not heads:
        return []
    to_head = keypoints.window.from_crop(keypoints.size)
    frames = np.array([head_frame(head.pose) for head in heads])
    views = (frames[:, None] @ np.array(looks) @ to_head).reshape(-1, 3, 3)
    photos = [head.photo for head in heads for _ in looks]
    out = keypoints(list(zip(photos, views, strict=True)), coarse=coarse)
    points, logits = out["points"], out["logit"][:, 0].tolist()  # points (views, 2, 2) in the crop
    shortest_px = keypoints.size.width / 8  # points this close together say nothing of a head
    return [
        Head(photo, pose, sigmoid(logit) if span(own) > shortest_px else 0)
        for photo, pose, own, logit in zip(
            photos, transform_each(views, points), points, logits, strict=True
        )
    ]
