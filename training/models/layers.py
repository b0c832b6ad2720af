"""What the networks of both chains are built from."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from callosity.engine.errors import UsageError
from callosity.training.recipe import Recipe

type Tensors = dict[str, Tensor]

_IMAGENET_MEAN, _IMAGENET_DEVIATION = 116, 58  # in levels, averaged over the three channels
_LEAST_CONTRAST = 5  # in levels: about a JPEG's noise


def channels_first(crops: Tensor) -> Tensor:
    """From (batch, height, width, 3) to float (batch, 3, height, width)."""
    return crops.float().permute(0, 3, 1, 2)


def normalised(pixels: Tensor) -> Tensor:
    """Levels from 0 to 255 as ImageNet backbones expect them, alike for every crop and channel."""
    return pixels / _IMAGENET_DEVIATION - _IMAGENET_MEAN / _IMAGENET_DEVIATION


def standardised(pixels: Tensor) -> Tensor:
    """Each crop with no colour cast and unit contrast; flat ones are not blown up into noise."""
    pixels = pixels - pixels.mean((2, 3), keepdim=True)
    return pixels / ((pixels * pixels).mean((1, 2, 3), keepdim=True).sqrt() + _LEAST_CONTRAST)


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


def fast_bfloat16(device: torch.device, network: nn.Module) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # On a CPU, depthwise convolutions learn up to twice as slowly in bfloat16.
    is_depthwise = any(
        isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels
        for layer in network.modules()
    )
    return bool(torch.cpu._is_avx512_bf16_supported()) and not is_depthwise
