"""The engine: a bundle on a backend, and a catalog to rank against."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from callosity.engine.answers import (
    Animal,
    Answer,
    BundleInfo,
    Embedding,
    Embeddings,
    EnrolReport,
    Found,
    Identification,
    Quality,
    Ranking,
    Segmentation,
)
from callosity.engine.backends.backend import Backend
from callosity.engine.backends.choice import open_runner
from callosity.engine.bundle import Bundle, Folder, SegmentBundle, open_bundle
from callosity.engine.catalog import Catalog
from callosity.engine.enrolment import as_entry, record
from callosity.engine.entries import Entry
from callosity.engine.errors import PhotoError
from callosity.engine.gallery import LiveGallery, bundled_catalog
from callosity.engine.geometry import bounding_box, transform
from callosity.engine.identify import Sighting
from callosity.engine.identifying import Identifying
from callosity.engine.manifest import SegmentManifest
from callosity.engine.observation import Observation
from callosity.engine.ranking import Gallery, Odds, logits, settle_claims, softmax, unsure
from callosity.engine.reading import Source
from callosity.engine.request import Request, SegmentRequest, as_request
from callosity.engine.runner import IdentifyRunner, Runner, SegmentRunner
from callosity.engine.segmenting import Segmenting


class Engine(Identifying, Segmenting):
    """Runs a chain in this process. Threads may share one.

    `models` is a bundle's folder, and the engine then has that bundle's chain. Without it, the
    engine has both, from the shipped right whale bundles. `catalog` is a catalog file, in place
    of the bundle's own.
    """

    def __init__(
        self,
        models: Folder | None = None,
        catalog: str | os.PathLike[str] | None = None,
        *,
        backend: str | Backend = "auto",
        device: str = "auto",
    ) -> None:
        self._bundle, self._is_shipped = open_bundle(models), models is None
        self._gallery: LiveGallery | None = None
        if catalog is not None or isinstance(self._bundle, Bundle):
            opened = bundled_catalog(self.bundle) if catalog is None else Catalog(catalog)
            self._gallery = LiveGallery(opened, self.bundle.model_id)
            self._gallery.current()
        self.loaded = open_runner(self._bundle, backend, device)
        """The runner of the bundle that was asked for, whichever its chain."""

    @property
    def bundle(self) -> Bundle:
        """The bundle that identifies. Raises `UsageError` if there is none, as the next two do."""
        if not isinstance(self._bundle, Bundle):
            raise self._bundle.other_chain()
        return self._bundle

    @property
    def runner(self) -> IdentifyRunner:
        self._live()
        return self.loaded

    @property
    def catalog(self) -> Catalog:
        return self._live().catalog

    @cached_property
    def segmenter(self) -> SegmentRunner:
        """The shipped one is loaded when it is first used. Raises `UsageError` if there is none."""
        if self._is_shipped:
            return Runner(SegmentBundle(), self.loaded.backend)
        if not isinstance(self._bundle, SegmentBundle):
            raise self._bundle.other_chain()
        return self.loaded

    def gallery(self) -> Gallery:
        """The catalog as it is now, ready to be searched."""
        return self._live().current()

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """One batch, on the calling thread."""
        return self.rank(self.runner.observe(requests))

    def rank(self, observations: Sequence[Observation | PhotoError]) -> list[Answer]:
        """Compare what photos show with the catalog as it is now."""
        with self.runner.stopwatch.timing("rank"):
            gallery = self.gallery()
            return [
                o if isinstance(o, PhotoError) else self._identification(o, gallery)
                for o in observations
            ]

    def rank_together(self, observations: Iterable[Observation | PhotoError], top: int) -> Ranking:
        return self.rank_sightings(
            [PhotoError.raised(o).only_sighting() for o in observations], top
        )

    def rank_sightings(self, sightings: Sequence[Sighting], top: int) -> Ranking:
        """Photos of one encounter err alike, so their evidence is averaged rather than added up."""
        good = [sighting for sighting in sightings if sighting.quality is Quality.GOOD]
        gallery = self.gallery()
        return gallery.ranking(self._probabilities(good or sightings, gallery), top)

    def embeddings(self, observation: Observation) -> Embeddings:
        animals = tuple(
            Embedding(
                **vars(self._found(sighting, observation)),
                vector=tuple(sighting.embedding.tolist()),
            )
            for sighting in observation.sightings
        )
        return Embeddings(
            observation.request.name, *observation.size, self.bundle.model_id, animals
        )

    def info(self) -> BundleInfo:
        manifest, backend = self._bundle.manifest, self.loaded.backend
        facts = manifest.name, self._bundle.model_id, backend.name, backend.device
        if isinstance(manifest, SegmentManifest):
            return BundleInfo(*facts, (), manifest.chain, manifest.classes)
        return BundleInfo(*facts, manifest.anatomy.keypoints)

    def enrol(self, photos: Iterable[tuple[str, Source | Request]]) -> EnrolReport:
        self.catalog.require_writable()

        def entries(batch: list[tuple[str, Source | Request]]) -> list[Entry | PhotoError]:
            requests = [replace(as_request(photo), keep_crops=True) for _, photo in batch]
            return [
                as_entry(name, seen)
                for (name, _), seen in zip(batch, self.runner.observe(requests), strict=True)
            ]

        return record(self.catalog, self.bundle.model_id, self.runner.in_lanes(entries, photos))

    def close(self) -> None:
        """An engine holds nothing open; this is here so that it can stand in for a client."""

    def _live(self) -> LiveGallery:
        if self._gallery is None:
            raise self._bundle.other_chain()
        return self._gallery

    def _segment(self, request: SegmentRequest) -> Segmentation:
        return PhotoError.raised(self.segmenter.observe([request])[0]).answer

    def _segment_many(
        self, requests: Iterable[SegmentRequest]
    ) -> Iterator[Segmentation | PhotoError]:
        results = self.segmenter.in_lanes(self.segmenter.observe, requests)
        return (r if isinstance(r, PhotoError) else r.answer for r in results)

    def _identify(self, request: Request) -> Identification:
        return PhotoError.raised(self.answer([request])[0])

    def _embed(self, request: Request) -> Embeddings:
        return self.embeddings(PhotoError.raised(self.runner.observe([request])[0]))

    def _identify_many(self, requests: Iterable[Request]) -> Iterator[Answer]:
        return self.runner.in_lanes(self.answer, requests)

    def _identify_together(self, requests: Sequence[Request], top: int) -> Ranking:
        return self.rank_together(self.runner.in_lanes(self.runner.observe, requests), top)

    def _probabilities(self, sightings: Sequence[Sighting], gallery: Gallery) -> Odds:
        embedding = np.mean([sighting.embedding for sighting in sightings], axis=0)
        clarity = np.mean([sighting.clarity for sighting in sightings])
        odds = softmax(
            logits(gallery.cosines(embedding), clarity, self.bundle.manifest.calibration)
        )
        return odds if sightings[0].quality is Quality.GOOD else unsure(odds)

    def _identification(self, observation: Observation, gallery: Gallery) -> Identification:
        request, sightings = observation.request, observation.sightings
        odds = [self._probabilities([sighting], gallery) for sighting in sightings]
        animals = tuple(
            Animal(
                **vars(self._found(sighting, observation)),
                **vars(gallery.ranking(shares, request.top)),
                contested=lost,
            )
            for sighting, shares, lost in zip(sightings, odds, settle_claims(odds), strict=True)
        )
        return Identification(request.name, *observation.size, animals)

    def _found(self, sighting: Sighting, observation: Observation) -> Found:
        anatomy = self.bundle.manifest.anatomy
        box = bounding_box(transform(sighting.from_head, anatomy.head.corners()), observation.size)
        points = [(x, y) for x, y in sighting.pose.round(2).tolist()]
        keypoints = dict(zip(anatomy.keypoints, points, strict=True))
        return Found(round(sighting.score, 4), box, keypoints, sighting.quality)
