"""Joins a segmenter and an identifier into one bundle, which names animals in whole photos."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from callosity.engine.backends.choice import load_bundle
from callosity.engine.bundles.bundle import (
    CATALOG_FILE,
    DECOYS_FILE,
    FACING_FILE,
    Bundle,
    SegmentBundle,
)
from callosity.engine.bundles.manifest import Role
from callosity.engine.errors import LabelError, PhotoError, UsageError
from callosity.engine.geometry import Window, head_frame, invert, span, transform
from callosity.engine.request import SegmentRequest
from callosity.engine.segment.chain import SegmentChain
from callosity.engine.segment.regions import find_patches, turned_box
from callosity.export.facing import fit_facing
from callosity.export.writing import (
    Exported,
    borrowed,
    new_bundle,
    require_free,
    sealed,
    write_networks,
)
from callosity.training.data.training_set import Frame, TrainingSet

_LEAST_HEADS = 3  # for a median


def join_bundles(
    segmenter: SegmentBundle,
    identifier: Bundle,
    out: Path,
    *,
    name: str,
    frames: Sequence[Path] = (),
    passports: Path | None = None,
    splits: Collection[str] = (),
) -> Window:
    """Write the bundle, and return what a region's box shows of a head.

    It keeps the identifier's model id and catalog. An identifier that key points aligned needs
    `frames` to measure that window on, and one that takes crops only one way round needs photos
    to learn which way they face.
    """
    require_free(out)
    if segmenter.manifest.individuals or identifier.imported:
        raise UsageError("a recogniser or an imported model cannot be joined")
    own, finder = identifier.manifest, segmenter.manifest
    photos = TrainingSet.read(own.anatomy, frames, passports, splits=splits)
    window = own.anatomy.passport
    if identifier.has_keypoints or frames:
        window = _boxed_window(segmenter, photos.frames)
    if (facing := identifier.facing) is None:
        if not (photos.passports or photos.frames):
            raise UsageError(f"{own.name} must learn which way animals face: give --passports")
        facing = fit_facing(identifier, photos, window)

    networks: dict[Role, Exported] = {
        "segmenter": borrowed(segmenter, "segmenter"),
        "identifier": borrowed(identifier, "identifier"),
    }
    heat = finder.thresholds.heat  # which every region's score reaches
    facts = {
        "name": name,
        "chain": "identify",
        "networks": {role: network.spec for role, network in networks.items()},
        "origin": f"Segmenter: {finder.origin} Identifier: {own.origin}",
        "licence": f"Segmenter: {finder.licence} Identifier: {own.licence}",
        "anatomy": own.anatomy.model_copy(update={"head": window}),
        "thresholds": own.thresholds.model_copy(update={"head": heat, "sure": heat}),
        "calibration": own.calibration,
        "classes": finder.classes,
        "regions": finder.thresholds,
    }
    with new_bundle(out) as folder:
        write_networks(folder, networks)
        np.save(folder / FACING_FILE, facing)
        for file in {CATALOG_FILE, DECOYS_FILE} & set(own.checksums):
            (folder / file).write_bytes(identifier.read(file))
        load_bundle(sealed(folder, facts), "onnxruntime", "cpu")
    return window


def _boxed_window(segmenter: SegmentBundle, frames: Sequence[Frame]) -> Window:
    """The median, over the labelled heads, of the box that the segmenter gives them."""
    if not frames:
        raise UsageError(
            "this identifier sees heads that key points aligned: give --frames with key points, "
            "to measure how the segmenter's regions lie on them"
        )
    measured = list(_measured(segmenter, frames))
    if len(measured) < _LEAST_HEADS:
        raise LabelError(
            f"the segmenter finds {len(measured)} labelled heads, and must find {_LEAST_HEADS}"
        )
    along, length, width = np.median(measured, axis=0).round(3).tolist()
    return Window(along - length / 2, -width / 2, along + length / 2, width / 2)


def _measured(segmenter: SegmentBundle, frames: Sequence[Frame]) -> Iterator[tuple[float, ...]]:
    """For each head that has a region: where along it the box's middle is, and its sides, in d."""
    chain = SegmentChain(load_bundle(segmenter, "onnxruntime", "cpu"))
    limits = segmenter.manifest.thresholds
    results = chain.in_lanes(chain.run, (SegmentRequest(frame.image) for frame in frames))
    for frame, result in zip(frames, results, strict=True):
        heat = PhotoError.raised(result).heat
        for patch in find_patches(heat, limits.heat, limits.min_area(heat.photo), every=True):
            box = turned_box(patch.inside, patch.region.box)
            for pose in frame.poses:
                along, across = transform(invert(head_frame(pose)), box.centre).tolist()
                if abs(along) < box.width / span(pose) / 2 and abs(across) < 0.5:
                    yield along, box.width / span(pose), box.height / span(pose)
