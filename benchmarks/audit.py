"""Plants mistakes in copies of a sound catalog, and counts those that `catalog audit` finds.

python -m callosity.benchmarks.audit CATALOG
"""

import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from callosity.engine.catalog.audit import audit
from callosity.engine.catalog.entries import Entry
from callosity.engine.catalog.store import Catalog

PLANTED, LISTED, SEEDS = 20, 40, 10


def planted(entries: Sequence[Entry], seed: int) -> tuple[list[Entry], set[str], set[str]]:
    """The entries with mistakes, the photos that are mislabelled, and the names that are split."""
    draw, spoilt = random.Random(seed), list(entries)  # noqa: S311
    owned = defaultdict(list)
    for number, entry in enumerate(entries):
        owned[entry.individual].append(number)
    split = draw.sample([name for name, own in owned.items() if len(own) > 1], PLANTED)
    for name in split:
        for number in draw.sample(owned[name], len(owned[name]) // 2):
            spoilt[number] = replace(entries[number], individual=f"{name} again")
    others = [name for name in owned if name not in split]
    mislabelled = draw.sample([number for name in others for number in owned[name]], PLANTED)
    for number in mislabelled:
        wrong = draw.choice([name for name in others if name != entries[number].individual])
        spoilt[number] = replace(entries[number], individual=wrong)
    return spoilt, {entries[number].name for number in mislabelled}, set(split)


def measure(entries: Sequence[Entry], model: str, seed: int) -> dict[str, float]:
    spoilt, mislabelled, split = planted(entries, seed)
    with tempfile.TemporaryDirectory() as scratch:
        catalog = Catalog.create(Path(scratch, "planted.sqlite"))
        catalog.add(spoilt, model)
        start = time.perf_counter()
        misfits, pairs = audit(catalog, LISTED)
        seconds = time.perf_counter() - start
    photos = [misfit.photo in mislabelled for misfit in misfits]
    names = [p.individual in split and p.looks_like == f"{p.individual} again" for p in pairs]
    return {
        "seed": seed,
        f"photos_in_{LISTED}": sum(photos),
        f"pairs_in_{LISTED}": sum(names),
        f"photos_in_{PLANTED}": sum(photos[:PLANTED]),
        f"pairs_in_{PLANTED}": sum(names[:PLANTED]),
        "seconds": round(seconds, 3),
    }


def main(location: str) -> None:
    catalog = Catalog(location)
    entries = [entry for _, entry in catalog.entries()]
    for seed in range(SEEDS):
        print(json.dumps(measure(entries, catalog.model(), seed)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
