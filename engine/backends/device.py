"""A PyTorch device, and what the three backends that keep pixels in tensors have in common."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from callosity.engine.arrays import Outputs
from callosity.engine.backends.turns import Turns
from callosity.engine.errors import BackendError
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import Limits, cpu_limits

MAX_CROPS = 64
_GPU_LANES = 3  # one decodes, one runs networks, one does geometry on the host
_PIXEL_SHARE = 0.25  # of the GPU's memory, for all lanes' decoded photos
_TURNS = Turns()  # for the whole process, in which PyTorch records one CUDA graph at a time


class Device:
    """All warps and networks queue on one stream, in order. Only decoding runs beside it."""

    def __init__(self, name: str) -> None:
        self.torch = torch.device(name)
        self.is_gpu = self.torch.type == "cuda"
        self.stream: torch.cuda.Stream | None = None
        self.limits = cpu_limits()
        if self.is_gpu:
            self.torch = torch.device("cuda", self.torch.index or 0)
            if not torch.cuda.is_available() or self.torch.index >= torch.cuda.device_count():
                problem = f"PyTorch {torch.__version__} cannot use {self.torch}"
                raise BackendError(f"{problem}; callosity doctor says what to install")
            self.stream = torch.cuda.Stream(self.torch)
            memory = torch.cuda.get_device_properties(self.torch).total_memory
            pixels = int(memory * _PIXEL_SHARE / 3 / _GPU_LANES)
            self.limits = Limits(_GPU_LANES, photos=MAX_CROPS, pixels=pixels, crops=MAX_CROPS)

    @property
    def stream_handle(self) -> int:
        return 0 if self.stream is None else int(self.stream.cuda_stream)

    @contextmanager
    def working(self, *, alone: bool = False) -> Iterator[None]:
        """Make this device and its stream the calling thread's current ones. It does not nest.

        `alone` keeps all other threads out. A CUDA graph would record whatever they queued.
        """
        with _TURNS.alone() if alone else _TURNS.shared(), torch.inference_mode():
            if self.stream is None:
                yield
            else:
                with torch.cuda.device(self.torch), torch.cuda.stream(self.stream):
                    yield


class DeviceNetwork(ABC):
    """A network whose input stays on the device and whose outputs come back in one copy."""

    def __init__(self, shapes: dict[str, tuple[int, ...]], device: Device) -> None:
        self.device, self.shapes = device, shapes
        self._lock = threading.Lock()  # its buffers serve one batch at a time

    def __call__(self, crops: Tensor) -> Outputs:
        with self._lock, self.device.working():
            packed = self.run(crops).cpu().numpy()
        ends = np.cumsum([np.prod(shape) for shape in self.shapes.values()])
        parts = np.split(packed, ends[:-1], axis=1)
        return {
            name: part.reshape(-1, *shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    @abstractmethod
    def run(self, crops: Tensor) -> Tensor:
        """Queue the network on the device's stream, and give its outputs as `pack` does."""

    def empty_outputs(self, batch: int) -> dict[str, Tensor]:
        return {
            name: torch.empty(batch, *shape, dtype=torch.float32, device=self.device.torch)
            for name, shape in self.shapes.items()
        }


class Padding:
    """Fills batches up to a power of two, with whatever its buffer held before."""

    def __init__(self, size: Size, device: Device) -> None:
        most = device.limits.crops_of(size)
        with device.working():
            buffer = torch.zeros(
                most, size.height, size.width, 3, dtype=torch.uint8, device=device.torch
            )
            self.batches = [buffer[: 1 << power] for power in range(most.bit_length())]
        """One of each size, smallest first. They share their memory."""

    def __call__(self, crops: Tensor) -> Tensor:
        batch = self.batches[(len(crops) - 1).bit_length()]
        batch[: len(crops)].copy_(crops)
        return batch


def pack(outputs: Sequence[Tensor]) -> Tensor:
    """All outputs side by side: (batch, numbers)."""
    return torch.cat([output.flatten(1) for output in outputs], dim=1)
