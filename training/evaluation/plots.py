"""Plots of an evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from callosity.engine.errors import UsageError
from callosity.engine.files import replacing
from callosity.training.evaluation.identify import Outcome, first_matches, reliability

RANKS = 20


def plot_evaluation(path: Path, outcomes: Sequence[Outcome]) -> None:
    """The match-rank curve, and how well the first match's probability is calibrated."""
    named = [outcome for outcome in outcomes if outcome.rank is not None]
    if not named:
        raise UsageError("there is nothing to plot: no labelled individual is in the catalog")
    figure = Figure((10, 4.2), layout="constrained")
    curve, calibration = figure.subplots(1, 2)
    ranks, places = np.array([outcome.rank for outcome in named]), np.arange(1, RANKS + 1)
    curve.plot(places, (ranks[:, None] <= places).mean(axis=0), marker="o")
    curve.set(
        title=f"Match rank, {len(named)} photos", xlabel="rank", ylabel="share found by this rank"
    )
    curve.set(xticks=[1, *range(5, RANKS + 1, 5)], ylim=(None, 1.01))
    said, right, share = np.transpose(reliability(*first_matches(named)))
    calibration.plot([0, 1], [0, 1], color="grey", linestyle=":")
    calibration.scatter(said, right, 15 + 600 * share)
    calibration.set(
        title="Calibration (area: share of photos)",
        xlabel="probability of the first match",
        ylabel="share right",
    )
    save_figure(path, figure)


def plot_thresholds(path: Path, sweep: Mapping[float, Mapping[str, float]], used: float) -> None:
    """What a more liberal or more conservative threshold would give."""
    figure = Figure((6.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name in ("accuracy", "precision", "recall", "false_positive_rate", "box_iou", "mask_iou"):
        if points := [(t, figures[name]) for t, figures in sweep.items() if name in figures]:
            axes.plot(*zip(*points, strict=True), marker=".", label=name.replace("_", " "))
    axes.axvline(used, color="grey", linestyle=":", label="threshold in use")
    axes.set(xlabel="threshold", xlim=(0, 1), ylim=(-0.02, 1.02))
    axes.legend()
    save_figure(path, figure)


def save_figure(path: Path, figure: Figure) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=120)
