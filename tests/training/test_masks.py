"""The minke paper's workflow on drawn whales: masks in, drafts, training, and the figures."""

import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from callosity.engine import Engine, Upload
from callosity.engine.errors import LabelError
from callosity.engine.geometry import Size, transform
from callosity.engine.labels.masks import MaskedPhoto, Origin, Shape, read_masked, rectangle
from callosity.engine.segment.heat import Heat
from callosity.training.data.training_set import TrainingSet
from callosity.training.evaluation import segment as overlap
from callosity.training.planning import plan
from callosity.training.recipe import RIGHT_WHALE
from callosity.training.tasks import segmenter
from support import DATA, SIZE, encoded, json_lines, needs_data, photo, saved, sea, whale
from support import run as command

SHOTS = [(identity, take) for identity in range(3) for take in range(2)]
TINY = ["--no-pretrained", "--steps", 3, "--batch", 2, "--crop", 96, "--size", "160x160"]


def ring(size=(120, 80)):
    mask = np.zeros(size[::-1], np.uint8)
    cv2.circle(mask, (70, 40), 25, 255, 14)
    return mask


def blank(folder, name, size=(120, 80)):
    return saved(folder, Upload(name, encoded(Image.new("RGB", size))))


def drawn(masked, size=(120, 80)):
    return masked.shapes[0].drawn(np.eye(3), Size(*size)) > 0


