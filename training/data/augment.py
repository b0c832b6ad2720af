"""Random changes of light, focus and alignment that say nothing about the animal."""

import math
from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from callosity.engine.arrays import Pixels
from callosity.engine.geometry import Matrix, affine, similarity

_T = TypeVar("_T")
_LEVELS = np.linspace(0, 1, 256)


def pick(rng: Generator, items: Sequence[_T]) -> _T:
    return items[int(rng.integers(len(items)))]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def maybe_mirror(rng: Generator) -> Matrix:
    """Half of the time, the reflection in the x axis: in the head frame, left for right."""
    return affine(1, 0, 0, 0, pick(rng, (1, -1)), 0)


def jitter(rng: Generator, shift: float, radians: float, log_scale: float) -> Matrix:
    """A small similarity, drawn with these standard deviations."""
    x, y, turn, zoom = rng.normal(size=4) * (shift, shift, radians, log_scale)
    return similarity(math.exp(zoom), turn, x, y)


def relight(rng: Generator, pixels: Pixels, *, blur_px: float) -> Pixels:
    """Another exposure, colour cast, saturation, uneven light and focus."""
    curve = 255 * _LEVELS ** math.exp(rng.normal(0, 0.28))
    saturation = 0.0 if rng.random() < 0.05 else rng.uniform(0.4, 1.4)
    gains = np.exp(rng.normal(0, 0.06, 3) * bool(saturation) + rng.normal(0, 0.1))
    colour = np.diag(gains) @ (saturation * np.eye(3) + (1 - saturation) / 3)
    image = cv2.transform(cv2.LUT(pixels, curve.astype(np.float32)), colour)
    light = np.exp(rng.normal(0, 0.15, (2, 4, 1))).astype(np.float32).repeat(3, axis=2)
    image = image * cv2.resize(light, pixels.shape[1::-1])
    if rng.random() < 0.25:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1) * blur_px)
    return np.clip(image, 0, 255).astype(np.uint8)
