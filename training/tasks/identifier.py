"""Teaches the identifier to give passports of one individual similar embeddings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from callosity.engine.arrays import Pixels, Vector, unit
from callosity.engine.geometry import invert
from callosity.engine.images.raster import Raster
from callosity.engine.runtime.cores import on_every_core
from callosity.training.data.laying import laid_flat
from callosity.training.data.passport_views import PassportViews, reach, spliced
from callosity.training.data.training_set import Cutout, Passport, TrainingSet
from callosity.training.evaluation.calibration import Indices, Mask, Trial
from callosity.training.evaluation.splitting import earlier_days, set_aside
from callosity.training.models.identify import Identifier, sharpness
from callosity.training.models.layers import Tensors, standardised
from callosity.training.recipe import IdentifierRecipe
from callosity.training.task import Example, Findings, Task
from callosity.training.tasks import teaching
from callosity.training.tasks.whitening import clarity_axes, whitening

_LOGIT_SCALE, _MARGIN = 20, 0.1  # CosFace's loss, with a small margin since labels are few
_BLURRED_SHARE = 0.005  # so many of the training photos count as too blurred to name
_GUESSED_WEIGHT = 0.7  # how often a photo with a guessed name comes up, beside a labelled one
_UNNAMED_WEIGHT = 0.3  # likewise one with none, which only teachers can say anything of
_LABELS_BESIDE_TEACHERS = 0.2  # the weight of the labels' loss: teachers say much more of a photo
_UNNAMED = -1
# Individuals that were not seen on a photo's day can be told from it by the weather alone. With
# this much off their cosines, most of the loss comes from those that share its light and water.
_ELSEWHERE_HANDICAP = 0.2
_LEAST_COMPANY = 10  # individuals on one day, for them to be worth telling apart by themselves


class Classified(Identifier):
    """The identifier, with the centre of each individual's strips that training pulls towards."""

    def __init__(self, recipe: IdentifierRecipe, individuals: int) -> None:
        super().__init__(recipe)
        classes = 2 * individuals if recipe.mirror else individuals
        self.centres = nn.Parameter(0.05 * torch.randn(self.strips, classes, self.strip_length))


