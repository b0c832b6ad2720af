"""Training and export for a few steps from random weights, on drawn scenes."""

import json
import math
from dataclasses import replace
from itertools import product

import numpy as np
import onnx
import pytest
import torch

from callosity.engine import Catalog, Engine
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.errors import BundleError, LabelError, UsageError
from callosity.engine.geometry import similarity, transform
from callosity.engine.identify.locating import cell_poses
from callosity.engine.images.raster import Raster
from callosity.export import bundle as exporting
from callosity.export import onnx_file, parity
from callosity.training import run
from callosity.training.data import scenes
from callosity.training.data.passport_views import PassportViews
from callosity.training.data.training_set import Cutout, Frame, TrainingSet
from callosity.training.planning import plan
from callosity.training.recipe import RIGHT_WHALE
from callosity.training.start import Start
from callosity.training.task import infer
from callosity.training.tasks import locator
from support import ROOT, photo, saved, whale
from support import run as command
from support.training import SHOTS, UNTRAINED

TINY = UNTRAINED | {"steps": 4, "batch": 4}


@pytest.fixture(scope="module")
def tuned(training_set, tmp_path_factory):
    """A key-point network of plain convolutions, which is the kind that INT8 suits."""
    folder = tmp_path_factory.mktemp("run")
    short = {"steps": 150, "batch": 12, "learning_rate": 1e-2}
    run.train(plan("keypoints", UNTRAINED | short), training_set, folder)
    return exporting.read_run(folder)


def test_a_users_frames_alone_make_a_bundle_that_finds_and_names(data, tmp_path):
    frames = ["--frames", data / "frames.csv"]
    short = "--no-pretrained --backbone test_resnet --steps 150 --batch 12 --learning-rate 1e-2"
    trained = command("train", *frames, *short.split(), "--out", tmp_path / "run")
    assert "identifier: step 150 of 150" in trained.stderr, trained.stderr
    exported = command("export", tmp_path / "run", *frames, "--out", tmp_path / "mine")
    assert exported.returncode == 0, exported.stderr
    catalog = Catalog.create(tmp_path / "mine.sqlite").path
    Engine(tmp_path / "mine", catalog).enrol((f"w{i}", photo(i, take)) for i, take in SHOTS)
    for backend in ("onnxruntime", "torch"):
        engine = Engine(tmp_path / "mine", catalog, backend=backend, device="cpu")
        unseen = engine.identify_many(photo(identity, 7) for identity in range(4))
        assert [a.animals[0].matches[0].individual for a in unseen] == ["w0", "w1", "w2", "w3"]
    for path, place in product((tmp_path / "mine").iterdir(), (ROOT, tmp_path, *torch.__path__)):
        assert str(place).encode() not in path.read_bytes()
    (crops,) = onnx.load(tmp_path / "mine" / "locator.onnx").graph.input
    assert crops.type.tensor_type.shape.dim[0].dim_param
    recipes = {role: spec.recipe for role, spec in engine.bundle.manifest.networks.items()}
    assert [role for role, recipe in recipes.items() if "splice" in recipe] == ["identifier"]


def test_fine_tuning_the_shipped_identifier_on_a_catalog(curated, tmp_path):
    catalog = ["--catalog", curated.catalog.path]
    trained = command(
        "train",
        *catalog,
        "--from",
        "shipped",
        "--out",
        tmp_path / "run",
        "--steps",
        2,
        "--batch",
        8,
        "--learning-rate",
        1e-5,
    )
    assert trained.returncode == 0, trained.stderr
    exported = command(
        "export", tmp_path / "run", *catalog, "--base", "shipped", "--out", tmp_path / "tuned"
    )
    assert exported.returncode == 0, exported.stderr
    assert command(
        "catalog", "reembed", *catalog, "--models", tmp_path / "tuned"
    ).stdout.startswith("6 entries moved")
    engine = Engine(tmp_path / "tuned", curated.catalog.path, device="cpu")
    assert engine.bundle.model_id != curated.bundle.model_id
    assert [engine.identify(photo(i)).animals[0].matches[0].individual for i in range(3)] == [
        "w0",
        "w1",
        "w2",
    ]


