"""Teaches a segmenter where animals are, or which of K individuals each one is."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from callosity.engine.arrays import Pixels
from callosity.engine.bundles.manifest import SegmentThresholds
from callosity.engine.errors import LabelError
from callosity.engine.geometry import (
    UNIT_POSE,
    Pose,
    Size,
    TurnedBox,
    affine,
    centred,
    head_frame,
    invert,
    similarity,
    transform,
)
from callosity.engine.labels.masks import MaskedPhoto, Origin, Shape
from callosity.engine.labels.reader import refuse
from callosity.engine.names import individual_name
from callosity.engine.segment.heat import STRIDE, heat_maps
from callosity.engine.segment.regions import find_patches
from callosity.training.data import tensor_augment
from callosity.training.data.augment import log_uniform, pick
from callosity.training.data.scenes import SceneComposer
from callosity.training.data.tensor_augment import relit_crops
from callosity.training.data.training_set import TrainingSet, preload, split_off, working_photo
from callosity.training.evaluation.segment import THRESHOLDS, best_threshold, figures, score_photo
from callosity.training.models.layers import Tensors, channels_first
from callosity.training.models.segment import Segmenter, enlarged
from callosity.training.recipe import SegmenterRecipe
from callosity.training.task import Example, Findings, Task

HEAD = "head"
_MASK_STRIDE = 2
_NOBODY = -100  # which PyTorch's cross entropy leaves out
_UNNAMED = ""
_MOST_OTHERS = 25  # of each kind, in validation: a large set must not outweigh the few frames
_USUAL_SPANS_PX = (45, 140)  # d in a survey frame at the working size
_STEPS_PER_SEARCHED = 10  # for each photo of a kind that is searched: mining stays a small part
_FOOLED_HEAT = 0.1  # far below a head's, so that near errors count as hard negatives too
_HARD_HEADINGS = 4  # a region has no front, so each is kept facing several ways


def with_classes(
    recipe: SegmenterRecipe, training_set: TrainingSet, individuals: str | None
) -> SegmenterRecipe:
    """`individuals` is some names, or a count of the most photographed. None finds animals."""
    if individuals is None:
        labels = {shape.label for photo in training_set.masked for shape in photo.shapes}
        return recipe.model_copy(update={"classes": tuple(sorted(labels)) or (HEAD,)})
    counts = _photo_counts(training_set.masked)
    names = list(dict.fromkeys(map(individual_name, individuals.split(","))))
    if individuals.isdecimal() and individuals not in counts:
        names = sorted(counts, key=lambda name: (-counts[name], name))[: int(individuals)]
    refuse([f"no photo with a mask shows '{name}'" for name in names if name not in counts])
    if not names or all({s.individual for s in p.shapes} & set(names) for p in training_set.masked):
        raise LabelError("a recogniser needs photos of the individuals, and photos without them")
    identities = (len(counts) + 1) * (1 + recipe.mirror)
    return recipe.model_copy(update={"classes": tuple(names), "identities": identities})


class SegmenterTask(Task):
    """From masks, with the minke paper's augmentation."""

    recipe: SegmenterRecipe
    network: Segmenter

    def __init__(self, recipe: SegmenterRecipe, training_set: TrainingSet) -> None:
        self.recipe, self.network = recipe, Segmenter(recipe)
        self.crop = recipe.size if recipe.is_oblong else Size(recipe.crop_px, recipe.crop_px)
        self.photos, self.held = split_off(training_set.masked, recipe.validation)
        preload([photo.image for photo in training_set.masked], recipe.size)

    def example(self, rng: Generator) -> Example:
        crop, masks = self._view(rng, pick(rng, self.photos), mirrored=rng.random() < 0.5)
        return self._example(crop, masks)

    def loss(self, batch: Tensors) -> Tensor:
        logit, _ = self.network.body(_shifted(channels_first(batch["crop"])))
        return _mask_loss(logit, batch["masks"])

    def finish(self) -> Findings:
        """Pick the threshold on the photos set aside, unless the recipe fixes it."""
        recipe, limits = self.recipe, SegmentThresholds()
        tried = THRESHOLDS if recipe.threshold is None else (recipe.threshold,)
        recognises, stage, scores = self.network.recognises, self.stage(), []
        for photo in self.held:
            (heat,) = heat_maps(stage, [working_photo(photo.image, recipe.size)], recipe.classes)
            area = limits.min_area(heat.photo)
            scores.append(score_photo(photo, heat, tried, area, individuals=recognises))
        if not any(photo.shapes for photo in self.held):
            return Findings({}, {"thresholds": {"heat": recipe.threshold or limits.heat}})
        sweep = {threshold: figures([own[threshold] for own in scores]) for threshold in tried}
        best = best_threshold(sweep, individuals=recognises)
        return Findings({"threshold": best, **sweep[best]}, {"thresholds": {"heat": best}})

    def _view(
        self, rng: Generator, photo: MaskedPhoto, *, mirrored: bool, on_animal: float = 0.6
    ) -> tuple[Pixels, list[tuple[Shape, Pixels]]]:
        """A turned and zoomed crop, filled by reflection, and each shape's mask in it."""
        opened = working_photo(photo.image, self.recipe.size)
        size = opened.file.size
        step = np.divide(size, self.recipe.size).min() / rng.uniform(0.75, 1.25)
        centre = rng.random(2) * size
        if photo.shapes and rng.random() < on_animal:
            points = np.vstack(pick(rng, photo.shapes).outlines)
            least = min(32, min(self.crop) / 8) if self.recipe.is_oblong else 32
            spare = (step * np.array(self.crop) - np.ptp(points, axis=0)).clip(least * step)
            centre = (points.min(axis=0) + points.max(axis=0) + rng.uniform(-1, 1, 2) * spare) / 2
        turn = math.radians(rng.uniform(-1, 1) * self.recipe.turn_degrees)
        sign = -1 if mirrored else 1  # an animal that lies along its crop keeps its heading
        lies_flat = self.crop.width > self.crop.height
        flip = affine(1, 0, 0, 0, sign, 0) if lies_flat else affine(sign, 0, 0, 0, 1, 0)
        view = similarity(step, turn, *centre) @ flip @ centred(self.crop)
        masks = [(s, _reflected(s, size).drawn(invert(view), self.crop)) for s in photo.shapes]
        return opened.warp(view, self.crop, border=cv2.BORDER_REFLECT), masks

    def _example(self, crop: Pixels, masks: Sequence[tuple[Shape, Pixels]]) -> Example:
        classes = (None,) if self.network.recognises else self.recipe.classes
        size = Size(*(side // _MASK_STRIDE for side in self.crop))
        maps = np.zeros((len(classes), size.height, size.width), np.uint8)
        for shape, mask in masks:
            own = maps[0 if self.network.recognises else classes.index(shape.label)]
            np.maximum(own, cv2.resize(mask, size, interpolation=cv2.INTER_AREA), out=own)
        return {"crop": crop, "masks": maps}


class RecogniserTask(SegmenterTask):
    """Half of the examples show one of the K individuals, and half do not."""

    def __init__(self, recipe: SegmenterRecipe, training_set: TrainingSet) -> None:
        super().__init__(recipe, training_set)
        others = sorted(_photo_counts(training_set.masked).keys() - set(recipe.classes))
        self.numbers = {name: i for i, name in enumerate([*recipe.classes, *others, _UNNAMED])}
        sides: dict[bool, list[MaskedPhoto]] = {}
        for photo in self.photos:
            is_positive = any(shape.individual in recipe.classes for shape in photo.shapes)
            sides.setdefault(is_positive, []).append(photo)
        self.sides = list(sides.values())

    def example(self, rng: Generator) -> Example:
        """A mirror image is another individual, since left and right differ."""
        mirrored = self.recipe.mirror and rng.random() < 0.5
        photo = pick(rng, pick(rng, self.sides))
        crop, masks = self._view(rng, photo, mirrored=mirrored, on_animal=0.92)
        owners = np.full([side // STRIDE for side in self.crop[::-1]], _NOBODY)
        for shape, mask in masks:
            number = self.numbers[shape.individual] + mirrored * len(self.numbers)
            owners[mask[STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE] > 0] = number
        return self._example(crop, masks) | {"owners": owners}

    def loss(self, batch: Tensors) -> Tensor:
        with torch.autocast(batch["crop"].device.type, enabled=False):
            images, masks, owners = _warped(
                channels_first(batch["crop"]) / 255, batch["masks"], batch["owners"]
            )
            pixels = 255 * _disguised(images)
        logit, features = self.network.body(pixels.contiguous(memory_format=torch.channels_last))
        step = logit.shape[2] // features.shape[2]
        owners = owners[:, step // 2 :: step, step // 2 :: step].flatten()
        alone, together = (
            F.cross_entropy(
                self.network.who(own).permute(0, 2, 3, 1).flatten(0, 2).float(),
                owners,
                reduction="sum",
                label_smoothing=0.03,
            )
            for own in self.network.identity_features(logit, features)
        )
        identity = (0.5 * alone + together) / (owners != _NOBODY).sum().clamp(min=1)
        return _mask_loss(logit, masks) + identity


class HeadSegmenterTask(SegmenterTask):
    """With no masks but key points: an oval around each head, in the locator's pasted scenes."""

    def __init__(self, recipe: SegmenterRecipe, training_set: TrainingSet) -> None:
        self.recipe = recipe
        training, held = training_set.set_aside(recipe.validation)
        super().__init__(recipe, replace(training_set, masked=()))
        self.composer = SceneComposer(training, recipe.anatomy)
        others = [frame for kind in held.others for frame in kind[:_MOST_OTHERS]]
        self.held = [
            MaskedPhoto(frame.image, Origin.MASK, [self._oval(pose) for pose in frame.poses])
            for frame in (*held.frames, *held.empty, *others)
        ]

    def adapt(self) -> None:
        """Gather the places that it warms to in photos with no head, at the size it saw them."""
        decoys, rng = self.composer.decoys, np.random.default_rng(self.recipe.seed)
        for frame in decoys.to_search(rng, self.recipe.steps // _STEPS_PER_SEARCHED):
            (heat,) = heat_maps(self.stage(), [frame.photo], self.recipe.classes)
            d = np.mean(_USUAL_SPANS_PX) * min(heat.photo) / min(self.recipe.size)
            for patch in find_patches(heat, _FOOLED_HEAT, 0, every=True):
                x, y = TurnedBox(*patch.region.box).centre
                for turn in rng.uniform(0, math.tau, _HARD_HEADINGS):
                    decoys.add_hard(frame, transform(similarity(d, turn, x, y), UNIT_POSE))

    def example(self, rng: Generator) -> Example:
        d = log_uniform(rng, *(_USUAL_SPANS_PX if rng.random() < 0.7 else (24, 220)))
        canvas, poses = self.composer.scene(rng, self.crop, d)
        masks = [(oval, oval.drawn(np.eye(3), self.crop)) for oval in map(self._oval, poses)]
        return self._example(canvas, masks)

    def loss(self, batch: Tensors) -> Tensor:
        return super().loss(batch | {"crop": relit_crops(batch["crop"], blur_px=2)})

    def _oval(self, pose: Pose) -> Shape:
        angles = np.linspace(0, math.tau, 32, endpoint=False)
        circle = np.c_[np.cos(angles), np.sin(angles)]
        plump = np.sign(circle) * np.abs(circle) ** 0.75
        to_head = self.recipe.window.from_crop(Size(2, 2))
        return Shape(HEAD, _UNNAMED, [transform(head_frame(pose) @ to_head, plump + 0.5)])


def segmenter_task(recipe: SegmenterRecipe, training_set: TrainingSet) -> Task:
    if recipe.identities:
        return RecogniserTask(recipe, training_set)
    return (SegmenterTask if training_set.masked else HeadSegmenterTask)(recipe, training_set)


def _photo_counts(photos: Sequence[MaskedPhoto]) -> Counter[str]:
    return Counter(name for p in photos for name in {s.individual for s in p.shapes} - {_UNNAMED})


def _reflected(shape: Shape, photo: Size) -> Shape:
    """The shape, and its images in the eight reflections around the photo."""
    axes = [((-1, -1), (1, 0), (-1, 2 * side - 1)) for side in photo]
    outlines = [
        outline * (x_sign, y_sign) + (x, y)
        for (x_sign, x), (y_sign, y) in product(*axes)
        for outline in shape.outlines
    ]
    return replace(shape, outlines=outlines)


def _shifted(pixels: Tensor) -> Tensor:
    """The paper's colours: each channel, and all together, shifted by up to 10% of the range."""
    draw = tensor_augment.Draws(pixels)
    channels = torch.cat([draw.uniform(-25.5, 25.5) for _ in range(3)], 1)
    return (pixels + channels + draw.uniform(-25.5, 25.5)).clamp(0, 255)


def _warped(images: Tensor, masks: Tensor, owners: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each example stretched and rippled, with its masks and its owners (batch, rows, columns)."""
    draw = tensor_augment.Draws(images)
    stretch = torch.cat([draw.normal(0.07) for _ in range(4)], 1).view(-1, 2, 2)
    linear = F.pad(torch.eye(2, device=images.device) + stretch, (0, 1))
    grid = F.affine_grid(linear, list(images.shape), align_corners=False).permute(0, 3, 1, 2)
    grid = grid + 0.012 * draw.field(7, 7, 2)

    def sampled(maps: Tensor, mode: str) -> Tensor:
        own = F.avg_pool2d(grid, grid.shape[2] // maps.shape[2]).permute(0, 2, 3, 1)
        return F.grid_sample(maps.float(), own, mode, "reflection", align_corners=False)

    moved_owners = sampled(owners[:, None], "nearest")[:, 0].long()
    return sampled(images, "bilinear"), sampled(masks, "bilinear"), moved_owners


def _disguised(images: Tensor) -> Tensor:
    """Light, focus and surroundings would otherwise give away which photo this is."""
    water = F.interpolate(images.roll(1, 0)[..., :64, :64], images.shape[2:], mode="bilinear")
    images = tensor_augment.sprayed(images, water, 0.4, (10, 10))
    return tensor_augment.blurred(tensor_augment.relit(images), 0.3, 1.5)


def _mask_loss(logit: Tensor, masks: Tensor) -> Tensor:
    """The paper's cross entropy, and Dice's overlap so that small animals count too."""
    logit, truth = enlarged(logit.float(), STRIDE // _MASK_STRIDE), masks / 255
    heat = logit.sigmoid()
    dice = (2 * (heat * truth).sum((2, 3)) + 30) / ((heat + truth).sum((2, 3)) + 30)
    return 3 * F.binary_cross_entropy_with_logits(logit, truth) + 0.5 * (1 - dice).mean()
