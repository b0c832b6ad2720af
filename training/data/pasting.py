"""Blends a cutout into a scene, or draws something in it."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from callosity.engine.arrays import Pixels
from callosity.engine.geometry import (
    Matrix,
    Size,
    Window,
    bounding_box,
    invert,
    similarity,
    transform,
)
from callosity.training.data.augment import pick
from callosity.training.data.training_set import Cutout

_MASK = Size(64, 32)  # masks are smooth, so they can be small


def paste(rng: Generator, canvas: Pixels, cutout: Cutout, place: Matrix, extent: Window) -> None:
    """Blend `extent` of a cutout into the canvas. `place` takes the head frame to the canvas."""
    box = bounding_box(transform(place, 1.15 * extent.corners()), Size(*canvas.shape[1::-1]))
    size = Size(box.width, box.height)
    to_head = invert(place) @ similarity(1, 0, box.x, box.y)
    patch = cutout.crop(to_head, size).astype(np.float32)
    to_mask = invert(extent.from_crop(_MASK)) @ similarity(1, rng.uniform(-0.12, 0.12)) @ to_head
    alpha = cv2.warpAffine(
        pick(rng, _masks()), to_mask[:2], size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    under = canvas[box.y : box.y + box.height, box.x : box.x + box.width]
    rim = (alpha > 0.02) & (alpha < 0.5)
    if rim.any():
        differences = (under - patch)[rim]
        patch += rng.uniform(0.4, 1) * np.median(
            differences[:: 1 + len(differences) // 200], axis=0
        )
    under[:] = np.clip(under + (patch - under) * alpha[..., None], 0, 255)


def draw_clutter(rng: Generator, canvas: Pixels, place: Matrix) -> None:
    """Draw something afloat that is no whale, shaped and sized like a hull, a dolphin or a buoy."""
    along = np.linspace(-1, 1, 12)
    half_width = rng.uniform(0.1, 0.5) * (1 - np.abs(along) ** rng.uniform(1.5, 6))
    half_width[along < 0] = np.maximum(half_width[along < 0], pick(rng, (0, 1)) * half_width.max())
    outline = np.vstack([np.c_[along, half_width], np.c_[along, -half_width][::-1]])
    shapes = [outline * rng.uniform(0.5, 1.5)]
    for _ in range(rng.integers(4)):
        corners = Window(-1, -1, 1, 1).corners()[[0, 1, 3, 2]]
        shapes.append(corners * rng.uniform(0.04, (0.3, 0.18)) + (rng.uniform(-0.6, 0.4), 0))
    for shape in shapes:
        colour = pick(rng, (rng.uniform(15, 110), rng.uniform(190, 255))) + rng.normal(
            0, pick(rng, (4, 50)), 3
        )
        sixteenths = (transform(place, shape) * 16).astype(np.int32)
        cv2.fillPoly(canvas, [sixteenths], colour.clip(0, 255).tolist(), cv2.LINE_AA, 4)


@cache
def _masks() -> list[NDArray[np.float32]]:
    """Rounded, ragged masks that fade to nothing before their edges."""
    rng = np.random.default_rng(0)
    x, y = np.meshgrid(np.linspace(-1, 1, _MASK.width), np.linspace(-1, 1, _MASK.height))
    masks = []
    for _ in range(200):
        power = rng.uniform(3, 8)
        radius = (np.abs(x) ** power + np.abs(y) ** power) ** (1 / power)
        ragged = radius * (1 + 0.15 * cv2.resize(rng.random((4, 7)), _MASK))
        masks.append(np.clip((1 - ragged) / rng.uniform(0.08, 0.25), 0, 1).astype(np.float32))
    return masks
