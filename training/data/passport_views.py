"""The identifier's training photos, kept on the training device and varied there."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from callosity.engine.geometry import Window
from callosity.training.data import tensor_augment
from callosity.training.data.training_set import Cutout
from callosity.training.models.layers import channels_first
from callosity.training.recipe import IdentifierRecipe

MARGIN = np.array([0.2, 0.27])
"""How far a varied view reaches beyond the identifier's window, in d."""
DETAIL = 1.25  # stored pixels for each of the network's, as they are resampled a second time


def reach(recipe: IdentifierRecipe) -> tuple[Window, float]:
    """What is kept of each head, and d in its pixels."""
    window = recipe.window
    span_px = DETAIL * recipe.size.width / (window.right - window.left)
    if recipe.pooling == "whole":  # a crop has nothing around it
        return recipe.anatomy.passport, span_px
    return Window(*(np.array(window) + np.r_[-MARGIN, MARGIN])), span_px


class PassportViews:
    def __init__(self, recipe: IdentifierRecipe, cutouts: Sequence[Cutout]) -> None:
        self.recipe = recipe
        self.window, span_px = reach(recipe)
        size = self.window.size(span_px)
        self.pixels = torch.empty(len(cutouts), size.height, size.width, 3, dtype=torch.uint8)
        for kept, cutout in zip(self.pixels.numpy(), cutouts, strict=True):
            kept[:] = cutout.crop(self.window.from_crop(size), size)
        to_head = recipe.window.from_crop(recipe.size)
        xs, ys = (
            torch.arange(side) * to_head[axis, axis] + to_head[axis, 2]
            for axis, side in enumerate(recipe.size)
        )
        self.places = torch.stack(torch.meshgrid(xs, ys, indexing="xy"))
        """Each pixel of the network's input in the head frame: (2, height, width)."""

    def varied(self, photos: Tensor, mirrored: Tensor) -> Tensor:
        """Misplaced key points, another viewpoint and light, and spray. Levels are 0 to 255."""
        self.pixels, self.places = self.pixels.to(photos.device), self.places.to(photos.device)
        stored, strength = channels_first(self.pixels[photos]) / 255, self.recipe.augment
        draw = tensor_augment.Draws(self.places.expand(len(photos), -1, -1, -1))
        if self.recipe.pooling == "whole":
            return self._loose(stored, mirrored, draw)
        x, y = self.places
        band = self.window.bottom - MARGIN[1] * (0.9 - 0.8 * (y - y[0]) / (y[-1] - y[0]))
        water = self._sampled(
            stored.roll(2, 0),
            x * draw.uniform(0.5, 1.2) + draw.normal(0.1),
            torch.where(draw.chance(0.5), band, -band),
        )
        y = self._across(mirrored, draw)
        waves = 0.007 * strength * draw.field(4, 8, 2)  # refraction
        x, y = x + waves[:, :1], y + waves[:, 1:]
        x, y = x + draw.normal(0.12) * y + draw.normal(0.02), y * draw.normal(0.1).exp()
        turn, zoom = draw.normal(0.07), draw.normal(0.07).exp()
        cos, sin = zoom * turn.cos(), zoom * turn.sin()
        images = self._sampled(
            stored, cos * x - sin * y + draw.normal(0.02), sin * x + cos * y + draw.normal(0.02)
        )
        images = tensor_augment.relit(tensor_augment.sprayed(images, water, strength / 2, (4, 9)))
        images = tensor_augment.blurred(images, 0.4, strength * self.recipe.size.width / 100)
        return 255 * tensor_augment.erased(images, 0.3)

    def _loose(self, stored: Tensor, mirrored: Tensor, draw: tensor_augment.Draws) -> Tensor:
        """Another stretch of a body that bends, as more or less of it shows. Its marks stay."""
        strength, (_, _, half_length, half_width) = self.recipe.augment, self.window
        x, y = self.places[0] / half_length, self._across(mirrored, draw) / half_width
        zoom = (draw.normal(0.15 * strength) - 0.08 * strength).exp()
        x = x * zoom * draw.normal(0.05 * strength).exp() + draw.normal(0.12 * strength)
        y = y * zoom * draw.normal(0.1 * strength).exp() + draw.normal(0.06 * strength)
        y = y + draw.normal(0.07 * strength) * x + draw.normal(0.08 * strength) * (x * x - 0.3)
        x = x + draw.normal(0.015 * strength) * y
        images = tensor_augment.relit(self._sampled(stored, half_length * x, half_width * y))
        soft = len(images) // 3  # examples come in random order, and blurring is dear on a CPU
        images[:soft] = tensor_augment.blurred(images[:soft], 1, strength)
        noise = torch.randn_like(images[:, :1]) * draw.uniform(0, 1.5 * strength)
        return 255 * tensor_augment.erased(images, 0.3) + noise

    def _across(self, mirrored: Tensor, draw: tensor_augment.Draws) -> Tensor:
        x, y = self.places[0], self.places[1]
        y = torch.where(mirrored.view(-1, 1, 1, 1), -y, y)
        if self.recipe.rostrum:  # an arched ridge: seen from a side, its midline curves and shifts
            y = y + draw.normal(0.12) * (x * x - 0.2)
            y = y + draw.normal(0.03 * self.recipe.augment) * (-((y / 0.13) ** 2)).exp()
        return y

    def _sampled(self, stored: Tensor, x: Tensor, y: Tensor) -> Tensor:
        left, top, right, bottom = self.window
        across, down = 2 * (x - left) / (right - left) - 1, 2 * (y - top) / (bottom - top) - 1
        grid = torch.stack([across[:, 0], down[:, 0]], -1)
        return F.grid_sample(stored, grid, padding_mode="border", align_corners=False)


def spliced(images: Tensor, columns: Tensor) -> Tensor:
    """Each image fades into the one before it around its column, with their colours matched."""
    places = torch.arange(images.shape[3], device=images.device)
    share = ((places - columns.view(-1, 1, 1, 1)) / 12 + 0.5).clamp(0, 1)
    colour = images.mean((2, 3), keepdim=True)
    return torch.lerp(images, (images - colour).roll(1, 0) + colour, share).clamp(0, 255)
