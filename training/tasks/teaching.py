"""Trained identifiers as teachers: they guess names for unlabelled photos, and are distilled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from callosity.engine.arrays import Pixels, Vector, unit
from callosity.engine.identify.ranking import softmax
from callosity.training.evaluation.calibration import Indices, Mask, sums_by_owner
from callosity.training.models.identify import Identifier
from callosity.training.models.layers import channels_first, fast_bfloat16, standardised
from callosity.training.tasks.whitening import whitening

# A guess is a softmax over the cosines with every individual's mean, and one logit for "nobody".
# These are about what calibration fits for right whales.
_GUESS_SCALE, _NOBODY_LOGIT = 28, 10
_SURE = 0.8
# The scale of the cosines, and the weight of the loss: for each strip alone, and for their mean.
# The scales are lower than the labels' loss has, so that the runners-up count too.
_ALONE, _TOGETHER = (10, 4), (12, 2)


class Teacher:
    """A trained network, with what it makes of this run's individuals.

    It need not have been trained on them: each one's centres are the means of its photos.
    """

    def __init__(
        self, network: Identifier, crops: Pixels, owners: Indices, is_learnt: Mask
    ) -> None:
        self.network = network
        vectors = in_batches(network, network.unwhitened, crops)
        learnt = vectors[is_learnt]
        self._weight, self._bias = whitening(
            learnt, learnt, owners[is_learnt], network.whiten.out_features, for_newcomers=False
        )
        self.means = unit(sums_by_owner(self._whitened(vectors), owners))
        """(individuals, length)."""
        device = network.whiten.weight.device
        with torch.no_grad():
            strips = network.as_strips(torch.from_numpy(vectors).to(device)).cpu().numpy()
        sums = sums_by_owner(strips.reshape(len(strips), -1) * is_learnt[:, None], owners)
        by_strip = torch.from_numpy(sums).reshape(-1, *strips.shape[1:])
        centres = F.normalize(by_strip.permute(2, 1, 0, 3).flatten(1, 2), dim=2)
        self.centres = centres.to(device)
        """(strips, classes, length), and 0 for an individual that is not learnt."""

    def embeddings(self, crops: Pixels) -> tuple[Vector, Vector]:
        """Of the crops, and of their mirror images if the network looks at those."""
        vectors = in_batches(self.network, self.network.unwhitened, crops)
        swapped = (
            np.roll(vectors, vectors.shape[1] // 2, axis=1) if self.network.mirror else vectors
        )
        return self._whitened(vectors), self._whitened(swapped)

    @torch.no_grad()
    def cosines(self, pixels: Tensor) -> Tensor:
        device = pixels.device
        with torch.autocast(
            device.type, torch.bfloat16, enabled=fast_bfloat16(device, self.network)
        ):
            return cosines(self.network.by_strip(pixels), self.centres)

    def _whitened(self, vectors: Vector) -> Vector:
        return unit(vectors @ self._weight.T + self._bias)


@dataclass(frozen=True)
class Guesses:
    """Each is (photos,)."""

    owners: Indices
    is_sure: Mask
    is_mirror_image: Mask
    """It matches only when it is turned back."""


def guess(teachers: Sequence[Teacher], crops: Pixels, *, mirror: bool) -> Guesses:
    """The likeliest individual in each crop, by all the teachers together."""
    each = [np.hstack([own @ t.means.T for own in t.embeddings(crops)]) for t in teachers]
    individuals = len(teachers[0].means)
    likeness = np.mean(each, axis=0)[:, : 2 * individuals if mirror else individuals]
    nobody = np.full((len(crops), 1), _NOBODY_LOGIT, np.float64)
    probabilities = softmax(np.hstack([_GUESS_SCALE * likeness, nobody]))[:, :-1]
    best = probabilities.argmax(axis=1)
    return Guesses(best % individuals, probabilities.max(axis=1) > _SURE, best >= individuals)


def cosines(strips: Tensor, centres: Tensor) -> Tensor:
    """(batch, classes, strips), from strips (batch, strips, length) and their classes' centres."""
    with torch.autocast(strips.device.type, enabled=False):
        return torch.einsum("bsd,scd->bcs", strips, F.normalize(centres, dim=2))


def distillation_loss(own: Tensor, teachers: Sequence[Tensor]) -> Tensor:
    """How far a student's cosines (batch, classes, strips) rank otherwise than the teachers'."""
    taught = torch.stack(list(teachers)).mean(0)
    return _divergence(own, taught, *_ALONE) + _divergence(own.mean(2), taught.mean(2), *_TOGETHER)


def _divergence(own: Tensor, taught: Tensor, scale: float, weight: float) -> Tensor:
    wanted, given = (scale * taught).log_softmax(1), (scale * own).log_softmax(1)
    return weight * (wanted.exp() * (wanted - given)).sum(1).mean()


def batch_size(device: torch.device) -> int:
    """For running a trained network. A CPU is fastest while all fits in its cache."""
    return 8 if device.type == "cpu" else 256


@torch.no_grad()
def in_batches(network: Identifier, part: Callable[[Tensor], Tensor], crops: Pixels) -> Vector:
    """What a part of the network gives for each crop."""
    device = network.eval().whiten.weight.device
    batches = torch.from_numpy(crops).split(batch_size(device))
    return torch.cat(
        [part(standardised(channels_first(b.to(device)))).cpu() for b in batches]
    ).numpy()
