"""The identify chain with the shipped bundle, on drawn scenes."""

import gc
import subprocess
import sys
import weakref
from dataclasses import replace

import cv2
import numpy as np
import pytest

from callosity.benchmarks.drawing import Whale, draw_photo
from callosity.engine import Catalog, Engine, PhotoError, Request, Upload
from callosity.engine.backends import onnx_cpu
from callosity.engine.bundles.manifest import Calibration
from callosity.engine.errors import BundleError
from callosity.engine.geometry import Size, keypoint_error, similarity, span, transform
from callosity.engine.identify import tiles
from callosity.engine.identify.ranking import UNSURE_PROBABILITY, logits, settle_claims, softmax
from callosity.engine.images.raster import Raster
from callosity.engine.images.reading import PhotoFile
from support import (
    PAIR,
    SIZE,
    altered_bundle,
    cut_short,
    encoded,
    pair,
    photo,
    pixels,
    pose,
    saved,
    sea,
    whale,
)


def test_none_one_or_several_animals(engine):
    assert engine.identify(sea()).animals == ()
    (animal,) = engine.identify(photo()).animals
    assert keypoint_error(pose(animal), whale().pose) < 0.15
    x, y, width, height = animal.box
    assert all(x < px < x + width and y < py < y + height for px, py in pose(animal))
    two = engine.identify(pair()).animals
    assert two[0].score >= two[1].score
    assert [
        sum(keypoint_error(pose(animal), drawn.pose) < 0.15 for animal in two) for drawn in PAIR
    ] == [
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("size", "drawn"),
    [
        (Size(1000, 1500), Whale(0, 500, 1000, 140, 1.5)),
        (Size(700, 500), Whale(0, 380, 250, 330, 0.3)),
        (Size(6000, 4000), Whale(0, 3000, 2000, 110, 4)),
    ],
    ids=["portrait", "close-up", "small in a large frame, on a seam"],
)
def test_heads_at_other_scales_are_found_once(engine, size, drawn):
    (animal,) = engine.identify(draw_photo([drawn], 0, size)).animals
    assert keypoint_error(pose(animal), drawn.pose) < 0.15


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2), (40, 30_000)])
@pytest.mark.parametrize("passport", [False, True])
def test_odd_shapes_are_answered(engine, shape, passport):
    answer = engine.identify(encoded(np.zeros((*shape, 3), np.uint8)), passport=passport)
    assert len(answer.animals) == passport
    assert all(
        animal.matches[0].probability <= UNSURE_PROBABILITY + 1e-9 for animal in answer.animals
    )


def test_enrolled_whales_are_recognised(curated):
    for identity in range(3):
        assert curated.identify(photo(identity)).animals[0].matches[0].individual == f"w{identity}"


def test_probabilities_sum_to_one_over_the_whole_catalog(engine):
    (animal,) = engine.identify(photo(), top=10_000).animals
    shares = [match.probability for match in animal.matches]
    assert len(shares) == 447
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) + animal.unknown_probability == pytest.approx(1)
    assert engine.identify(photo(), top=3).animals[0].matches == animal.matches[:3]


def test_an_answer_is_the_photos_own(engine):
    photos = [photo(), cut_short(), pair(), sea(), photo(1)] * 4
    answers = list(engine.identify_many(iter(photos)))
    assert [answer.photo for answer in answers] == [upload.name for upload in photos]
    for upload, answer in zip(photos, answers, strict=True):
        if upload.name == "cut.jpg":
            assert answer.code == "truncated"
        else:
            assert answer == engine.identify(upload)


def test_a_passport_of_any_size_matches_as_its_frame_does(curated):
    (animal,) = curated.identify(photo()).animals
    for size in (Size(224, 224), Size(448, 224)):
        crop = Raster(pixels()).warp(
            curated.bundle.manifest.anatomy.passport.view(pose(animal), size), size
        )
        (aligned,) = curated.identify(encoded(crop, "PNG"), passport=True).animals
        assert aligned.matches[0].individual == "w0"
        assert aligned.matches[0].probability == pytest.approx(
            animal.matches[0].probability, abs=0.1
        )


def test_a_box_or_key_points_say_which_animal_is_meant(curated):
    for animal in curated.identify(pair()).animals:
        assert curated.identify(pair(), box=animal.box).animals == (animal,)
        (given,) = curated.identify(pair(), keypoints=pose(animal).tolist()).animals
        assert (given.keypoints, given.matches[0].individual) == (
            animal.keypoints,
            animal.matches[0].individual,
        )


