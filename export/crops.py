"""Real crops, cut as the engine cuts them, to calibrate and check an exported network on."""

import math

import numpy as np

from callosity.engine.arrays import Pixels
from callosity.engine.errors import UsageError
from callosity.engine.geometry import centred, crop_window, head_frame, similarity
from callosity.engine.identify import tiles
from callosity.engine.segment.heat import working_size
from callosity.training.data.augment import log_uniform, pick
from callosity.training.data.training_set import Cutout, TrainingSet, working_photo
from callosity.training.recipe import Recipe
from callosity.training.tasks.keypoints import rough_pose


def real_crops(recipe: Recipe, training_set: TrainingSet, count: int) -> Pixels:
    cut = {"locator": _scene, "segmenter": _tile}.get(recipe.role, _head)
    others = {_tile: training_set.masked, _head: training_set.passports}.get(cut)
    if not training_set.frames and not others:
        option = "--photos or --frames" if cut is _tile else "--frames"
        raise UsageError(
            f"checking the {recipe.role} network needs photos of animals: give {option}"
        )
    rng = np.random.default_rng(recipe.seed)
    return np.stack([cut(rng, recipe, training_set) for _ in range(count)])


def _scene(rng: np.random.Generator, recipe: Recipe, training_set: TrainingSet) -> Pixels:
    """A frame at any heading and about its usual scale, or at times a photo of no animal."""
    frame = pick(
        rng,
        training_set.empty if training_set.empty and rng.random() < 0.2 else training_set.frames,
    )
    size = frame.photo.file.size
    step = tiles.fitting_step(size, recipe.size) * log_uniform(rng, 0.7, 1.2)
    view = similarity(step, rng.uniform(0, math.tau), size.width / 2, size.height / 2) @ centred(
        recipe.size
    )
    return frame.photo.warp(view, recipe.size)


def _tile(rng: np.random.Generator, recipe: Recipe, training_set: TrainingSet) -> Pixels:
    """Either end of a photo at its working size."""
    image = (
        pick(rng, training_set.masked).image
        if training_set.masked
        else pick(rng, training_set.frames).image
    )
    photo = working_photo(image, recipe.size)
    size = working_size(photo.file.size, recipe.size)
    corner = np.subtract(size, recipe.size) * rng.integers(2)
    view = crop_window(photo.file.size).from_crop(size) @ similarity(1, 0, *corner)
    return photo.warp(view, recipe.size)


def _head(rng: np.random.Generator, recipe: Recipe, training_set: TrainingSet) -> Pixels:
    rough = recipe.role == "keypoints"
    frame_share = (
        0.5
        if rough
        else len(training_set.frames) / (len(training_set.frames) + len(training_set.passports))
    )
    if training_set.frames and (not training_set.passports or rng.random() < frame_share):
        frame = pick(rng, training_set.frames)
        cutout = Cutout(frame.photo, head_frame(pick(rng, frame.poses)))
    else:
        cutout = pick(rng, training_set.passports).cutout()
    error = rough_pose(rng) if rough else np.eye(3)
    return cutout.crop(error @ recipe.window.from_crop(recipe.size), recipe.size)
