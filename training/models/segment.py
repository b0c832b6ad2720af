"""The segment chain's networks. Each gives a logit for each class and each 8 x 8 pixels."""

from abc import ABC, abstractmethod

from torch import Tensor, nn
from torch.nn import functional as F

from callosity.training.models.layers import (
    Tensors,
    backbone,
    channels_first,
    conv_block,
    normalised,
    standardised,
)
from callosity.training.models.marks import small_marks
from callosity.training.recipe import SegmenterRecipe

_WIDTH, _CONTEXT_WIDTH = 48, 96
_IDENTITY_FEATURES = 512
_IDENTITY_CELLS = 9  # of 16 px: about the extent of the marks that tell one animal


class Body(nn.Module, ABC):
    channels: int
    """Of its features at stride 16."""

    @abstractmethod
    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Logits at stride 8, and the features that could tell individuals apart."""


class Pyramidal(Body):
    """A backbone cut at stride 16, dilated convolutions for context, and a narrow way back up."""

    def __init__(self, recipe: SegmenterRecipe, classes: int) -> None:
        super().__init__()
        self.halves, self.marks = recipe.architecture == "light", recipe.marks
        body, channels = backbone(recipe, (4, 8, 16) if self.halves else (8, 16))
        self.channels = channels[-1]
        context = nn.Sequential(
            conv_block(self.channels, _CONTEXT_WIDTH, 1),
            *(conv_block(_CONTEXT_WIDTH, _CONTEXT_WIDTH, 3, dilation) for dilation in (2, 3)),
            conv_block(_CONTEXT_WIDTH, _WIDTH, 1),
        )
        self.trunk = nn.ModuleDict({"backbone": body, "context": context})
        for level, count in enumerate(channels):
            self.trunk[f"side{level}"] = conv_block(count, _WIDTH, 1)
            self.trunk[f"merge{level}"] = conv_block(_WIDTH, _WIDTH, 3)
        self.logit = nn.Conv2d(_WIDTH, classes, 1)
        nn.init.constant_(self.logit.bias, -3)  # type: ignore[arg-type]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        pixels = F.avg_pool2d(pixels, 2) if self.halves else pixels
        levels = self.trunk["backbone"](
            small_marks(standardised(pixels)) if self.marks else normalised(pixels)
        )
        merged = self.trunk["context"](levels[-1])
        for level in reversed(range(len(levels))):
            merged = self.trunk[f"merge{level}"](merged + self.trunk[f"side{level}"](levels[level]))
            merged = F.interpolate(merged, scale_factor=2.0) if level else merged
        return self.logit(merged), levels[-1]


class Fcn8s(Body):
    """Long et al.'s FCN-8s, with 1,024 channels in place of 4,096 and fixed bilinear upsampling."""

    def __init__(self, recipe: SegmenterRecipe, classes: int) -> None:
        super().__init__()
        # timm's VGG gives its features just before each pooling, and after the last.
        body, (pool3, self.channels, pool5) = backbone(recipe, (4, 8, 32))
        dense = nn.Sequential(
            *(nn.Conv2d(pool5, 1024, 7, padding=3), nn.ReLU(), nn.Dropout(0.5)),
            *(nn.Conv2d(1024, 1024, 1), nn.ReLU(), nn.Dropout(0.5)),
        )
        self.trunk = nn.ModuleDict({"backbone": body, "dense": dense})
        self.scores = nn.ModuleList(nn.Conv2d(n, classes, 1) for n in (pool3, self.channels, 1024))
        for parameter in self.scores.parameters():
            nn.init.zeros_(parameter)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        third, fourth, pool5 = self.trunk["backbone"](normalised(pixels))
        pool3, pool4 = F.max_pool2d(third, 2), F.max_pool2d(fourth, 2)
        logit = self.scores[2](self.trunk["dense"](pool5))
        logit = enlarged(logit) + self.scores[1](pool4)
        return enlarged(logit) + self.scores[0](pool3), pool4


class Segmenter(nn.Module):
    """It finds kinds of thing, or is a recogniser if the recipe's classes are individuals.

    A recogniser's heat is that of "an animal is here" times that of "it is this one". The second
    is learnt over every named individual, since telling the others apart teaches what marks are.
    """

    def __init__(self, recipe: SegmenterRecipe) -> None:
        super().__init__()
        self.classes, self.recognises = len(recipe.classes), recipe.identities > 0
        self.is_oblong = recipe.is_oblong
        kind = Fcn8s if recipe.architecture == "fcn8s" else Pyramidal
        self.body = kind(recipe, 1 if self.recognises else self.classes)
        if self.recognises:
            self.trunk = nn.Sequential(conv_block(self.body.channels, _IDENTITY_FEATURES, 1))
            self.who = nn.Conv2d(_IDENTITY_FEATURES, recipe.identities, 1)

    def identity_features(self, logit: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's own, and their mean over the animal that the cell lies on."""
        own = self.trunk(features).float()
        weight = F.avg_pool2d(logit.detach().sigmoid(), logit.shape[2] // own.shape[2]) + 1e-3
        if self.is_oblong:
            mean = (own * weight).mean((2, 3), keepdim=True) / weight.mean((2, 3), keepdim=True)
            return own, F.interpolate(mean, scale_factor=[float(n) for n in own.shape[2:]])
        return own, _around(own * weight) / _around(weight)

    def forward(self, crops: Tensor) -> Tensors:
        logit, features = self.body(channels_first(crops))
        if not self.recognises:
            return {"logit": logit.float()}
        shares = self.who(self.identity_features(logit, features)[1]).softmax(1)[:, : self.classes]
        heat = logit.sigmoid() * enlarged(shares, logit.shape[2] // shares.shape[2])
        return {"logit": (heat + 1e-6).log() - (1.000001 - heat).log()}


def enlarged(maps: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(maps, scale_factor=float(factor), mode="bilinear")


def _around(maps: Tensor) -> Tensor:
    reach = _IDENTITY_CELLS // 2
    along = F.avg_pool2d(maps, (1, _IDENTITY_CELLS), 1, (0, reach))
    return F.avg_pool2d(along, (_IDENTITY_CELLS, 1), 1, (reach, 0))
