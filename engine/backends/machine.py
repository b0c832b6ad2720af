"""The NVIDIA GPUs of this machine, and how to install for them. docs/gpu.md has the same table."""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # the driver's numbers for these attributes
_ORIN, _OLDER_JETSONS = (8, 7), {(5, 3), (6, 2), (7, 2)}


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    driver_cuda: tuple[int, int]
    """The newest CUDA that its driver runs."""

    def __str__(self) -> str:
        capability, cuda = (f"{a}.{b}" for a, b in (self.capability, self.driver_cuda))
        return f"{self.name} (compute capability {capability}, driver for CUDA {cuda})"


@cache
def gpus() -> list[Gpu]:
    """Asked of the driver itself: importing PyTorch to ask takes seconds."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return []
    count, device, version, major, minor = (ctypes.c_int() for _ in range(5))
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    driver.cuDriverGetVersion(ctypes.byref(version))
    cuda = version.value // 1000, version.value % 1000 // 10
    found, name = [], ctypes.create_string_buffer(256)
    for index in range(count.value):
        if driver.cuDeviceGet(ctypes.byref(device), index):
            continue
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        found.append(Gpu(name.value.decode(), (major.value, minor.value), cuda))
    return found


def gpu_install(gpu: Gpu | None, system: str) -> str:
    """The command to run in the checkout, or why there is none. `system` is `platform.system()`.

    The generations that each build of PyTorch serves are listed in its `torch/cuda/__init__.py`.
    """
    if system == "Darwin":
        return "none: macOS has no CUDA"
    if gpu is None:
        return "none: there is no NVIDIA GPU, or its driver is not installed"
    if gpu.capability in _OLDER_JETSONS or gpu.capability < (5, 0):
        return "none: this GPU is too old for PyTorch"
    if gpu.capability == _ORIN:
        if gpu.driver_cuda < (13, 2):
            return "none until this Jetson has a JetPack with CUDA 13.2"
        return _with_torch_for("cu132")
    if gpu.driver_cuda >= (13, 0) and gpu.capability >= (7, 5):
        # PyTorch's default build has CUDA 13 on Linux, and no CUDA on Windows.
        return _with_torch_for("cu130") if system == "Windows" else "pip install '.[gpu]'"
    if gpu.driver_cuda >= (12, 0) and gpu.capability < (10, 0):
        return _with_torch_for("cu126")
    return "none until NVIDIA's driver is version 580 or later"


def _with_torch_for(cuda: str) -> str:
    """pip and uv would both keep a build that is installed already."""
    again = "--reinstall-package torch --reinstall-package torchvision"
    return f'uv pip install --torch-backend {cuda} {again} ".[gpu]"'
