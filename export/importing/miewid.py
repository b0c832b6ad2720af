"""MiewID, the network that Wildbook runs: EfficientNetV2-M, GeM pooling and a batch norm."""

import pickle
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from callosity.engine.errors import UsageError
from callosity.engine.geometry import Size

SIZE = Size(440, 440)
SUFFIXES = (".bin", ".ckpt", ".pt", ".pth", ".safetensors")
_LEAST_FEATURE = 1e-6  # a power of a negative number is not defined
_HEAD = "final."  # the classes that it was trained on, which are no part of an embedding
_OTHER_NAMES = {"backbone.global_pool.p": "pooling.p"}


class MiewId(nn.Module):
    """Its attributes have the names of a checkpoint's tensors."""

    def __init__(self, backbone: str) -> None:
        super().__init__()
        body: Any = timm.create_model(backbone, num_classes=0)
        self.backbone = body
        self.pooling = nn.ParameterDict({"p": torch.full([1], 3.0)})
        self.bn = nn.BatchNorm1d(body.num_features)

    def forward(self, inputs: Tensor) -> Tensor:
        features, power = self.backbone.forward_features(inputs), self.pooling["p"]
        pooled = (features.clamp(min=_LEAST_FEATURE) ** power).mean((2, 3)) ** (1 / power)
        embedding: Tensor = self.bn(pooled)
        return embedding


def load(path: Path, backbone: str) -> MiewId:
    """Every tensor must fit: one that was skipped would leave a network of random weights."""
    weights = {
        _OTHER_NAMES.get(key, key): tensor
        for key, tensor in read_weights(path).items()
        if not key.startswith(_HEAD)
    }
    model = MiewId(backbone)
    wanted = model.state_dict()
    for key in [*wanted, *weights]:
        if key not in weights or key not in wanted or weights[key].shape != wanted[key].shape:
            raise UsageError(
                f"{path} is not a MiewID checkpoint on {backbone}: they differ in {key}. Name "
                "its backbone with --backbone, or import timm:ARCHITECTURE with --weights"
            )
    model.load_state_dict(weights)
    return model


def read_weights(path: Path) -> dict[str, Tensor]:
    """Named tensors, also from inside what a training run saved, and nothing that could run."""
    saved: Any
    try:
        is_safetensors = path.suffix == ".safetensors"
        saved = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        problem = "is not a file of tensors alone, and loading it could run its code"
        raise UsageError(f"{path} {problem}: save the model's state_dict()") from error
    tensors = saved.get("model_state_dict") or saved.get("state_dict") or saved
    return {key.removeprefix("module."): tensor for key, tensor in tensors.items()}
