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
    """Changes to the identifier's recipe, for ready-made crops of any species and shape."""
    if size is None:
        aspect = float(
            np.median([np.divide(*PhotoFile.open(image).size) for image in images[:200]])
        )
        size = Size(
            *(
                32 * max(1, round((CROP_PIXELS * ratio) ** 0.5 / 32))
                for ratio in (aspect, 1 / aspect)
            )
        )
    half_height = 0.625 * size[1] / size[0]
    window = Window(-0.625, -half_height, 0.625, half_height)
    return {
        "size": size,
        "window": window,
        "anatomy": Anatomy(keypoints=("right", "left"), passport=window, head=window),
    }
