"""What the training loop needs to know about one network."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn

from callosity.engine.arrays import Outputs, Pixels
from callosity.engine.backends.host_imaging import HostImaging
from callosity.engine.runtime.stage import Stage
from callosity.training.models.layers import Tensors
from callosity.training.recipe import Recipe

type Example = dict[str, NDArray[Any]]


class Findings(NamedTuple):
    validation: dict[str, float]
    """Figures on the photos set aside; none when there are none."""
    fitted: dict[str, dict[str, Any]]
    """What the manifest needs to know, by the name of its section."""


class Task(ABC):
    recipe: Recipe
    network: nn.Module

    @abstractmethod
    def example(self, rng: Generator) -> Example:
        """One training example: such as `crop` and its targets. It depends on `rng` alone."""

    @abstractmethod
    def loss(self, batch: Tensors) -> Tensor: ...

    @abstractmethod
    def finish(self) -> Findings:
        """Called once, after the last step."""

    def crops(self, count: int) -> Pixels:
        """Some typical inputs."""
        rng = np.random.default_rng(0)
        return np.stack([self.example(rng)["crop"] for _ in range(count)])

    def adapt(self) -> None:  # noqa: B027
        """Called when the network has taken over another's weights, before any step."""

    def stage(self) -> Stage:
        """The network as the engine would run it."""
        return Stage(
            HostImaging(),
            lambda crops: infer(self.network, crops),
            self.recipe.size,
            self.recipe.window,
            4,
        )


@torch.no_grad()
def infer(network: nn.Module, crops: Pixels) -> Outputs:
    device = next(network.parameters()).device
    outputs = network.eval()(torch.from_numpy(crops).to(device))
    return {name: value.cpu().numpy() for name, value in outputs.items()}
