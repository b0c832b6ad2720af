"""How often heads are found where that is hard, and how often where there are none.

python -m callosity.benchmarks.detection FRAMES SEA OTHERS... --split test
"""

import json
import math
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.random import Generator

from callosity.benchmarks.cpu_time import LARGE_FRAME
from callosity.engine import Engine
from callosity.engine.answers import Quality
from callosity.engine.arrays import Pixels
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import (
    UNIT_POSE,
    Matrix,
    Pose,
    Window,
    head_frame,
    inside,
    similarity,
    span,
    transform,
)
from callosity.engine.images.pictures import jpeg
from callosity.training.data.pasting import paste
from callosity.training.data.scenes import SceneComposer
from callosity.training.data.training_set import Cutout, Frame, TrainingSet
from callosity.training.recipe import RIGHT_WHALE

CALF_SHARE = 0.45
SMALL_SPAN_PX = 70
_WHALE = Window(-6.0, -1.5, 1.6, 1.5)  # a whale, with some water around it


def measure(
    frames: Path,
    sea: Path,
    others: Annotated[list[Path], typer.Argument(help="Label files or folders of other things.")],
    split: Annotated[str, typer.Option(help="Of every label file.")],
    models: Path | None = None,
) -> None:
    """Calves and small heads are real whales, shrunk and pasted. All other photos are real."""
    engine = Engine(models, device="cpu")
    photos = TrainingSet.read(RIGHT_WHALE, [frames], None, sea, [split], others=others)
    rng, water = np.random.default_rng(0), SceneComposer(photos, RIGHT_WHALE)
    for name, scenes in (
        ("calves", (with_calf(rng, frame, side) for frame in photos.frames for side in (-1, 1))),
        ("small heads", (far_below(rng, frame, water) for frame in [*photos.frames] * 2)),
    ):
        found = [_is_found(engine, *scene) for scene in scenes]
        print(json.dumps({"photos": name, "count": len(found), "found": sum(found)}), flush=True)
    for path, kind in zip([sea, *others], [photos.empty, *photos.others], strict=True):
        answers = map(PhotoError.raised, engine.identify_many(frame.image for frame in kind))
        grades = [[animal.quality for animal in answer.animals] for answer in answers]
        counts = {"animal": sum(map(bool, grades)), "good": sum(Quality.GOOD in g for g in grades)}
        print(json.dumps({"photos": str(path), "count": len(grades), **counts}), flush=True)


def with_calf(rng: Generator, frame: Frame, side: int) -> tuple[bytes, Pose]:
    """The frame with a small copy of its whale alongside, and the copy's pose."""
    size, mother = frame.photo.file.size, head_frame(frame.poses[0])
    while True:
        beside = rng.uniform(-3, 0), side * rng.uniform(1.4, 2.4)
        place = mother @ similarity(CALF_SHARE, rng.normal(0, 0.3), *beside)
        if all(inside(transform(place, 2 * UNIT_POSE), size)):
            return _pasted(rng, frame.photo.warp(np.eye(3), size), frame, place)
        side = -side


def far_below(rng: Generator, frame: Frame, water: SceneComposer) -> tuple[bytes, Pose]:
    """A large frame of sea with the frame's whale in it, small, and that whale's pose."""
    x, y = rng.uniform(0.05, 0.95, 2) * LARGE_FRAME
    place = similarity(SMALL_SPAN_PX, rng.uniform(0, math.tau), x, y)
    return _pasted(rng, water.water(rng, LARGE_FRAME, 1), frame, place)


def _pasted(rng: Generator, canvas: Pixels, frame: Frame, place: Matrix) -> tuple[bytes, Pose]:
    paste(rng, canvas, Cutout(frame.photo, head_frame(frame.poses[0])), place, _WHALE)
    return jpeg(canvas, 90), transform(place, UNIT_POSE)


def _is_found(engine: Engine, photo: bytes, pose: Pose) -> bool:
    centres = [animal.pose.mean(axis=0) for animal in engine.identify(photo).animals]
    return any(math.dist(centre, pose.mean(axis=0)) < span(pose) / 2 for centre in centres)


if __name__ == "__main__":
    typer.run(measure)
