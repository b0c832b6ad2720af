"""Teaches the key-point network to correct a rough pose, and to reject what is no head."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from callosity.engine.arrays import Pixels
from callosity.engine.geometry import (
    UNIT_POSE,
    Matrix,
    head_frame,
    invert,
    keypoint_error,
    similarity,
    transform,
)
from callosity.engine.identify.heads import Head
from callosity.engine.identify.keypoints import refine
from callosity.engine.images.raster import Raster
from callosity.training.data.augment import jitter, log_uniform, pick
from callosity.training.data.pasting import draw_clutter
from callosity.training.data.scenes import SceneComposer
from callosity.training.data.tensor_augment import relit_crops
from callosity.training.data.training_set import Cutout, TrainingSet
from callosity.training.models.identify import KeypointNetwork
from callosity.training.models.layers import Tensors
from callosity.training.recipe import KeypointRecipe
from callosity.training.task import Example, Findings, Task

DECOY_SHARE = 0.4
_WHOLE_WHALE_SHARE = 0.12  # of the decoys
# The first pass sees a small head in the first decode, at down to a quarter of the input's detail.
_COARSE_SHARE, _COARSEST = 0.2, 4.5
_SEARCHED_PER_STEP = 8  # spots tried as decoys, for each step that fine-tuning will take
_FOOLED_SCORE = 0.05  # far below a head's, so that near errors count as hard negatives too


class KeypointTask(Task):
    network: KeypointNetwork

    def __init__(self, recipe: KeypointRecipe, training_set: TrainingSet) -> None:
        self.recipe = recipe
        self.window = recipe.window
        self.network = KeypointNetwork(recipe)
        training, self.held = training_set.set_aside(recipe.validation)
        self.composer = SceneComposer(training, recipe.anatomy)

    def adapt(self) -> None:
        """Gather the spots that the network takes for heads, aligned as it would align them."""
        rng, stage = np.random.default_rng(self.recipe.seed), self.stage()
        decoys = self.composer.decoys
        for _ in range(self.recipe.steps * _SEARCHED_PER_STEP // 64):
            spots = [decoys.spot(rng) for _ in range(64)]
            heads = [Head(frame.photo, transform(place, UNIT_POSE), 1) for frame, place in spots]
            frames = {head.photo: frame for head, (frame, _) in zip(heads, spots, strict=True)}
            for _ in range(2):
                heads = [head for head in refine(stage, heads) if head.score > _FOOLED_SCORE]
            for head in heads:
                decoys.add_hard(frames[head.photo], head.pose)

    def example(self, rng: Generator) -> Example:
        size = self.recipe.size
        to_head = rough_pose(rng) @ self.window.from_crop(size)
        is_head = rng.random() >= DECOY_SHARE
        crop = self._head(rng, to_head) if is_head else self._decoy(rng, to_head)
        if rng.random() < 0.15:  # a head at the photo's edge
            cut = int(rng.integers(1, size.width // 5))
            crop = Raster(crop[:, cut:-cut]).warp(similarity(1, 0, -cut, 0), size)
        if rng.random() < _COARSE_SHARE:
            crop = _coarsened(crop, log_uniform(rng, 1.5, _COARSEST))
        return {
            "crop": crop,
            "points": transform(invert(to_head), UNIT_POSE).astype(np.float32),
            "is_head": np.array(is_head, np.float32),
        }

    def _head(self, rng: Generator, to_head: Matrix) -> Pixels:
        composer = self.composer
        if not composer.passports or (composer.frames and rng.random() < 0.08):
            real = composer.real_head(rng)
            return real.crop(to_head, self.recipe.size)
        canvas = self._surroundings(rng, to_head)
        composer.paste_head(rng, canvas, composer.passport(rng), invert(to_head))
        return canvas

    def _decoy(self, rng: Generator, to_head: Matrix) -> Pixels:
        composer, kind = self.composer, rng.random()
        if kind < 0.1:  # a part of a head, which a close-up offers as a head of its own
            head = composer.passport(rng) if composer.passports else composer.real_head(rng)
            part = similarity(
                rng.uniform(0.15, 0.4),
                rng.normal(0, 0.5),
                rng.uniform(-0.5, 0.5),
                rng.normal(0, 0.08),
            )
            return head.crop(part @ to_head, self.recipe.size)
        is_whale = composer.frames and rng.random() < _WHOLE_WHALE_SHARE
        decoy = self._whole_whale(rng) if is_whale else composer.decoys.draw(rng)
        if composer.passports and kind < 0.55:
            canvas = self._surroundings(rng, to_head, with_body=False)
            composer.paste_head(rng, canvas, decoy, invert(to_head))
        else:
            canvas = decoy.crop(to_head, self.recipe.size)
        if kind > 0.88:
            for _ in range(rng.integers(8)):
                draw_clutter(
                    rng, canvas, invert(to_head) @ jitter(rng, 0.4, 2, 0.6) @ similarity(0.3)
                )
            draw_clutter(rng, canvas, invert(to_head) @ similarity(0.7))
        return canvas

    def _whole_whale(self, rng: Generator) -> Cutout:
        """From afar, a dark body with white foam on it looks much like a head with callosities."""
        head = self.composer.real_head(rng)
        turn = pick(rng, (0, math.pi, rng.uniform(0, math.tau)))
        far = similarity(log_uniform(rng, 2.6, 10), turn, rng.uniform(-2.5, -0.5), 0)
        return Cutout(head.pixels, head.from_head @ far)

    def _surroundings(self, rng: Generator, to_head: Matrix, *, with_body: bool = True) -> Pixels:
        """What a paste lands on: a real head's surroundings, foam or water."""
        composer, kind = self.composer, rng.random()
        if composer.empty and kind > 0.7:
            return composer.background(rng, self.recipe.size, log_uniform(rng, 1.5, 6))
        under = (
            composer.real_head(rng)
            if with_body and composer.frames and kind < 0.25
            else composer.decoys.draw(rng)
        )
        return under.crop(to_head, self.recipe.size)

    def loss(self, batch: Tensors) -> Tensor:
        heat, votes, logit = self.network.votes(relit_crops(batch["crop"], blur_px=1.5))
        points, is_head = batch["points"], batch["is_head"]
        nearness = (-((self.network.cells - points[..., None]) ** 2).sum(2) / (2 * 5.0**2)).softmax(
            2
        )
        spread = -(nearness * heat.log_softmax(2)).sum(2)
        vote_error = (nearness * (votes - points[..., None]).abs().sum(2)).sum(2)
        final_error = (self.network.tally(heat, votes) - points).abs().sum(2)
        # Logarithms, so that the few passports with wrong key points do not dominate.
        placing = (0.5 * spread + (vote_error / 4).log1p() + (final_error / 4).log1p()).mean(1)
        presence = F.binary_cross_entropy_with_logits(logit[:, 0], is_head)
        return (placing * is_head).sum() / is_head.sum().clamp(min=1) + presence

    def finish(self) -> Findings:
        return Findings(self._validate(), {})

    def _validate(self) -> dict[str, float]:
        """Two passes over each head set aside, from 16 rough poses."""
        rng, stage = np.random.default_rng(0), self.stage()
        errors, scores = [], []
        for frame in self.held.frames:
            for pose in frame.poses:
                starts = [
                    transform(head_frame(pose) @ rough_pose(rng), UNIT_POSE) for _ in range(16)
                ]
                heads = [Head(frame.photo, start, 1) for start in starts]
                for head in refine(stage, refine(stage, heads)):
                    errors.append(keypoint_error(head.pose, pose))
                    scores.append(head.score)
        if not errors:
            return {}
        return {
            "median_miss_d": float(np.median(errors)),
            "within_0.2_d": float(np.mean(np.array(errors) < 0.2)),
            "confirmed": float(np.mean(np.array(scores) > 0.5)),
        }


def _coarsened(crop: Pixels, factor: float) -> Pixels:
    """As a crop looks when it is enlarged from a copy of the photo that has fewer pixels."""
    small = cv2.resize(crop, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(small, crop.shape[1::-1]), np.uint8)


def rough_pose(rng: Generator) -> Matrix:
    """An error like the locator's, or like a first pass's; at times it is back to front."""
    strength = pick(rng, (0.3, 0.3, 1.0, 1.0, 1.7))
    turn = math.pi * (strength >= 1 and rng.random() < 0.18)
    return jitter(rng, 0.09 * strength, 0.2 * strength, 0.13 * strength) @ similarity(1, turn)
