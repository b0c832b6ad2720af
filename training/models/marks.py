"""Brings out an animal's small marks, and drops the light and colour of the day.

Most animals in a catalog were seen on one day only. Given plain pixels, a network tells them apart
by that day's light, which says nothing on the next.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_MARK_PX = 7  # what is wider than this both ways is shading, and no mark
# In standardised pixels, the contrast at which a response is half of its most. Glints and the
# body's outline are many times as strong as a scar, and must not drown it.
_MARK_CONTRAST, _EDGE_CONTRAST = 0.12, 0.08


def small_marks(pixels: Tensor) -> Tensor:
    """Three channels, like `pixels`, with about unit spread: pale marks, dark ones, and edges."""
    grey = pixels.mean(1, keepdim=True)
    smooth = 0.7 * _blurred(grey) + 0.3 * grey  # a little less of the sensor's noise
    dark = _saturated(-_widest(-_widest(smooth)) - smooth, _MARK_CONTRAST)
    pale = _saturated(smooth - _widest(-_widest(-smooth)), _MARK_CONTRAST)
    shading = F.interpolate(_blurred(F.avg_pool2d(grey, 4)), scale_factor=4.0, mode="bilinear")
    edges = 1.25 * _saturated(grey - shading, _EDGE_CONTRAST)
    return torch.cat([edges + 2 * pale - 0.5, 1.5 - 6 * dark, edges + 1 - 3 * dark], 1)


def _blurred(grey: Tensor) -> Tensor:
    return F.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)


def _widest(grey: Tensor) -> Tensor:
    """A dilation. With an erosion after it, it fills in the dark marks and leaves all else."""
    reach = _MARK_PX // 2
    along = F.max_pool2d(grey, (1, _MARK_PX), 1, (0, reach))
    return F.max_pool2d(along, (_MARK_PX, 1), 1, (reach, 0))


def _saturated(contrast: Tensor, half: float) -> Tensor:
    return contrast / (contrast.abs() + half)
