"""A run's state on disk: enough to resume it, to start another from it, or to export it."""

import json
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from callosity.engine.bundles.manifest import Role
from callosity.engine.errors import UsageError
from callosity.engine.files import replacing
from callosity.training.recipe import Recipe, stored_recipe

FORMAT_VERSION = 2
_RENAMED = {"telling.weight": "clarity_axes.weight"}  # since format 1


@dataclass
class Checkpoint:
    recipe: Recipe
    fingerprint: str
    """Of the labels that it was trained on."""
    step: int = 0
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    optimiser: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, float] = field(default_factory=dict)
    fitted: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Parts of the manifest, by the name of their section."""
    finished: bool = False

    def save(self, path: Path) -> None:
        content = vars(self) | {
            "recipe": self.recipe.model_dump_json(),
            "format_version": FORMAT_VERSION,
        }
        with replacing(path) as temporary:
            torch.save(content, temporary)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}") from error
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise UsageError(f"{path} is damaged, or is not a checkpoint") from error
        version = content.pop("format_version", None) if isinstance(content, dict) else None
        if version not in range(1, FORMAT_VERSION + 1):
            raise UsageError(f"{path} is not a checkpoint of format {FORMAT_VERSION} or earlier")
        content["weights"] = {current_name(n): value for n, value in content["weights"].items()}
        return cls(stored_recipe(json.loads(content.pop("recipe"))), **content)


def current_name(weight: str) -> str:
    """Of a weight that a checkpoint or a bundle has stored."""
    return _RENAMED.get(weight, weight)


def checkpoint_path(run: Path, role: Role) -> Path:
    return run / f"{role}.pt"
