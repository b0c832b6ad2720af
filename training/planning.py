"""Makes a network's recipe from the defaults, what it starts from, and what the user asks for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from callosity.engine.bundles.manifest import Anatomy, Role
from callosity.engine.geometry import Size, Window
from callosity.engine.images.reading import PhotoFile
from callosity.training.recipe import ARCHITECTURES, RECOGNISER, Recipe, recipe_of
from callosity.training.start import Start

FINE_TUNING = {"steps": 1000, "learning_rate": 5e-4}
_NOT_INHERITED = ("validation", "batch", "length")
CROP_PIXELS = 160 * 112  # about what the identifier's input has, whatever a species' shape
_LONG = 1.5  # crops that are so many times longer than wide show an animal from end to end
_LOOKED_AT = 0.7  # of such a crop's width: a body tapers, so its sides are mostly background
CROPS: dict[str, Any] = {
    "pooling": "whole",
    "marks": True,
    "rostrum": False,
    "mirror": True,
    "learning_rate": 2.5e-3,
    "drop_path": 0.05,
}
"""How the identifier's defaults differ for crops that no key points have aligned."""


def plan(
    role: Role, changes: Mapping[str, Any], start: Start | None = None, *, recogniser: bool = False
) -> Recipe:
    """The default recipe, or `start`'s made gentler, with the changes that are not None."""
    given = {name: value for name, value in changes.items() if value is not None}
    base = dict(recipe_of(role, RECOGNISER if recogniser else {}))
    if role == "segmenter":
        base |= ARCHITECTURES.get(given.get("architecture", base["architecture"]), {})
    if start is not None:
        own = {name: base[name] for name in _NOT_INHERITED if name in base}
        base = dict(start.recipe) | FINE_TUNING | own
    return recipe_of(role, base | given)


def for_whole_crops(images: Sequence[Path], size: Sequence[float] | None) -> dict[str, Any]:
    """The shape of the identifier's input and windows, for ready-made crops of any species."""
    sides = np.array([PhotoFile.open(image).size for image in images[:: 1 + len(images) // 200]])
    length = float(np.median(sides.max(axis=1) / sides.min(axis=1)))
    is_long = length >= _LONG
    aspect = length if is_long else float(np.median(sides[:, 0] / sides[:, 1]))
    anatomy, share = crop_anatomy(aspect), _LOOKED_AT if is_long else 1
    passport = anatomy.passport
    if size is None:
        ratios = aspect / share, share / aspect
        size = Size(*(16 * max(2, round((CROP_PIXELS * ratio) ** 0.5 / 16)) for ratio in ratios))
    elif is_long:
        size = sorted(size, reverse=True)
    return {
        "size": size,
        "window": passport._replace(top=share * passport.top, bottom=share * passport.bottom),
        "anatomy": anatomy,
        "either_way": is_long,
    }


def crop_anatomy(aspect: float) -> Anatomy:
    """For crops that are so many times wider than high, with two made-up key points on them."""
    window = Window(-0.625, -0.625 / aspect, 0.625, 0.625 / aspect)
    return Anatomy(keypoints=("right", "left"), passport=window, head=window)
