"""The demo's photos: drawn whales to enrol, and other drawings of them to identify."""

import numpy as np

from callosity.benchmarks.drawing import Whale, draw_photo, random_whale
from callosity.engine.images.reading import Upload

WHALES = ("Anchor", "Bramble", "Comet")
_ENROLLED_PHOTOS = 2


def draw_demo() -> tuple[list[tuple[str, Upload]], list[Upload]]:
    """(individual, photo) pairs to enrol, and photos to identify, named for what they show."""
    rng = np.random.default_rng(0)

    def drawn(name: str, *whales: Whale) -> Upload:
        return Upload(f"{name.lower()}.jpg", draw_photo(whales, int(rng.integers(2**32))))

    known = [
        (name, drawn(f"{name}-{take}", random_whale(rng, identity)))
        for identity, name in enumerate(WHALES)
        for take in range(_ENROLLED_PHOTOS)
    ]
    photos = [
        drawn(f"{name}-again", random_whale(rng, identity)) for identity, name in enumerate(WHALES)
    ]
    return known, [
        *photos,
        drawn("anchor-and-comet", Whale(0, 2100, 600, 260, 0.2), Whale(2, 1900, 1400, 210, -0.1)),
        drawn("open-sea"),
        Upload("cut-short-on-purpose.jpg", photos[0].data[:50_000]),
    ]
