"""Fits the score by which a bundle tells which way an animal faces."""

import math
from collections.abc import Iterator

import numpy as np

from callosity.engine.arrays import Vector, unit
from callosity.engine.backends.choice import load_bundle
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.geometry import Matrix, Size, Window, head_frame, similarity
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.runtime.cores import on_every_core
from callosity.training.data.augment import jitter
from callosity.training.data.training_set import Cutout, TrainingSet

_EXAMPLES = 1500  # each way round: a few for each number of an embedding
_RIDGE = 1.0  # towards no score, as embeddings have many directions that few examples reach


def fit_facing(bundle: Bundle, training_set: TrainingSet, boxed: Window) -> Vector:
    """See `engine/identify/facing.py`. A box shows the window `boxed`, and turns about its middle.

    The examples are a little out of place, as boxes are.
    """
    identifier = IdentifyChain(load_bundle(bundle, "onnxruntime", "cpu")).stages["identifier"]
    rng, to_head = np.random.default_rng(0), identifier.window.from_crop(identifier.size)
    middle = boxed.from_crop(Size(1, 1))[:2, 2]
    half_turn = similarity(1, math.pi, *(2 * middle))
    cutouts = list(_cutouts(training_set, rng))
    count = min(_EXAMPLES, 20 * len(cutouts))
    examples = [(cutouts[i % len(cutouts)], jitter(rng, 0.03, 0.04, 0.06)) for i in range(count)]

    def both_ways(example: tuple[Cutout, Matrix]) -> Vector:
        cutout, error = example
        views = error @ to_head, error @ half_turn @ to_head
        crops = np.stack([cutout.crop(view, identifier.size) for view in views])
        return unit(identifier.network(crops)["embedding"])

    vectors = np.concatenate(on_every_core(both_ways, examples))
    inputs = np.c_[vectors, np.ones(len(vectors))]
    damped = inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1])
    return np.linalg.solve(damped, inputs.T @ np.tile([1, -1], count)).astype(np.float32)


def _cutouts(training_set: TrainingSet, rng: np.random.Generator) -> Iterator[Cutout]:
    for index in rng.permutation(len(training_set.passports))[:_EXAMPLES]:
        yield training_set.passports[index].cutout()
    for frame in () if training_set.passports else training_set.frames[:100]:
        yield from (Cutout(frame.photo, head_frame(pose)) for pose in frame.poses)
