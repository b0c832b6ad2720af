"""The verbs of the segment chain, written once for the local engine and the gRPC client."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from callosity.engine.answers import Segmentation
from callosity.engine.errors import PhotoError
from callosity.engine.reading import Source
from callosity.engine.request import SegmentRequest, require_list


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
