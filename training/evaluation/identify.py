"""Scores an engine, or a server, against labelled photos."""

import csv
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from callosity.engine.answers import Animal
from callosity.engine.api import Identifying
from callosity.engine.errors import LabelError, PhotoError
from callosity.engine.files import replacing
from callosity.engine.geometry import keypoint_error, span
from callosity.engine.labels.label import Label
from callosity.engine.labels.sheets import as_text_cell, column_name

CLOSE_ENOUGH = 0.2  # of d
SMALLEST_PROBABILITY = 1e-15  # the challenge's floor for log loss
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Outcome:
    """What the engine made of one label."""

    label: Label
    found: bool
    false_animals: int = 0
    """In the same photo, counted with its first label only."""
    error_d: float | None = None
    rank: float | None = None
    """Of the true individual: infinite if the animal was missed, None if not in the catalog."""
    probability: float = 0
    confidence: float = 0
    """The first match's probability."""
    unknown_probability: float = 1


def judge(
    target: Identifying, labels: Sequence[Label], known: Collection[str], *, passports: bool
) -> Iterator[Outcome | PhotoError]:
    """An outcome for each label, or an error for each photo that could not be read."""
    photos: dict[Path, list[Label]] = defaultdict(list)
    for label in labels:
        photos[label.image].append(label)
    answers = target.identify_many(photos, top=max(1, len(known)), passport=passports)
    for rows, answer in zip(photos.values(), answers, strict=True):
        if isinstance(answer, PhotoError):
            yield answer
            continue
        spare = list(answer.animals)
        paired = [_claim(spare, row, by_place=not passports) for row in rows]
        for i, (row, animal) in enumerate(zip(rows, paired, strict=True)):
            yield _outcome(row, animal, known, 0 if i else len(spare), passports=passports)


def by_group(outcomes: Sequence[Outcome], column: str | None) -> dict[str, dict[str, float]]:
    groups = grouped([(outcome.label.cells, outcome) for outcome in outcomes], column)
    return {name: summarise(members) for name, members in groups.items()}


def grouped[T](
    rows: Sequence[tuple[Mapping[str, str], T]], column: str | None
) -> dict[str, list[T]]:
    """First "all" items, then those whose cells share each value of a column."""
    groups = defaultdict(list)
    if column is not None:
        column = column_name(column)
        for cells, item in rows:
            if column not in cells:
                raise LabelError(f"the labels have no '{column}' column")
            groups[f"{column}={cells[column]}"].append(item)
    return {"all": [item for _, item in rows]} | {name: groups[name] for name in sorted(groups)}


def summarise(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Every figure that these outcomes allow. A missed animal counts as wrong."""
    figures: dict[str, Any] = {"labels": len(outcomes)}
    named = [o for o in outcomes if o.rank is not None]
    if named:
        ranks = np.array([o.rank for o in named])
        figures |= {
            "in_catalog": len(named),
            "top_1": np.mean(ranks <= 1),
            "top_5": np.mean(ranks <= 5),
            "log_loss": -np.mean(
                [math.log(max(o.probability, SMALLEST_PROBABILITY)) for o in named]
            ),
            "calibration_error": calibration_error(*first_matches(named)),
        }
    strangers = [
        o.unknown_probability for o in outcomes if o.rank is None and o.label.individual and o.found
    ]
    if strangers:
        figures |= {"strangers": len(strangers), "strangers_median_unknown": np.median(strangers)}
        if named:
            figures["unknown_auroc"] = auroc(strangers, [o.unknown_probability for o in named])
    if errors := [o.error_d for o in outcomes if o.error_d is not None]:
        figures |= {
            "keypoints_within_0.2_d": np.mean(np.array(errors) <= CLOSE_ENOUGH),
            "keypoint_median_miss_d": np.median(errors),
        }
    if empty := [o for o in outcomes if o.label.is_empty]:
        figures["empty_answered_empty"] = np.mean([o.false_animals == 0 for o in empty])
    figures["false_animals"] = sum(o.false_animals for o in outcomes)
    return {
        name: value if isinstance(value, int) else float(value) for name, value in figures.items()
    }


def first_matches(named: Sequence[Outcome]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each first match's probability, and whether it was right."""
    return np.array([o.confidence for o in named]), np.array([o.rank == 1 for o in named])


def reliability(
    said: NDArray[np.float64], right: NDArray[np.bool_]
) -> list[tuple[float, float, float]]:
    """For each bin of the first match's probability: its mean, its accuracy and its share."""
    bins = np.minimum((said * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return [
        (said[bins == b].mean(), right[bins == b].mean(), (bins == b).mean())
        for b in np.unique(bins)
    ]


def calibration_error(said: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    return sum(share * abs(mean - accuracy) for mean, accuracy, share in reliability(said, right))


def auroc(positives: ArrayLike, negatives: ArrayLike) -> float:
    """The chance that a positive outscores a negative, with ties counting half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(
        ordered, positives, "right"
    )
    return float(np.mean(below) / 2 / len(ordered))


def write_submission(
    path: Path,
    target: Identifying,
    photos: Sequence[Path],
    known: Sequence[str],
    *,
    passports: bool,
) -> list[PhotoError]:
    """The challenge's CSV. It knows no strangers, so each row is scaled to sum to 1 without them.

    Returns the errors of the photos that could not be read, whose rows favour nobody.
    """
    errors = []
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        sheet = csv.writer(file)
        sheet.writerow(["Image", *map(as_text_cell, known)])
        for photo, answer in zip(
            photos,
            target.identify_many(photos, top=max(1, len(known)), passport=passports),
            strict=True,
        ):
            if isinstance(answer, PhotoError):
                errors.append(answer)
            animals = () if isinstance(answer, PhotoError) else answer.animals
            shares = {
                match.individual: match.probability
                for animal in animals[:1]
                for match in animal.matches
            }
            row = np.array([shares.get(name, 0) for name in known]) + SMALLEST_PROBABILITY
            sheet.writerow([as_text_cell(photo.name), *(f"{p:.6g}" for p in row / row.sum())])
    return errors


def _claim(spare: list[Animal], label: Label, *, by_place: bool) -> Animal | None:
    """Take from `spare` the animal that a label means: the one at its place, or else the best."""
    if label.is_empty or not spare:
        return None
    if by_place and label.pose is not None:
        centre, reach = label.pose.mean(axis=0), span(label.pose)
    elif by_place and label.box is not None:
        centre, reach = np.add(label.box[:2], np.divide(label.box[2:], 2)), max(label.box[2:]) / 2
    else:
        return spare.pop(0)
    apart = [math.dist(animal.pose.mean(axis=0), centre) for animal in spare]
    return spare.pop(int(np.argmin(apart))) if min(apart) < reach else None


def _outcome(
    label: Label,
    animal: Animal | None,
    known: Collection[str],
    false_animals: int,
    *,
    passports: bool,
) -> Outcome:
    pose = None if passports else label.pose
    rank = math.inf if label.individual in known else None
    if animal is None:
        return Outcome(label, False, false_animals, None if pose is None else math.inf, rank)
    probability = 0.0
    for place, match in enumerate(animal.matches, 1):
        if match.individual == label.individual:
            rank, probability = place, match.probability
    confidence = animal.matches[0].probability if animal.matches else 0
    error_d = None if pose is None else keypoint_error(animal.pose, pose)
    return Outcome(
        label,
        True,
        false_animals,
        error_d,
        rank,
        probability,
        confidence,
        animal.unknown_probability,
    )
