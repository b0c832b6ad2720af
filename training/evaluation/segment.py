"""Scores heat maps against masks and names: the minke paper's four rates, and overlap."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from callosity.engine.bundles.manifest import SegmentThresholds
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import bounding_box, crop_window, invert
from callosity.engine.labels.masks import MaskedPhoto, Origin, Shape
from callosity.engine.request import SegmentRequest
from callosity.engine.segment.chain import SegmentChain
from callosity.engine.segment.heat import Heat
from callosity.engine.segment.regions import Patch, find_patches
from callosity.training.evaluation.identify import grouped

THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


@dataclass(frozen=True)
class Score:
    """For one photo and one class."""

    shown: bool
    found: bool
    box_iou: float | None = None
    """Of the largest region, with the labelled shape that it fits best; 0 if none was found."""
    mask_iou: float | None = None


class Sweep:
    """Scores a bundle at its own threshold, or the one given, and at all of `THRESHOLDS`."""

    def __init__(self, chain: SegmentChain, threshold: float | None, min_area: float | None):
        self._runner, self._min_area = chain, min_area
        self._manifest = chain.bundle.manifest
        self.threshold = self._manifest.thresholds.heat if threshold is None else threshold
        self._tried = sorted({*THRESHOLDS, self.threshold})
        self._scores: list[tuple[Mapping[str, str], dict[float, list[Score]]]] = []

    def run(self, photos: Sequence[MaskedPhoto]) -> Iterator[PhotoError | None]:
        """Yields once for each photo: its error, if it has one."""
        manifest, requests = self._manifest, (SegmentRequest(photo.image) for photo in photos)
        results = self._runner.in_lanes(self._runner.run, requests)
        for photo, result in zip(photos, results, strict=True):
            if isinstance(result, PhotoError):
                yield result
                continue
            heat, area = result.heat, self._min_area
            area = manifest.thresholds.min_area(heat.photo) if area is None else area
            scores = score_photo(photo, heat, self._tried, area, individuals=manifest.individuals)
            self._scores.append((photo.cells, scores))
            yield None

    def by_threshold(self) -> dict[float, dict[str, float]]:
        return {t: figures([scores[t] for _, scores in self._scores]) for t in self._tried}

    def by_group(self, column: str | None) -> dict[str, dict[str, float]]:
        """The column "class" gives each class's figures over all photos."""
        rows = [(cells, scores[self.threshold]) for cells, scores in self._scores]
        groups = grouped(rows, None if column == "class" else column)
        for index, name in enumerate(self._manifest.classes if column == "class" else ()):
            groups[f"class={name}"] = [[scores[index]] for _, scores in rows]
        return {name: {"threshold": self.threshold} | figures(own) for name, own in groups.items()}


def score_photo(
    photo: MaskedPhoto,
    heat: Heat,
    thresholds: Sequence[float],
    min_area: float,
    *,
    individuals: bool,
) -> dict[float, list[Score]]:
    """Each class's score at each threshold. A lone class stands for whatever is labelled."""
    to_heat = invert(crop_window(heat.photo).from_crop(heat.size))
    lone = len(heat.classes) == 1 and not individuals
    scores: dict[float, list[Score]] = {threshold: [] for threshold in thresholds}
    shapes = {
        name: [
            s for s in photo.shapes if lone or name == (s.individual if individuals else s.label)
        ]
        for name in heat.classes
    }
    masks = {s: s.drawn(to_heat, heat.size) > 0 for own in shapes.values() for s in own}

    def mask_iou(shape: Shape, patch: Patch) -> float:
        shared = (masks[shape][patch.place] & patch.inside).sum()
        return float(shared / (masks[shape].sum() + patch.inside.sum() - shared))

    for threshold in thresholds:
        found = {p.region.label: p for p in find_patches(heat, threshold, min_area, every=False)}
        for name, own in shapes.items():
            patch = found.get(name)
            shown = photo.shows_animal if lone else bool(own) or name in photo.individuals
            pairs = [(shape, patch) for shape in own if patch]
            boxes = [(bounding_box(np.vstack(s.outlines), heat.photo), p) for s, p in pairs]
            box = max((box_iou(box, p.region.box) for box, p in boxes), default=0)
            mask = max((mask_iou(*pair) for pair in pairs), default=0)
            is_mask = own and photo.origin is Origin.MASK
            scores[threshold].append(
                Score(shown, patch is not None, box if own else None, mask if is_mask else None)
            )
    return scores


def figures(photos: Sequence[Sequence[Score]]) -> dict[str, float]:
    """Pooled over photos and classes. A rate with nothing to count is left out."""
    scores = [score for own in photos for score in own]
    boxes = [s.box_iou for s in scores if s.box_iou is not None]
    samples: dict[str, Sequence[float]] = {
        "accuracy": [s.shown == s.found for s in scores],
        "precision": [s.shown for s in scores if s.found],
        "recall": [s.found for s in scores if s.shown],
        "false_positive_rate": [s.found for s in scores if not s.shown],
        "box_iou": boxes,
        "box_iou_0.3": [iou >= 0.3 for iou in boxes],
        "box_iou_0.5": [iou >= 0.5 for iou in boxes],
        "mask_iou": [s.mask_iou for s in scores if s.mask_iou is not None],
    }
    counts = {"photos": len(photos), "positives": len(samples["recall"])}
    return counts | {name: float(np.mean(values)) for name, values in samples.items() if values}


def best_threshold(sweep: Mapping[float, Mapping[str, float]], *, individuals: bool) -> float:
    """By F1, times the overlap unless it is a recogniser. Of equals, the nearest to the default."""

    def merit(threshold: float) -> tuple[float, float]:
        rates = sweep[threshold]
        precision, recall = rates.get("precision", 0), rates.get("recall", 0)
        f1 = 2 * precision * recall / max(precision + recall, 1e-9)
        overlap = 1 if individuals else rates.get("mask_iou", rates.get("box_iou", 1))
        return round(f1 * overlap, 3), -abs(threshold - SegmentThresholds().heat)

    return max(sweep, key=merit)


def box_iou(one: Sequence[float], other: Sequence[float]) -> float:
    boxes = np.array([one, other], np.float64)
    ends = boxes[:, :2] + boxes[:, 2:]
    shared = (ends.min(axis=0) - boxes[:, :2].max(axis=0)).clip(0).prod()
    return float(shared / (boxes[:, 2:].prod(axis=1).sum() - shared))
