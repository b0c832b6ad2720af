"""The user's photos: what an imported model is checked on, and its probabilities fitted to."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from callosity.engine.arrays import Vector
from callosity.engine.bundles.manifest import Calibration
from callosity.engine.catalog.sheet import occasions_of, rival_names, without_backgrounds
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import PhotoError, UsageError
from callosity.engine.geometry import Size, TurnedBox
from callosity.engine.images.reading import PhotoFile
from callosity.engine.labels.reader import read_labels, refuse
from callosity.engine.names import is_no_name, spelling
from callosity.engine.request import Request
from callosity.training.data.training_set import stored_passports
from callosity.training.evaluation.calibration import Trial
from callosity.training.evaluation.splitting import last_of_each

type Probe = tuple[PhotoFile, TurnedBox | None]
"""A box of a photo, or all of it."""

CHECKED_CHIPS = 48  # enough to meet about the worst that rounding does
LEAST_ASKED = 10  # photos of individuals that have others too; with fewer, a fit means nothing
UNCALIBRATED = Calibration(scale=20, unknown_logit=20)
"""No cosine is above 1, so no match is likelier than "unknown"."""
_MOST_FITTED = 2000  # photos; more would take long to embed, and hardly move the fit
_MOST_ASKED = 1000  # the fit's time grows with these times the individuals
_USUAL_SPREAD = 0.08  # of the cosines that the fit's grid of scales was made for


@dataclass(frozen=True)
class Example:
    individual: str
    """Empty if it is not known."""
    request: Request
    """A box of a photo, or a whole crop."""
    occasion: str = ""
    """Its day or encounter, if known."""


def read_examples(
    labels: Sequence[Path], splits: Collection[str], catalog: str | None
) -> list[Example]:
    examples = []
    if labels:
        rows = without_backgrounds(read_labels(labels, (), splits))
        refuse(rival_names(row for row in rows if row.box is None))
        for row, occasion in zip(rows, occasions_of(rows), strict=True):
            request = Request(row.image, passport=row.box is None, box=row.box, theta=row.theta)
            name = "" if is_no_name(row.individual) else row.individual
            examples.append(Example(name, request, occasion))
    for crop in stored_passports(Catalog(catalog)) if catalog else ():
        request = Request(crop.source, passport=True)
        examples.append(Example(crop.individual, request, crop.occasion))
    if not examples:
        raise UsageError(
            "the model is checked on your photos: give --labels, or a --catalog of some"
        )
    first_spellings = {spelling(e.individual): e.individual for e in reversed(examples)}
    return [replace(e, individual=first_spellings[spelling(e.individual)]) for e in examples]


def sample(examples: Sequence[Example]) -> list[Probe]:
    """Some of the photos, as they are labelled."""
    found: list[Probe] = []
    for index in np.random.default_rng(0).permutation(len(examples)):
        request = examples[index].request
        file = PhotoError.caught(PhotoFile.open, request.photo)
        if isinstance(file, PhotoFile) and file.format != "RAW":  # which ml-service cannot read
            found.append((file, request.turned_box))
        if len(found) == CHECKED_CHIPS // 2:
            break
    if not found:
        raise UsageError("the model cannot be checked: every photo is RAW, or cannot be opened")
    return found


def with_turned_boxes(labelled: Sequence[Probe]) -> list[Probe]:
    """These, and then the same animals in made-up boxes at any angle."""
    rng, probes = np.random.default_rng(0), list(labelled)
    for file, box in islice(cycle(labelled), CHECKED_CHIPS - len(labelled)):
        x, y, width, height, _ = box or TurnedBox(0, 0, *file.size)
        share, theta = rng.uniform(0.7, 1), rng.uniform(-np.pi, np.pi)
        probes.append((file, TurnedBox(x, y, share * width, share * height, theta)))
    return probes


def usual_shape(labelled: Sequence[Probe]) -> Size:
    """The median size of their chips."""
    sides = np.median([box[2:4] if box else file.size for file, box in labelled], axis=0)
    return Size(*(max(1, round(side)) for side in sides.tolist()))


def enough_to_fit(named: Sequence[Example]) -> list[Example]:
    """All photos of as many individuals as it takes, or of all."""
    own = defaultdict(list)
    for example in named:
        own[example.individual].append(example)
    groups, chosen = list(own.values()), list[Example]()
    for index in np.random.default_rng(0).permutation(len(groups)):
        if len(chosen) < _MOST_FITTED:
            chosen += groups[index]
    return chosen


def calibrate(
    examples: Sequence[Example], vectors: Vector
) -> tuple[Calibration, dict[str, float]] | None:
    """With the figures of the photos set aside for it, unless there are too few of those."""
    names, owners = np.unique([example.individual for example in examples], return_inverse=True)
    is_asked = last_of_each(owners, [example.occasion for example in examples])
    if is_asked.sum() < LEAST_ASKED:  # the labels have no dates, or too few animals were seen again
        is_asked = last_of_each(owners, range(len(examples)))
    asked = np.flatnonzero(is_asked)
    if len(asked) < LEAST_ASKED or len(names) < 2:
        return None
    kept = ~is_asked
    kept[np.random.default_rng(0).permutation(asked)[:_MOST_ASKED]] = True
    clarity, nobody = np.ones(kept.sum(), np.float32), np.zeros(kept.sum(), bool)
    trial = Trial.of(vectors[kept], clarity, owners[kept], is_asked[kept], nobody)
    # A model that was not trained on these animals gives them all much the same vector.
    stretch = _USUAL_SPREAD / max(float(trial.cosines.std(axis=1).mean()), 1e-4)
    fitted = replace(trial, cosines=stretch * trial.cosines).fit()
    calibration = fitted.model_copy(update={"scale": round(stretch * fitted.scale, 4)})
    return calibration, {"asked": len(trial.truth), **trial.figures(calibration)}
