"""Holds an exported network to PyTorch's answers: its numbers, and what is decided from them."""

import numpy as np
from numpy.typing import NDArray

from callosity.engine.arrays import Outputs, Pixels, unit
from callosity.engine.bundles.manifest import Role
from callosity.engine.errors import BundleError
from callosity.engine.runtime.stage import Network, joined

BATCH_SIZES = (1, 3, 16)
MAX_RELATIVE_ERROR = {"fp32": 0.001, "fp16": 0.02, "int8": 0.25}
"""Root-mean-square error, over the spread of the output itself."""
MIN_AGREEMENT = 0.97
_LEAST_SPREAD = 0.05  # of its mean: the clarity of a few individuals' photos hardly varies at all


def in_batches(network: Network, crops: Pixels, size: int) -> Outputs:
    return joined([network(crops[start : start + size]) for start in range(0, len(crops), size)])


def check(
    role: Role, precision: str, network: Network, crops: Pixels, expected: Outputs
) -> dict[str, float]:
    """The worst error and agreement over several batch sizes. Raises `BundleError`."""
    worst_error, least_agreement = 0.0, 1.0
    for size in (size for size in BATCH_SIZES if size <= len(crops)):
        outputs = in_batches(network, crops, size)
        where = f"the {role} network in {precision}, at batch size {size},"
        for name, wanted in expected.items():
            spread = max(wanted.std(), _LEAST_SPREAD * abs(wanted.mean()), 1e-6)
            error = float(np.sqrt(np.mean((outputs[name] - wanted) ** 2)) / spread)
            if not error <= MAX_RELATIVE_ERROR[precision]:
                raise BundleError(f"{where} is {error:.1%} off PyTorch in '{name}'")
            worst_error = max(worst_error, error)
        agreement = float(np.mean(_AGREES[role](outputs, expected)))
        if agreement < MIN_AGREEMENT:
            raise BundleError(
                f"{where} decides as PyTorch does on only {agreement:.0%} of the crops"
            )
        least_agreement = min(least_agreement, agreement)
    return {"relative_error": worst_error, "agreement": least_agreement}


def _same_choice(
    scores: NDArray[np.float32], expected: NDArray[np.float32], tie: float
) -> NDArray[np.bool_]:
    """Whether each row's best is PyTorch's best too, or within `tie` of it by PyTorch's scores."""
    chosen = expected[np.arange(len(scores)), scores.argmax(axis=1)]
    return np.asarray(chosen >= expected.max(axis=1) - tie)


def _same_peak(outputs: Outputs, expected: Outputs) -> NDArray[np.bool_]:
    found, wanted = (o["logit"].reshape(len(o["logit"]), -1) for o in (outputs, expected))
    return _same_choice(found, wanted, tie=0.5)


def _same_points(outputs: Outputs, expected: Outputs) -> NDArray[np.bool_]:
    """Within 2 px, wherever PyTorch sees a head."""
    apart_px = np.linalg.norm(outputs["points"] - expected["points"], axis=2).max(axis=1)
    return np.asarray((apart_px < 2) | (expected["logit"][:, 0] < 0))


def _same_neighbour(outputs: Outputs, expected: Outputs) -> NDArray[np.bool_]:
    """Half of the crops are ranked against the other half."""
    found, wanted = (
        unit(o["embedding"][::2]) @ unit(o["embedding"][1::2]).T for o in (outputs, expected)
    )
    return _same_choice(found, wanted, tie=0.02)


def _same_pixels(outputs: Outputs, expected: Outputs) -> NDArray[np.bool_]:
    """Few of the cells that PyTorch is sure of change sides, beside the size of what it found."""
    found, wanted = (o["logit"].reshape(len(o["logit"]), -1) for o in (outputs, expected))
    changed = ((found > 0) != (wanted > 0)) & (np.abs(wanted) > 1.5)
    return np.asarray(changed.sum(axis=1) <= 10 + 0.05 * (wanted > 0).sum(axis=1))


_AGREES = {
    "segmenter": _same_pixels,
    "locator": _same_peak,
    "keypoints": _same_points,
    "identifier": _same_neighbour,
}
