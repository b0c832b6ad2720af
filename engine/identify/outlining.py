"""The segmenter's step in a joined bundle: each region that it finds gives a turned box."""

from collections.abc import Iterator, Sequence

from callosity.engine.bundles.manifest import JoinedManifest
from callosity.engine.geometry import TurnedBox
from callosity.engine.runtime.stage import Photo, Stage
from callosity.engine.segment.heat import heat_maps
from callosity.engine.segment.regions import find_patches, turned_box

MOST_ANIMALS = 48  # per photo; bounds the work that a field of glitter can cause


def outlined(
    segmenter: Stage, photos: Sequence[Photo], manifest: JoinedManifest
) -> Iterator[tuple[Photo, TurnedBox, float]]:
    """Each photo's animals with their scores, best first."""
    limits = manifest.regions
    for photo, heat in zip(photos, heat_maps(segmenter, photos, manifest.classes), strict=True):
        patches = find_patches(heat, limits.heat, limits.min_area(heat.photo), every=True)
        for patch in patches[:MOST_ANIMALS]:
            yield photo, turned_box(patch.inside, patch.region.box), patch.region.score
