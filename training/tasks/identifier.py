"""Teaches the identifier to give passports of one individual similar embeddings."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from callosity.engine.arrays import Pixels, Vector, unit
from callosity.engine.geometry import invert
from callosity.engine.images.raster import Raster
from callosity.training.data.passport_views import PassportViews, reach, spliced
from callosity.training.data.training_set import Cutout, TrainingSet
from callosity.training.evaluation.calibration import Indices, Mask, Trial, sums_by_owner
from callosity.training.models.identify import EMBEDDING_LENGTH, STRIP_LENGTH, Identifier, sharpness
from callosity.training.models.layers import Tensors, channels_first, standardised
from callosity.training.recipe import Recipe
from callosity.training.task import Example, Findings, Task

_LOGIT_SCALE, _MARGIN = 20, 0.1
_SHRINKAGE = 2.0  # of the whitening, towards none: there are few photos for so many dimensions
_BLURRED_SHARE = 0.005  # so many of the training photos count as too blurred to name


class Classified(Identifier):
    """The identifier, with the centre of each individual's strips that training pulls towards."""

    def __init__(self, recipe: Recipe, individuals: int) -> None:
        super().__init__(recipe)
        self.centres = nn.Parameter(
            0.05 * torch.randn(self.strips, individuals * (1 + recipe.mirror), STRIP_LENGTH)
        )


class IdentifierTask(Task):
    network: Classified

    def __init__(self, recipe: Recipe, training_set: TrainingSet) -> None:
        self.recipe = recipe
        names, self.cutouts = zip(*_named_cutouts(recipe, training_set), strict=True)
        self.views = PassportViews(recipe, list(self.cutouts))
        self.owners: Indices = np.unique(names, return_inverse=True)[1]
        self.asked, self.newcomer = _set_aside(self.owners, recipe.validation)
        self.learnt = np.flatnonzero(~self.asked & ~self.newcomer)
        self.individuals = int(self.owners.max()) + 1
        self.network = Classified(recipe, self.individuals)
        # Individuals with few photos come up somewhat more often than their photos alone would.
        odds = np.bincount(self.owners[self.learnt])[self.owners[self.learnt]] ** -0.25
        self._cumulative_odds = odds.cumsum() / odds.sum()

    def example(self, rng: Generator) -> Example:
        """At times the back of one head and the front of another, so no strip leans on the rest.

        A mirror image is another individual, since left and right differ.
        """
        photo = self.learnt[np.searchsorted(self._cumulative_odds, rng.random())]
        mirrored, strips = self.recipe.mirror and rng.random() < 0.5, self.network.strips
        is_spliced = strips > 3 and rng.random() < self.recipe.splice
        return {
            "photo": np.array(photo),
            "mirrored": np.array(mirrored),
            "owner": np.array(self.owners[photo] + mirrored * self.individuals),
            "own_strips": np.array(rng.integers(2, strips - 1) if is_spliced else 2 * strips),
        }

    def crops(self, count: int) -> Pixels:
        return self._plain(self.learnt[:count])

    def loss(self, batch: Tensors) -> Tensor:
        owner, own_strips, count = batch["owner"][:, None], batch["own_strips"], self.network.strips
        with torch.autocast(owner.device.type, enabled=False):
            images = self.views.varied(batch["photo"], batch["mirrored"])
            pixels = standardised(spliced(images, own_strips * self.recipe.size.width / count))
        is_own = torch.arange(count, device=owner.device) < own_strips[:, None]
        truth = torch.where(is_own, owner, owner.roll(1, 0))
        strips = self.network.by_strip(pixels.contiguous(memory_format=torch.channels_last))
        with torch.autocast(truth.device.type, enabled=False):
            cosines = torch.einsum("bsd,scd->bcs", strips, F.normalize(self.network.centres, dim=2))
            margins = torch.zeros_like(cosines).scatter_(1, truth[:, None], _MARGIN)
            logits = _LOGIT_SCALE * (cosines - margins)
            alone = F.cross_entropy(logits, truth, label_smoothing=0.05)
            together = F.cross_entropy(
                logits.mean(2), truth[:, 0], reduction="none", label_smoothing=0.05
            )
            whole = truth[:, 0] == truth[:, -1]
            return alone + 0.5 * (together * whole).sum() / whole.sum().clamp(min=1)

    def adapt(self) -> None:
        """Start each individual's centres where the network puts its photos already."""
        vectors = self._run(self.network.unwhitened, self._plain(self.learnt))
        shaped = torch.from_numpy(vectors).reshape(
            len(vectors), -1, self.network.strips, STRIP_LENGTH
        )
        sums = torch.zeros(self.individuals, *shaped.shape[1:]).index_add_(
            0, torch.from_numpy(self.owners[self.learnt]), shaped
        )
        with torch.no_grad():
            centres = F.normalize(sums.permute(2, 1, 0, 3).flatten(1, 2), dim=2)
            centres = centres.to(self.network.centres.device)
            self.network.centres.copy_(
                torch.where(centres == 0, self.network.centres, 0.5 * centres)
            )

    def finish(self) -> Findings:
        crops = self._plain(range(len(self.cutouts)))
        vectors = self._run(self.network.unwhitened, crops)
        weight, bias = _whitening(vectors[self.learnt], self.owners[self.learnt])
        self.network.whiten.load_state_dict(
            {"weight": torch.tensor(weight), "bias": torch.tensor(bias)}
        )
        embeddings = unit(vectors @ weight.T + bias)
        telling = _telling(embeddings[self.learnt], self.owners[self.learnt])
        self.network.telling.load_state_dict({"weight": torch.tensor(telling)})
        blurred = float(np.quantile(self._run(sharpness, crops), _BLURRED_SHARE))
        fitted = {"thresholds": {"min_sharpness": round(blurred, 4)}}
        if not (self.asked | self.newcomer).any():
            return Findings({}, fitted)
        trial = Trial.of(
            embeddings,
            np.linalg.norm(embeddings @ telling.T, axis=1),
            self.owners,
            self.asked,
            self.newcomer,
        )
        calibration = trial.fit()
        return Findings(
            trial.figures(calibration), fitted | {"calibration": calibration.model_dump()}
        )

    def _plain(self, indices: Sequence[int] | Indices) -> Pixels:
        to_head = self.recipe.window.from_crop(self.recipe.size)
        return np.stack([self.cutouts[i].crop(to_head, self.recipe.size) for i in indices])

    @torch.no_grad()
    def _run(self, part: Callable[[Tensor], Tensor], crops: Pixels) -> Vector:
        device = self.network.eval().centres.device
        return torch.cat(
            [
                part(standardised(channels_first(batch.to(device)))).cpu()
                for batch in torch.from_numpy(crops).split(32)
            ]
        ).numpy()


