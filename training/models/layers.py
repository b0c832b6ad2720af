"""What the networks of both chains are built from."""

from typing import Any, TypeAlias

import timm
from torch import Tensor, nn

from callosity.engine.errors import UsageError
from callosity.training.recipe import Recipe

Tensors: TypeAlias = dict[str, Tensor]


def channels_first(crops: Tensor) -> Tensor:
    return crops.float().permute(0, 3, 1, 2)


def standardised(pixels: Tensor) -> Tensor:
    """Each crop with no colour cast and unit contrast; flat ones are not blown up into noise."""
    pixels = pixels - pixels.mean((2, 3), keepdim=True)
    return pixels / ((pixels * pixels).mean((1, 2, 3), keepdim=True).sqrt() + 5)


def conv_block(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(
        inputs, outputs, kernel, padding=kernel // 2 * dilation, dilation=dilation, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def backbone(recipe: Recipe, strides: tuple[int, ...]) -> tuple[nn.Module, list[int]]:
    """A timm network cut off after the feature maps of these strides, and their channel counts."""
    try:
        whole: Any = timm.create_model(recipe.backbone, features_only=True)
        indices = tuple(whole.feature_info.reduction().index(stride) for stride in strides)
        model: Any = timm.create_model(
            recipe.backbone,
            recipe.pretrained,
            features_only=True,
            out_indices=indices,
            drop_path_rate=recipe.drop_path or None,
        )
    except (RuntimeError, ValueError, OSError) as error:
        raise UsageError(f"cannot use the backbone {recipe.backbone}: {error}") from error
    if hasattr(model, "blocks"):  # EfficientNets and MobileNets would still run the later stages
        model.blocks = model.blocks[: model.feature_info.get("stage")[-1]]
    return model, model.feature_info.channels()