@pytest.mark.parametrize("role", ["locator", "keypoints", "identifier"])
def test_a_network_started_from_a_bundle_gives_its_golden_outputs(training_set, role):
    start, bundle = Start.open("shipped", role), Bundle()
    task = run.TASKS[role](start.recipe.model_copy(update={"pretrained": False}), training_set)
    start.load_into(task.network, task.crops(16))
    crops, expected = bundle.golden(role)
    for name, value in infer(task.network, crops).items():
        assert value == pytest.approx(expected[name], abs=0.01, rel=0.01)


@pytest.mark.parametrize("role", ["locator", "identifier"])
def test_an_interrupted_run_ends_with_the_same_weights(training_set, tmp_path, monkeypatch, role):
    def interrupt(progress):
        if progress.step == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("callosity.training.loop.SAVE_EVERY_S", 0)
    recipe, steps = plan(role, TINY), []
    whole = run.train(recipe, training_set, tmp_path / "a", device="cpu")
    with pytest.raises(KeyboardInterrupt):
        run.train(recipe, training_set, tmp_path / "b", device="cpu", on_step=interrupt)
    with pytest.raises(UsageError, match="unfinished"):
        exporting.read_run(tmp_path / "b")
    resumed = run.train(
        recipe,
        training_set,
        tmp_path / "b",
        device="cpu",
        on_step=lambda progress: steps.append(progress.step),
    )
    assert steps == [3, 4]
    assert all(torch.equal(value, resumed.weights[name]) for name, value in whole.weights.items())
    with pytest.raises(UsageError, match="different seed"):
        run.train(plan(role, TINY | {"seed": 1}), training_set, tmp_path / "b")


def test_what_is_set_aside_is_not_learnt_from_in_any_form(training_set):
    training, held = training_set.set_aside(0.25)
    names = {frame.image.stem for frame in held.frames}
    assert (len(names), len(training.frames), len(training.passports)) == (3, 9, 9)
    assert not names & (
        {frame.image.stem for frame in training.frames}
        | {passport.stem for passport in training.passports}
    )


def test_a_test_split_is_not_learnt_from_by_accident(data):
    (data / "mixed.csv").write_text("image,individual,split\n0-0.jpg,a,train\n1-0.jpg,b,test\n")
    with pytest.raises(LabelError, match="has a test split"):
        TrainingSet.read(RIGHT_WHALE, passports=data / "mixed.csv")


def test_decoys_are_pasted_about_as_often_as_heads(training_set, monkeypatch):
    task, pasted = run.TASKS["locator"](plan("locator", TINY), training_set), []
    heads = {id(cutout.pixels) for cutout in task.composer.passports}
    monkeypatch.setattr(
        scenes.SceneComposer,
        "paste_head",
        lambda _, rng, canvas, cutout, place: pasted.append(id(cutout.pixels) in heads),
    )
    rng = np.random.default_rng(0)
    for _ in range(150):
        task.example(rng)
    assert 0.35 < np.mean(pasted) < 0.7


def test_the_locators_targets_decode_to_the_pose():
    for turn in np.linspace(0, 6, 13):
        pose = transform(similarity(23, turn, 50.3, 77.9), [[0.5, 0], [-0.5, 0]])
        targets = locator._targets([pose])
        rows, columns = np.nonzero(targets["heat"] == 1)
        (decoded,) = cell_poses(targets["pose"][:, rows, columns].T, rows, columns)
        assert decoded == pytest.approx(pose, abs=1e-3)


def test_an_int8_export_keeps_the_answers(tuned, training_set, engine, tmp_path):
    figures = exporting.export_bundle(
        tuned, training_set, tmp_path / "b", name="b", precision="int8", base=Bundle()
    )
    assert figures["keypoints"]["agreement"] >= parity.MIN_AGREEMENT
    assert (
        json.loads((tmp_path / "b" / "manifest.json").read_text())["networks"]["keypoints"][
            "precision"
        ]
        == "int8"
    )
    ours, theirs = (
        e.identify(photo()).animals[0].keypoints["bonnet"]
        for e in (Engine(tmp_path / "b", device="cpu"), engine)
    )
    assert ours == pytest.approx(theirs, abs=0.15 * whale().span_px)
    kept = Engine(tmp_path / "b", device="cpu").catalog.individuals()
    assert kept == engine.catalog.individuals()
    with pytest.raises(UsageError, match="exists already"):
        exporting.export_bundle(tuned, training_set, tmp_path / "b", name="b", base=Bundle())


