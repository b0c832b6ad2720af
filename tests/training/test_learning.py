"""Each role, in a short seeded run, beats its untrained self on photos that it did not see."""

from itertools import product

import cv2
import numpy as np
import pytest

from callosity.engine import Engine
from callosity.engine.images.reading import Upload
from callosity.engine.labels.masks import MaskedPhoto, Origin, Shape, rectangle
from callosity.export.bundle import export_bundle, read_run
from callosity.training import run
from callosity.training.checkpoint import Checkpoint
from callosity.training.data.training_set import TrainingSet
from callosity.training.job import Job, LabelFiles
from callosity.training.models.identify import Identifier
from callosity.training.planning import plan
from callosity.training.start import Start
from callosity.training.tasks import teaching
from support import encoded, json_lines, saved
from support import run as command
from support.training import UNTRAINED, coat, coats


def before_and_after(folder, role, training_set, steps, **changes):
    """The validation figures with no step, and with so many."""
    recipes = (plan(role, UNTRAINED | changes | {"steps": count}) for count in (0, steps))
    return [run.train(r, training_set, folder / str(r.steps)).validation for r in recipes]


def test_a_locator_learns(training_set, tmp_path):
    before, after = before_and_after(
        tmp_path, "locator", training_set, 250, batch=8, width=16, learning_rate=1e-2
    )
    assert (before["heads_proposed"], after["heads_proposed"]) == (0, 1)
    assert after["other_candidates_per_photo"] < 5


def test_a_key_point_network_learns(training_set, tmp_path):
    before, after = before_and_after(
        tmp_path, "keypoints", training_set, 120, batch=12, width=16, learning_rate=1e-2
    )
    assert after["median_miss_d"] < 0.15 < 0.4 < before["median_miss_d"]
    assert after["confirmed"] > 0.9


def marked(folder, individual, take):
    """An animal on dark water. Individual 0 has stripes, and the others spots of their own size."""
    rng = np.random.default_rng([individual, take])
    image = cv2.resize(rng.uniform(20, 70, (6, 6, 3)), (128, 128)).astype(np.uint8)
    x, y = rng.integers(8, 56, 2)
    rows, columns = np.indices((64, 64)) // (4 + 2 * individual)
    image[y : y + 64, x : x + 64] = (130 + 100 * ((rows + columns * bool(individual)) % 2))[
        ..., None
    ]
    path = saved(folder, Upload(f"{individual}-{take}.png", encoded(image, "PNG")))
    shape = Shape("animal", f"a{individual}", [rectangle((x, y, 64, 64))])
    return MaskedPhoto(path, Origin.MASK, [shape])


SEGMENTER = {"size": (128, 128), "crop_px": 96, "validation": 0.3, "learning_rate": 5e-3}


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    return TrainingSet(masked=[marked(folder, *shot) for shot in product(range(3), range(14))])


def test_a_segmenter_learns(masked, tmp_path):
    before, after = before_and_after(
        tmp_path, "segmenter", masked, 50, **SEGMENTER, classes=["animal"], threshold=0.5
    )
    assert before["mask_iou"] < 0.3 < 0.75 < after["mask_iou"]


def test_a_recogniser_learns(masked, tmp_path):
    who = {"classes": ["a0"], "identities": 4, "architecture": "detailed", "turn_degrees": 5}
    before, after = before_and_after(
        tmp_path, "segmenter", masked, 60, **SEGMENTER, **who, threshold=0.5
    )
    assert 0 < after["positives"] < after["photos"]
    assert (before["recall"], after["recall"], after["precision"]) == (0, 1, 1)
    export_bundle(read_run(tmp_path / "60"), masked, tmp_path / "b", name="b")
    unseen = [marked(tmp_path, *shot).image for shot in product(range(3), range(50, 53))]
    for backend in ("onnxruntime", "torch"):
        answers = Engine(tmp_path / "b", backend=backend, device="cpu").segment_many(unseen)
        assert [[r.label for r in answer.regions] for answer in answers] == [["a0"]] * 3 + [[]] * 6


def identifier(out, crops, steps, unlabelled=None, **options):
    changes = UNTRAINED | {"size": (96, 32), "steps": steps, "batch": 32, "length": 64}
    changes |= {"validation": 0.3, "augment": 0.3, "learning_rate": 1e-2}
    changes["marks"] = False  # the glare must be learnt away; without it, no training is needed
    job = Job(out, LabelFiles(crops=crops, unlabelled=unlabelled), changes=changes, **options)
    return [state.validation for state in job.run(print, lambda _: lambda _: None)]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A run's folder, and its figures."""
    folder = tmp_path_factory.mktemp("taught")
    (figures,) = identifier(folder, coats(folder / "crops", range(30), range(8)), 200)
    return folder, figures


