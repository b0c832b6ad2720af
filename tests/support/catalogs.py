"""Made-up entries, for tests of a catalog that need no network."""

import numpy as np

from callosity.engine.arrays import unit
from callosity.engine.bundles.bundle import sha256
from callosity.engine.catalog.entries import Circumstances, Entry, Facts
from callosity.engine.identify.crops import SURROUNDINGS, Crop


def entry(individual, photo, *, name=None, x=50.0, vector=None, **more):
    """`photo` numbers a file, and `x` says where in it the head is."""
    seen = {key: more.pop(key) for key in vars(Circumstances()) if key in more}
    facts = {key: more.pop(key) for key in vars(Facts()) if key in more}
    if vector is None:
        vector = np.random.default_rng(photo).standard_normal(16, np.float32)
    crop = Crop(sha256(str(photo).encode()), (x, 50.0, 20.0), b"pixels %d" % photo, SURROUNDINGS)
    return Entry(
        individual,
        name or f"{photo}.jpg",
        unit(vector),
        crop,
        circumstances=Circumstances(**seen),
        facts=Facts(**facts),
        **more,
    )


def contents(catalog):
    return {individual.name: individual.photos for individual in catalog.individuals()}


def everything(catalog):
    """All that a user can read of a catalog but its history."""
    stored = [(photo, e.vector.tolist(), e.crop) for photo, e in catalog.entries()]
    return catalog.individuals(), catalog.record(), catalog.identities(), stored
