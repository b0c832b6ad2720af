"""What a GPU's owner runs first: the advice on installing, and the parity check."""

from dataclasses import replace
from itertools import count

import pytest

from callosity.benchmarks.parity import parity, races
from callosity.engine import Engine, Request
from callosity.engine.answers import Animal, Identification, Match, Quality
from callosity.engine.backends import onnx_cpu
from callosity.engine.backends.machine import Gpu, gpu_install
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Box
from support import ROOT, encoded, pixels


@pytest.mark.parametrize(
    ("system", "capability", "cuda", "advice"),
    [
        ("Linux", (9, 0), (13, 0), "pip install '.[gpu]'"),
        ("Linux", (11, 0), (13, 0), "pip install '.[gpu]'"),
        ("Windows", (8, 9), (13, 1), "--torch-backend cu130"),
        ("Linux", (8, 6), (12, 4), "--torch-backend cu126"),
        ("Linux", (6, 1), (13, 0), "--torch-backend cu126"),
        ("Linux", (8, 7), (13, 2), "--torch-backend cu132"),
        ("Linux", (8, 7), (12, 6), "CUDA 13.2"),
        ("Linux", (12, 0), (12, 8), "580"),
        ("Linux", (7, 2), (11, 4), "none"),
    ],
)
def test_the_advice_fits_the_machine_and_is_in_the_manual(system, capability, cuda, advice):
    assert advice in gpu_install(Gpu("a GPU", capability, cuda), system)
    assert advice in (ROOT / "docs" / "gpu.md").read_text()


def animal(x=100, score=0.99, **shares):
    ranked = sorted((shares or {"a": 0.9, "b": 0.05}).items(), key=lambda share: -share[1])
    points = {"front": (x, 0), "back": (x + 100, 0)}
    matches = tuple(Match(*share) for share in ranked)
    return Animal(score, Box(x, 0, 9, 9), points, Quality.GOOD, matches, 0.05, contested=False)


def found(*animals):
    return Identification("a.jpg", 999, 999, animals)


@pytest.mark.parametrize(
    ("ours", "theirs", "passed", "near_ties"),
    [
        (found(animal(), animal(500)), found(animal(501), animal(101)), True, 0),
        (found(animal(), animal(500, 0.66)), found(animal()), True, 1),
        (found(animal()), found(animal(), animal(500, 0.66)), True, 1),
        (found(animal(a=0.41, b=0.39)), found(animal(a=0.38, b=0.42)), True, 1),
        (found(animal()), found(animal(), animal(500, 0.9)), False, 0),
        (found(animal(), animal(300)), found(animal(), animal(500)), False, 0),
        (found(animal(a=0.41, b=0.39)), found(animal(a=0.1, b=0.8)), False, 0),
        (found(animal()), found(animal(110)), False, 0),
        (found(animal()), PhotoError.cut_short("a.jpg"), False, 0),
        (found(), found(), False, 0),
    ],
)
def test_only_near_ties_are_excused(ours, theirs, passed, near_ties):
    figures = parity([ours], [theirs], 0.65)
    assert (figures["passed"], figures["near_ties"]) == (passed, near_ties)


@pytest.mark.parametrize("spoilt_call", [None, 9])
def test_one_pixel_that_changes_once_is_a_race(spoilt_call):
    backend, calls = onnx_cpu.backend("cpu"), count()
    warp = backend.imaging.warp

    def racing(*arguments, **options):
        crops = warp(*arguments, **options)
        crops[0, 20, 20] ^= 64 if next(calls) == spoilt_call else 0
        return crops

    backend.imaging.warp = racing
    engine = Engine(backend=replace(backend, limits=replace(backend.limits, lanes=2)))
    passport = Request(encoded(pixels()[400:624, 500:948]), passport=True)
    assert races(engine, [passport], 1)["passed"] == (spoilt_call is None)
