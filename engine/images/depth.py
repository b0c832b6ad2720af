"""Brings pixels of more than 8 bits down to 8, by the range that they really use."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

STRIP_ROWS = 64
"""An image is converted so many rows at a time, which keeps the copies small and in the cache."""

# Floats are meant to end at 1, though glints lie above. Those do not cover a hundredth of a photo.
_BRIGHT_PERCENTILE = 99
_BRIGHTEST_UNIT = 2
_SAMPLE_STEP = 8  # every eighth row and column tells that percentile as well as all would


def to_8_bits(values: NDArray[Any], out: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
    """Of an image (height, width, channels). What is above zero stays so, as a mask needs.

    A file's own depth says little: cameras put 10, 12 or 14 bits into 16, and floats end at 1, at
    255 or at the sensor's limit. `out` is filled from the top, so it may share their memory.
    """
    if values.dtype == np.uint8 and out is None:
        return values
    pixels = np.empty(values.shape, np.uint8) if out is None else out
    strips = [slice(top, top + STRIP_ROWS) for top in range(0, len(values), STRIP_ROWS)]
    if values.dtype == np.uint8:
        for rows in strips:
            pixels[rows] = values[rows]
        return pixels
    if values.dtype == bool or (values.dtype.kind == "f" and _ends_at_one(values)):
        gain, rounding = 255.0, 0.5
    else:
        bits = math.ceil(max(_peak(values[rows]) for rows in strips)).bit_length()
        if values.dtype.kind != "f":
            bits = max(bits, 8)  # whole numbers have no finer steps to spread out
        gain, rounding = 2.0 ** (8 - bits), 0
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in strips:
            scaled = np.multiply(values[rows], gain, dtype=np.float32) + rounding
            lowest = values[rows] > 0  # fmax also puts this for what is not a number
            pixels[rows] = np.fmax(scaled, lowest, out=scaled).clip(max=255, out=scaled)
    return pixels


def _ends_at_one(values: NDArray[Any]) -> bool:
    sample = np.nan_to_num(values[::_SAMPLE_STEP, ::_SAMPLE_STEP], posinf=0)
    return bool(np.percentile(sample, _BRIGHT_PERCENTILE, method="lower") <= _BRIGHTEST_UNIT)


def _peak(values: NDArray[Any]) -> float:
    """The type's largest value does not count: it also marks burnt-out and missing pixels."""
    limits = np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)
    peak = values.max()
    return float(peak if peak < limits.max else values.max(initial=0, where=values < limits.max))
