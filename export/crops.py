"""Real crops, cut as the engine cuts them, to calibrate and check an exported network on."""

import math

import numpy as np

from callosity.engine import search
from callosity.engine.errors import UsageError
from callosity.engine.geometry import crop_window, head_frame, similarity
from callosity.engine.heat import working_size
from callosity.engine.reading import Pixels
from callosity.training.augment import log_uniform, pick
from callosity.training.keypoints import rough_pose
from callosity.training.material import Cutout, Material, working_photo
from callosity.training.recipe import Recipe
from callosity.training.scenes import centred


def real_crops(recipe: Recipe, material: Material, count: int) -> Pixels:
    cut = {"locator": _scene, "segmenter": _tile}.get(recipe.role, _head)
    others = {_tile: material.masked, _head: material.passports}.get(cut)
    if not material.frames and not others:
        option = "--photos or --frames" if cut is _tile else "--frames"
        raise UsageError(
            f"checking the {recipe.role} network needs photos of animals: give {option}"
        )
    rng = np.random.default_rng(recipe.seed)
    return np.stack([cut(rng, recipe, material) for _ in range(count)])


def _scene(rng: np.random.Generator, recipe: Recipe, material: Material) -> Pixels:
    """A frame at any heading and about its usual scale, or at times a photo of no animal."""
    frame = pick(rng, material.empty if material.empty and rng.random() < 0.2 else material.frames)
    size = frame.photo.file.size
    step = search.fitting_step(size, recipe.size) * log_uniform(rng, 0.7, 1.2)
    view = similarity(step, rng.uniform(0, math.tau), size.width / 2, size.height / 2) @ centred(
        recipe.size
    )
    return frame.photo.warp(view, recipe.size)


def _tile(rng: np.random.Generator, recipe: Recipe, material: Material) -> Pixels:
    """Either end of a photo at its working size."""
    image = (
        pick(rng, material.masked).image if material.masked else pick(rng, material.frames).image
    )
    photo = working_photo(image, recipe.size)
    size = working_size(photo.file.size, recipe.size)
    corner = np.subtract(size, recipe.size) * rng.integers(2)
    view = crop_window(photo.file.size).from_crop(size) @ similarity(1, 0, *corner)
    return photo.warp(view, recipe.size)


def _head(rng: np.random.Generator, recipe: Recipe, material: Material) -> Pixels:
    rough = recipe.role == "keypoints"
    frame_share = (
        0.5 if rough else len(material.frames) / (len(material.frames) + len(material.passports))
    )
    if material.frames and (not material.passports or rng.random() < frame_share):
        frame = pick(rng, material.frames)
        cutout = Cutout(frame.photo, head_frame(pick(rng, frame.poses)))
    else:
        cutout = pick(rng, material.passports).cutout()
    error = rough_pose(rng) if rough else np.eye(3)
    return cutout.crop(error @ recipe.window.from_crop(recipe.size), recipe.size)
