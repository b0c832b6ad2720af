"""A skimmed JPEG gives exactly libjpeg's pixels, and nothing that libjpeg would refuse."""

import io
import math
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from callosity.benchmarks.drawing import Whale, draw_photo
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Box, Size, centred, similarity
from callosity.engine.images import jpeg
from callosity.engine.images.jpeg_camera import CameraJpeg
from callosity.engine.images.jpeg_layout import END
from callosity.engine.images.jpeg_skim import Skim
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.engine.images.searched import SkimmedPhoto, host_photo, skimmer

SAMPLINGS = {
    name: getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{name}")
    for name in ("420", "422", "440", "444")
}


def picture(rng, width, height):
    """Flat, smooth and noisy parts in strong colours, so that blocks of every length occur."""
    smooth = cv2.resize(rng.uniform(-100, 350, (5, 7, 3)), (width, height))
    roughness = cv2.resize(rng.uniform(-80, 120, (4, 4)), (width, height)).clip(0)[..., None]
    noise = rng.standard_normal((height, width, 3), np.float32)
    return (smooth + roughness * noise).clip(0, 255).astype(np.uint8)


def saved(pixels, sampling="420", quality=90, restarts=0, optimised=0):
    options = {
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR: SAMPLINGS[sampling],
        cv2.IMWRITE_JPEG_QUALITY: quality,
        cv2.IMWRITE_JPEG_RST_INTERVAL: restarts,
        cv2.IMWRITE_JPEG_OPTIMIZE: optimised,
    }
    return cv2.imencode(".jpg", pixels, np.ravel(list(options.items())).tolist())[1].tobytes()


def searched(data):
    return replace(PhotoFile.open(data), is_searched=True)


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("seed", range(12))
def test_the_overview_and_every_part_are_libjpegs(sampling, seed):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(64, 300, 2).tolist()
    quality, restarts = (5, 50, 92, 100)[seed % 4], (0, 1, 7)[seed % 3]
    file = PhotoFile.open(
        saved(picture(rng, width, height), sampling, quality, restarts, seed // 6)
    )
    photo = CameraJpeg.of(file)
    skim = Skim(photo)
    assert np.array_equal(skim.overview(), photo.overview())
    for reduction in (1, 2, 4):
        whole = file.decode(reduction)
        for _ in range(6):
            corner = 16 * rng.integers((width // 16, height // 16))
            box = Box(*corner.tolist(), *(16 * rng.integers(1, 12, 2)).tolist())
            x, y, across, down = (side // reduction for side in box)
            assert np.array_equal(skim.part(box, reduction), whole[y : y + down, x : x + across])


def test_the_overview_is_the_photo_reduced():
    pixels = cv2.resize(picture(np.random.default_rng(0), 10, 8), (640, 480))
    overview = CameraJpeg.of(PhotoFile.open(saved(pixels))).overview()
    expected = cv2.resize(pixels[..., ::-1], (80, 60), interpolation=cv2.INTER_AREA)
    assert np.abs(overview - expected.astype(float)).mean() < 5


@pytest.mark.parametrize("size", [(1801, 203), (2273, 177), (161, 4419), (8833, 81)])
@pytest.mark.parametrize("sampling", ["420", "422"])
def test_views_are_the_same_skimmed_or_not(size, sampling):
    rng = np.random.default_rng(size)
    photo = CameraJpeg.of(searched(saved(picture(rng, *size), sampling)))
    skim, plain = Skim(photo), HostPhoto(photo.file, photo.overview())
    for number in range(120):
        if number % 6 == 0:
            skimmed = SkimmedPhoto(skim)
        centre = rng.choice([-0.1, 0, rng.random(), rng.random(), 1, 1.1], 2) * size
        view = similarity(2 ** rng.uniform(-1, 4), rng.uniform(0, math.tau), *centre)
        view, coarse = view @ centred(Size(24, 16)), bool(number % 2)
        crops = (each.warp(view, Size(24, 16), coarse=coarse) for each in (skimmed, plain))
        assert np.array_equal(*crops)


@pytest.mark.parametrize("restarts", [0, 5])
def test_what_passes_a_skim_passes_libjpeg(restarts):
    rng = np.random.default_rng(restarts)
    whole = saved(picture(rng, 96, 64), restarts=restarts)
    outcomes = set()
    for _ in range(1500):
        data, place = bytearray(whole), int(rng.integers(2, len(whole)))
        data[place : place + rng.choice([0, 1, 1, 1, 50, len(whole)])] = rng.bytes(rng.integers(3))
        file = PhotoError.caught(PhotoFile.open, bytes(data) + END)
        photo = None if isinstance(file, PhotoError) else PhotoError.caught(CameraJpeg.of, file)
        if not isinstance(photo, CameraJpeg):
            continue
        try:
            Skim(photo)
        except (LookupError, ValueError):
            outcomes.add("refused")
        else:
            outcomes.add("passed")
            assert jpeg.is_flawless(photo.layout.head() + file.data[photo.start :])
    assert outcomes == {"passed", "refused"}


def test_libjpeg_has_the_last_word_on_a_flawed_file():
    skimmer()
    data = saved(picture(np.random.default_rng(0), 2000, 80))
    whole, padded = (host_photo(searched(d)) for d in (data, data[:-2] + bytes(500) + END))
    assert isinstance(whole, SkimmedPhoto)
    for step in (1, 8):
        view = similarity(step)
        assert np.array_equal(whole.warp(view, Size(64, 8)), padded.warp(view, Size(64, 8)))
    with pytest.raises(PhotoError, match="ends before"):
        host_photo(searched(data[: len(data) // 2] + END))


@pytest.mark.parametrize(
    ("mode", "options"),
    [("L", {}), ("CMYK", {}), ("RGB", {"progressive": True}), ("RGB", {"keep_rgb": True})],
)
def test_other_kinds_of_jpeg_are_left_to_libjpeg(mode, options):
    Image.new(mode, (64, 64)).save(file := io.BytesIO(), "JPEG", **options)
    assert CameraJpeg.of(PhotoFile.open(file.getvalue())) is None


def test_a_quick_start_spares_numba_and_changes_no_answer(engine, tmp_path):
    (path := tmp_path / "frame.jpg").write_bytes(draw_photo([Whale(1, 1500, 900)], 0))
    program = (
        "import sys; from callosity.engine import Engine;"
        "engine = Engine(device='cpu', quick_start=True);"
        "print(engine.identify(sys.argv[1])); print('numba' in sys.modules)"
    )
    ran = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    answer = engine.identify(path)
    assert answer.animals
    assert max(answer.width, answer.height) >= 1800
    assert ran.stdout.splitlines() == [str(answer), "False"]
