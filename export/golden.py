"""Makes the inputs and outputs that every backend must reproduce when it loads a network."""

import cv2
import numpy as np

from callosity.engine.arrays import Outputs, Pixels
from callosity.engine.backends.graph import fp32_graph
from callosity.engine.backends.onnx_cpu import CpuNetwork
from callosity.engine.errors import BundleError
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import rms_errors
from callosity.export.parity import in_batches


def golden_sample(
    stored: bytes, size: Size, on_real_crops: Outputs, candidates: int
) -> tuple[Pixels, Outputs, dict[str, float]]:
    """Two crops, their outputs, and each output's tolerance.

    The crops are made-up patterns, so a bundle holds nobody's photo. Of several, the two that
    rounding disturbs least are kept, since the same outputs serve INT8, FP16 and FP32 backends.
    """
    rng = np.random.default_rng(0)
    crops = np.stack([pattern(rng, size) for _ in range(candidates)])
    rounded, exact = (
        in_batches(CpuNetwork(onnx), crops, 1)
        for onnx in (stored, fp32_graph(stored).SerializeToString())
    )
    spreads = {
        name: float(max(real.std(), exact[name].std())) for name, real in on_real_crops.items()
    }

    def errors(rows: list[int]) -> dict[str, float]:
        return rms_errors(_rows(rounded, rows), _rows(exact, rows))

    calmest = sorted(
        range(candidates), key=lambda i: max(e / spreads[name] for name, e in errors([i]).items())
    )
    kept, typical = calmest[:2], errors(calmest[: candidates // 2])
    tolerances = {
        name: float(f"{2.5 * typical[name] + 0.03 * spread:.3g}")
        for name, spread in spreads.items()
    }
    if loose := [name for name, spread in spreads.items() if tolerances[name] > 0.75 * spread]:
        raise BundleError(
            f"rounding disturbs '{loose[0]}' too much for a golden check to mean anything: "
            "try --precision fp16"
        )
    return crops[kept], _rows(exact, kept), tolerances


def _rows(outputs: Outputs, rows: list[int]) -> Outputs:
    return {name: value[rows] for name, value in outputs.items()}


def pattern(rng: np.random.Generator, size: Size) -> Pixels:
    """A row of pale spots on a dark oval, over soft colours with a grain."""
    colours = cv2.resize(rng.uniform(40, 140, (4, 6, 1)) + rng.uniform(-15, 15, (4, 6, 3)), size)
    grain = cv2.resize(rng.normal(0, 15, (size.height // 4, size.width // 4)), size)
    image = np.clip(colours + grain[..., None], 0, 255).astype(np.uint8)
    x, y, reach = size.width // 2, size.height // 2, min(size.width // 3, 40)
    cv2.ellipse(
        image, (x, y), (reach * 4 // 3, reach // 2), 0, 0, 360, (35, 35, 45), -1, cv2.LINE_AA
    )
    for along, across, radius in (
        rng.uniform((-0.8, -0.15, 0.04), (0.8, 0.15, 0.14), (14, 3)) * reach
    ):
        cv2.circle(
            image,
            (round(x + along), round(y + across)),
            round(radius),
            (225, 215, 205),
            -1,
            cv2.LINE_AA,
        )
    return np.asarray(image, np.uint8)
