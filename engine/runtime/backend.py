"""What the engine needs from a backend, and the check that every backend must pass."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from callosity.engine.arrays import Outputs
from callosity.engine.bundles.bundle import AnyBundle
from callosity.engine.bundles.manifest import Role
from callosity.engine.errors import BackendError
from callosity.engine.geometry import Size
from callosity.engine.runtime.cores import usable_cores
from callosity.engine.runtime.stage import Imaging, Network

_SMALL_CROP_PIXELS = 100_000  # the identify chain's inputs are below this, and a segmenter's above


@dataclass(frozen=True)
class Limits:
    lanes: int
    """How many batches are worth running at once. One decodes while another runs a network."""
    photos: int
    """Per batch."""
    pixels: int
    """Per batch, though a single photo may have more."""
    crops: int
    """Per call of a network."""

    def crops_of(self, size: Size) -> int:
        """Fewer where a network's input is large, by powers of two."""
        return max(1, self.crops >> (size.width * size.height // _SMALL_CROP_PIXELS).bit_length())


@dataclass(frozen=True)
class Backend:
    name: str
    device: str
    limits: Limits
    imaging: Imaging
    load: Callable[[bytes, Size], Network]
    """From an ONNX file's content and its input size."""

    def loaded[BundleT: AnyBundle](self, bundle: BundleT) -> "LoadedBundle[BundleT]":
        """Raises `BackendError` unless every network passes the golden check."""
        networks = {role: self._checked(bundle, role) for role in bundle.manifest.networks}
        return LoadedBundle(bundle, self, networks)

    def _checked(self, bundle: AnyBundle, role: Role) -> Network:
        """Load a network, and refuse it unless it gives the bundle's golden outputs.

        Three crops, as well as one, so that batching and any padding of batches are checked too.
        """
        spec = bundle.manifest.networks[role]
        onnx, (crops, expected) = bundle.network(role), bundle.golden(role)
        where = f"the {role} network on {self.name} ({self.device})"
        try:
            network = self.load(onnx, spec.size)
            batches = [0], [1, 0, 1][: self.limits.crops_of(spec.size)]
            runs = [(rows, network(self.imaging.upload(crops[rows]))) for rows in batches]
        except Exception as error:  # each runtime has exception types of its own
            raise BackendError(f"{where} does not run: {error}") from error
        for rows, outputs in runs:
            wanted = {name: value[rows] for name, value in expected.items()}
            for name, error_rms in rms_errors(outputs, wanted).items():
                if not error_rms <= spec.tolerances[name]:
                    raise BackendError(
                        f"{where} failed the golden check: its output '{name}' is off by "
                        f"{error_rms:.3g}, and {spec.tolerances[name]:.3g} is allowed"
                    )
        return network


@dataclass(frozen=True)
class LoadedBundle[BundleT: AnyBundle]:
    bundle: BundleT
    backend: Backend
    networks: Mapping[Role, Network]


def rms_errors(outputs: Outputs, expected: Outputs) -> dict[str, float]:
    """For each expected output, the root-mean-square error of the worst row of the batch."""
    return {
        name: float(
            np.sqrt(np.square(outputs[name] - wanted).reshape(len(wanted), -1).mean(axis=1).max())
        )
        if name in outputs and outputs[name].shape == wanted.shape
        else np.inf
        for name, wanted in expected.items()
    }


def cpu_limits() -> Limits:
    """One single-threaded lane per core, so no thread pools spin against each other."""
    return Limits(lanes=usable_cores(), photos=4, pixels=40_000_000, crops=8)
