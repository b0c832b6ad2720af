"""Scores embeddings that were set aside, and fits the calibration that makes them probabilities."""

from dataclasses import dataclass
from itertools import product, starmap

import numpy as np
from numpy.typing import NDArray

from callosity.engine.arrays import Vector, unit
from callosity.engine.bundles.manifest import Calibration
from callosity.engine.identify.ranking import logits, softmax
from callosity.training.evaluation.identify import auroc, calibration_error

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

STRANGERS_MEDIAN_UNKNOWN = 0.55
"""This sets "unknown", since nothing says how many of a user's animals are new."""
_STRANGER_WEIGHT = 0.2  # of their log loss, beside that of individuals in the catalog
_FIRST_MATCH_WEIGHT = 2  # of its calibration error, which is what a reviewer relies on
_DAYS_WEIGHTS = (0, 0.5, 1, 1.5)  # at 1, an individual's chance grows as its count of days does


@dataclass(frozen=True)
class Trial:
    """Photos set aside, against a catalog of all individuals that does not hold those photos."""

    cosines: Vector
    """(photos, individuals)."""
    clarity: Vector
    truth: Indices
    is_newcomer: Mask
    """The network never saw this individual."""
    days: Indices | None = None
    """(individuals,): on how many days each was seen before its last, where dates are known."""

    @classmethod
    def of(
        cls, embeddings: Vector, clarity: Vector, owners: Indices, asked: Mask, newcomer: Mask
    ) -> "Trial":
        """`asked` photos are left out of the catalog.

        If no `newcomer` photo is among them, each of those is left out in its turn.
        """
        in_turn = np.zeros_like(asked) if (asked & newcomer).any() else newcomer
        queries, sums = asked | in_turn, sums_by_owner(embeddings[~asked], owners[~asked])
        vectors, truth, is_newcomer = embeddings[queries], owners[queries], newcomer[queries]
        cosines = vectors @ unit(sums).T
        own = np.flatnonzero(in_turn[queries]), owners[in_turn]
        cosines[own] = (unit(sums[own[1]] - vectors[own[0]]) * vectors[own[0]]).sum(axis=1)
        return cls(cosines, clarity[queries], truth, is_newcomer)

    def fit(self) -> Calibration:
        """The grid's least loss, with "unknown" set by the strangers at each point."""
        days_weights = (0,) if self.days is None else _DAYS_WEIGHTS
        grid = product(range(8, 50, 2), range(0, 32, 4), days_weights)
        return min(starmap(self._anchored, grid), key=self._loss)

    def _logits(self, calibration: Calibration) -> NDArray[np.float64]:
        days = 1 if self.days is None else self.days
        return logits(self.cosines, self.clarity, calibration, days)

    def figures(self, calibration: Calibration) -> dict[str, float]:
        shares = softmax(self._logits(calibration))
        true = shares[np.arange(len(shares)), self.truth]
        ranks = (shares[:, :-1] >= true[:, None]).sum(axis=1)
        trained, figures = ~self.is_newcomer, {}
        if trained.any():
            figures = {
                "top_1": float(np.mean(ranks[trained] <= 1)),
                "top_5": np.mean(ranks[trained] <= 5),
                "log_loss": -np.log(true[trained]).mean(),
            }
        if self.is_newcomer.any():
            figures["newcomers_top_1"] = np.mean(ranks[self.is_newcomer] <= 1)
            if trained.any():
                figures["unknown_auroc"] = auroc(
                    softmax(self._as_strangers(calibration))[:, -1], shares[trained, -1]
                )
        return {name: float(value) for name, value in figures.items()}

    def _as_strangers(self, calibration: Calibration) -> NDArray[np.float64]:
        """Logits with each photo's individual out of the catalog; newcomers' if there are any."""
        rows = self.is_newcomer if self.is_newcomer.any() else ~self.is_newcomer
        values = self._logits(calibration)[rows]
        values[np.arange(len(values)), self.truth[rows]] = -np.inf
        return values

    def _anchored(self, scale: float, clarity_weight: float, days_weight: float) -> Calibration:
        draft = Calibration(
            scale=scale,
            unknown_logit=0,
            clarity_weight=clarity_weight,
            days_weight=days_weight,
            individuals=self.cosines.shape[1],
        )
        strangers = self._as_strangers(draft)
        lead = np.median(np.logaddexp.reduce(strangers[:, :-1], axis=1) - strangers[:, -1])
        odds = STRANGERS_MEDIAN_UNKNOWN / (1 - STRANGERS_MEDIAN_UNKNOWN)
        return draft.model_copy(update={"unknown_logit": round(float(lead + np.log(odds)), 3)})

    def _loss(self, calibration: Calibration) -> float:
        shares = softmax(self._logits(calibration))[:, :-1]
        known = -np.log(shares[np.arange(len(shares)), self.truth]).mean()
        strangers = -np.log(softmax(self._as_strangers(calibration))[:, -1]).mean()
        first = calibration_error(shares.max(axis=1), shares.argmax(axis=1) == self.truth)
        return float(known + _STRANGER_WEIGHT * strangers + _FIRST_MATCH_WEIGHT * first)


def sums_by_owner(vectors: Vector, owners: Indices) -> Vector:
    sums = np.zeros((owners.max() + 1, vectors.shape[1]), np.float32)
    np.add.at(sums, owners, vectors)
    return sums
