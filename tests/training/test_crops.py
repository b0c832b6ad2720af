"""Another species, from ready-made crops that lie any way round."""

import csv
from itertools import product

import numpy as np
import pytest

from callosity.engine import Catalog, Engine, PhotoError, Request, Upload
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.catalog.enrolment import embed_crops
from callosity.engine.geometry import TurnedBox
from callosity.training.checkpoint import Checkpoint
from callosity.training.data.laying import laid_flat
from callosity.training.data.training_set import Passport, TrainingSet
from callosity.training.evaluation.splitting import earlier_days, last_of_each, set_aside
from callosity.training.planning import crop_anatomy, for_whole_crops, plan
from support import encoded, photo, saved
from support import run as command
from support.training import swimmer

INDIVIDUALS = range(10)


def png(pixels, quarter_turns=0):
    return Upload("a.png", encoded(np.rot90(pixels, quarter_turns), "PNG"))


def first_match(engine, request):
    return engine.answer([request])[0].animals[0].matches[0].individual


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Upright crops of three days, and a few that lie flat, trained on by the commands."""
    folder = tmp_path_factory.mktemp("crops")
    rows = [["image", "individual", "date"]]
    for individual, take in product(INDIVIDUALS, range(9)):
        name = f"{individual}-{take}.png"
        saved(folder, png(swimmer(individual, take), 1 if take else 2 * individual), name)
        rows.append([name, f"c{individual}", f"{13 + take // 3}/7/2026"])
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    crops = ["--crops", folder / "labels.csv"]
    short = "--no-pretrained --backbone test_resnet --steps 150 --batch 32 --augment 0.3"
    short += " --size 32x96 --learning-rate 0.01"
    trained = command("train", *crops, *short.split(), "--out", folder / "run")
    assert trained.returncode == 0, trained.stderr
    exported = command("export", folder / "run", *crops, "--enrol", "all", "--out", folder / "b")
    assert exported.returncode == 0, exported.stderr
    return folder


@pytest.fixture(scope="module")
def engine(folder):
    return Engine(folder / "b", device="cpu")


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_new_crop_is_named_whichever_way_it_lies(engine, quarter_turns):
    crops = [Request(png(swimmer(i, 99), quarter_turns), passport=True) for i in INDIVIDUALS]
    assert sum(first_match(engine, crop) == f"c{i}" for i, crop in enumerate(crops)) >= 9


def test_the_key_points_say_which_way_it_faces(engine):
    for quarter_turns, heading in enumerate([(1, 0), (0, -1), (-1, 0), (0, 1)]):
        (animal,) = engine.identify(png(swimmer(0, 99), quarter_turns), passport=True).animals
        assert np.sign(animal.pose[0] - animal.pose[1]) == pytest.approx(heading)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_a_box_and_its_stored_crop_give_the_crops_vector(engine, quarter_turns, tmp_path):
    crop = np.rot90(swimmer(3, 99), quarter_turns)
    frame = png(np.pad(crop, ((50, 9), (70, 30), (0, 0))))
    boxed = Request(frame, box=(70, 50, *crop.shape[1::-1]))
    expected = engine.embed(Request(png(swimmer(3, 99)), passport=True)).animals[0].vector
    assert np.dot(engine.embed(boxed).animals[0].vector, expected) > 0.999
    keeper = Engine.sharing(engine.chain, Catalog.create(tmp_path / "c.sqlite"))
    assert len(keeper.enrol([("a", boxed), ("a", Request(png(crop), passport=True))]).added) == 2
    stored = [("a", entry.crop) for _, entry in keeper.catalog.entries()]
    assert min(vector @ expected for vector in embed_crops(engine.identifier, stored)) > 0.98


def test_a_whole_photo_is_refused(engine):
    with pytest.raises(PhotoError, match="only takes passports"):
        engine.identify(photo())


def test_the_bundle_says_how_it_was_made_and_runs_on_pytorch(folder, engine):
    manifest = engine.bundle.manifest
    recipe = manifest.networks["identifier"].recipe
    assert (recipe["rostrum"], recipe["pooling"], manifest.format_version) == (False, "whole", 2)
    crop = Request(png(swimmer(1, 99), 3), passport=True)
    ours, torch = (e.embed(crop) for e in (engine, Engine(folder / "b", backend="torch")))
    assert np.dot(ours.animals[0].vector, torch.animals[0].vector) > 0.999


def test_a_bundle_is_fine_tuned_in_its_own_shape(folder, tmp_path):
    crops = ["--crops", folder / "labels.csv", "--steps", 2, "--batch", 4]
    tuned = command("train", *crops, "--from", folder / "b", "--out", tmp_path)
    assert tuned.returncode == 0, tuned.stderr
    recipe = Checkpoint.load(tmp_path / "identifier.pt").recipe
    spec = Bundle(folder / "b").manifest.networks["identifier"]
    assert (recipe.size, recipe.window, recipe.marks) == (spec.size, spec.window, True)


@pytest.mark.parametrize(
    ("shape", "size", "either_way"),
    [((384, 128), (272, 64), True), ((128, 384), (272, 64), True), ((120, 100), (128, 144), False)],
)
def test_the_input_takes_the_shape_of_a_species_crops(tmp_path, shape, size, either_way):
    crop = saved(tmp_path, png(np.zeros((*shape, 3), np.uint8)))
    recipe = plan("identifier", for_whole_crops([crop], None))
    assert (recipe.size, recipe.either_way) == (size, either_way)


@pytest.mark.parametrize("turns", [(0, 2), (1, 3), (0, 1, 2, 3), (1, 1, 1, 1, 0, 2)])
def test_training_turns_all_crops_to_face_one_way(turns):
    rng, window = np.random.default_rng(0), crop_anatomy(3).passport
    crops = [
        Passport(png(swimmer(*shot), rng.choice(turns)), f"c{shot[0]}", window)
        for shot in product(INDIVIDUALS, range(8))
    ]
    laid = [p.cutout() for p in laid_flat(TrainingSet(passports=crops)).passports]
    corners = np.array([c.crop(window.from_crop(c.pixels.stored), (96, 32))[3, :, 0] for c in laid])
    assert len(set(corners[:, 10] < corners[:, 85])) == 1


def test_whole_last_days_are_asked_about():
    rng = np.random.default_rng(0)
    owners = np.arange(60).repeat(6)
    days = [f"2026-07-0{day}" for day in rng.integers(1, 5, len(owners))]
    asked, newcomer = set_aside(owners, days, 0.15)
    assert 0.1 < asked.mean() <= 0.15
    for owner in set(owners[asked]):
        own = np.array(days)[owners == owner]
        assert list(asked[owners == owner]) == list(own == max(own))
    assert set() < set(owners[newcomer]) < set(owners[asked])
    assert not any(mask.any() for mask in set_aside(owners, days, 0))
    undated, _ = set_aside(owners, [""] * len(owners), 0.15)
    assert (undated & ~last_of_each(owners, days)).any()


def test_days_are_counted_as_they_stood_before_the_last():
    owners = np.array([0, 0, 0, 0, 1, 1, 2])
    days = [f"2026-07-0{day}" for day in (1, 1, 2, 3, 1, 2, 1)]
    assert list(earlier_days(owners, days)) == [2, 1, 1]
    assert earlier_days(owners, list("aabcaba")) is None


def test_a_box_lies_down_without_moving():
    lying = TurnedBox(10, 20, 31, 90, 0.3).lying()
    assert lying.upright() == pytest.approx(TurnedBox(10, 20, 31, 90, 0.3).upright())
    assert (lying.width, lying.lying()) == (90, lying)
