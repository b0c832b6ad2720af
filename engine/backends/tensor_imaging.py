"""Photos as tensors: nvJPEG decodes them, and `grid_sample` cuts the crops, all on the device."""

import logging
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from torchvision.io import ImageReadMode, decode_jpeg

from callosity.engine.arrays import Pixels
from callosity.engine.backends.device import Device
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import (
    Matrix,
    Size,
    crop_window,
    reduction_for,
)
from callosity.engine.images import jpeg
from callosity.engine.images.reading import PhotoFile
from callosity.engine.runtime.cores import usable_cores

log = logging.getLogger(__name__)
warnings.filterwarnings("ignore", "The given (buffer|NumPy array) is not writable", module=__name__)
warnings.filterwarnings("ignore", ".*image decoding and encoding capabilities")

_HUGE_REGION = 30_000_000  # numbers; above this, FP16 is worth one more kernel for the memory saved


@dataclass(frozen=True, eq=False)
class TensorPhoto:
    file: PhotoFile
    pixels: Tensor
    """uint8 (3, height, width), as the file stores them."""
    check: Future[bool] | None = None


class TensorImaging:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._host = ThreadPoolExecutor(max(1, usable_cores() - 1), "callosity-decode")
        self._decoding = threading.Lock()
        # nvJPEG writes without waiting for kernels that still read recycled memory. Its output
        # is therefore allocated on a stream that never runs a kernel (pytorch/vision#9606).
        self._decode_stream = torch.cuda.Stream(device.torch) if device.is_gpu else None

    def decode(self, files: Sequence[PhotoFile]) -> list[TensorPhoto | PhotoError]:
        """nvJPEG fills the rest of a cut file with an earlier photo's pixels, and says nothing.

        So a CPU thread proves each file whole, while the GPU goes on with it.
        """
        direct = [i for i, file in enumerate(files) if file.is_plain_jpeg]
        checks = {i: self._host.submit(jpeg.is_flawless, files[i].data) for i in direct}
        images = zip(direct, self._decode_jpegs([files[i] for i in direct]), strict=True)
        photos = {i: TensorPhoto(files[i], im, checks[i]) for i, im in images if im is not None}
        others = iter(self.decode_on_host([f for i, f in enumerate(files) if i not in photos]))
        return [photos[i] if i in photos else next(others) for i in range(len(files))]

    def decode_on_host(self, files: Sequence[PhotoFile]) -> list[TensorPhoto | PhotoError]:
        return list(self._host.map(partial(PhotoError.caught, self._decode_on_host), files))

    def is_sound(self, photo: TensorPhoto) -> bool:
        return photo.check is None or photo.check.result()

    def warp(
        self, views: Sequence[tuple[TensorPhoto, Matrix]], size: Size, *, coarse: bool = False
    ) -> Tensor:
        with self._device.working():
            regions, to_grids = _regions(views, size, coarse=coarse)
            maps = torch.from_numpy(to_grids).to(self._device.torch, non_blocking=True)
            along_x, along_y, origin = maps.unbind(1)
            xs, ys = _places(size, self._device.torch)
            grids = origin.addcmul(along_x, xs).addcmul(along_y, ys).split(1)
            crops = torch.cat(
                [
                    F.grid_sample(self._reduced(*region), grid, "bilinear", "border", False)
                    for region, grid in zip(regions, grids, strict=True)
                ]
            )
            return crops.round_().to(torch.uint8).permute(0, 2, 3, 1).contiguous()

    def upload(self, crops: Pixels) -> Tensor:
        with self._device.working():
            return torch.from_numpy(crops).to(self._device.torch)

    def download(self, crops: Tensor) -> Pixels:
        with self._device.working():
            return crops.cpu().numpy()

    def _reduced(self, region: Tensor, reduction: int) -> Tensor:
        if reduction == 1:
            return region.float()
        is_huge = self._device.is_gpu and region.numel() > _HUGE_REGION
        return F.avg_pool2d(region.half() if is_huge else region.float(), reduction).float()

    def _decode_on_host(self, file: PhotoFile) -> TensorPhoto:
        return TensorPhoto(file, self.upload(file.decode()).permute(2, 0, 1))

    def _decode_jpegs(self, files: Sequence[PhotoFile]) -> list[Tensor | None]:
        """None for a file that the decoder rejects. That fails its whole call, so it is sought."""
        if not files:
            return []
        streams = [torch.frombuffer(file.data, dtype=torch.uint8) for file in files]
        try:
            if self._decode_stream is None:
                return list(decode_jpeg(streams, ImageReadMode.RGB))
            with self._decoding, torch.cuda.stream(self._decode_stream):
                images: list[Tensor] = decode_jpeg(streams, ImageReadMode.RGB, self._device.torch)
                self._decode_stream.synchronize()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            if len(files) > 1:
                half = len(files) // 2
                return self._decode_jpegs(files[:half]) + self._decode_jpegs(files[half:])
            log.warning("decoding a photo on the CPU instead: %s", str(error).splitlines()[0])
            return [None]
        for image in images:
            image.record_stream(self._device.stream)  # type: ignore[arg-type]
        return list(images)


@lru_cache(maxsize=16)
def _places(size: Size, device: torch.device) -> tuple[Tensor, Tensor]:
    """A crop's columns and rows, to broadcast over (height, width, 2)."""
    xs, ys = (torch.arange(side, device=device, dtype=torch.float32) for side in size)
    return xs[:, None], ys[:, None, None]


def _regions(
    views: Sequence[tuple[TensorPhoto, Matrix]], size: Size, *, coarse: bool
) -> tuple[list[tuple[Tensor, int]], NDArray[np.float32]]:
    """The pixels that each view needs with their reduction, and the maps into those pixels.

    A map (3, 1, 1, 2) holds `grid_sample`'s step along x, its step along y, and its origin. The
    blocks that are averaged line up with those of `HostPhoto`, so both give the same crops.
    """
    files = [photo.file for photo, _ in views]
    stored = np.array([file.to_stored for file in files]) @ np.array([view for _, view in views])
    reductions = [
        reduction_for(view, file.stored, file.first_reduction, coarse=coarse)
        for view, file in zip(stored, files, strict=True)
    ]
    blocks = np.array(reductions)[:, None]
    maps = stored[:, :2].mT / blocks[:, None]
    maps[:, 2] += 0.5 / blocks - 0.5
    corners = crop_window(size).corners() @ maps[:, :2] + maps[:, 2:]
    last = np.array([file.stored for file in files]) // blocks - 1
    starts = np.floor(corners.min(axis=1)).clip(0, last).astype(int)
    sides = np.ceil(corners.max(axis=1)).clip(0, last).astype(int) + 1 - starts
    maps[:, 2] += 0.5 - starts - sides / 2
    regions = []
    for (photo, _), (x, y), (width, height), reduction in zip(
        views, (starts * blocks).tolist(), (sides * blocks).tolist(), reductions, strict=True
    ):
        regions.append((photo.pixels[None, :, y : y + height, x : x + width], reduction))
    return regions, (2 * maps / sides[:, None]).astype(np.float32)[:, :, None, None]
