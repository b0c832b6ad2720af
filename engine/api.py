"""The verbs of both chains, written once for the local engine and the gRPC client."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from types import TracebackType
from typing import Self

from callosity.engine.answers import (
    Answer,
    BundleInfo,
    Embeddings,
    EnrolReport,
    Identification,
    Ranking,
    Segmentation,
)
from callosity.engine.catalog.enrolment import Enrollable
from callosity.engine.errors import PhotoError, UsageError
from callosity.engine.images.reading import Source
from callosity.engine.request import (
    DEFAULT_TOP,
    Request,
    SegmentRequest,
    as_request,
    as_requests,
    require_list,
)


class Identifying(ABC):
    def identify(
        self,
        photo: Source,
        *,
        top: int = DEFAULT_TOP,
        passport: bool = False,
        keypoints: Sequence[Sequence[float]] | None = None,
        box: Sequence[float] | None = None,
        theta: float = 0,
        where: Sequence[str] = (),
    ) -> Identification:
        """The animals in one photo. `Request` explains the options. Raises `PhotoError`."""
        request = Request(photo, top, passport, keypoints, box, where=where, theta=theta)
        return self._identify(request)

    def identify_many(
        self,
        photos: Iterable[Source | Request],
        *,
        top: int = DEFAULT_TOP,
        passport: bool = False,
        where: Sequence[str] = (),
    ) -> Iterator[Answer]:
        """An `Identification` or a `PhotoError` for each photo, in order, in constant memory."""
        return self._identify_many(as_requests(photos, top, passport=passport, where=where))

    def identify_together(
        self,
        photos: Iterable[Source | Request],
        *,
        top: int = DEFAULT_TOP,
        passport: bool = False,
        where: Sequence[str] = (),
    ) -> Ranking:
        """One ranking from several photos of one animal.

        Raises `PhotoError` for a photo that cannot be read, or does not show exactly one animal.
        """
        requests = list(as_requests(photos, top, passport=passport, where=where))
        if not requests or top < 1:
            raise UsageError("a ranking needs at least one photo, and a top of 1 or more")
        return self._identify_together(requests, top)

    def embed(self, photo: Source | Request) -> Embeddings:
        """The animals in one photo as vectors, to match elsewhere. Raises `PhotoError`."""
        return self._embed(as_request(photo))

    @abstractmethod
    def enrol(self, photos: Iterable[Enrollable]) -> EnrolReport:
        """Add (individual, photo) pairs or `Enrolment`s to the catalog, as one change."""

    @abstractmethod
    def info(self) -> BundleInfo:
        """Which bundle answers, and on what."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()

    @abstractmethod
    def _identify(self, request: Request) -> Identification: ...

    @abstractmethod
    def _embed(self, request: Request) -> Embeddings: ...

    @abstractmethod
    def _identify_many(self, requests: Iterable[Request]) -> Iterator[Answer]: ...

    @abstractmethod
    def _identify_together(self, requests: Sequence[Request], top: int) -> Ranking: ...


class Segmenting(ABC):
    def segment(
        self,
        photo: Source,
        *,
        threshold: float | None = None,
        min_area: float | None = None,
        all_regions: bool = False,
        mask: bool = False,
        overlay: bool = False,
    ) -> Segmentation:
        """The regions in one photo. `SegmentRequest` explains the options. Raises `PhotoError`."""
        return self._segment(SegmentRequest(photo, threshold, min_area, all_regions, mask, overlay))

    def segment_many(
        self, photos: Iterable[Source | SegmentRequest]
    ) -> Iterator[Segmentation | PhotoError]:
        """An answer for each photo, in order, in constant memory."""
        require_list(photos)
        return self._segment_many(
            photo if isinstance(photo, SegmentRequest) else SegmentRequest(photo)
            for photo in photos
        )

    @abstractmethod
    def _segment(self, request: SegmentRequest) -> Segmentation: ...

    @abstractmethod
    def _segment_many(
        self, requests: Iterable[SegmentRequest]
    ) -> Iterator[Segmentation | PhotoError]: ...