def _named_cutouts(recipe: Recipe, training_set: TrainingSet) -> list[tuple[str, Cutout]]:
    """Every named head once: a frame is left out where its passport is given too."""
    window, span_px = reach(recipe)
    named = [
        (p.individual, p.cutout(p.window.size(1.2 * span_px)))
        for p in training_set.passports
        if p.individual
    ]
    given = {(passport.stem, passport.individual) for passport in training_set.passports}
    for frame in training_set.frames:
        for pose, name in zip(frame.poses, frame.individuals, strict=True):
            if name and (frame.image.stem, name) not in given:
                size = window.size(span_px)
                pixels = frame.photo.warp(window.view(pose, size), size)
                named.append((name, Cutout(Raster(pixels), invert(window.from_crop(size)))))
    return named


def _set_aside(owners: Indices, share: float) -> tuple[Mask, Mask]:
    """Photos of individuals that are learnt, and all photos of a few that are not. Seeds agree."""
    rng, counts = np.random.default_rng(0), np.bincount(owners)
    typical = np.flatnonzero((counts >= 2) & (counts <= np.quantile(counts, 0.75)))
    newcomer = np.isin(owners, rng.permutation(typical)[: int(share * len(counts) / 2)])
    order = rng.permutation(len(owners))
    asked = (rng.random(len(owners)) < share) & ~newcomer
    asked[order[np.unique(owners[order], return_index=True)[1]]] = False  # each keeps a photo
    return asked, newcomer


def _whitening(vectors: Vector, owners: Indices) -> tuple[Vector, Vector]:
    """A linear map that damps the directions in which one individual's photos differ."""
    mean = vectors.mean(axis=0)
    within = vectors - sums_by_owner(vectors, owners)[owners] / np.bincount(owners)[owners, None]
    variances, axes = np.linalg.eigh(within.T @ within / len(within))
    damp = axes / np.sqrt(variances.clip(0) + _SHRINKAGE * variances.mean() + 1e-6)
    damped = (vectors - mean) @ damp
    strongest = np.linalg.eigh(damped.T @ damped)[1][:, ::-1][:, :EMBEDDING_LENGTH]
    weight = np.zeros((EMBEDDING_LENGTH, len(mean)), np.float32)
    weight[: strongest.shape[1]] = (damp @ strongest).T / np.linalg.norm(damped, axis=1).mean()
    return weight, -weight @ mean


def _telling(embeddings: Vector, owners: Indices) -> Vector:
    """Maps an embedding to a vector as long as its cosines with all individuals are varied."""
    prototypes = unit(sums_by_owner(embeddings, owners)[np.unique(owners)])
    variances, axes = np.linalg.eigh(np.cov(prototypes.T, bias=True))
    weight = (axes * np.sqrt(variances.clip(0))).T[-(EMBEDDING_LENGTH // 2) :]
    return np.asarray(
        weight / (np.linalg.norm(embeddings @ weight.T, axis=1).mean() + 1e-9), np.float32
    )
