"""Times ranking against large catalogs of made-up vectors."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from callosity.benchmarks.load import closed_loop
from callosity.benchmarks.speed import Row
from callosity.engine import Catalog, Engine, Request, Upload
from callosity.engine.arrays import unit
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.catalog.entries import Entry

PHOTOS = 100_000


def catalog_search(models: Path | None, photo: Upload, seconds: float) -> Iterator[Row]:
    for individuals in (1000, 10_000, PHOTOS):
        with tempfile.TemporaryDirectory() as scratch:
            yield _search(
                models, Catalog.create(Path(scratch, "catalog")), individuals, photo, seconds
            )


def _search(
    models: Path | None, catalog: Catalog, individuals: int, photo: Upload, seconds: float
) -> Row:
    bundle = Bundle(models)
    vectors = unit(
        np.random.default_rng(0).standard_normal((PHOTOS, bundle.vector_length), np.float32)
    )
    catalog.add(
        [Entry(str(i % individuals), str(i), vector) for i, vector in enumerate(vectors)],
        bundle.model_id,
    )
    start = time.perf_counter()
    engine = Engine(models, catalog.path, device="cpu")
    opened_s = time.perf_counter() - start
    seen = engine.identifier.run([Request(photo, passport=True)])
    timing = closed_loop(lambda _: engine.rank(seen), [photo], seconds)
    catalog.rename("0", "renamed")
    after = closed_loop(lambda _: engine.rank(seen), [photo], 0)
    return {
        "photos": PHOTOS,
        "individuals": individuals,
        "open_s": opened_s,
        "p50_ms": timing.p50_ms,
        "p99_ms": timing.p99_ms,
        "first_after_a_change_ms": after.p50_ms,
    }
