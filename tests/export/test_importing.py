"""`callosity import`, on tiny models with random weights. Nothing is downloaded."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import typer
from safetensors.torch import save_file
from torch.nn import functional as F
from typer.testing import CliRunner

from callosity.cli.importing import import_model
from callosity.engine import Catalog, Engine, Request
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.errors import BundleError, LabelError, UsageError
from callosity.engine.geometry import Size
from callosity.export.importing import bundle, examples
from callosity.export.importing.examples import Example, calibrate
from callosity.export.importing.original import IMAGENET_MEAN, IMAGENET_STD, Source, Stated
from callosity.export.importing.sources import load
from support import encoded
from support.imported import crops, imported, speckled, tiny_onnx


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return crops(tmp_path_factory.mktemp("few"), 2, 1)


@pytest.fixture
def tiny(tmp_path):
    return tiny_onnx(tmp_path / "tiny.onnx")


def command(*arguments):
    app = typer.Typer()
    app.command()(import_model)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def embedding(folder, pixels):
    engine = Engine(folder, backend="onnxruntime", device="cpu")
    return np.array(engine.embed(Request(encoded(pixels, "PNG"), passport=True)).animals[0].vector)


def normalised(pixels):
    values = (pixels / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return torch.from_numpy(values).float().permute(2, 0, 1)[None]


def test_an_imported_model_names_the_enrolled_and_not_strangers(tiny, tmp_path):
    labels = crops(tmp_path / "crops")
    (labels / "w0" / "broken.jpg").write_bytes(b"no photo")
    result = command(tiny, "--labels", labels, "--enrol", "--out", tmp_path / "b")
    assert result.exit_code == 1
    assert "left out" in result.stderr
    assert "broken.jpg" in result.stderr
    assert "top_1" in result.stdout
    engine = Engine(tmp_path / "b", device="cpu")
    for identity in range(16):
        (animal,) = engine.identify(encoded(speckled(identity, 9)), passport=True).animals
        best = animal.matches[0]
        if identity < 12:
            assert (best.individual, best.probability > 0.9) == (f"w{identity}", True)
        else:
            assert best.probability < 0.5


def test_a_catalog_calibrates_too_and_stays_out_of_the_bundle(tiny, few, tmp_path):
    imported(tiny, few, tmp_path / "first")
    engine = Engine(tmp_path / "first", Catalog.create(tmp_path / "c.sqlite"), device="cpu")
    engine.enrol(
        (f"w{i}", Request(encoded(speckled(i, take)), passport=True))
        for i in range(10)
        for take in range(2)
    )
    assert (
        engine.identify(encoded(speckled(3, 1)), passport=True).animals[0].unknown_probability
        > 0.49
    )
    assert command(tiny, "--catalog", tmp_path / "c.sqlite", "--out", tmp_path / "b").exit_code == 0
    assert not Engine(tmp_path / "b", device="cpu").catalog.individuals()
    fitted = Engine(tmp_path / "b", tmp_path / "c.sqlite", device="cpu")
    assert (
        fitted.identify(encoded(speckled(3, 9)), passport=True).animals[0].unknown_probability < 0.1
    )


def test_calibration_asks_about_later_days_whatever_the_vectors_share():
    rng = np.random.default_rng(0)
    own, days = rng.normal(size=(30, 1, 1, 64)), rng.normal(size=(30, 2, 1, 64))
    vectors = (20 + own + days + rng.normal(0, 0.1, (30, 2, 3, 64))).reshape(-1, 64)
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    photos = [Example(f"w{i // 6}", None, f"2020-01-0{i // 3 % 2 + 1}") for i in range(180)]
    calibration, figures = calibrate(photos, vectors)
    assert figures["asked"] == 90
    assert calibration.scale > 1000
    assert figures["log_loss"] < 1.2
    undated = calibrate([replace(photo, occasion="") for photo in photos], vectors)[1]
    assert (undated["asked"], undated["top_1"]) == (30, 1)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({"batch": 1}, {}),
        ({"planar": False}, {"stated": Stated(interpolation="pillow-bicubic", mean=(0.5,) * 3)}),
        ({"outputs": ("logits", "vector")}, {"output": "vector"}),
    ],
)
def test_onnx_files_as_they_are_exported(shape, options, few, tmp_path):
    path = tiny_onnx(tmp_path / "tiny.onnx", **shape)
    report = imported(Source(str(path), **options), few, tmp_path / "b")
    assert report.agreements[0].least_cosine > 0.9999
    assert embedding(tmp_path / "b", speckled(0)).min() < 0


def test_vectors_that_differ_leave_nothing(tiny, few, tmp_path, monkeypatch):
    original = load(Source(str(tiny)))
    other = Stated(interpolation="pillow-bicubic").preprocessing(original.preprocessing.size)
    drifted = replace(original, preprocessing=replace(original.preprocessing, run=other.run))
    monkeypatch.setattr(bundle, "load", lambda _: drifted)
    with pytest.raises(BundleError, match=r"nothing was written: on .*jpg .* cosine of 0\.9"):
        imported(tiny, few, tmp_path / "b")
    assert list(tmp_path.iterdir()) == [tiny]


def test_bf16_is_allowed_only_where_it_agrees(tiny, few, tmp_path, monkeypatch):
    pytest.importorskip("callosity.engine.backends.openvino_cpu")
    monkeypatch.setattr(bundle, "LEAST_BF16_COSINE", 1.1)
    *tried, last = imported(tiny, few, tmp_path / "b").agreements[1:]
    assert not any(agreement.used for agreement in tried)
    assert (last.backend, last.precision, last.used) == ("openvino", "fp32", True)
    engine, photo = Engine(tmp_path / "b", device="cpu"), speckled(0)
    assert engine.info().backend == "openvino"
    (animal,) = engine.embed(Request(encoded(photo, "PNG"), passport=True)).animals
    assert animal.vector == pytest.approx(embedding(tmp_path / "b", photo), abs=1e-5)


def test_openvino_loads_no_telemetry():
    pytest.importorskip("callosity.engine.backends.openvino_cpu")
    code = (
        "import sys, callosity.engine.backends.openvino_cpu;"
        "print([name for name, m in sys.modules.items() if m and 'openvino_telemetry' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_miewid_checkpoint(few, tmp_path):
    torch.manual_seed(0)
    backbone = timm.create_model("test_efficientnet", num_classes=0)
    norm, pixels = torch.nn.BatchNorm1d(backbone.num_features), speckled(5, size=(64, 64))

    def miewid(inputs):
        features = backbone.forward_features(inputs).clamp(min=1e-6)
        return norm(F.adaptive_avg_pool2d(features**2.5, 1).flatten(1) ** 0.4)

    with torch.no_grad():
        for _ in range(30):  # gives the batch norms their statistics
            miewid(torch.cat([normalised(speckled(i, size=(64, 64))) for i in range(4)]))
        parts = torch.nn.ModuleDict({"backbone": backbone, "bn": norm}).eval()
        expected = F.normalize(miewid(normalised(pixels)))[0].numpy()
    weights = parts.state_dict() | {"pooling.p": torch.tensor([2.5]), "final.weight": torch.ones(2)}
    torch.save(weights, tmp_path / "miewid.bin")
    source = Source(
        str(tmp_path / "miewid.bin"), Stated(Size(64, 64)), backbone="test_efficientnet"
    )
    imported(source, few, tmp_path / "b")
    assert embedding(tmp_path / "b", pixels) @ expected > 0.9999

    # As it is published, with code beside it that must not run.
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"model_type": "miewid", "auto_map": {}}')
    published = load(Source(str(tmp_path), backbone="test_efficientnet"))
    assert published.preprocessing.size == (440, 440)
    with pytest.raises(UsageError, match="not a MiewID checkpoint on test_resnet"):
        load(replace(source, backbone="test_resnet"))


def test_a_timm_model_with_its_own_preprocessing(few, tmp_path):
    weights = timm.create_model("test_vit").state_dict()
    torch.save({"state_dict": weights}, tmp_path / "mine.pth")
    source = Source("timm:test_vit", weights=tmp_path / "mine.pth")
    assert imported(source, few, tmp_path / "b").agreements[0].least_cosine > 0.99999
    assert Bundle(tmp_path / "b").imported.resizing.keep_shape
    with pytest.raises(UsageError, match="lacks"):
        load(replace(source, model="timm:test_resnet"))


def test_a_hugging_face_classifier_gives_its_class_token(few, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "image_size": 32, "patch_size": 8}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    model, pixels = transformers.ViTForImageClassification(config).eval(), speckled(5)
    processor = transformers.BitImageProcessor(size={"shortest_edge": 37}, crop_size=32)
    for part in (model, processor):
        part.save_pretrained(tmp_path / "vit")
    imported(tmp_path / "vit", few, tmp_path / "b")
    with torch.no_grad():
        token = model.vit(**processor(pixels, return_tensors="pt")).last_hidden_state[:, 0]
    assert embedding(tmp_path / "b", pixels) @ F.normalize(token)[0].numpy() > 0.9999


def test_no_code_of_a_checkpoint_or_a_repository_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"bn.weight": Trap()}, tmp_path / "trap.bin")
    with pytest.raises(UsageError, match="could run its code"):
        load(Source(str(tmp_path / "trap.bin")))
    own = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": own}))
    (tmp_path / "own.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    with pytest.raises(UsageError):
        load(Source(str(tmp_path)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("shape", "stated", "reason"),
    [
        ({"outputs": ("logits", "vector")}, Stated(), r"logits \[1, 64\], vector .*--output"),
        ({"batch": 8}, Stated(), "only batches of 8"),
        ({}, Stated(size=Size(64, 64)), "cannot be imported"),
        ({}, Stated(std=(1, 0, 1)), "--std above 0"),
        ({}, Stated(short_side=40), "from 48"),
    ],
)
def test_what_does_not_fit_is_refused(shape, stated, reason, tmp_path):
    with pytest.raises(UsageError, match=reason):
        load(Source(str(tiny_onnx(tmp_path / "tiny.onnx", **shape)), stated))


def test_photos_and_a_model_are_needed(tmp_path):
    with pytest.raises(UsageError, match="--labels"):
        examples.read_examples([], (), None)
    with pytest.raises(UsageError, match="there is no file"):
        load(Source("models/missing.onnx"))


def test_a_crop_under_two_names_is_refused(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(np.zeros((40, 40, 3), np.uint8), "PNG"))
    (tmp_path / "labels.csv").write_text("image,individual\na.png,Ada\na.png,Bo\n")
    with pytest.raises(LabelError, match=r"a\.png is labelled Ada and Bo"):
        examples.read_examples([tmp_path / "labels.csv"], (), None)
