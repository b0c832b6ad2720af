"""Runs a chain over batches of photos, so that each photo's result or error is its own."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from callosity.engine.backends.backend import Backend, busy_lane
from callosity.engine.bundle import AnyBundle
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.observation import Observation, Observer
from callosity.engine.reading import PhotoFile
from callosity.engine.request import PhotoRequest, Request, SegmentRequest
from callosity.engine.segment import SegmentChain, Segmented
from callosity.engine.stage import Photo, Stage
from callosity.engine.timing import Stopwatch

log = logging.getLogger(__name__)
_In = TypeVar("_In")
_Out = TypeVar("_Out")
_Request = TypeVar("_Request", bound=PhotoRequest)
_Result = TypeVar("_Result")


class Chain(Protocol):
    def prepare(self, request: Any, file: PhotoFile) -> PhotoFile:
        """The file as it should be decoded. Raises `PhotoError` if the request does not fit it."""

    def __call__(self, requests: Mapping[Photo, Any]) -> Mapping[Photo, Any]: ...


_CHAINS: dict[str, Callable[[Any, Any], Chain]] = {"identify": Observer, "segment": SegmentChain}


class Runner(Generic[_Request, _Result]):
    def __init__(self, bundle: AnyBundle, backend: Backend) -> None:
        self.bundle, self.backend = bundle, backend
        self.stopwatch = Stopwatch()
        stages = {
            role: Stage(
                backend.imaging,
                backend.checked_network(bundle, role),
                spec.size,
                backend.limits.crops_of(spec.size),
                role,
                self.stopwatch,
            )
            for role, spec in bundle.manifest.networks.items()
        }
        self._chain = _CHAINS[bundle.manifest.chain](bundle, stages)

    def observe(self, requests: Sequence[_Request]) -> list[_Result | PhotoError]:
        """One batch, on the calling thread."""
        results: dict[int, _Result | PhotoError] = {}
        group: dict[int, tuple[_Request, PhotoFile]] = {}
        pixels = 0
        for index, request in enumerate(requests):
            file = PhotoError.caught(self._open, request)
            if isinstance(file, PhotoError):
                results[index] = file
                continue
            if group and pixels + file.pixel_count > self.backend.limits.pixels:
                results |= zip(group, self._isolating(list(group.values())), strict=True)
                group, pixels = {}, 0
            group[index] = request, file
            pixels += file.pixel_count
        if group:
            results |= zip(group, self._isolating(list(group.values())), strict=True)
        return [results[index] for index in range(len(requests))]

    def in_lanes(
        self, batch: Callable[[list[_In]], list[_Out]], items: Iterable[_In]
    ) -> Iterator[_Out]:
        """Map `batch` over the items on every lane, in order, reading only a little ahead."""
        limits, source = self.backend.limits, iter(items)
        running: deque[Future[list[_Out]]] = deque()
        pool = ThreadPoolExecutor(limits.lanes, "callosity-lane")
        try:
            while ahead := list(islice(source, limits.lanes * limits.photos)):
                size = -(-len(ahead) // limits.lanes)
                running += [
                    pool.submit(batch, ahead[i : i + size]) for i in range(0, len(ahead), size)
                ]
                while len(running) > 2 * limits.lanes:
                    yield from running.popleft().result()
            for future in running:
                yield from future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _open(self, request: _Request) -> PhotoFile:
        request.check_form()
        with self.stopwatch.timing("read"):
            file = PhotoFile.open(request.photo)
        return self._chain.prepare(request, file)

    def _isolating(self, jobs: Sequence[tuple[_Request, PhotoFile]]) -> list[_Result | PhotoError]:
        """Halve a batch that fails, say for lack of memory, down to single photos."""
        try:
            with busy_lane():
                return self._run(jobs)
        except Exception as error:
            name = jobs[0][0].name
            if len(jobs) == 1:
                log.exception("a photo could not be processed")
                return [PhotoError.of(name, Cause.INTERNAL, f"could not be processed: {error!r}")]
            log.warning("splitting a batch of %d photos after %r", len(jobs), error)
        # Outside the handler, where the failed batch's memory has been released.
        return self._isolating(jobs[: len(jobs) // 2]) + self._isolating(jobs[len(jobs) // 2 :])

    def _run(self, jobs: Sequence[tuple[_Request, PhotoFile]]) -> list[_Result | PhotoError]:
        with self.stopwatch.timing("decode"):
            photos = self.backend.imaging.decode([file for _, file in jobs])
        requests = {
            p: request
            for p, (request, _) in zip(photos, jobs, strict=True)
            if not isinstance(p, PhotoError)
        }
        results = dict(self._chain(requests))
        with self.stopwatch.timing("decode"):
            doubted = [photo for photo in requests if not self.backend.imaging.is_sound(photo)]
        if doubted:  # the CPU's reader has the last word
            again = [(requests[p], replace(p.file, is_plain_jpeg=False)) for p in doubted]
            results |= zip(doubted, self._run(again), strict=True)
        return [photo if isinstance(photo, PhotoError) else results[photo] for photo in photos]


IdentifyRunner: TypeAlias = Runner[Request, Observation]
SegmentRunner: TypeAlias = Runner[SegmentRequest, Segmented]
