"""The identifier's last two layers, which are fitted to its vectors and not learnt."""

import numpy as np

from callosity.engine.arrays import Vector, unit
from callosity.training.evaluation.calibration import Indices, sums_by_owner

# Training makes much of the few directions that tell its own individuals apart. Damping those too
# lets the rest count, which is what tells newcomers apart: about five points of their top-1.
# With few individuals those directions are all that is known, so the weight grows with their count.
_OVERALL_WEIGHT, _MANY_INDIVIDUALS = 2, 350
_SHRINKAGE = 1  # towards no whitening: there are few photos for so many dimensions


def whitening(
    vectors: Vector, varied: Vector, owners: Indices, length: int, *, for_newcomers: bool = True
) -> tuple[Vector, Vector]:
    """A weight (length, inputs) and a bias that damp the directions which say least of who it is.

    `vectors` are those of the training photos, and `varied` those of augmented copies. A network
    has learnt the photos themselves too well for them to show how one individual's photos differ.
    Guessing only tells known individuals from strangers, which the full weight always suits.
    """
    mean = vectors.mean(axis=0)
    within = varied - sums_by_owner(vectors, owners)[owners] / np.bincount(owners)[owners, None]
    overall = vectors - mean
    share = min(1, len(np.unique(owners)) / _MANY_INDIVIDUALS) if for_newcomers else 1
    overall_weight = _OVERALL_WEIGHT * share**2
    covariance = (within.T @ within + overall_weight * overall.T @ overall) / len(vectors)
    variances, axes = np.linalg.eigh(covariance)
    typical = variances.sum() / min(vectors.shape)  # few photos span only so many directions
    damp = axes / np.sqrt(variances.clip(0) + _SHRINKAGE * typical + 1e-6)
    damped = overall @ damp
    strongest = np.linalg.eigh(damped.T @ damped)[1][:, ::-1][:, :length]
    weight = np.zeros((length, len(mean)), np.float32)
    weight[: strongest.shape[1]] = (damp @ strongest).T / np.linalg.norm(damped, axis=1).mean()
    return weight, -weight @ mean


def clarity_axes(embeddings: Vector, owners: Indices) -> Vector:
    """(length / 2, length): an embedding maps to a vector as long as its cosines are varied."""
    means = unit(sums_by_owner(embeddings, owners)[np.unique(owners)])
    variances, axes = np.linalg.eigh(np.cov(means.T, bias=True))
    weight = (axes * np.sqrt(variances.clip(0))).T[-(len(axes) // 2) :]
    usual = np.linalg.norm(embeddings @ weight.T, axis=1).mean()
    return np.asarray(weight / (usual + 1e-9), np.float32)