def test_a_failed_check_writes_no_bundle(tuned, training_set, tmp_path, monkeypatch):
    quantise = onnx_file.in_int8
    monkeypatch.setattr(onnx_file, "in_int8", lambda model, crops: quantise(model, crops * 0))
    with pytest.raises(BundleError, match="keypoints network in int8"):
        exporting.export_bundle(
            tuned, training_set, tmp_path / "b", name="b", precision="int8", base=Bundle()
        )
    assert list(tmp_path.iterdir()) == []


def test_parity_holds_rankings_as_well_as_numbers():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1, (16, 1, 28, 40)).astype(np.float32)
    moved = logits.copy()
    moved[:, 0, 0, 0] = 4.5

    with pytest.raises(BundleError, match="decides as PyTorch does on only"):
        parity.check(
            "locator", "int8", lambda rows: {"logit": moved[rows]}, np.arange(16), {"logit": logits}
        )


def test_a_segmenter_from_key_points_alone(data, tmp_path):
    frames = ["--frames", data / "frames.csv", "--passports", data / "passports"]
    tuning = ["--from", "shipped", "--steps", 2, "--crop", 256, "--learning-rate", 1e-6]
    trained = command("train", "segmenter", *frames, *tuning, "--out", tmp_path / "run")
    assert trained.returncode == 0, trained.stderr
    assert exporting.read_run(tmp_path / "run")["segmenter"].validation["mask_iou"] > 0.6


def test_a_mirrored_passport_is_mirrored_and_otherwise_stays_in_place(training_set):
    recipe = plan("identifier", {"augment": 0})
    pixels = np.zeros((200, 400, 3), np.uint8)
    pixels[60:80, 240:280] = 255  # centred 0.3 d ahead of the middle, and 0.15 d to one side
    views = PassportViews(recipe, [Cutout(Raster(pixels), similarity(200, 0, 199.5, 99.5))])
    torch.manual_seed(0)
    for mirrored, across in ((False, -0.15), (True, 0.15)):
        mean = views.varied(torch.zeros(200, dtype=int), torch.full([200], mirrored)).mean((0, 1))
        spot = mean > 0.6 * mean.max()
        assert views.places[:, spot].mean(1).tolist() == pytest.approx([0.3, across], abs=0.02)


def test_a_network_that_was_fooled_meets_those_places_again(training_set, tmp_path):
    look_alike = saved(tmp_path, photo(9))  # said to be no whale
    others = replace(training_set, others=[[Frame(look_alike)]])
    start = Start.open("shipped", "locator")
    task = run.TASKS["locator"](plan("locator", {"pretrained": False}, start), others)
    start.load_into(task.network, task.crops(16))

    def draws_of_its_head():
        rng, centre = np.random.default_rng(0), whale(9).pose.mean(axis=0)
        decoys = (task.composer.decoys.draw(rng, other_share=0) for _ in range(3000))
        own = [
            decoy.from_head[:2, 2] for decoy in decoys if decoy.pixels is Frame(look_alike).photo
        ]
        return sum(math.dist(place, centre) < 40 for place in own)

    assert draws_of_its_head() == 0
    task.adapt()
    assert draws_of_its_head() > 0


def test_a_recogniser_starts_from_an_identifiers_backbone(training_set, tmp_path):
    identifier = run.train(plan("identifier", TINY), training_set, tmp_path)
    start = Start.open(str(tmp_path), "segmenter")
    changes = {"pretrained": False, "classes": ["w0"], "identities": 5}
    task = run.TASKS["segmenter"](plan("segmenter", changes, start, recogniser=True), TrainingSet())
    start.load_into(task.network, None)
    name = "trunk.backbone.layer3.0.conv1.weight"
    assert torch.equal(task.network.body.state_dict()[name], identifier.weights[name])
