"""The engine: a thin front over one object for each chain, and a catalog to rank against."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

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
from callosity.engine.bundles.bundle import AnyBundle, Bundle, Folder, SegmentBundle, open_bundle
from callosity.engine.catalog.database import Location
from callosity.engine.catalog.enrolment import Enrollable, enrol
from callosity.engine.catalog.gallery import CatalogState, LiveGallery, bundled_catalog
from callosity.engine.catalog.reembedding import require_model
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import PhotoError, UsageError
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.identify.embedding import EmbeddedPhoto
from callosity.engine.identify.gallery import Gallery
from callosity.engine.request import Request, SegmentRequest, conditions
from callosity.engine.runtime.backend import Backend
from callosity.engine.segment.chain import SegmentChain

_CHAINS: dict[str, type[IdentifyChain | SegmentChain]] = {
    "identify": IdentifyChain,
    "segment": SegmentChain,
}


class Engine(Identifying, Segmenting):
    """Runs a chain in this process. Threads may share one.

    `models` is a bundle's folder or a shipped one's name, and the engine then has that bundle's
    chain. Without it, the engine has both, from the shipped right whale bundles. `catalog` is a
    catalog's file or PostgreSQL URL, in place of the bundle's own. What belongs to a chain that it
    lacks raises `UsageError`.

    If `reembed` moves the catalog to another model, a running engine goes on with the vectors of
    its own. A new one is refused, unless `outlive_move` lets it do the same.

    `quick_start` is for a program that may see only a few photos. It starts half a second sooner,
    and loads its fastest JPEG reader only once that will pay. The answers are the same.
    """

    def __init__(
        self,
        models: Folder | None = None,
        catalog: Location | Catalog | None = None,
        *,
        backend: str | Backend = "auto",
        device: str = "auto",
        outlive_move: bool = False,
        quick_start: bool = False,
    ) -> None:
        bundle, self._is_shipped = open_bundle(models), models is None
        # Before the networks, which can take minutes to load.
        self._gallery = _live_gallery(bundle, catalog, outlive_move=outlive_move)
        self.chain = _CHAINS[bundle.manifest.chain](load_bundle(bundle, backend, device))
        """That of the bundle that was asked for."""
        if not quick_start and isinstance(bundle, Bundle) and bundle.has_keypoints:
            self.chain.backend.imaging.prepare_to_search()

    @classmethod
    def sharing(
        cls,
        chain: IdentifyChain | SegmentChain,
        catalog: Location | Catalog | None = None,
        *,
        outlive_move: bool = False,
    ) -> "Engine":
        """An engine with a catalog of its own, on a chain that is loaded already."""
        engine = cls.__new__(cls)
        engine.chain, engine._is_shipped = chain, False
        engine._gallery = _live_gallery(chain.bundle, catalog, outlive_move=outlive_move)
        return engine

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

    def gallery(self, where: Sequence[str] = ()) -> Gallery:
        """The catalog as it is now, or those in it that meet the conditions, to be searched."""
        return self._live().current(conditions(where))

    def catalog_state(self) -> CatalogState:
        """Whether answers follow the catalog, or come from it as it was last read."""
        return self._live().state()

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """One batch, on the calling thread."""
        return self.rank(self.identifier.run(requests))

    def rank(self, photos: Sequence[EmbeddedPhoto | PhotoError]) -> list[Answer]:
        """Compare what photos show with the catalog as it is now."""
        return [
            p if isinstance(p, PhotoError) else PhotoError.caught(self._rank, p) for p in photos
        ]

    def rank_together(self, photos: Iterable[EmbeddedPhoto | PhotoError], top: int) -> Ranking:
        """Among the individuals that meet the conditions of all of the photos."""
        heads, where = [], dict[str, None]()
        for photo in map(PhotoError.raised, photos):
            heads.append(photo.only_head())
            where |= dict.fromkeys(photo.request.where)
        return self.identifier.rank_together(heads, self.gallery(list(where)), top)

    def enrol(self, photos: Iterable[Enrollable]) -> EnrolReport:
        return enrol(self.catalog, self.identifier, photos)

    def info(self) -> BundleInfo:
        return self.chain.info()

    def close(self) -> None:
        """An engine needs no closing; this is here so that it can stand in for a client."""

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

    def _rank(self, photo: EmbeddedPhoto) -> Identification:
        chain = self.identifier
        try:
            gallery = self.gallery(photo.request.where)
        except UsageError as error:
            raise photo.request.refusal(str(error)) from error
        return chain.rank(photo, gallery)

    def _as[ChainT: (IdentifyChain, SegmentChain)](self, kind: type[ChainT]) -> ChainT:
        if not isinstance(self.chain, kind):
            raise self.chain.bundle.other_chain()
        return self.chain

    def _live(self) -> LiveGallery:
        if self._gallery is None:
            raise self.chain.bundle.other_chain()
        return self._gallery


def _live_gallery(
    bundle: AnyBundle, catalog: Location | Catalog | None, *, outlive_move: bool
) -> LiveGallery | None:
    if not isinstance(bundle, Bundle):
        if catalog is not None:
            raise bundle.other_chain()
        return None
    if not isinstance(catalog, Catalog):
        catalog = bundled_catalog(bundle) if catalog is None else Catalog(catalog)
    if not (outlive_move and catalog.has_had(bundle.model_id)):
        require_model(catalog, bundle)
    return LiveGallery(catalog, bundle.model_id)