class IdentifierTask(Task):
    """Photos are numbered with the labelled ones first, and then the unlabelled ones."""

    recipe: IdentifierRecipe
    network: Classified

    def __init__(self, recipe: IdentifierRecipe, training_set: TrainingSet) -> None:
        self.recipe = recipe
        training_set = laid_flat(training_set) if recipe.either_way else training_set
        names, occasions, cutouts = zip(*_named_cutouts(recipe, training_set), strict=True)
        cutouts += tuple(on_every_core(partial(_kept, recipe), training_set.unlabelled))
        self.views = PassportViews(recipe, cutouts)
        to_head = recipe.window.from_crop(recipe.size)
        plain = np.stack([cutout.crop(to_head, recipe.size) for cutout in cutouts])
        self.labelled, self.unlabelled = np.split(plain, [len(names)])
        self.owners: Indices = np.unique(names, return_inverse=True)[1]
        self.asked, self.newcomer = set_aside(self.owners, occasions, recipe.validation)
        self.learnt = np.flatnonzero(~self.asked & ~self.newcomer)
        self.individuals = int(self.owners.max()) + 1
        self.occasions: Sequence[str] = occasions
        self._elsewhere = _elsewhere(self.owners, occasions, self.learnt)
        self.network = Classified(recipe, self.individuals)
        self.teachers: list[teaching.Teacher] = []
        self._has_guessers = False
        self._draw_from(None)

    def learn_from(self, teachers: Sequence[Identifier], guessers: Sequence[Identifier]) -> None:
        """Both kinds name the unlabelled photos, and only teachers are distilled."""
        self.teachers = [self._teacher(network) for network in teachers]
        self._guess([*self.teachers, *map(self._teacher, guessers)])
        self._has_guessers = True

    def adapt(self) -> None:
        """Start each individual's centres where the network puts its photos already.

        With no other network to ask, its own guesses name the unlabelled photos.
        """
        if not self.recipe.steps:
            return
        itself = self._teacher(self.network)
        with torch.no_grad():
            centres = self.network.centres
            centres.copy_(torch.where(itself.centres == 0, centres, 0.5 * itself.centres))
        if not self._has_guessers:
            self._guess([itself])

    def example(self, rng: Generator) -> Example:
        """At times the back of one head and the front of another, so no strip leans on the rest.

        A mirror image is another individual, since left and right differ.
        """
        photo = int(np.searchsorted(self._cumulative, rng.random()))
        mirrored, strips = self.recipe.mirror and rng.random() < 0.5, self.network.strips
        is_spliced = strips > 3 and rng.random() < self.recipe.splice
        owner = self._names[photo]
        if mirrored and owner != _UNNAMED:
            owner += self.individuals
        return {
            "photo": np.array(photo),
            "mirrored": np.array(mirrored != self._is_mirror_image[photo]),
            "owner": np.array(owner),
            "elsewhere": self._elsewhere[self.occasions[photo] if photo < len(self.owners) else ""],
            "own_strips": np.array(rng.integers(2, strips - 1) if is_spliced else 2 * strips),
        }

    def crops(self, count: int) -> Pixels:
        crops: Pixels = self.labelled[self.learnt[:count]]
        return crops

    def loss(self, batch: Tensors) -> Tensor:
        owner, own_strips, count = batch["owner"][:, None], batch["own_strips"], self.network.strips
        with torch.autocast(owner.device.type, enabled=False):
            images = self.views.varied(batch["photo"], batch["mirrored"])
            pixels = standardised(spliced(images, own_strips * self.recipe.size.width / count))
            pixels = pixels.contiguous(memory_format=torch.channels_last)
        is_own = torch.arange(count, device=owner.device) < own_strips[:, None]
        truth = torch.where(is_own, owner, owner.roll(1, 0))  # (batch, strips)
        cosines = teaching.cosines(self.network.by_strip(pixels), self.network.centres)
        taught = [teacher.cosines(pixels) for teacher in self.teachers]
        with torch.autocast(truth.device.type, enabled=False):
            handicap = _ELSEWHERE_HANDICAP * batch["elsewhere"].repeat(1, 1 + self.recipe.mirror)
            loss = _label_loss(cosines - handicap[..., None], truth)
            if not taught:
                return loss
            return _LABELS_BESIDE_TEACHERS * loss + teaching.distillation_loss(cosines, taught)

    def finish(self) -> Findings:
        learnt, owners = self.learnt, self.owners
        vectors = teaching.in_batches(self.network, self.network.unwhitened, self.labelled)
        weight, bias = whitening(
            vectors[learnt], self._varied_vectors(), owners[learnt], self.recipe.length
        )
        self.network.whiten.load_state_dict(
            {"weight": torch.tensor(weight), "bias": torch.tensor(bias)}
        )
        embeddings = unit(vectors @ weight.T + bias)
        axes = clarity_axes(embeddings[learnt], owners[learnt])
        self.network.clarity_axes.load_state_dict({"weight": torch.tensor(axes)})
        detail = teaching.in_batches(self.network, sharpness, self.labelled)
        fitted = {
            "thresholds": {"min_sharpness": round(float(np.quantile(detail, _BLURRED_SHARE)), 4)}
        }
        figures = {"guessed": self._guessed} if len(self.unlabelled) else {}
        if not (self.asked | self.newcomer).any():
            return Findings({**figures}, fitted)
        clarity = np.linalg.norm(embeddings @ axes.T, axis=1)
        trial = Trial.of(embeddings, clarity, owners, self.asked, self.newcomer)
        trial = replace(trial, days=earlier_days(owners, self.occasions))
        calibration = trial.fit()
        return Findings(
            trial.figures(calibration) | figures, fitted | {"calibration": calibration.model_dump()}
        )

    @torch.no_grad()
    def _varied_vectors(self) -> Vector:
        """Of one augmented copy of each photo that is learnt."""
        torch.manual_seed(self.recipe.seed)
        network, parts = self.network.eval(), []
        device = network.centres.device
        for photos in torch.from_numpy(self.learnt).to(device).split(teaching.batch_size(device)):
            images = self.views.varied(photos, torch.zeros_like(photos, dtype=torch.bool))
            pixels = standardised(images).contiguous(memory_format=torch.channels_last)
            parts.append(network.unwhitened(pixels).cpu())
        return torch.cat(parts).numpy()

    def _teacher(self, network: Identifier) -> teaching.Teacher:
        """Individuals that are set aside are known to it only so that their photos can be told."""
        known = ~self.asked
        is_learnt = ~self.newcomer[known]
        return teaching.Teacher(network, self.labelled[known], self.owners[known], is_learnt)

    def _guess(self, teachers: Sequence[teaching.Teacher]) -> None:
        if len(self.unlabelled) and self.recipe.steps:
            self._draw_from(teaching.guess(teachers, self.unlabelled, mirror=self.recipe.mirror))

    def _draw_from(self, guesses: teaching.Guesses | None) -> None:
        """Set each photo's name, and how often it comes up."""
        first, count = len(self.owners), len(self.owners) + len(self.unlabelled)
        self._names = np.r_[self.owners, np.full(len(self.unlabelled), _UNNAMED)]
        self._is_mirror_image, weights = np.zeros(count, bool), np.zeros(count)
        weights[self.learnt] = 1
        if guesses is not None:
            usable = ~np.isin(guesses.owners, self.owners[self.newcomer])
            named = usable & guesses.is_sure
            self._names[first:][named] = guesses.owners[named]
            self._is_mirror_image[first:] = guesses.is_mirror_image
            weights[first:][usable] = _UNNAMED_WEIGHT if self.teachers else 0
            weights[first:][named] = _GUESSED_WEIGHT
        has_name = (self._names != _UNNAMED) & (weights > 0)
        self._guessed = int(has_name[first:].sum())
        # Individuals with few photos come up somewhat more often than their photos alone would.
        photos = np.bincount(self._names[has_name])[self._names[has_name]]
        weights[has_name] *= (photos / photos.mean()) ** -0.25
        self._cumulative = weights.cumsum() / weights.sum()


