"""Times the review of a large survey in a real browser: python -m callosity.benchmarks.review

The survey repeats a few drawn photos' results under new names, so the networks run only on those.
"""

import asyncio
import math
import secrets
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import typer

from callosity.benchmarks.browsers import BROWSERS
from callosity.benchmarks.drawing import draw_photo, random_whale
from callosity.engine import Catalog, Engine
from callosity.engine.arrays import Vector, unit
from callosity.engine.bundles.bundle import sha256
from callosity.engine.catalog.entries import Entry
from callosity.engine.identify.crops import Crop
from callosity.engine.images.metadata import Metadata
from callosity.survey.logbook import Logbook
from callosity.survey.results import Job, Result, Stamp
from callosity.survey.review.server import serving
from callosity.survey.survey import Survey

_DRAWN, _INDIVIDUALS, _PHOTOS_EACH = 4, 450, 8
_STEPS, _LOOK_S = 20, 1.3  # a very quick reviewer
_START = datetime.fromisoformat("2026-04-01T08:00")
# Presses keys, and gives the milliseconds until both heads of the next encounter are painted.
_TIMED_KEYS = """
const [keys, done] = arguments, main = document.querySelector("main"), start = performance.now();
const before = keys.length ? location.hash : "";
for (const key of keys) document.dispatchEvent(new KeyboardEvent("keydown", { key }));
const look = () => requestAnimationFrame(() => {
  if (main.ariaBusy !== "false" || location.hash === before) return look();
  setTimeout(() => done(performance.now() - start));
});
look();
"""


def main(encounters: int = 5000, browser: str = "chromium") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = fill(Path(scratch), encounters)
        with closing(Logbook.open(out, device="cpu")) as book:
            asyncio.run(_review(book, browser))


def fill(folder: Path, encounters: int) -> Path:
    """The results of 6 MP photos with one whale each, and a catalog of the right whales' size."""
    rng, card = np.random.default_rng(0), folder / "card"
    card.mkdir()
    drawn = [draw_photo([random_whale(rng, identity)], identity) for identity in range(_DRAWN)]
    engine = Engine(catalog=Catalog.create(folder / "whales.sqlite").path, device="cpu")
    vectors = unit(rng.standard_normal((_INDIVIDUALS, engine.bundle.vector_length), np.float32))
    with closing(Survey(engine, card, folder / "out")) as survey:
        results = survey.finder.complete([Result(Job("", Stamp()))] * _DRAWN, drawn)
        _enrol(engine, results[0].findings[0].crop, vectors)
        for number in range(encounters):
            result, path = results[number % _DRAWN], card / f"{number:05}.jpg"
            data = number.to_bytes(4)  # a survey takes equal files for one photo
            if number <= 2 * _STEPS:  # only those that are looked at need an original
                data = drawn[number % _DRAWN] + data
            path.write_bytes(data)
            place = 42 + math.sin(number / 50) / 2, number / encounters - 70
            copy = replace(
                result,
                job=Job(path.name, Stamp.of(path)),
                checksum=sha256(data),
                metadata=Metadata(_START + timedelta(minutes=5 * number), *place),
                findings=[replace(result.findings[0], embedding=vectors[number % _INDIVIDUALS])],
            )
            survey.record(copy)
        survey.finish()
    return folder / "out"


def _enrol(engine: Engine, crop: Crop | None, vectors: Vector) -> None:
    entries = [
        Entry(f"whale {whale}", "", vector, crop and replace(crop, sha256=secrets.token_hex(32)))
        for whale, vector in enumerate(vectors)
        for _ in range(_PHOTOS_EACH)
    ]
    engine.catalog.add(entries, engine.bundle.model_id)


async def _review(book: Logbook, browser: str) -> None:
    async with serving(book, "benchmark") as address:
        await asyncio.to_thread(_press_keys, address, browser)


def _press_keys(address: str, browser: str) -> None:
    with BROWSERS[browser]() as driver:
        driver.set_window_size(1366, 900)
        start = time.perf_counter()
        driver.get(address)
        driver.execute_async_script(_TIMED_KEYS, [])
        print(f"first encounter: {1000 * (time.perf_counter() - start):.0f} ms")
        for title, keys in (("next encounter", ["j"]), ("confirm, and next", ["1", "Enter"])):
            times = []
            for _ in range(_STEPS):
                time.sleep(_LOOK_S)
                times.append(driver.execute_async_script(_TIMED_KEYS, keys))
            print(f"{title}: median {np.median(times):.0f} ms, slowest {max(times):.0f} ms")


if __name__ == "__main__":
    typer.run(main)
