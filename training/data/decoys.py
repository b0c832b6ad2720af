"""Things that are no head, to be passed off as one: foam, backs, boats, other species."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from callosity.engine.geometry import (
    Matrix,
    Points,
    Pose,
    Size,
    crop_window,
    head_frame,
    similarity,
    span,
    transform,
)
from callosity.training.data.augment import log_uniform, maybe_mirror, pick
from callosity.training.data.training_set import Cutout, Frame, TrainingSet

type Place = tuple[Frame, Matrix]
"""A photo, and the matrix from a head frame to it."""

_OTHER_SHARE = 0.4  # of spots, from photos of other things. Most false alarms are still foam.
_HARD_SHARE = 0.5  # of decoys, once a network has been fooled by some
_HARD_ENOUGH = (
    300  # with fewer hard negatives than this they come less often, or would be memorised
)
_SPOT_MAP = Size(192, 128)


class Decoys:
    def __init__(self, training_set: TrainingSet) -> None:
        self.frames, self.empty = training_set.frames, training_set.empty
        self.others = training_set.others
        self._other_frames = set(chain(*self.others))
        self._hard: list[Place] = []
        # Calm water teaches little, so rough water is drawn more often.
        roughness = np.array([_spots(frame)[2] for frame in self.empty]) ** 0.7
        self._empty_shares = roughness / roughness.sum()

    def to_search(self, rng: Generator, most: int) -> Iterator[Frame]:
        """Photos with no head, to mine for hard negatives: at most so many of each kind."""
        for kind in (self.empty, *self.others):
            yield from (kind[index] for index in rng.permutation(len(kind))[:most])

    def add_hard(self, frame: Frame, pose: Pose) -> None:
        """Keep a place that a network took for a head, unless there is one."""
        centre = pose.mean(axis=0)
        if all(math.dist(centre, real.mean(axis=0)) > span(real) for real in frame.poses):
            self._hard.append((frame, head_frame(pose)))

    def draw(self, rng: Generator, other_share: float = _OTHER_SHARE) -> Cutout:
        is_hard = rng.random() < _HARD_SHARE * min(1, len(self._hard) / _HARD_ENOUGH)
        frame, place = pick(rng, self._hard) if is_hard else self.spot(rng, other_share)
        recoloured = frame in self._other_frames and rng.random() < 0.5
        return Cutout(frame.photo, place @ maybe_mirror(rng), _colours(rng) if recoloured else None)

    def spot(self, rng: Generator, other_share: float = _OTHER_SHARE) -> Place:
        """A striking place that is no head, at any size that a search could take it for one at."""
        if self.others and rng.random() < other_share:
            frame = pick(rng, pick(rng, self.others))
            longest = max(frame.photo.file.size)
            d = log_uniform(rng, min(longest / 8, 40), longest / 2)  # a swimmer, a whole turtle
        else:
            from_frames = self.frames and (not self.empty or rng.random() < 0.5)
            frame = pick(rng, self.frames) if from_frames else self.empty_frame(rng)
            typical = span(frame.poses[0]) if frame.poses else max(frame.photo.file.size) / 6
            d = typical * log_uniform(rng, 0.2, 1.3)
        spots, cumulative, _ = _spots(frame)
        x, y = spots[np.searchsorted(cumulative, rng.random())]
        return frame, similarity(d, rng.uniform(0, math.tau), x, y)

    def empty_frame(self, rng: Generator) -> Frame:
        return self.empty[rng.choice(len(self.empty), p=self._empty_shares)]


def _colours(rng: Generator) -> Matrix:
    """Few photos stand for all other things. Turned negative, a beluga is a dark dolphin."""
    mixed = np.eye(3)[rng.permutation(3)] * rng.uniform(0.6, 1.1, (3, 1))
    if rng.random() < 0.5:
        return np.asarray(np.c_[-mixed, 255 * mixed.sum(axis=1)])
    return np.asarray(np.c_[mixed, rng.uniform(0, 40, 3)])


@lru_cache(maxsize=20_000)
def _spots(frame: Frame) -> tuple[Points, NDArray[np.float64], float]:
    """Points away from any head, their cumulative shares by contrast, and the mean contrast."""
    view = crop_window(frame.photo.file.size).from_crop(_SPOT_MAP)
    grey = frame.photo.warp(view, _SPOT_MAP).mean(axis=2, dtype=np.float32)
    detail = np.abs(grey - cv2.GaussianBlur(grey, (0, 0), 6))
    contrast = cv2.GaussianBlur(detail, (0, 0), 1.5)[2::4, 2::4].ravel().astype(np.float64) + 0.1
    points = transform(view, np.indices(grey.shape)[::-1, 2::4, 2::4].reshape(2, -1).T)
    weights = contrast**3
    for pose in frame.poses:
        weights[np.linalg.norm(points - pose.mean(axis=0), axis=1) < 1.1 * span(pose)] = 1e-12
    return points, weights.cumsum() / weights.sum(), float(contrast.mean())
