import math
from pathlib import Path

import numpy as np
import pytest

from callosity.benchmarks.retrieval import mean_average_precision
from callosity.engine.arrays import unit
from callosity.engine.identify.ranking import logits, softmax
from callosity.engine.labels.reader import Label
from callosity.training.evaluation.calibration import STRANGERS_MEDIAN_UNKNOWN, Trial
from callosity.training.evaluation.identify import Outcome, auroc, judge, summarise
from support import PAIR, pair, saved


def test_figures_worked_out_by_hand():
    named, empty = Label(Path("a"), "x"), Label(Path("b"))
    figures = summarise(
        [
            Outcome(named, True, 0, 0.1, 1, 0.8, 0.8, 0.1),
            Outcome(named, True, 1, 0.3, 3, 0.1, 0.8, 0.6),
            Outcome(named, False, 0, math.inf, math.inf),
            Outcome(named, True, unknown_probability=0.7),
            Outcome(empty, False, 2),
            Outcome(empty, False, 0),
        ]
    )
    assert figures == pytest.approx(
        {
            "labels": 6,
            "in_catalog": 3,
            "top_1": 1 / 3,
            "top_5": 2 / 3,
            "log_loss": -math.log(0.8 * 0.1 * 1e-15) / 3,
            "calibration_error": 2 / 3 * 0.3,
            "strangers": 1,
            "strangers_median_unknown": 0.7,
            "unknown_auroc": 2 / 3,
            "keypoints_within_0.2_d": 1 / 3,
            "keypoint_median_miss_d": 0.3,
            "empty_answered_empty": 0.5,
            "false_animals": 3,
        }
    )


def test_auroc_counts_ties_half():
    assert auroc([1, 2], [1, 0]) == 0.875


def test_labels_are_paired_with_animals_by_place(curated, tmp_path):
    path = saved(tmp_path, pair())
    labels = [Label(path, "w1", PAIR[1].pose), Label(path, "w2", PAIR[1].pose - (700, 0))]
    right, missed = judge(curated, labels, {"w0", "w1", "w2"}, passports=False)
    assert (right.rank, right.false_animals, missed.found, missed.rank) == (1, 1, False, math.inf)


def test_a_fitted_calibration_means_what_it_says():
    rng = np.random.default_rng(0)
    owners = np.repeat(np.arange(120), 8)
    embeddings = (rng.normal(size=(120, 64))[owners] + rng.normal(0, 2, (960, 64))).astype(
        np.float32
    )
    newcomer = owners < 20
    trial = Trial.of(
        unit(embeddings), np.ones(960), owners, (np.arange(960) % 8 < 3) & ~newcomer, newcomer
    )
    calibration = trial.fit()
    known = softmax(logits(trial.cosines, trial.clarity, calibration))[:, :-1]
    right = known.argmax(axis=1) == trial.truth
    assert 0.4 < right.mean() < 0.95
    assert known.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.08)
    assert np.median(softmax(trial._as_strangers(calibration))[:, -1]) == pytest.approx(
        STRANGERS_MEDIAN_UNKNOWN, abs=0.01
    )


def test_average_precision_counts_matches_that_were_not_ranked():
    is_same = np.zeros((2, 30), bool)
    is_same[0, [0, 2, 25]] = True
    likeness = -np.tile(np.arange(30.0), (2, 1))
    assert mean_average_precision(likeness, is_same) == pytest.approx((1 + 2 / 3) / 3)


def test_calibration_favours_individuals_seen_on_more_days_only_if_they_come_back_more():
    rng, days = np.random.default_rng(0), np.tile([1, 5], 25)
    for chances, weights in ((days / days.sum(), {1, 1.5}), (None, {0})):
        truth = rng.choice(50, 500, p=chances)
        cosines = rng.normal(0, 0.08, (500, 50)) + 0.1 * np.eye(50)[truth]
        trial = Trial(cosines, np.ones(500), truth, np.zeros(500, bool), days)
        assert trial.fit().days_weight in weights