def _label_loss(cosines: Tensor, truth: Tensor) -> Tensor:
    """Of each strip alone, and of all together. `cosines` is (batch, classes, strips)."""
    margins = torch.zeros_like(cosines).scatter_(1, truth[:, None].clamp(min=0), _MARGIN)
    logits = _LOGIT_SCALE * (cosines - margins)
    whole = torch.where(truth[:, 0] == truth[:, -1], truth[:, 0], _UNNAMED)  # not spliced
    alone, together = (
        F.cross_entropy(own, names, ignore_index=_UNNAMED, reduction="sum", label_smoothing=0.05)
        / (names != _UNNAMED).sum().clamp(min=1)
        for own, names in ((logits, truth), (logits.mean(2), whole))
    )
    return alone + 0.5 * together


def _elsewhere(owners: Indices, occasions: Sequence[str], learnt: Indices) -> dict[str, Mask]:
    """For each occasion, the individuals that were not seen on it."""
    absent = {occasion: np.ones(owners.max() + 1, bool) for occasion in {"", *occasions}}
    for photo in learnt:
        absent[occasions[photo]][owners[photo]] = False
    return {
        occasion: own & bool(occasion) & ((~own).sum() >= _LEAST_COMPANY)
        for occasion, own in absent.items()
    }


def _kept(recipe: IdentifierRecipe, passport: Passport) -> Cutout:
    """With a little more detail than the views keep, and no more."""
    return passport.cutout(passport.window.size(1.2 * reach(recipe)[1]))


def _named_cutouts(
    recipe: IdentifierRecipe, training_set: TrainingSet
) -> list[tuple[str, str, Cutout]]:
    """Every named head once, with its occasion. A passport takes the place of its frame."""
    window, span_px = reach(recipe)
    passports = [passport for passport in training_set.passports if passport.individual]
    cutouts = on_every_core(partial(_kept, recipe), passports)
    named = [(p.individual, p.occasion, c) for p, c in zip(passports, cutouts, strict=True)]
    given = {(passport.stem, passport.individual) for passport in training_set.passports}
    for frame in training_set.frames:
        for pose, name in zip(frame.poses, frame.individuals, strict=True):
            if name and (frame.image.stem, name) not in given:
                size = window.size(span_px)
                pixels = frame.photo.warp(window.view(pose, size), size)
                cutout = Cutout(Raster(pixels), invert(window.from_crop(size)))
                named.append((name, frame.occasion, cutout))
    return named
