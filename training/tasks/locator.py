"""Teaches the locator to find heads at any heading in a reduced photo."""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from callosity.engine.bundles.manifest import Thresholds
from callosity.engine.geometry import (
    Pose,
    Size,
    span,
)
from callosity.engine.identify import tiles
from callosity.engine.identify.heads import Head
from callosity.engine.identify.locating import LOCATOR_STRIDE, locate
from callosity.training.data.augment import log_uniform, pick
from callosity.training.data.scenes import SceneComposer
from callosity.training.data.tensor_augment import relit_crops
from callosity.training.data.training_set import Frame, TrainingSet
from callosity.training.models.identify import Locator
from callosity.training.models.layers import Tensors
from callosity.training.recipe import LocatorRecipe
from callosity.training.task import Example, Findings, Task

CANVAS = Size(128, 128)  # the network is convolutional, so it learns faster from small scenes
# Ranges of d, each as likely. Calves and heads in large frames are the hardest.
_SPANS_PX = (
    (8.5, 16),
    (8.5, 16),
    (12, 42),
    (12, 42),
    (tiles.SMALLEST_SPAN_PX, tiles.LARGEST_SPAN_PX),
)
_STEPS_PER_SEARCHED = 20  # for each photo of a kind that is searched: mining stays a small part


class LocatorTask(Task):
    def __init__(self, recipe: LocatorRecipe, training_set: TrainingSet) -> None:
        self.recipe = recipe
        self.network = Locator(recipe)
        training, self.held = training_set.set_aside(recipe.validation)
        self.composer = SceneComposer(training, recipe.anatomy)

    def adapt(self) -> None:
        """Gather the places that it proposes in photos with no head, at two scales of each."""
        decoys, rng = self.composer.decoys, np.random.default_rng(self.recipe.seed)
        for frame in decoys.to_search(rng, self.recipe.steps // _STEPS_PER_SEARCHED):
            for zoom in (1, rng.uniform(0.35, 0.7)):
                for head in self._proposed(frame, zoom):
                    decoys.add_hard(frame, head.pose)

    def example(self, rng: Generator) -> Example:
        d = log_uniform(rng, *pick(rng, _SPANS_PX))
        canvas, poses = self.composer.scene(rng, CANVAS, d)
        return {"crop": canvas, **_targets(poses)}

    def loss(self, batch: Tensors) -> Tensor:
        out = self.network(relit_crops(batch["crop"], blur_px=1))
        logit, heat = out["logit"][:, 0], batch["heat"]
        score, centre = logit.sigmoid(), heat == 1
        # The focal loss of CenterNet: cells next to a centre are barely punished for firing.
        missed = -((1 - score) ** 2) * F.logsigmoid(logit)
        imagined = -((1 - heat) ** 4) * score**2 * F.logsigmoid(-logit)
        focal = torch.where(centre, missed, imagined).sum() / centre.sum().clamp(min=1)
        weight = heat * (heat > 0.3)
        errors = (out["pose"] - batch["pose"]).abs() * batch["pose_weight"]
        pose: Tensor = (errors.sum(1) * weight).sum() / weight.sum().clamp(min=1)
        return focal + 0.6 * pose

    def finish(self) -> Findings:
        return Findings(self._validate(), {})

    def _proposed(self, frame: Frame, zoom: float) -> list[Head]:
        """At `zoom` times the step that just fits the photo in a tile."""
        photo, stage = frame.photo, self.stage()
        step = zoom * tiles.fitting_step(photo.file.size, stage.size)
        views = tiles.tile_views(photo.file.size, stage.size, step)
        return locate(stage, [(photo, view) for view in views], Thresholds())

    def _validate(self) -> dict[str, float]:
        if not self.held.frames:
            return {}
        found: list[bool] = []
        strays = 0
        frames = [*self.held.frames, *self.held.empty]
        for frame in frames:
            heads = self._proposed(frame, 1)
            hits = [
                any(
                    math.dist(h.pose.mean(axis=0), pose.mean(axis=0)) < 0.3 * span(pose)
                    for h in heads
                )
                for pose in frame.poses
            ]
            found += hits
            strays += len(heads) - sum(hits)
        return {
            "heads_proposed": float(np.mean(found)),
            "other_candidates_per_photo": strays / len(frames),
        }


def _targets(poses: list[Pose]) -> Example:
    """A Gaussian at each head's centre, and under it the values that `cell_poses` decodes."""
    rows, columns = np.indices((CANVAS.height // LOCATOR_STRIDE, CANVAS.width // LOCATOR_STRIDE))
    heat = np.zeros(rows.shape, np.float32)
    values, weights = np.zeros((7, *rows.shape), np.float32), np.ones((7, *rows.shape), np.float32)
    for pose in poses:
        cells = span(pose) / LOCATOR_STRIDE
        x, y = pose.mean(axis=0) / LOCATOR_STRIDE
        angle = math.atan2(*(pose[0] - pose[1])[::-1])
        bump = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * max(0.6, 0.22 * cells) ** 2))
        bump[(columns == round(x)) & (rows == round(y))] = 1
        own = bump > heat
        heat[own] = bump[own]
        constant = [math.log(cells), *(f(k * angle) for k in (1, 2) for f in (math.cos, math.sin))]
        values[:2, own] = (x - columns)[own], (y - rows)[own]
        values[2:, own] = np.array(constant)[:, None]
        weights[:, own] = np.array([3 / cells, 3 / cells, 2, 0.5, 0.5, 1, 1])[:, None]
    return {"heat": heat, "pose": values, "pose_weight": weights}