def test_an_identifier_learns(taught, tmp_path):
    (folder, after), (before,) = taught, identifier(tmp_path, taught[0] / "crops", 0)
    assert after["top_1"] > max(0.9, before["top_1"] + 0.2)
    assert after["newcomers_top_1"] > before["newcomers_top_1"] + 0.2
    assert Checkpoint.load(folder / "identifier.pt").fitted["calibration"]["individuals"] == 30


def test_a_teacher_and_unlabelled_photos_make_up_for_labels(taught, tmp_path):
    """The student is asked about photos that its teacher has not seen either."""
    crops = coats(tmp_path / "crops", range(30), range(10, 13))
    unlabelled = coats(tmp_path / "unlabelled", range(30), range(20, 26))
    (alone,) = identifier(tmp_path / "a", crops, 100)
    (student,) = identifier(tmp_path / "b", crops, 100, unlabelled, teachers=[str(taught[0])])
    assert student["log_loss"] < 0.7 * alone["log_loss"]
    assert 60 < student["guessed"] <= 6 * 26  # none of the four individuals that are set aside


def test_a_guesser_names_photos_in_one_round_and_is_no_teacher(taught, tmp_path):
    crops = coats(tmp_path / "crops", range(30), range(10, 13))
    unlabelled = coats(tmp_path / "unlabelled", range(30), range(20, 26))
    (figures,) = identifier(tmp_path / "run", crops, 2, unlabelled, guessers=[str(taught[0])])
    assert 60 < figures["guessed"] <= 6 * 26
    assert Checkpoint.load(tmp_path / "run" / "identifier.pt").recipe.teachers == ()


def test_guesses_are_right_and_strangers_get_none(taught):
    start = Start.open(str(taught[0]), "identifier")
    network = Identifier(start.recipe)
    start.load_into(network, None)
    known = np.array([coat(*shot) for shot in product(range(30), range(8))])
    teacher = teaching.Teacher(network, known, np.arange(30).repeat(8), np.ones(240, bool))
    guesses = teaching.guess([teacher], np.array([coat(i, 50) for i in range(60)]), mirror=False)
    sure = np.flatnonzero(guesses.is_sure)
    assert (guesses.owners[sure] == sure).sum() >= 25
    assert (guesses.owners[sure] != sure).sum() <= 5


def test_unlabelled_photos_with_no_teacher_take_two_rounds(tmp_path):
    crops = coats(tmp_path / "crops", range(6), range(4))
    unlabelled = coats(tmp_path / "unlabelled", range(6), range(4, 8))
    first, second = identifier(tmp_path / "run", crops, 15, unlabelled)
    assert first["guessed"] == 0 < second["guessed"]
    assert identifier(tmp_path / "run", crops, 15, unlabelled) == [first, second]


def test_a_recogniser_of_crops_starts_from_an_identifier_and_is_scored_by_class(taught, tmp_path):
    sheet = tmp_path / "labels.csv"
    shots = [(i, take, "fit" if take < 6 else "held") for i in range(12) for take in range(8)]
    rows = [
        f"{taught[0]}/crops/c{i}/{i}-{take}.png,c{i},{split},0,0,96,32" for i, take, split in shots
    ]
    sheet.write_text("\n".join(["image,individual,split,x,y,width,height", *rows]))
    photos = ["--photos", sheet, "--split", "fit"]
    options = "--individuals c0,c1 --size 96x32 --turn 3 --steps 150 --batch 16 --validation 0"
    options += " --learning-rate 0.01 --threshold 0.5"
    for arguments in (
        ["train", *photos, *options.split(), "--from", taught[0], "--out", tmp_path / "run"],
        ["export", tmp_path / "run", *photos, "--out", tmp_path / "b"],
        [
            "evaluate",
            sheet,
            "--split",
            "held",
            "--models",
            tmp_path / "b",
            "--group-by",
            "class",
            "--json",
        ],
    ):
        result = command(*arguments)
        assert result.returncode == 0, result.stderr
    groups = {row["group"]: row for row in json_lines(result)}
    assert [(name, row["positives"]) for name, row in groups.items()] == [
        ("all", 4),
        ("class=c0", 2),
        ("class=c1", 2),
    ]
    assert groups["all"]["recall"] >= 0.75
    assert groups["all"]["false_positive_rate"] < 0.1
