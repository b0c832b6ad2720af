"""Augmentation of whole batches on the training device, where a GPU would outrun any workers.

Images are float (batch, 3, height, width) from 0 to 1. The loop seeds PyTorch for each step.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


class Draws:
    """Random numbers for each image of a batch, shaped to broadcast over it."""

    def __init__(self, images: Tensor) -> None:
        self.count, self.shape, self.device = len(images), images.shape[2:], images.device

    def normal(self, deviation: float, channels: int = 1) -> Tensor:
        return deviation * torch.randn(self.count, channels, 1, 1, device=self.device)

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return low + (high - low) * torch.rand(self.count, 1, 1, 1, device=self.device)

    def chance(self, share: float) -> Tensor:
        return self.uniform() < share

    def field(self, rows: int, columns: int, channels: int = 1) -> Tensor:
        """Smooth noise that changes so many times across the image."""
        coarse = torch.randn(self.count, channels, rows, columns, device=self.device)
        return F.interpolate(coarse, self.shape, mode="bilinear", align_corners=True)


def relit(images: Tensor) -> Tensor:
    """Another exposure, colour cast, saturation and uneven light."""
    draw = Draws(images)
    images = images.clamp(1e-4, 1) ** draw.normal(0.28).exp()
    grey, saturation = images.mean(1, keepdim=True), draw.uniform(0.4, 1.4) * draw.chance(0.95)
    gain = draw.normal(0.06, 3) * (saturation > 0) + draw.normal(0.1) + 0.15 * draw.field(2, 4)
    return (torch.lerp(grey, images, saturation) * gain.exp()).clamp(0, 1)


def blurred(images: Tensor, share: float, most_px: float) -> Tensor:
    draw = Draws(images)
    deviation = torch.where(draw.chance(share), draw.uniform(0.3, 1) * most_px, 0).clamp(min=0.01)
    down, across = (
        (-0.5 * ((places[:, None] - places) / deviation) ** 2).softmax(3)
        for places in (torch.arange(side, device=images.device) for side in draw.shape)
    )
    return down @ images @ across.mT


def relit_crops(crops: Tensor, blur_px: float) -> Tensor:
    """Crops (batch, height, width, 3), with levels up to 255, in another light and focus."""
    with torch.autocast(crops.device.type, enabled=False):
        images = relit(crops.permute(0, 3, 1, 2).contiguous() / 255)
        soft = len(images) // 4  # examples come in random order, and blurring is dear on a CPU
        images[:soft] = blurred(images[:soft], 1, blur_px)
        return (255 * images).permute(0, 2, 3, 1).contiguous()


def sprayed(images: Tensor, water: Tensor, share: float, cells: tuple[int, int]) -> Tensor:
    """Ragged patches of brightened `water` in front, and its ripples all over."""
    draw = Draws(images)
    ragged = draw.field(*cells) + 0.5 * draw.field(3 * cells[0], 3 * cells[1])
    cover = (2 * (ragged - draw.uniform(0.3, 1.6))).clamp(0, 1) * draw.chance(share)
    ripples = (water - water.mean((2, 3), keepdim=True)) * draw.uniform() * draw.chance(0.6 * share)
    return torch.lerp(images, water + draw.normal(0.12).abs(), cover) + ripples


def erased(images: Tensor, share: float) -> Tensor:
    """With a rectangle of the mean colour over a part."""
    draw = Draws(images)
    ys, xs = (torch.linspace(0, 1, side, device=images.device) for side in draw.shape)
    hidden = draw.chance(share)
    for places, extent in ((ys[:, None], draw.uniform(0.25, 0.7)), (xs, draw.uniform(0.1, 0.3))):
        start = draw.uniform() * (1 - extent)
        hidden = hidden & (places > start) & (places < start + extent)
    return torch.where(hidden, images.mean((2, 3), keepdim=True), images)
