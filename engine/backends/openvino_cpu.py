"""OpenVINO on the CPU, for imported networks: they are large, and it can run them in BF16."""

import sys
import threading
from dataclasses import replace
from functools import partial
from typing import Any

import cv2

from callosity.engine.arrays import Outputs, Pixels
from callosity.engine.backends.host_imaging import HostImaging
from callosity.engine.bundles.bundle import AnyBundle
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import Backend, LoadedBundle, cpu_limits
from callosity.engine.runtime.cores import usable_cores
from callosity.engine.runtime.stage import joined

# Importing OpenVINO reports to its makers, unless this package of theirs seems to be missing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402


def has_bf16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoNetwork:
    """One crop at a time on each core: a large network gains nothing from a batch on a CPU."""

    def __init__(self, onnx: bytes, size: Size, *, bf16: bool = False) -> None:
        core = openvino.Core()
        model = core.read_model(onnx)
        model.reshape([1, size.height, size.width, 3])
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
            "NUM_STREAMS": usable_cores(),
            "INFERENCE_NUM_THREADS": usable_cores(),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # the lanes decode on the same cores
        }
        self._compiled = core.compile_model(model, "CPU", settings)
        self._own = threading.local()

    def __call__(self, crops: Pixels) -> Outputs:
        if not hasattr(self._own, "request"):
            self._own.request = self._compiled.create_infer_request()
        return joined([_named(self._own.request.infer(crop[None])) for crop in crops])


class OpenVinoBackend(Backend):
    def loaded[BundleT: AnyBundle](self, bundle: BundleT) -> LoadedBundle[BundleT]:
        """In BF16 only where the import found, on real photos, that the vectors stay the same."""
        is_allowed = all(spec.precision == "bf16" for spec in bundle.manifest.networks.values())
        load = partial(OpenVinoNetwork, bf16=is_allowed and has_bf16())
        return Backend.loaded(replace(self, load=load), bundle)


def backend(device: str) -> Backend:
    cv2.setNumThreads(1)
    return OpenVinoBackend("openvino", device, cpu_limits(), HostImaging(), OpenVinoNetwork)


def _named(results: Any) -> Outputs:
    return {name: value for output, value in results.items() for name in output.get_names()}
