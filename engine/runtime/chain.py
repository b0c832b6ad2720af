"""Runs a chain over batches of photos, so that each photo's result or error is its own."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

from callosity.engine.answers import BundleInfo
from callosity.engine.bundles.bundle import AnyBundle
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.images.reading import PhotoFile
from callosity.engine.request import PhotoRequest
from callosity.engine.runtime.backend import LoadedBundle
from callosity.engine.runtime.cores import busy_lane
from callosity.engine.runtime.stage import Photo, Stage
from callosity.engine.runtime.timing import Stopwatch

log = logging.getLogger(__name__)


class Chain[RequestT: PhotoRequest, ResultT](ABC):
    """A bundle on a backend. A subclass says what is done with the decoded photos."""

    def __init__(self, loaded: LoadedBundle[Any]) -> None:
        self.bundle: AnyBundle = loaded.bundle
        self.backend, self.stopwatch = loaded.backend, Stopwatch()
        self.stages = {
            role: Stage(
                self.backend.imaging,
                loaded.networks[role],
                spec.size,
                spec.window,
                self.backend.limits.crops_of(spec.size),
                role,
                self.stopwatch,
            )
            for role, spec in self.bundle.manifest.networks.items()
        }

    @abstractmethod
    def prepare(self, request: RequestT, file: PhotoFile) -> PhotoFile:
        """The file as it should be decoded. Raises `PhotoError` if the request does not fit it."""

    @abstractmethod
    def process(self, requests: Mapping[Photo, RequestT]) -> Mapping[Photo, ResultT | PhotoError]:
        """A result for each decoded photo."""

    @abstractmethod
    def info(self) -> BundleInfo: ...

    def run(self, requests: Sequence[RequestT]) -> list[ResultT | PhotoError]:
        """One batch, on the calling thread."""
        results: dict[int, ResultT | PhotoError] = {}
        groups: list[dict[int, tuple[RequestT, PhotoFile]]] = []
        pixels = 0
        for index, request in enumerate(requests):
            file = PhotoError.caught(self._open, request)
            if isinstance(file, PhotoError):
                results[index] = file
                continue
            pixels += file.pixel_count
            if not groups or pixels > self.backend.limits.pixels:
                groups.append({})
                pixels = file.pixel_count
            groups[-1][index] = request, file
        for group in groups:
            results |= zip(group, self._isolating(list(group.values())), strict=True)
        return [results[index] for index in range(len(requests))]

    def in_lanes[In, Out](
        self, batch: Callable[[list[In]], list[Out]], items: Iterable[In]
    ) -> Iterator[Out]:
        """Map `batch` over the items on every lane, in order, reading only a little ahead."""
        limits, source = self.backend.limits, iter(items)
        running: deque[Future[list[Out]]] = deque()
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

    def _open(self, request: RequestT) -> PhotoFile:
        request.check_form()
        with self.stopwatch.timing("read"):
            file = PhotoFile.open(request.photo)
        return self.prepare(request, file)

    def _isolating(self, jobs: Sequence[tuple[RequestT, PhotoFile]]) -> list[ResultT | PhotoError]:
        """Halve a batch that fails, say for lack of memory, down to single photos."""
        try:
            with busy_lane():
                return self._decoded(jobs, self.backend.imaging.decode)
        except Exception as error:
            name = jobs[0][0].name
            if len(jobs) == 1:
                log.exception("a photo could not be processed")
                return [PhotoError.of(name, Cause.INTERNAL, f"could not be processed: {error!r}")]
            log.warning("splitting a batch of %d photos after %r", len(jobs), error)
        # Outside the handler, where the failed batch's memory has been released.
        return self._isolating(jobs[: len(jobs) // 2]) + self._isolating(jobs[len(jobs) // 2 :])

    def _decoded(
        self,
        jobs: Sequence[tuple[RequestT, PhotoFile]],
        decode: Callable[[Sequence[PhotoFile]], Sequence[Photo | PhotoError]],
    ) -> list[ResultT | PhotoError]:
        with self.stopwatch.timing("decode"):
            photos = decode([file for _, file in jobs])
        requests = {
            p: request
            for p, (request, _) in zip(photos, jobs, strict=True)
            if not isinstance(p, PhotoError)
        }
        results = dict(self.process(requests))
        with self.stopwatch.timing("decode"):
            doubted = [photo for photo in requests if not self.backend.imaging.is_sound(photo)]
        if doubted:  # the CPU's reader has the last word
            again = [(requests[p], p.file) for p in doubted]
            results |= zip(
                doubted, self._decoded(again, self.backend.imaging.decode_on_host), strict=True
            )
        return [photo if isinstance(photo, PhotoError) else results[photo] for photo in photos]
