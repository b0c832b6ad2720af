"""Makes whole scenes from passports and empty photos, where no real ones are to be had.

python -m callosity.benchmarks.scenes PASSPORTS EMPTY --split test --out DIR
"""

import csv
import math
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from callosity.engine.files import save
from callosity.engine.geometry import UNIT_POSE, Size, bounding_box, similarity, transform
from callosity.engine.images import pictures
from callosity.engine.runtime.cores import on_every_core
from callosity.training.data.augment import log_uniform
from callosity.training.data.scenes import SceneComposer
from callosity.training.data.training_set import Passport, TrainingSet
from callosity.training.recipe import RIGHT_WHALE

_COLUMNS = ["image", "individual", "split", "x", "y", "width", "height"]
_POINTS = [f"{name}_{axis}" for name in RIGHT_WHALE.keypoints for axis in "xy"]


def make_scenes(
    passports: Path,
    empty: Path,
    split: Annotated[str, typer.Option(help="Of both label files.")],
    out: Annotated[Path, typer.Option()],
    width: int = 960,
    height: int = 640,
    least_d: float = 100,
    most_d: float = 135,
    turn: Annotated[float, typer.Option(help="Degrees, at most, from facing right.")] = 180,
    count: Annotated[int | None, typer.Option(help="By default, one for each passport.")] = None,
    blank: Annotated[int, typer.Option(help="How many more scenes have no head.")] = 0,
) -> None:
    """Each head lies on water, beside a pasted patch that is no head."""
    training_set = TrainingSet.read(RIGHT_WHALE, (), passports, empty, [split])
    composer, size = (
        SceneComposer(TrainingSet(empty=training_set.empty), RIGHT_WHALE),
        Size(width, height),
    )

    def scene(number: int, passport: Passport | None) -> list[object]:
        rng, d = np.random.default_rng(number), math.sqrt(least_d * most_d)
        canvas = composer.water(rng, size, log_uniform(rng, 0.8, 2))
        decoy, head = (
            similarity(
                log_uniform(rng, least_d, most_d),
                math.radians(rng.uniform(-turn, turn)),
                *rng.uniform(d, np.subtract(size, d)),
            )
            for _ in range(2)
        )
        composer.paste_head(rng, canvas, composer.decoys.draw(rng), decoy)
        row: list[object] = [f"{number:05}.jpg", "", split]
        if passport is not None:
            composer.paste_head(rng, canvas, passport.cutout(passport.window.size(most_d)), head)
            box = bounding_box(transform(head, RIGHT_WHALE.head.corners()), size)
            row[1:] = passport.individual, split, *box, *transform(head, UNIT_POSE).round(1).flat
        save(out / str(row[0]), pictures.jpeg(canvas, 92))
        return row

    heads = [*training_set.passports[:count], *[None] * blank]
    rows = on_every_core(lambda numbered: scene(*numbered), enumerate(heads))
    with (out / "scenes.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([_COLUMNS + _POINTS, *rows])


if __name__ == "__main__":
    typer.run(make_scenes)
