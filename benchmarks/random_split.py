"""Splits labelled crops at random, as most papers do, and writes them for either chain to learn.

python -m callosity.benchmarks.random_split LABELS --out DIR

Of the `train` rows, a fifth become `held` and the rest `fit`. Other splits keep their names. Each
crop is saved lying flat, and its box covers all of it.
"""

import csv
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from callosity.engine.catalog.sheet import occasions_of
from callosity.engine.files import save
from callosity.engine.geometry import TurnedBox
from callosity.engine.identify.crops import MAX_PASSPORT_PX, cut_box
from callosity.engine.images import pictures
from callosity.engine.images.reading import PhotoFile
from callosity.engine.labels.reader import read_labels

HELD_SHARE = 0.2


def split_at_random(labels: Path, out: Annotated[Path, typer.Option()]) -> None:
    """An individual always keeps a photo in `fit`."""
    rows, rng, fitted = read_labels([labels]), np.random.default_rng(0), set()
    table: list[list[object]] = []
    for number, (row, occasion) in enumerate(zip(rows, occasions_of(rows), strict=True)):
        if (split := row.cells.get("split", "train")) == "train":
            split = "held" if row.individual in fitted and rng.random() < HELD_SHARE else "fit"
            fitted.add(row.individual)
        file = PhotoFile.open(row.image)
        box = TurnedBox(0, 0, *file.size).lying()
        save(out / f"{number:05}.png", pictures.png(cut_box(file, box, MAX_PASSPORT_PX)[..., ::-1]))
        size = box.size(MAX_PASSPORT_PX)
        table.append([f"{number:05}.png", row.individual, occasion, split, 0, 0, *size])
    with (out / "labels.csv").open("w", newline="", encoding="utf-8") as sheet:
        header = ["image", "individual", "date", "split", "x", "y", "width", "height"]
        csv.writer(sheet).writerows([header, *table])


if __name__ == "__main__":
    typer.run(split_at_random)
