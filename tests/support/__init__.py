"""Helpers that the tests share."""

import csv
import io
import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from callosity.benchmarks.drawing import Whale, draw_photo, draw_scene
from callosity.engine import Upload
from callosity.engine.bundles.bundle import SHIPPED, sha256
from callosity.engine.geometry import Size

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
RELEASED = ROOT / "tests" / "released"
WHALES = DATA / "right-whale"
needs_data = pytest.mark.skipif(
    not DATA.is_dir(), reason="the real photos in ../shared are missing"
)

SIZE = Size(1536, 1024)


def whale(identity=0, take=0):
    rng = np.random.default_rng([identity, take])
    return Whale(
        identity, *rng.uniform(0.4, 0.6, 2) * SIZE, rng.uniform(130, 170), rng.uniform(0, 6.28)
    )


@cache
def photo(identity=0, take=0):
    """A drawing of one whale."""
    return Upload(
        f"{identity}-{take}.jpg", draw_photo([whale(identity, take)], 100 * identity + take, SIZE)
    )


@cache
def pixels():
    """The scene of `photo()`, before it was compressed."""
    return draw_scene([whale()], 0, SIZE)


@cache
def sea():
    return Upload("sea.jpg", draw_photo([], 1, SIZE))


PAIR = (Whale(0, 1100, 300, 150, 0.1), Whale(1, 1000, 720, 130, -0.1))


@cache
def pair():
    return Upload("pair.jpg", draw_photo(PAIR, 2, SIZE))


def cut_short():
    return Upload("cut.jpg", photo().data[:30_000])


def encoded(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        buffer, kind, **options
    )
    return buffer.getvalue()


def saved(folder, upload, name=None):
    path = folder / (name or upload.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(upload.data)
    return path


def pose(animal):
    return np.array(list(animal.keypoints.values()))


def run(*arguments, **options):
    """The command, as a process of its own."""
    command = [sys.executable, "-m", "callosity.cli", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, **options
    )


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def altered_bundle(folder, change):
    """A copy of the shipped bundle, with `change(manifest)` applied and the checksums made good."""
    shutil.copytree(SHIPPED, folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    manifest["checksums"] = {
        name: sha256((folder / name).read_bytes()) for name in manifest["checksums"]
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def stamped(upload, time, place):
    """The same JPEG with an EXIF time and (latitude, longitude)."""
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = time
    for tag, degrees, sides in zip((1, 3), place, ("NS", "EW"), strict=True):
        exif.get_ifd(0x8825).update({tag: sides[degrees < 0], tag + 1: (abs(degrees), 0, 0)})
    block = exif.tobytes()
    segment = b"\xff\xe1" + (len(block) + 2).to_bytes(2) + block
    return Upload(upload.name, upload.data[:2] + segment + upload.data[2:])
