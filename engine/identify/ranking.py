"""Ranks a catalog's individuals for an embedding, with "none of these" as one more answer."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from callosity.engine.answers import Match, Ranking
from callosity.engine.arrays import Vector
from callosity.engine.bundles.manifest import Calibration

type Logits = NDArray[np.float64]
"""(..., individuals + 1): one for each individual of a gallery and, last, for "unknown"."""
type Probabilities = NDArray[np.float64]
"""Shaped like `Logits`, and summing to 1."""

UNSURE_PROBABILITY = 0.25
"""The most that a match gets from a head of poor quality."""


def logits(
    cosines: Vector, clarity: ArrayLike, calibration: Calibration, days: ArrayLike = 1
) -> Logits:
    """From the cosines (..., individuals) and the photos' clarity (...).

    `days` (individuals,) says on how many days the catalog has seen each.

    A clear photo that matches nobody shows a stranger, where a murky one shows nothing much.
    "Unknown" keeps its share as a catalog outgrows the one that the calibration was fitted with.
    In a smaller one it loses only half as much, as more of the animals met are then strangers.
    """
    growth = math.log(max(1, cosines.shape[-1]) / calibration.individuals)
    unknown = (
        calibration.unknown_logit
        + calibration.clarity_weight * (np.asarray(clarity, np.float64) - 1)
        + max(growth, growth / 2)
    )
    known = calibration.scale * cosines
    if calibration.days_weight:
        known = known + calibration.days_weight * np.log(days)
    return np.concatenate([known, unknown[..., None]], axis=-1)


def softmax(logits: Logits) -> Probabilities:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Probabilities = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities


def unsure(probabilities: Probabilities) -> Probabilities:
    """The same order of matches with none confident; what they lose goes to "unknown"."""
    known = probabilities[:-1]
    known = known * min(1.0, UNSURE_PROBABILITY / known.max(initial=UNSURE_PROBABILITY))
    return np.append(known, 1 - known.sum())


def settle_claims(animals: Sequence[Probabilities]) -> list[bool]:
    """No individual is in one photo twice: a weaker claim's share goes to "unknown", in place.

    Returns which animals lost a claim.
    """
    lost = [False] * len(animals)
    owned: set[int] = set()
    waiting = {i for i, shares in enumerate(animals) if len(shares) > 1}
    while waiting:
        strongest = max(sorted(waiting), key=lambda i: animals[i][:-1].max())
        shares = animals[strongest]
        claim = int(shares[:-1].argmax())
        if claim in owned and shares[claim] > 0:
            shares[-1] += shares[claim]
            shares[claim] = 0
            lost[strongest] = True
        else:
            owned.add(claim)
            waiting.remove(strongest)
    return lost


def ranking_of(names: Sequence[str], probabilities: Probabilities, top: int) -> Ranking:
    known = probabilities[:-1]
    best = np.argpartition(-known, top)[:top] if top < len(known) else np.arange(len(known))
    best = best[np.lexsort((best, -known[best]))]
    return Ranking(tuple(Match(names[i], float(known[i])) for i in best), float(probabilities[-1]))
