"""What a bundle knows besides its networks: its own catalog, and decoys."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from callosity.engine.arrays import Vector, unit
from callosity.engine.bundles.bundle import CATALOG_FILE, Bundle
from callosity.engine.catalog.entries import Circumstances, Entry
from callosity.engine.catalog.sheet import occasions_of
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import PhotoError
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.labels.reader import Label, refuse
from callosity.engine.request import Request
from callosity.training.data.training_set import TrainingSet
from callosity.training.evaluation.calibration import sums_by_owner
from callosity.training.evaluation.splitting import is_day

_DECOYS = 8  # enough for the kinds of water: calm, rippled, foaming, glittering
_UNMARKED_SHARE = 0.02  # of the empty photos, which are unlike all the rest
_USUAL_COSINE = 0.65  # a few photos are their own decoys, which says nothing of how near others lie
_NEW_WATER = 0.85  # water that the decoys were not made from lies a little further off


def write_catalog(chain: IdentifyChain, known: Sequence[Label], base: Bundle | None) -> None:
    """One mean for each individual, made by the bundle itself, and nothing of any photo.

    A bundle whose ranking counts the days on which each was seen gets a mean for each day.
    With none to enrol, it is the catalog of `base`, which has the same identifier.
    """
    if base and not known:
        (chain.bundle.folder / CATALOG_FILE).write_bytes(base.read(CATALOG_FILE))
        return
    refuse([f"{label.image} has no individual" for label in known if not label.individual])
    days = None
    if chain.bundle.manifest.calibration.days_weight:
        days = [occasion if is_day(occasion) else "" for occasion in occasions_of(known)]
    names, images = [label.individual for label in known], [label.image for label in known]
    write_means(chain.bundle, names, _embedded(chain, images), days)


def write_means(
    bundle: Bundle,
    names: Sequence[str],
    embeddings: Sequence[Vector],
    days: Sequence[str] | None = None,
) -> None:
    """The bundle's catalog, from each photo's individual, vector and day."""
    vectors = defaultdict(list)
    for name, day, vector in zip(names, days or [""] * len(names), embeddings, strict=True):
        vectors[name, day].append(vector)
    means = [
        Entry(
            name,
            f"{name} {day}".strip(),
            np.mean(found, axis=0),
            photos=len(found),
            circumstances=Circumstances(day),
        )
        for (name, day), found in sorted(vectors.items())
    ]
    Catalog.create(bundle.folder / CATALOG_FILE).add(means, bundle.model_id)


def decoys(chain: IdentifyChain, training_set: TrainingSet) -> tuple[Vector, float]:
    """The identifier never saw plain water, and would take it for some animal. These mark it.

    With them comes the cosine from which a crop counts as one of them.
    """
    vectors = np.array(_embedded(chain, [frame.image for frame in training_set.empty]))
    centres = vectors[:_DECOYS]
    for _ in range(20):  # k-means
        nearest = (vectors @ centres.T).argmax(axis=1)
        centres = unit(sums_by_owner(vectors, nearest))
    near = float(np.quantile((vectors @ centres.T).max(axis=1), _UNMARKED_SHARE))
    return centres, round(_NEW_WATER * min(near, _USUAL_COSINE), 2)


def _embedded(chain: IdentifyChain, passports: Sequence[Path]) -> list[Vector]:
    requests = [Request(passport, passport=True) for passport in passports]
    return [
        PhotoError.raised(photo).only_head().embedding
        for photo in chain.in_lanes(chain.run, requests)
    ]
