"""Finds out what is installed, and which backends really run."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata

from callosity.engine.backends.choice import OPTIONS, gpu_names
from callosity.engine.bundles.bundle import AnyBundle
from callosity.engine.errors import BackendError
from callosity.engine.runtime.cores import usable_cores

_PACKAGES = (
    "callosity",
    "onnxruntime",
    "onnxruntime-gpu",
    "torch",
    "torchvision",
    "onnx",
    "tensorrt",
    "timm",
    "grpcio",
)


@dataclass(frozen=True)
class Trial:
    backend: str
    device: str
    problem: str | None
    """Why it does not run, and what to do about it. None if it passed the golden check."""


def installed() -> dict[str, str]:
    versions = {d.name.lower(): d.version for d in metadata.distributions()}
    facts = {
        "python": platform.python_version(),
        "cpu": f"{platform.machine()}, {usable_cores()} cores",
        "gpu": ", ".join(gpu_names()) or "none",
    }
    facts |= {name: versions.get(name, "not installed") for name in _PACKAGES}
    if {"onnxruntime", "onnxruntime-gpu"} <= versions.keys():
        facts["conflict"] = (
            "the two ONNX Runtime packages overwrite each other: uninstall both, then install one"
        )
    return facts


def trials(bundle: AnyBundle) -> Iterator[Trial]:
    """Load the bundle on every backend, in the order that `auto` prefers them."""
    for option in OPTIONS:
        problem = option.obstacle()
        if problem is None:
            try:
                option.open(bundle)
            except BackendError as error:
                problem = str(error)
        yield Trial(option.backend, option.kind, problem)
