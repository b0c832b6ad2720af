"""Lays long crops flat and facing one way, however each of them was saved."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np

from callosity.engine.arrays import Vector, unit
from callosity.engine.geometry import TurnedBox
from callosity.engine.identify.crops import cut_box
from callosity.engine.images.reading import PhotoFile
from callosity.engine.runtime.cores import on_every_core
from callosity.training.data.training_set import Passport, TrainingSet
from callosity.training.evaluation.calibration import Mask

_THUMBNAIL = (32, 12)  # enough to show which end is the wider or the paler
# Two crops of one individual agree on its front half of the time where headings are random. Those
# of belugas, which are all turned one way but show now the head and now the back, do in about 75%.
_CONSISTENT = 0.62
_MOST_PAIRED = 12  # photos of one individual, so that none outweighs the rest
_RIDGE = 1e-3  # beside a sum of variances that is 1


def laid_flat(training_set: TrainingSet) -> TrainingSet:
    """Each passport with the box that shows it lying, and facing as most of the others do."""
    crops = [*training_set.passports, *training_set.unlabelled]
    if not crops:
        return training_set
    boxes, ends = zip(*on_every_core(_lying, crops), strict=True)
    is_upright = np.array([box.theta != 0 for box in boxes])
    is_usual = is_upright == (is_upright.mean() > 0.5)
    backwards = _backwards(np.array(ends), [crop.individual for crop in crops], is_usual)
    laid = [
        replace(crop, box=box._replace(theta=box.theta + math.pi) if turn else box)
        for crop, box, turn in zip(crops, boxes, backwards, strict=True)
    ]
    named = len(training_set.passports)
    return replace(training_set, passports=laid[:named], unlabelled=laid[named:])


def _lying(crop: Passport) -> tuple[TurnedBox, Vector]:
    """With how its right end differs from its left. Light from one side changes that little."""
    file = PhotoFile.open(crop.source)
    box = TurnedBox(0, 0, *file.size).lying()
    pixels = cut_box(file, box, 4 * _THUMBNAIL[0]).mean(axis=2, dtype=np.float32)
    small = cv2.resize(pixels, _THUMBNAIL, interpolation=cv2.INTER_AREA)
    small = small + small[::-1]
    return box, unit(np.asarray(small - small[:, ::-1], np.float32).ravel())


def _backwards(ends: Vector, names: Sequence[str], is_usual: Mask) -> Mask:
    """Crops that lie the usual way are taken as they are, unless their headings are random."""
    own = defaultdict(list)
    for name, vector in zip(np.array(names)[is_usual], ends[is_usual], strict=True):
        own[name].append(vector)
    own.pop("", None)
    pairs = (pair for vectors in own.values() for pair in combinations(vectors[:_MOST_PAIRED], 2))
    agree = [one @ other >= 0 for one, other in pairs]
    if not agree or np.mean(agree) >= _CONSISTENT:
        usual = ends[is_usual]
        spread = usual.T @ usual / len(usual) + _RIDGE * np.eye(usual.shape[1])
        is_backwards = ~is_usual & (ends @ np.linalg.solve(spread, usual.mean(axis=0)) < 0)
    else:
        is_backwards = ends @ np.linalg.eigh(ends.T @ ends)[1][:, -1] < 0
    return np.asarray(is_backwards)
