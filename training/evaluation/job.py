"""What `callosity evaluate` does, for either chain."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from callosity.engine import Catalog, Engine
from callosity.engine.catalog.entries import Enrolment
from callosity.engine.catalog.sheet import labelled_photos
from callosity.engine.errors import PhotoError
from callosity.engine.labels.label import Label
from callosity.engine.labels.masks import read_masked
from callosity.engine.labels.reader import read_labels
from callosity.training.evaluation import identify, splitting
from callosity.training.evaluation.segment import Sweep

type Target = Any
"""An `Engine`, or a client of a server."""
type Track = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Passes on so many items, and shows their progress under a title."""


@dataclass(frozen=True)
class Scores:
    figures: Mapping[str, Mapping[str, float]]
    """By group; the first is "all"."""
    left_out: Sequence[PhotoError]


@dataclass(frozen=True)
class Evaluation:
    labels: Sequence[Path]
    track: Track
    splits: Sequence[str] = ()
    group_by: str | None = None
    plot: Path | None = None

    def of_segmenter(
        self, engine: Engine, masks: Path | None, threshold: float | None, min_area: float | None
    ) -> Scores:
        photos = read_masked(self.labels[0], self.splits, masks)
        sweep = Sweep(engine.segmenter, threshold, min_area)
        errors = [e for e in self.track(sweep.run(photos), len(photos), "Evaluating") if e]
        if self.plot:
            from callosity.training.evaluation.plots import plot_thresholds

            plot_thresholds(self.plot, sweep.by_threshold(), sweep.threshold)
        return Scores(sweep.by_group(self.group_by), errors)

    def of_identifier(self, target: Target, *, passports: bool, split_by: str | None) -> Scores:
        """With `split_by`, the earlier photos are enrolled first: give it a `scratch_catalog`."""
        rows, errors = self._rows(target), []
        if split_by:
            earlier, rows = splitting.split_by(rows, split_by)
            photos = [
                Enrolment(*each, overrule=True)
                for each in labelled_photos(earlier, passports=passports)
            ]
            errors += target.enrol(self.track(photos, len(photos), "Enrolling")).refused
        judged = identify.judge(target, rows, set(_individuals(target)), passports=passports)
        results = list(self.track(judged, len(rows), "Evaluating"))
        errors += [result for result in results if isinstance(result, PhotoError)]
        outcomes = [result for result in results if not isinstance(result, PhotoError)]
        if outcomes and self.plot:
            from callosity.training.evaluation.plots import plot_evaluation

            plot_evaluation(self.plot, outcomes)
        return Scores(identify.by_group(outcomes, self.group_by) if outcomes else {}, errors)

    def as_submission(self, target: Target, path: Path, *, passports: bool) -> Scores:
        photos, known = [row.image for row in self._rows(target)], _individuals(target)
        return Scores(
            {}, identify.write_submission(path, target, photos, known, passports=passports)
        )

    def _rows(self, target: Target) -> list[Label]:
        return read_labels(self.labels, target.info().keypoints, self.splits)


@contextmanager
def scratch_catalog() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        yield str(Catalog.create(Path(folder, "catalog.sqlite")).path)


def _individuals(target: Target) -> list[str]:
    return [individual.name for individual in target.catalog.individuals()]