def coco(folder, outlines):
    content = {
        "categories": [{"id": 0, "name": "unused"}, {"id": 1, "name": "Head"}],
        "images": [{"id": i, "file_name": name} for i, name in enumerate(outlines)],
        "annotations": [
            {"image_id": i, "category_id": 1, "segmentation": outline}
            for i, outline in enumerate(outlines.values())
            if outline
        ],
    }
    (folder / "coco.json").write_text(json.dumps(content))
    return folder / "coco.json"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.png", encoded(ring(), "PNG")),
        ("A.PNG", encoded(ring() // 255, "PNG")),
        ("a.jpg.png", encoded(Image.fromarray(ring() > 0), "PNG")),
        ("a_mask.tif", encoded(np.dstack([0 * ring(), ring() // 2, 0 * ring()]), "TIFF")),
        ("deeper/a.jpg", encoded(ring(), quality=60)),
        ("a.png", encoded(ring().repeat(2, 0).repeat(2, 1), "PNG")),
    ],
    ids=range(6),
)
def test_masks_as_people_save_them(tmp_path, name, data):
    blank(tmp_path / "photos", "a.jpg"), blank(tmp_path / "photos", "b.jpg")
    saved(tmp_path / "masks", Upload(name, data))
    first, second = read_masked(tmp_path / "photos", masks=tmp_path / "masks")
    assert (drawn(first) != (ring() > 0)).mean() < 0.01
    assert (first.origin, second.origin) == (Origin.MASK, Origin.NONE)


def test_every_unusable_mask_is_named_at_once(tmp_path):
    for name, mask in {"a": ring((80, 120)), "b": 0 * ring() + 255, "c": None}.items():
        blank(tmp_path / "photos", f"{name}.jpg")
        saved(
            tmp_path / "masks", Upload(f"{name}.png", b"" if mask is None else encoded(mask, "PNG"))
        )
    with pytest.raises(
        LabelError, match=r"(?s)a.png is 80 x 120.*b.png has no black.*c.png is an empty"
    ):
        read_masked(tmp_path / "photos", masks=tmp_path / "masks")


def test_polygons_come_before_masks_and_masks_before_drafts(tmp_path):
    for name in "abcd":
        blank(tmp_path, f"{name}.jpg")
    labels = coco(
        tmp_path, {"a.jpg": [[10, 10, 30, 10, 30, 50]], "b.jpg": [], "c.jpg": [], "d.jpg": []}
    )
    for folder, names in {"masks": "ab", "drafts": "abc"}.items():
        for name in names:
            saved(tmp_path / folder, Upload(f"{name}.png", encoded(ring(), "PNG")))
    a, b, c, d = read_masked(labels, (), tmp_path / "masks", tmp_path / "drafts")
    assert [p.origin for p in (a, b, c, d)] == [Origin.MASK, Origin.MASK, Origin.DRAFT, Origin.NONE]
    assert (a.shapes[0].label, a.shapes[0].outlines[0][0].tolist()) == ("Head", [9.5, 9.5])
    assert not read_masked(labels)[3].shows_animal
    with pytest.raises(LabelError, match=r"a\.jpg has a segmentation that is not polygons"):
        read_masked(coco(tmp_path, {"a.jpg": {"counts": "a1", "size": [80, 120]}}))


@needs_data
def test_real_masks_saved_as_jpeg():
    for masked in read_masked(DATA / "flukes" / "images", masks=DATA / "flukes" / "masks"):
        saved_mask = np.asarray(
            Image.open(DATA / "flukes" / "masks" / masked.image.name).convert("L")
        )
        assert (drawn(masked, saved_mask.shape[::-1]) != (saved_mask > 127)).mean() < 0.001


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_mask_follows_its_photo_through_the_augmentation(tmp_path, mirrored):
    scene = np.zeros((400, 600, 3), np.uint8)
    scene[20:150, 430:590] = 255  # near a corner, so that its reflections show too
    path = saved(tmp_path, Upload("a.png", encoded(scene, "PNG")))
    masked = MaskedPhoto(path, Origin.MASK, [Shape("a", "", [rectangle((430, 20, 160, 130))])])
    recipe = plan("segmenter", {"pretrained": False, "classes": ["a"], "validation": 0})
    task, rng = (
        segmenter.SegmenterTask(recipe, TrainingSet(masked=[masked])),
        np.random.default_rng(0),
    )
    for _ in range(20):
        crop, ((_, mask),) = task._view(rng, masked, mirrored=mirrored)
        assert ((crop[..., 0] > 127) != (mask > 0)).mean() < 0.015


def test_a_recognisers_masks_and_owners_follow_its_warped_images():
    torch.manual_seed(0)
    images = torch.zeros(16, 3, 256, 256)
    images[..., 150:240, 140:230] = 1
    owners = torch.where(images[:, 0, 4::8, 4::8] > 0, 7, -100)
    warped, masks, moved = segmenter._warped(images, 255 * images[:, :1, ::2, ::2], owners)
    shown = warped[:, 0] > 0.5
    assert (shown != (images[:, 0] > 0)).float().mean() > 0.025
    assert (shown[:, ::2, ::2] != (masks[:, 0] > 127)).float().mean() < 0.01
    assert (shown[:, 4::8, 4::8] != (moved == 7)).float().mean() < 0.015


def test_a_recogniser_sees_as_many_positives_as_negatives(tmp_path):
    shapes = [[Shape("a", name, [rectangle((40, 20, 40, 40))])] for name in "kxxyyzzz"]
    training_set = TrainingSet(
        masked=[MaskedPhoto(blank(tmp_path, "a.jpg"), Origin.DRAFT, s) for s in shapes]
    )
    changes = {"pretrained": False, "validation": 0, "crop_px": 64, "size": (64, 64)}
    planned = plan("segmenter", changes, recogniser=True)
    assert segmenter.with_classes(planned, training_set, "2").classes == ("z", "x")
    with pytest.raises(LabelError, match="no photo with a mask shows 'q'"):
        segmenter.with_classes(planned, training_set, "k, q")
    task = segmenter.segmenter_task(
        segmenter.with_classes(planned, training_set, "k"), training_set
    )
    rng = np.random.default_rng(0)
    assert 0.4 < np.mean([(task.example(rng)["owners"] == 0).any() for _ in range(300)]) < 0.6


def test_the_papers_rates_and_the_choice_of_threshold():
    def scores(shows, peaks):
        logits = np.full((2, 10, 10), -9, np.float32)
        logits[:, 2:6, 2:6] = np.reshape(peaks, (2, 1, 1))
        masked = MaskedPhoto(None, Origin.MASK, [Shape("", shows, [rectangle((16, 16, 32, 64))])])
        heat = Heat(["a", "b"], logits, Size(80, 80))
        return overlap.score_photo(masked, heat, (0.2, 0.5, 0.8), 0, individuals=True)

    photos = [
        scores("a", (9, -9)),
        scores("b", (-9, 1)),
        scores("c", (-1, -9)),
        scores("a", (-9, 9)),
    ]
    sweep = {t: overlap.figures([own[t] for own in photos]) for t in (0.2, 0.5, 0.8)}
    rates = [
        sweep[0.2][name] for name in ("accuracy", "precision", "recall", "false_positive_rate")
    ]
    assert rates == pytest.approx([5 / 8, 2 / 4, 2 / 3, 2 / 5])
    assert photos[0][0.5][0].box_iou == 0.5
    assert photos[0][0.5][0].mask_iou == pytest.approx(0.5, abs=0.02)
    assert overlap.best_threshold(sweep, individuals=True) == 0.5


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for shot in SHOTS:
        saved(folder / f"w{shot[0]}", photo(*shot))
    saved(folder / "w2", sea())
    return folder


def test_drafts_then_a_recognisers_bundle(photos, tmp_path):
    drafts, hand = tmp_path / "drafts", tmp_path / "hand"
    saved(hand, Upload("0-0.png", encoded(ring(), "PNG")))
    drafted = command("draft", photos, "--masks", hand, "--out", drafts)
    assert (drafted.returncode, "sea.jpg has no draft" in drafted.stderr) == (0, True)
    assert not (drafts / "w0" / "0-0.png").exists()
    mask = np.asarray(Image.open(drafts / "w1" / "1-0.png"))
    x, y, width, height = cv2.boundingRect(mask)
    assert (mask.shape[::-1], np.count_nonzero(mask)) == (SIZE, width * height)
    assert ((whale(1).pose > (x, y)) & (whale(1).pose < (x + width, y + height))).all()
    assert Image.open(drafts / "contact-sheets" / "0001.jpg").size == (1920, 240)

    repainted = saved(drafts, Upload("w1/1-0.png", encoded(ring(), "PNG"))).read_bytes()
    assert command("draft", photos, "--masks", hand, "--out", drafts).returncode == 0
    assert (drafts / "w1" / "1-0.png").read_bytes() == repainted

    labels = ["--photos", photos, "--masks", hand, "--drafts", drafts, "--individuals", "w1,w0"]
    trained = command("train", *labels, *TINY, "--backbone", "resnet18", "--out", tmp_path / "run")
    assert "6 photos to learn from; 1 have no mask" in trained.stderr, trained.stderr
    exported = command(
        "export",
        tmp_path / "run",
        "--photos",
        photos,
        "--precision",
        "fp16",
        "--out",
        tmp_path / "b",
    )
    assert exported.returncode == 0, exported.stderr
    manifest = Engine(tmp_path / "b", device="cpu").chain.bundle.manifest
    assert (manifest.classes, manifest.individuals) == (("w1", "w0"), True)


def test_a_segmenter_from_polygons_and_the_shipped_ones_figures(photos, tmp_path):
    heads = {
        f"{photos}/w{i}/{i}-{t}.jpg": [
            transform(whale(i, t).from_head, RIGHT_WHALE.head.corners()[[0, 1, 3, 2]])
            .ravel()
            .tolist()
        ]
        for i, t in SHOTS
    }
    labels = coco(tmp_path, heads | {f"{photos}/w2/sea.jpg": []})
    judged = command("evaluate", labels, "--segment", "--json", "--plot", tmp_path / "plot.png")
    (figures,) = json_lines(judged)
    assert (figures["accuracy"], figures["false_positive_rate"], figures["box_iou_0.5"]) == (
        1,
        0,
        1,
    )
    assert 0.6 < figures["mask_iou"] < 0.95
    assert Image.open(tmp_path / "plot.png").width > 500
    trained = command(
        "train", "--photos", labels, *TINY, "--validation", 0.5, "--out", tmp_path / "r"
    )
    assert (trained.returncode, "threshold" in trained.stdout) == (0, True), trained.stderr
