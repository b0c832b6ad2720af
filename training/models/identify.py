"""The identify chain's networks. Each takes uint8 RGB (batch, height, width, 3)."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from callosity.engine.bundles.manifest import Role
from callosity.engine.identify.locating import LOCATOR_STRIDE
from callosity.training.models.layers import (
    Tensors,
    backbone,
    channels_first,
    conv_block,
    normalised,
    standardised,
)
from callosity.training.models.marks import small_marks
from callosity.training.models.segment import Segmenter
from callosity.training.recipe import IdentifierRecipe, KeypointRecipe, LocatorRecipe

_POOLED = {"strips": (512, 96), "whole": (1024, 512)}
"""For each strip: how many features are pooled, and the length of the vector made of them."""
_MOST_FEATURE = 30  # its cube still fits in FP16


class Pyramid(nn.Module):
    """Features at stride 8 that also know what stride 16 sees."""

    def __init__(self, recipe: LocatorRecipe | KeypointRecipe) -> None:
        super().__init__()
        self.backbone, (fine, coarse) = backbone(recipe, (8, 16))
        self.coarse_channels = coarse
        self.fine = conv_block(fine, recipe.width, 1)
        self.coarse = conv_block(coarse, recipe.width, 3)
        self.merge = conv_block(recipe.width, recipe.width, 3)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        fine, coarse = self.backbone(pixels)
        merged = self.fine(fine) + F.interpolate(self.coarse(coarse), scale_factor=2.0)
        return self.merge(merged), coarse


class Locator(nn.Module):
    """For each 8 x 8 cell: is a head centred here, is this a peak, and the head's rough pose."""

    def __init__(self, recipe: LocatorRecipe) -> None:
        super().__init__()
        self.trunk = Pyramid(recipe)
        self.logit = nn.Conv2d(recipe.width, 1, 1)
        self.pose = nn.Conv2d(recipe.width, 7, 1)
        self.logit.bias = nn.Parameter(torch.tensor([-4.0]))  # nearly every cell is water

    def forward(self, crops: Tensor) -> Tensors:
        features, _ = self.trunk(normalised(channels_first(crops)))
        logit = self.logit(features).float()
        prominence = logit - F.max_pool2d(logit, 3, 1, 1)  # 0 at a peak, negative elsewhere
        return {"logit": logit, "prominence": prominence, "pose": self.pose(features).float()}


