"""The engine: a thin front over one object for each chain, and a catalog to rank against."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from callosity.engine.answers import (
    Answer,
    BundleInfo,
    Embeddings,
    EnrolReport,
    Identification,
    Ranking,
    Segmentation,
)
from callosity.engine.api import Identifying, Segmenting
from callosity.engine.backends.choice import load_bundle
from callosity.engine.bundles.bundle import Bundle, Folder, SegmentBundle, open_bundle
from callosity.engine.catalog.enrolment import enrol
from callosity.engine.catalog.gallery import LiveGallery, bundled_catalog
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import PhotoError
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.identify.embedding import EmbeddedPhoto
from callosity.engine.identify.gallery import Gallery
from callosity.engine.images.reading import Source
from callosity.engine.request import Request, SegmentRequest
from callosity.engine.runtime.backend import Backend
from callosity.engine.segment.chain import SegmentChain

_CHAINS: dict[str, type[IdentifyChain | SegmentChain]] = {
    "identify": IdentifyChain,
    "segment": SegmentChain,
}
_Chain = TypeVar("_Chain", IdentifyChain, SegmentChain)


class Engine(Identifying, Segmenting):
    """Runs a chain in this process. Threads may share one.

    `models` is a bundle's folder, and the engine then has that bundle's chain. Without it, the
    engine has both, from the shipped right whale bundles. `catalog` is a catalog file, in place
    of the bundle's own. What belongs to a chain that it lacks raises `UsageError`.
    """

    def __init__(
        self,
        models: Folder | None = None,
        catalog: str | os.PathLike[str] | None = None,
        *,
        backend: str | Backend = "auto",
        device: str = "auto",
    ) -> None:
        bundle, self._is_shipped = open_bundle(models), models is None
        self._gallery: LiveGallery | None = None
        if isinstance(bundle, Bundle):  # before the networks, which can take minutes to load
            opened = bundled_catalog(bundle) if catalog is None else Catalog(catalog)
            self._gallery = LiveGallery(opened, bundle.model_id)
            self._gallery.current()
        elif catalog is not None:
            raise bundle.other_chain()
        self.chain = _CHAINS[bundle.manifest.chain](load_bundle(bundle, backend, device))
        """That of the bundle that was asked for."""

    @property
    def identifier(self) -> IdentifyChain:
        return self._as(IdentifyChain)

    @cached_property
    def segmenter(self) -> SegmentChain:
        """The shipped one is loaded when it is first used."""
        if self._is_shipped:
            return SegmentChain(self.chain.backend.loaded(SegmentBundle()))
        return self._as(SegmentChain)

    @property
    def bundle(self) -> Bundle:
        """The bundle that identifies."""
        return self.identifier.bundle

    @property
    def catalog(self) -> Catalog:
        return self._live().catalog

    def gallery(self) -> Gallery:
        """The catalog as it is now, ready to be searched."""
        return self._live().current()

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """One batch, on the calling thread."""
        return self.rank(self.identifier.run(requests))

    def rank(self, photos: Sequence[EmbeddedPhoto | PhotoError]) -> list[Answer]:
        """Compare what photos show with the catalog as it is now."""
        chain, gallery = self.identifier, self.gallery()
        return [p if isinstance(p, PhotoError) else chain.rank(p, gallery) for p in photos]

    def rank_together(self, photos: Iterable[EmbeddedPhoto | PhotoError], top: int) -> Ranking:
        heads = [PhotoError.raised(photo).only_head() for photo in photos]
        return self.identifier.rank_together(heads, self.gallery(), top)

    def enrol(self, photos: Iterable[tuple[str, Source | Request]]) -> EnrolReport:
        return enrol(self.catalog, self.identifier, photos)

    def info(self) -> BundleInfo:
        return self.chain.info()

    def close(self) -> None:
        """An engine holds nothing open; this is here so that it can stand in for a client."""

    def _identify(self, request: Request) -> Identification:
        return PhotoError.raised(self.answer([request])[0])

    def _identify_many(self, requests: Iterable[Request]) -> Iterator[Answer]:
        return self.identifier.in_lanes(self.answer, requests)

    def _identify_together(self, requests: Sequence[Request], top: int) -> Ranking:
        return self.rank_together(self.identifier.in_lanes(self.identifier.run, requests), top)

    def _embed(self, request: Request) -> Embeddings:
        return self.identifier.embeddings(PhotoError.raised(self.identifier.run([request])[0]))

    def _segment(self, request: SegmentRequest) -> Segmentation:
        return PhotoError.raised(self.segmenter.segment([request])[0])

    def _segment_many(
        self, requests: Iterable[SegmentRequest]
    ) -> Iterator[Segmentation | PhotoError]:
        return self.segmenter.in_lanes(self.segmenter.segment, requests)

    def _as(self, kind: type[_Chain]) -> _Chain:
        if not isinstance(self.chain, kind):
            raise self.chain.bundle.other_chain()
        return self.chain

    def _live(self) -> LiveGallery:
        if self._gallery is None:
            raise self.chain.bundle.other_chain()
        return self._gallery