@pytest.mark.parametrize(
    "options",
    [
        {"top": 0},
        {"box": (5000, 0, 10, 10)},
        {"box": (0, 0, float("nan"), 10)},
        {"box": (1, 2, 3)},
        {"keypoints": [(5, 5), (5, 5)]},
        {"keypoints": [(5, 5), (float("inf"), 5)]},
        {"keypoints": [(5, 5)]},
        {"passport": True, "box": (0, 0, 9, 9)},
    ],
)
def test_senseless_requests_are_refused(engine, options):
    with pytest.raises(PhotoError, match=r"0-0\.jpg: ") as caught:
        engine.identify(photo(), **options)
    assert caught.value.code == "bad_request"


def poor_photos():
    drawn = whale()
    yield (
        "blurred",
        Request(encoded(cv2.GaussianBlur(pixels(), (0, 0), 7)), keypoints=drawn.pose.tolist()),
    )
    tiny = Raster(pixels()).warp(
        similarity(6, 0, 2.5, 2.5), Size(SIZE.width // 6, SIZE.height // 6)
    )
    yield "small", Request(encoded(tiny))
    edge = Whale(0, SIZE.width - 50, 500, 150)
    yield "cut_off", Request(draw_photo([edge], 0, SIZE), keypoints=edge.pose.tolist())
    yield "doubtful", Request(sea(), box=(300, 300, 200, 150))


def test_a_poor_head_gets_no_confident_name(curated):
    for quality, request in poor_photos():
        (animal,) = curated.answer([request])[0].animals
        assert animal.quality == quality
        assert animal.matches[0].probability <= UNSURE_PROBABILITY + 1e-9
        assert sum(
            m.probability for m in animal.matches
        ) + animal.unknown_probability == pytest.approx(1)


def test_one_whale_cannot_be_in_a_photo_twice(curated):
    twins = draw_photo([PAIR[0], Whale(0, 1000, 720, 130, -0.1)], 3, SIZE)
    winner, loser = sorted(curated.identify(twins).animals, key=lambda animal: animal.contested)
    assert (winner.matches[0].individual, winner.contested, loser.contested) == ("w0", False, True)
    assert {m.individual: m.probability for m in loser.matches}["w0"] == 0
    assert sum(m.probability for m in loser.matches) + loser.unknown_probability == pytest.approx(1)


def test_a_lost_claim_cannot_fall_back_on_another_animals_whale():
    odds = [np.array(shares) for shares in ([0.9, 0.1, 0], [0.6, 0.3, 0.1], [0.1, 0.8, 0.1])]
    assert settle_claims(odds) == [False, True, False]
    assert odds[1] == pytest.approx([0, 0, 1])


def test_several_photos_give_one_ranking(curated):
    assert curated.identify_together([photo(1), photo(1, 3)], top=1).matches[0].individual == "w1"
    with pytest.raises(PhotoError, match=r"pair\.jpg shows 2 animals"):
        curated.identify_together([photo(1), pair()])


def test_an_empty_catalog_answers_unknown(tmp_path):
    (animal,) = (
        Engine(catalog=Catalog.create(tmp_path / "c").path, device="cpu").identify(photo()).animals
    )
    assert (animal.matches, animal.unknown_probability) == ((), 1)


@pytest.mark.parametrize("count", [1, 10, 10_000])
def test_catalogs_of_any_size_name_their_own_and_not_strangers(engine, count):
    """With made-up cosines, so this holds the formula to account and not the network."""
    calibration = engine.bundle.manifest.calibration
    others = np.random.default_rng(0).normal(0, 0.07, count)
    own = np.r_[0.65, others[1:]]
    assert softmax(logits(own, 1, calibration))[0] > 0.9
    assert softmax(logits(others, 1, calibration))[-1] > 0.7


def test_unknown_keeps_its_share_as_a_catalog_grows():
    shares = [
        softmax(logits(np.full(n, 0.2), 1, Calibration(individuals=100)))[-1] for n in (100, 10_000)
    ]
    assert shares[0] == pytest.approx(shares[1])


def test_identifying_imports_no_pytorch(tmp_path):
    script = (
        "import sys; from callosity.engine import Engine; import callosity.server.server;"
        f"assert Engine(device='cpu').identify({str(saved(tmp_path, photo()))!r}).animals;"
        "assert not {'torch', 'onnx', 'timm'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("name", ["locator.onnx", "golden.npz", "catalog.sqlite", "manifest.json"])
def test_a_damaged_bundle_is_refused(tmp_path, name):
    folder = altered_bundle(tmp_path / "b", lambda _: None)
    saved(folder, Upload(name, (folder / name).read_bytes()[:-9]))
    with pytest.raises(BundleError, match=f"{name} is damaged"):
        Engine(folder)


def test_a_bundle_from_the_future_is_refused(tmp_path):
    with pytest.raises(BundleError, match="upgrade"):
        Engine(altered_bundle(tmp_path / "b", lambda manifest: manifest.update(format_version=3)))


def test_small_heads_in_a_50_mp_frame_are_each_found_once_though_on_a_seam(engine):
    size = Size(8688, 5792)
    tile = engine.bundle.manifest.networks["locator"].size
    view = tiles.tile_views(size, tile, tiles.FINEST_STEP)[8]
    corner, overlap = transform(view, [(319.5, 223.5), (20, 20)])
    whales = [Whale(0, *corner, 70, 1), Whale(1, *overlap, 110, 3), Whale(2, 8300, 5500, 200, 5)]
    found = sorted(engine.identify(draw_photo(whales, 0, size)).animals, key=lambda a: span(a.pose))
    assert [keypoint_error(a.pose, w.pose) < 0.3 for a, w in zip(found, whales, strict=True)] == [
        True
    ] * 3


def test_lone_photos_get_several_threads_and_the_same_numbers(monkeypatch):
    threads, run = [], onnx_cpu.CpuNetwork.__call__

    def noting(network, crops):
        threads.append(network._session.get_session_options().intra_op_num_threads)
        return run(network, crops)

    monkeypatch.setattr(onnx_cpu, "usable_cores", lambda: 3)
    monkeypatch.setattr(onnx_cpu.CpuNetwork, "__call__", noting)
    fresh = Engine(device="cpu")
    assert len({fresh.embed(photo()).animals[0].vector for _ in range(12)}) == 1
    assert (threads[0], threads[-4:]) == (1, [3] * 4)


def test_a_calf_too_small_for_the_first_view_is_found_beside_its_mother(engine):
    whales = [Whale(0, 1700, 900, 150, 0.2), Whale(1, 1450, 1130, 66, 0.3)]
    found = sorted(engine.identify(draw_photo(whales, 0)).animals, key=lambda a: -span(a.pose))
    assert [keypoint_error(a.pose, w.pose) < 0.3 for a, w in zip(found, whales, strict=True)] == [
        True
    ] * 2


def test_an_empty_large_frame_is_never_decoded_whole(engine, monkeypatch):
    reductions, decode = [], PhotoFile.decode
    monkeypatch.setattr(
        PhotoFile, "decode", lambda f, *a: (reductions.append(a[0]), decode(f, *a))[1]
    )
    assert engine.identify(draw_photo([], 0, Size(6000, 4000))).animals == ()
    assert reductions == []


def test_a_photos_pixels_are_freed_without_the_garbage_collector():
    backend, decoded = onnx_cpu.backend("cpu"), []
    decode = backend.imaging.decode

    def noting(files):
        photos = decode(files)
        decoded.extend(map(weakref.ref, photos))
        return photos

    backend.imaging.decode = noting
    engine = Engine(backend=backend)
    gc.disable()
    try:
        engine.answer([Request(photo()), Request(sea())])
        assert [reference() for reference in decoded] == [None, None]
    finally:
        gc.enable()


def wrong_heads():
    points = whale().pose
    yield Request(photo(), keypoints=points[::-1].tolist()), "swapped: bonnet is where blowhead"
    yield Request(photo(), keypoints=(points / 2).tolist()), "no head at those key points"
    yield Request(photo(), box=(20, 20, 220, 160)), "no head in that box"
    yield Request(photo(), passport=True), "no head as a passport does"
    yield Request(sea(), passport=True), "no head as a passport does"


def test_a_head_that_is_not_where_it_is_said_to_be_is_refused_when_checked(engine):
    for request, cause in wrong_heads():
        with pytest.raises(PhotoError, match=cause):
            engine.embed(replace(request, check_head=True))
    size, window = Size(224, 224), engine.bundle.manifest.anatomy.passport
    passport = encoded(Raster(pixels()).warp(window.view(whale().pose, size), size))
    for right in (
        Request(photo(), keypoints=whale().pose.tolist()),
        Request(passport, passport=True),
    ):
        assert engine.embed(replace(right, check_head=True)) == engine.embed(right)
