"""Finds out what is installed, and which backends really run."""

import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from callosity.engine.backends.choice import preferred
from callosity.engine.backends.machine import gpu_install, gpus
from callosity.engine.bundles.bundle import AnyBundle
from callosity.engine.errors import BackendError
from callosity.engine.runtime.cores import cpu_features, usable_cores

_PACKAGES = (
    "callosity",
    "onnxruntime",
    "onnxruntime-gpu",
    "torch",
    "torchvision",
    "nvidia-nvimgcodec-cu13",
    "onnx",
    "tensorrt",
    "openvino",
    "timm",
    "grpcio",
)


@dataclass(frozen=True)
class Trial:
    backend: str
    device: str
    problem: str | None
    """Why it does not run, and what to do about it. None if it passed the golden check."""


def cpu_kind() -> str:
    """Its name, its cores and its widest vector instructions, on which speed depends most."""
    cpuinfo = Path("/proc/cpuinfo")
    named = (
        re.search(r"^model name\s*: (.+)", cpuinfo.read_text(), re.M) if cpuinfo.exists() else None
    )
    name = named[1] if named else platform.processor() or platform.machine()
    return f"{name}, {usable_cores()} cores ({', '.join(cpu_features()) or 'no AVX2 or NEON'})"


def installed() -> dict[str, str]:
    versions = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    facts = {
        "python": platform.python_version(),
        "cpu": cpu_kind(),
        "gpu": ", ".join(map(str, gpus())) or "none",
        "gpu install": gpu_install(next(iter(gpus()), None), platform.system()),
    }
    facts |= {name: versions.get(name, "not installed") for name in _PACKAGES}
    if {"onnxruntime", "onnxruntime-gpu"} <= versions.keys():
        facts["conflict"] = (
            "the two ONNX Runtime packages overwrite each other: uninstall both, then install one"
        )
    return facts


def trials(bundle: AnyBundle) -> Iterator[Trial]:
    """Load the bundle on every backend, in the order that `auto` prefers them."""
    for option in preferred(bundle):
        problem = option.obstacle()
        if problem is None:
            try:
                option.open(bundle)
            except BackendError as error:
                problem = str(error)
        yield Trial(option.backend, option.kind, problem)
