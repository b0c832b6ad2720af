"""A model as it is run where it comes from, which is what its bundle is held to.

On purpose, nothing here uses the engine's way of reading, cutting or resizing a photo.
"""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto
from PIL import Image, ImageOps
from torchvision import transforms

from callosity.engine.arrays import Pixels, Vector
from callosity.engine.bundles.manifest import Interpolation, Resizing
from callosity.engine.errors import UsageError
from callosity.engine.geometry import Size, TurnedBox

type Inputs = NDArray[np.float32]
"""Normalised RGB: (3, height, width) for one chip, and (batch, 3, height, width) for several."""
type Channels = tuple[float, ...]

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SIDES_PX = range(8, 2049)


@dataclass(frozen=True)
class Preprocessing:
    size: Size
    """Of the network's input."""
    resizing: Resizing
    mean: Channels
    std: Channels
    """Both for values from 0 to 1."""
    run: Callable[[Pixels], Inputs]
    """All of that, done to a chip by the libraries that the model is used with."""


@dataclass(frozen=True)
class Stated:
    """What the user says of a model's preprocessing. Any of it replaces the model's own."""

    size: Size | None = None
    interpolation: Interpolation | None = None
    short_side: int | None = None
    mean: Channels | None = None
    std: Channels | None = None

    def preprocessing(
        self, size: Size | None, mean: Channels = IMAGENET_MEAN, std: Channels = IMAGENET_STD
    ) -> Preprocessing:
        """With these defaults. Chips are stretched by OpenCV, as in ml-service, unless stated."""
        size, mean, std = self.size or size, self.mean or mean, self.std or std
        if size is None or not all(side in _SIDES_PX for side in size):
            raise UsageError("give the model's input as --size WxH, with sides from 8 to 2048")
        if not (np.isfinite([mean, std]).all() and min(std) > 0):
            raise UsageError("--mean and --std must be finite, and --std above 0")
        resizing = Resizing(size=size, interpolation=self.interpolation or "opencv-linear")
        if self.short_side is not None:
            if self.interpolation == "opencv-linear":
                raise UsageError("--short-side resizes as torchvision does, so with Pillow")
            if not max(size) <= self.short_side <= _SIDES_PX[-1]:
                raise UsageError(f"--short-side must be from {max(size)} to {_SIDES_PX[-1]}")
            resizing = Resizing(
                size=Size(self.short_side, self.short_side),
                interpolation=self.interpolation or "pillow-bilinear",
                keep_shape=True,
                round_margins=True,
            )
        resize = _resizer(resizing, size)
        normalise = transforms.Compose([transforms.ToTensor(), transforms.Normalize(mean, std)])
        return Preprocessing(size, resizing, mean, std, lambda c: normalise(resize(c)).numpy())


@dataclass(frozen=True)
class Source:
    """A model to import."""

    model: str
    """A file, a folder, a Hugging Face repository, or `timm:` and an architecture."""
    stated: Stated = Stated()
    weights: Path | None = None
    """For a timm architecture, in place of its published ones."""
    backbone: str = "efficientnetv2_rw_m"
    """A MiewID checkpoint's."""
    output: str | None = None
    """The output of an ONNX file that is the embedding."""


@dataclass(frozen=True)
class Original:
    preprocessing: Preprocessing
    network: Callable[[Inputs], Vector]
    """For a batch of one."""
    onnx: Callable[[], ModelProto]
    """Makes the network's graph, which has one input and one output."""

    def embed(self, photo: bytes, box: TurnedBox | None) -> Vector:
        """What ml-service does with a call to /extract/."""
        with Image.open(io.BytesIO(photo)) as image:
            pixels = np.array(ImageOps.exif_transpose(image).convert("RGB"))
        chip = pixels if box is None else chip_of(pixels, box)
        vector: Vector = self.network(self.preprocessing.run(chip)[None]).ravel()
        return vector


def chip_of(photo: Pixels, box: TurnedBox) -> Pixels:
    """As ml-service cuts it: a turned box comes from a turned copy of the whole photo."""
    (x, y, width, height), (rows, columns) = map(int, box[:4]), photo.shape[:2]
    if box.theta == 0 and min(x, y) >= 0 and x + width <= columns and y + height <= rows:
        return photo[y : y + height, x : x + width]
    side = int(math.hypot(rows, columns))
    left, top = (side - columns) // 2, (side - rows) // 2
    square = np.full((side, side, 3), 255, np.uint8)
    square[top : top + rows, left : left + columns] = photo
    turn = cv2.getRotationMatrix2D((side // 2, side // 2), math.degrees(box.theta), 1)
    turned = cv2.warpAffine(square, turn, (side, side), borderValue=(255, 255, 255))
    centre = turn @ np.array([left + x + width // 2, top + y + height // 2, 1])
    return np.asarray(cv2.getRectSubPix(turned, (width, height), centre.tolist()), np.uint8)


def _resizer(resizing: Resizing, size: Size) -> Callable[[Pixels], Any]:
    library, _, kernel = resizing.interpolation.partition("-")
    if library == "opencv":
        return lambda chip: cv2.resize(chip, size)
    wanted = resizing.size.width if resizing.keep_shape else size[::-1]
    resize = transforms.Resize(wanted, transforms.InterpolationMode(kernel))
    return lambda chip: transforms.CenterCrop(size[::-1])(resize(Image.fromarray(chip)))
