"""Picks the backend and device. One that is asked for by name runs, or fails with the reason."""

import importlib
import logging
import re
from dataclasses import dataclass
from importlib.util import find_spec

from callosity.engine.backends.machine import gpus
from callosity.engine.bundles.bundle import AnyBundle
from callosity.engine.errors import BackendError, MissingExtraError, UsageError
from callosity.engine.runtime.backend import Backend, LoadedBundle

log = logging.getLogger(__name__)
_TENSORS = ("torch", "torchvision", "onnx")


@dataclass(frozen=True)
class Option:
    """A backend on one kind of device."""

    backend: str
    kind: str
    module: str
    needs: tuple[str, ...] = ()
    extra: str = ""

    def obstacle(self) -> str | None:
        """Why it cannot run here, as far as can be told without importing anything large."""
        if self.kind == "cuda" and not gpus():
            return "there is no NVIDIA GPU, or its driver is not installed"
        if missing := [name for name in self.needs if find_spec(name) is None]:
            return str(MissingExtraError(f"{missing[0]} is not installed, so it", self.extra))
        return None

    def open[BundleT: AnyBundle](
        self, bundle: BundleT, device: str = "auto"
    ) -> LoadedBundle[BundleT]:
        """Load the bundle and run its golden check. Raises `BackendError`."""
        device = self.kind if device == "auto" else device
        if (reason := self.obstacle()) is None:
            try:
                backend: Backend = importlib.import_module(f"{__package__}.{self.module}").backend(
                    device
                )
            except (BackendError, ImportError, OSError, RuntimeError) as error:
                reason = str(error)
            else:
                return backend.loaded(bundle)
        raise BackendError(f"{self.backend} cannot run on {device}: {reason}")


OPTIONS = (
    Option("tensorrt", "cuda", "tensorrt_engine", (*_TENSORS, "tensorrt"), "tensorrt"),
    Option("torch", "cuda", "pytorch", _TENSORS, "gpu"),
    Option("onnxruntime", "cuda", "onnx_cuda", _TENSORS, "gpu"),
    Option("openvino", "cpu", "openvino_cpu", ("openvino",), "openvino"),
    Option("onnxruntime", "cpu", "onnx_cpu"),
    Option("torch", "cpu", "pytorch", _TENSORS, "gpu"),
)


def preferred(bundle: AnyBundle) -> list[Option]:
    """In the order that `auto` tries them. OpenVINO pays only for large, imported networks."""
    return sorted(OPTIONS, key=lambda option: option.backend == "openvino" and not bundle.imported)


def load_bundle[BundleT: AnyBundle](
    bundle: BundleT, backend: str | Backend = "auto", device: str = "auto"
) -> LoadedBundle[BundleT]:
    """The first option that fits the call and passes the bundle's golden check."""
    if isinstance(backend, Backend):
        return backend.loaded(bundle)
    if backend not in {"auto", *(option.backend for option in OPTIONS)}:
        raise UsageError(
            f"there is no backend '{backend}': use auto, onnxruntime, openvino, tensorrt or torch"
        )
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise UsageError(f"there is no device '{device}': use auto, cpu, cuda or cuda:N")
    fitting = [
        o
        for o in preferred(bundle)
        if backend in {"auto", o.backend} and device.partition(":")[0] in {"auto", o.kind}
    ]
    if not fitting:
        needs = "the CPU" if backend == "openvino" else "an NVIDIA GPU"
        raise BackendError(f"{backend} cannot run on {device}: it needs {needs}")
    possible = [option for option in fitting if option.obstacle() is None] or fitting[-1:]
    for option in possible[:-1]:
        try:
            return option.open(bundle, device)
        except BackendError as error:
            log.warning("%s; trying the next choice", error)
    return possible[-1].open(bundle, device)
