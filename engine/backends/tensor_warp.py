"""Cuts a batch of crops out of photos that are tensors, in a few kernel launches for them all."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from callosity.engine.geometry import Matrix, Size, crop_window
from callosity.engine.images.reading import PhotoFile


@dataclass(frozen=True, eq=False)
class TensorPhoto:
    file: PhotoFile
    pixels: Tensor
    """uint8 (3, height, width), as the file stores them."""
    check: Future[bool] | None = None
    """The CPU's word on whether the file is whole, where nothing else has proved it."""
    _copies: dict[int, Tensor] = field(default_factory=dict)

    def reduced(self, reduction: int) -> Tensor:
        """Averaged over square blocks, once. FP16 holds such a mean to a sixteenth of a level."""
        if reduction == 1:
            return self.pixels
        if reduction not in self._copies:
            first = self.file.first_reduction
            finer = first if reduction > first else 1
            self._copies[reduction] = F.avg_pool2d(self.reduced(finer).half(), reduction // finer)
        return self._copies[reduction]


def cut(views: Sequence[tuple[TensorPhoto, Matrix]], size: Size, *, coarse: bool) -> Tensor:
    """uint8 (views, height, width, 3).

    Regions of one shape and type are copied together and sampled in one launch. They differ only
    where a whole reduced photo is smaller than the others' regions, or where one is not reduced.
    """
    regions, to_grids = _regions(views, size, coarse=coarse)
    alike = defaultdict(list)
    for index, region in enumerate(regions):
        alike[region.shape, region.dtype].append(index)
    device = regions[0].device
    xs, ys = _places(size, device)
    crops = torch.empty(len(views), size.height, size.width, 3, dtype=torch.uint8, device=device)
    for (shape, _), indices in alike.items():
        maps = torch.from_numpy(to_grids[indices]).to(device, non_blocking=True)
        along_x, along_y, origin = maps.unbind(1)
        grids = origin.addcmul(along_x, xs).addcmul(along_y, ys)
        # With three axes, CUDA's `cat` takes 64 strided inputs a launch, whatever their layout.
        stacked = torch.cat([regions[i] for i in indices]).view(-1, *shape).float()
        sampled = F.grid_sample(stacked, grids, "bilinear", "border", False)
        levels = sampled.round_().permute(0, 2, 3, 1)
        if len(alike) == 1:
            return crops.copy_(levels)
        crops[torch.tensor(indices).to(device, non_blocking=True)] = levels.to(torch.uint8)
    return crops


@lru_cache(maxsize=16)
def _places(size: Size, device: torch.device) -> tuple[Tensor, Tensor]:
    """A crop's columns and rows, to broadcast over (height, width, 2)."""
    xs, ys = (torch.arange(side, device=device, dtype=torch.float32) for side in size)
    return xs[:, None], ys[:, None, None]


def _regions(
    views: Sequence[tuple[TensorPhoto, Matrix]], size: Size, *, coarse: bool
) -> tuple[list[Tensor], NDArray[np.float32]]:
    """The reduced pixels around each view, as many for each as can be, and the maps into them.

    A map (3, 1, 1, 2) holds `grid_sample`'s step along x, its step along y, and its origin. The
    blocks that are averaged line up with those of `HostPhoto`, so both give the same crops.
    """
    files = [photo.file for photo, _ in views]
    stored = np.array([file.to_stored for file in files]) @ np.array([view for _, view in views])
    reductions = [
        file.reduction_for(view, coarse=coarse) for view, file in zip(stored, files, strict=True)
    ]
    blocks = np.array(reductions)[:, None]
    maps = stored[:, :2].mT / blocks[:, None]
    maps[:, 2] += 0.5 / blocks - 0.5
    corners = crop_window(size).corners() @ maps[:, :2] + maps[:, 2:]
    whole = np.array([file.stored for file in files]) // blocks
    starts = np.floor(corners.min(axis=1)).clip(0, whole - 1).astype(int)
    needed = np.ceil(corners.max(axis=1)).clip(0, whole - 1).astype(int) + 1 - starts
    sides = np.minimum(needed.max(axis=0), whole)
    starts = np.minimum(starts, whole - sides)
    maps[:, 2] += 0.5 - starts - sides / 2
    regions = [
        photo.reduced(reduction)[:, y : y + height, x : x + width]
        for (photo, _), reduction, (x, y), (width, height) in zip(
            views, reductions, starts.tolist(), sides.tolist(), strict=True
        )
    ]
    return regions, (2 * maps / sides[:, None]).astype(np.float32)[:, :, None, None]
