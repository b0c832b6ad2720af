"""The kinds of array that pass between the engine's parts, and their shapes."""

import math

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.uint8]
"""RGB, (height, width, 3) for an image and (batch, height, width, 3) for crops."""

type Vector = NDArray[np.float32]
"""An embedding (length,), or several (count, length)."""

type Outputs = dict[str, NDArray[np.float32]]
"""A network's outputs by name, on the host, each with the batch axis first."""


def unit(vectors: Vector) -> Vector:
    """Each at length 1. A vector of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), vectors.dtype)


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)  # this form cannot overflow