class KeypointNetwork(nn.Module):
    """Both key points in a roughly aligned crop, and whether it shows a head at all.

    Every cell votes for an exact place for each point, and a heat map weighs the votes.
    """

    cells: Tensor

    def __init__(self, recipe: KeypointRecipe) -> None:
        super().__init__()
        self.trunk = Pyramid(recipe)
        self.heat = nn.Conv2d(recipe.width, 2, 1)
        self.offsets = nn.Conv2d(recipe.width, 4, 1)
        self.logit = nn.Linear(self.trunk.coarse_channels, 1)
        xs, ys = (torch.arange(0.0, side, LOCATOR_STRIDE) for side in recipe.size)
        cells = torch.stack(torch.meshgrid(xs, ys, indexing="xy")).flatten(1)
        self.register_buffer("cells", cells, persistent=False)

    def votes(self, crops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Heat (batch, 2, cells), votes (batch, 2, 2, cells) and the head logit (batch, 1)."""
        features, coarse = self.trunk(standardised(channels_first(crops)))
        count = self.cells.shape[1]
        heat = self.heat(features).float().reshape(-1, 2, count)
        offsets = self.offsets(features).float().reshape(-1, 2, 2, count)
        return heat, self.cells + LOCATOR_STRIDE * offsets, self.logit(coarse.mean((2, 3))).float()

    @staticmethod
    def tally(heat: Tensor, votes: Tensor) -> Tensor:
        # Sharper than it was trained, so that a second, weaker peak does not drag the point.
        return ((2 * heat).softmax(2).unsqueeze(2) * votes).sum(3)

    def forward(self, crops: Tensor) -> Tensors:
        heat, votes, logit = self.votes(crops)
        return {"points": self.tally(heat, votes), "logit": logit}


class Identifier(nn.Module):
    """A passport's embedding, how clearly that tells of an individual, and how sharp it is.

    Passports are aligned, so each strip across the head has an embedding of its own, which is
    trained to tell the animal alone. That, and stopping the backbone at stride 16, keeps the
    network from memorising whole photos. Crops that are not aligned make one strip.
    """

    def __init__(self, recipe: IdentifierRecipe) -> None:
        super().__init__()
        body, (channels,) = backbone(recipe, (16,))
        columns = recipe.size.width // 16
        self.strips = min(
            range(1, columns + 1), key=lambda n: (columns % n > 0, abs(columns / n - 2))
        )
        self.is_whole = recipe.pooling == "whole"
        self.strips = 1 if self.is_whole else self.strips
        self.mirror, self.marks = recipe.mirror, recipe.marks
        features, self.strip_length = _POOLED[recipe.pooling]
        self.trunk = nn.ModuleDict({"backbone": body, "widen": conv_block(channels, features, 1)})
        width = self.strips * self.strip_length
        self.project = nn.Sequential(
            nn.Dropout(0.1),
            nn.Conv2d(self.strips * features, width, 1, groups=self.strips, bias=False),
            nn.BatchNorm2d(width),
        )
        # These two are fitted to the training photos' embeddings, after the last step.
        self.clarity_axes = nn.Linear(recipe.length, recipe.length // 2, bias=False)
        self.whiten = nn.Linear(
            (features if self.is_whole else width) * (1 + self.mirror), recipe.length
        )

    def by_strip(self, pixels: Tensor) -> Tensor:
        """Unit vectors (batch, strips, length) for standardised pixels."""
        return self._projected(self._pooled(pixels))

    def unwhitened(self, pixels: Tensor) -> Tensor:
        """(batch, numbers), and as much again for the mirror image if it is looked at.

        Of a whole crop, the features before the last layer hold better on another day.
        """
        if self.mirror:
            pixels = torch.stack([pixels, pixels.flip(2)], 1).reshape(-1, *pixels.shape[1:])
        vectors = self._pooled(pixels) if self.is_whole else self.by_strip(pixels)
        return vectors.reshape(-1, self.whiten.in_features)

    def as_strips(self, unwhitened: Tensor) -> Tensor:
        """What `by_strip` gives for the same crops: (batch, 1 or 2 with mirror, strips, length)."""
        looks = unwhitened.reshape(len(unwhitened) * (1 + self.mirror), -1)
        strips = self._projected(looks) if self.is_whole else looks
        return strips.reshape(len(unwhitened), -1, self.strips, self.strip_length)

    def _pooled(self, pixels: Tensor) -> Tensor:
        with torch.autocast(pixels.device.type, enabled=False):
            seen = small_marks(pixels) if self.marks else coarse_colour(pixels)
        features = self.trunk["widen"](self.trunk["backbone"](seen)[0]).float()
        with torch.autocast(pixels.device.type, enabled=False):
            if self.is_whole:  # a generalised mean, so that one small mark counts
                features = features.clamp(0, _MOST_FEATURE)
                return _unit(((features * features * features).mean((2, 3)) + 1e-4) ** (1 / 3))
            pooled = F.avg_pool2d(features, (features.shape[2], features.shape[3] // self.strips))
            return pooled.permute(0, 3, 1, 2)

    def _projected(self, pooled: Tensor) -> Tensor:
        with torch.autocast(pooled.device.type, enabled=False):
            side_by_side = pooled.reshape(-1, math.prod(pooled.shape[1:]), 1, 1)
            return _unit(self.project(side_by_side).reshape(-1, self.strips, self.strip_length))

    def forward(self, crops: Tensor) -> Tensors:
        pixels = standardised(channels_first(crops))
        embedding = self.whiten(self.unwhitened(pixels))
        along, whole = (
            (v * v).sum(1, keepdim=True) for v in (self.clarity_axes(embedding), embedding)
        )
        return {
            "embedding": embedding,
            "clarity": (along / (whole + 1e-6)).sqrt(),
            "sharpness": sharpness(pixels),
        }


def _unit(vectors: Tensor) -> Tensor:
    return vectors / ((vectors * vectors).sum(-1, keepdim=True) + 1e-6).sqrt()


def coarse_colour(pixels: Tensor) -> Tensor:
    """Without the fine colour that most JPEGs drop, so that a file's format changes nothing."""
    grey = pixels.mean(1, keepdim=True)
    return grey + F.interpolate(F.avg_pool2d(pixels - grey, 4), scale_factor=4.0, mode="bilinear")


def sharpness(pixels: Tensor) -> Tensor:
    """Fine detail as a share of coarser detail, at half size so that sensor noise counts little."""
    grey = F.avg_pool2d(pixels.mean(1, keepdim=True), 2)
    soft = F.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)
    softer = F.avg_pool2d(soft, 9, 1, 4, count_include_pad=False)
    fine, coarse = (
        (detail * detail).mean((2, 3)).sqrt() for detail in (grey - soft, soft - softer)
    )
    return fine / (coarse + 0.01)


NETWORKS: dict[Role, Callable[[Any], nn.Module]] = {
    "locator": Locator,
    "keypoints": KeypointNetwork,
    "identifier": Identifier,
    "segmenter": Segmenter,
}
