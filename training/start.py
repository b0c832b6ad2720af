"""What fine-tuning starts from: an earlier run, or a bundle. Teachers are opened alike."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from callosity.engine.arrays import Pixels
from callosity.engine.backends.graph import constants_of, fp32_graph
from callosity.engine.bundles.bundle import MANIFEST_FILE, Bundle, SegmentBundle, bundle_folder
from callosity.engine.bundles.manifest import Manifest, Role
from callosity.engine.errors import UsageError
from callosity.training.checkpoint import Checkpoint, checkpoint_path, current_name
from callosity.training.recipe import RECOGNISER, Recipe, recipe_of, stored_recipe

_LEND_BACKBONES: tuple[Role, ...] = ("identifier", "locator")
_FITTED_ANEW = {"centres", "whiten.weight", "whiten.bias", "clarity_axes.weight"}  # by every run


@dataclass(frozen=True)
class Start:
    recipe: Recipe
    fitted: dict[str, dict[str, Any]]
    weights: dict[str, Tensor] | None = None
    onnx: bytes = b""
    is_partial: bool = False

    @classmethod
    def open(cls, place: str, role: Role) -> "Start":
        """`place` is a run's or a bundle's folder, a shipped bundle's name, or "shipped"."""
        is_run = checkpoint_path(Path(place), role).exists()
        if place != "shipped" and (is_run or not (bundle_folder(place) / MANIFEST_FILE).exists()):
            path = checkpoint_path(Path(place), role)
            if role == "segmenter" and not path.exists():
                for other in _LEND_BACKBONES:
                    if (lender := checkpoint_path(Path(place), other)).exists():
                        return cls._backbone_of(Checkpoint.load(lender))
            earlier = Checkpoint.load(path)
            return cls(earlier.recipe, earlier.fitted, earlier.weights)
        kind = SegmentBundle if role == "segmenter" else Bundle
        bundle = kind(None if place == "shipped" else place)
        manifest = bundle.manifest
        if (spec := manifest.networks.get(role)) is None:
            raise UsageError(f"the bundle {manifest.name} has no {role} network to start from")
        facts: dict[str, Any] = {"role": role, "size": spec.size, "window": spec.window}
        fitted = {}
        if isinstance(manifest, Manifest):
            facts["anatomy"] = manifest.anatomy
            if role == "identifier":
                fitted["calibration"] = manifest.calibration.model_dump()
        recipe = stored_recipe(spec.recipe | facts)
        return cls(recipe, fitted, onnx=bundle.network(role))

    @classmethod
    def _backbone_of(cls, earlier: Checkpoint) -> "Start":
        """A recogniser can begin with an identifier's backbone, and others with a locator's."""
        kept = earlier.recipe.model_dump(include={"backbone", "mirror", "marks", "drop_path"})
        weights = {
            f"body.{name}": value
            for name, value in earlier.weights.items()
            if name.startswith("trunk.backbone.")
        }
        defaults = RECOGNISER if earlier.recipe.role == "identifier" else {}
        recipe = recipe_of("segmenter", defaults | kept)
        return cls(recipe, {}, weights, is_partial=True)

    def load_into(self, network: nn.Module, crops: Pixels) -> None:
        """`crops` are typical inputs, which the weights of a bundle need."""
        own = network.state_dict()
        try:
            if self.weights is None:
                _unfold(self.onnx, network, crops)
            elif self.is_partial:
                network.load_state_dict(own | {n: v for n, v in self.weights.items() if n in own})
            else:
                network.load_state_dict(
                    {
                        name: own[name] if name in _FITTED_ANEW else self.weights[name]
                        for name in own
                    }
                )
        except (KeyError, RuntimeError) as error:
            raise UsageError(f"the network to start from has another shape: {error}") from error


@torch.no_grad()
def _unfold(onnx: bytes, network: nn.Module, crops: Pixels) -> None:
    """Load ONNX weights, in which each batch norm is folded into the convolution before it.

    Each batch norm is set to pass these crops' features on unchanged but for the folded bias, so
    the network computes what the ONNX file does, in training mode as well.
    """
    model = fp32_graph(onnx)
    constants = {name: torch.tensor(value) for name, value in constants_of(model).items()}
    layers = {
        current_name(node.input[1]).partition(".weight")[0]: node
        for node in model.graph.node
        if node.op_type in {"Conv", "Gemm"}
    }
    folded_bias = torch.zeros(1)

    def load(name: str, layer: nn.Conv2d | nn.Linear) -> None:
        nonlocal folded_bias
        weight, *bias = (constants[tensor] for tensor in layers[name].input[1:])
        if f"{name}.weight" in _FITTED_ANEW and weight.shape != layer.weight.shape:
            return
        layer.weight.copy_(weight)
        if layer.bias is None:
            folded_bias = bias[0] if bias else torch.zeros(len(weight))
        else:
            layer.bias.copy_(bias[0])

    def pass_on(norm: Any, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)
        norm.weight.copy_((variance + norm.eps).sqrt())
        norm.bias.copy_(mean + folded_bias)

    hooks = []
    for name, module in network.named_modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            hooks.append(
                module.register_forward_pre_hook(lambda layer, _, name=name: load(name, layer))
            )
        elif isinstance(module, nn.BatchNorm2d):
            hooks.append(module.register_forward_pre_hook(pass_on))
        elif any(isinstance(module, kind) for kind in (nn.LayerNorm, nn.GroupNorm)):
            raise UsageError(
                "a bundle with this backbone cannot be fine-tuned: start from its run instead"
            )
    network.eval()(torch.from_numpy(crops))
    for hook in hooks:
        hook.remove()
