"""How fast one core makes training examples, which a GPU may have to wait for."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from callosity.benchmarks.load import closed_loop
from callosity.benchmarks.speed import Row
from callosity.engine import Engine
from callosity.engine.images.reading import Upload
from callosity.training import run
from callosity.training.data.training_set import Frame, TrainingSet
from callosity.training.planning import plan
from callosity.training.task import Task


def time_examples(photos: Sequence[Upload], seconds: float) -> Iterator[Row]:
    """From frames without pasting, with the engine's own answers for labels."""
    engine, frames = Engine(device="cpu"), []
    with tempfile.TemporaryDirectory() as folder:
        for number, photo in enumerate(photos):
            (path := Path(folder, f"{number}.jpg")).write_bytes(photo.data)
            frames += [Frame(path, (a.pose,), ("",)) for a in engine.identify(photo).animals[:1]]
        for role in ("locator", "keypoints", "segmenter"):
            recipe = plan(role, {"pretrained": False, "classes": ["head"]})
            yield _timed(run.TASKS[role](recipe, TrainingSet(frames)), photos, seconds / 2)


def _timed(task: Task, photos: Sequence[Upload], seconds: float) -> Row:
    rng = np.random.default_rng(0)
    timing = closed_loop(lambda _: task.example(rng), photos, seconds)
    return {"feature": f"examples for the {task.recipe.role}", "photos_per_s": timing.photos_per_s}
