"""Gathers photos from all callers into batches."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from callosity.engine.errors import PhotoError
from callosity.engine.images.reading import PhotoFile
from callosity.engine.request import PhotoRequest
from callosity.engine.runtime.chain import Chain
from callosity.server.metrics import Metrics
from callosity.server.queue import decoding
from callosity.server.queue.admission import Priority

BULK_TURN = 4  # while both kinds wait, every fourth batch is bulk work, so that it finishes


@dataclass(frozen=True, eq=False)
class _Job:
    chain: Chain[Any, Any]
    request: PhotoRequest
    finish: Callable[[Any], Any]
    future: Future[Any]


class Batcher:
    """A lane that falls free takes what is waiting, so no photo waits for a batch to fill.

    A photo whose header promises many pixels goes on to lanes of its own. There it waits until
    they fit in memory, and holds up no ordinary photo meanwhile.
    """

    def __init__(self, lanes: int, metrics: Metrics) -> None:
        self._metrics = metrics
        self._queues: dict[Priority, dict[_Job, None]] = {priority: {} for priority in Priority}
        self._changed = threading.Condition()
        self._bulk_passed_over = 0
        self._closed = False
        self._large_lanes = ThreadPoolExecutor(lanes, "callosity-large")
        self._memory = decoding.DecodingMemory(lanes)
        metrics.decoding_bytes.set_function(lambda: self._memory.reserved_bytes)
        for priority, queue in self._queues.items():
            metrics.queue_depth.labels(priority).set_function(queue.__len__)
        self._lanes = lanes

    @contextmanager
    def running(self) -> Iterator[None]:
        """Starts the lanes. At the end they finish what is queued."""
        lanes = [
            threading.Thread(target=self._work, name="callosity-lane", daemon=True)
            for _ in range(self._lanes)
        ]
        for lane in lanes:
            lane.start()
        try:
            yield
        finally:
            with self._changed:
                self._closed = True
                self._changed.notify_all()
            for lane in lanes:
                lane.join()
            self._large_lanes.shutdown()

    async def run[T, RequestT: PhotoRequest, ResultT](
        self,
        chain: Chain[RequestT, ResultT],
        request: RequestT,
        priority: Priority,
        finish: Callable[[ResultT | PhotoError], T],
    ) -> T:
        """Run a photo in a coming batch, and call `finish` with the result on the same lane."""
        future: Future[T] = Future()
        job, queue = _Job(chain, request, finish, future), self._queues[priority]
        with self._changed:
            queue[job] = None
            self._changed.notify()
        try:
            return await asyncio.wrap_future(future)
        finally:  # a call that was cancelled, or ran out of time, leaves the queue
            with self._changed:
                queue.pop(job, None)

    def _work(self) -> None:
        while self._run_next_batch():
            pass

    def _run_next_batch(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or any(self._queues.values()))
            if not any(self._queues.values()):
                return False
            jobs = self._next_batch()
        ordinary = []
        for job in map(_with_header, jobs):
            photo = job.request.photo
            size = photo.decoding_bytes if isinstance(photo, PhotoFile) else 0
            if size > decoding.LANE_BYTES:
                self._large_lanes.submit(self._run_large, job, size)
            else:
                ordinary.append(job)
        self._run_batch(ordinary)
        return True

    def _next_batch(self) -> list[_Job]:
        interactive, bulk = self._queues[Priority.INTERACTIVE], self._queues[Priority.BULK]
        take_bulk = bool(bulk) and (not interactive or self._bulk_passed_over >= BULK_TURN - 1)
        self._bulk_passed_over = 0 if take_bulk or not bulk else self._bulk_passed_over + 1
        queue = bulk if take_bulk else interactive
        chain = next(iter(queue)).chain
        share = -(-len(queue) // self._lanes)  # leave some for other lanes
        jobs = list(
            islice(
                (job for job in queue if job.chain is chain),
                min(share, chain.backend.limits.photos),
            )
        )
        for job in jobs:
            del queue[job]
        return jobs

    def _run_large(self, job: _Job, size: int) -> None:
        with self._memory.reserving(size):
            self._run_batch([job])

    def _run_batch(self, jobs: list[_Job]) -> None:
        """Whatever fails, every job gets an outcome and the lane lives on."""
        jobs = [job for job in jobs if job.future.set_running_or_notify_cancel()]
        if not jobs:
            return
        self._metrics.batch_size.observe(len(jobs))
        try:
            results = jobs[0].chain.run([job.request for job in jobs])
        except Exception as error:
            for job in jobs:
                job.future.set_exception(error)
            return
        for job, result in zip(jobs, results, strict=True):
            try:
                answer = job.finish(result)
            except Exception as error:
                job.future.set_exception(error)
                continue
            if isinstance(result, PhotoError):  # one that fails its call is counted with that
                self._metrics.errors.labels(result.code.value).inc()
            job.future.set_result(answer)


def _with_header(job: _Job) -> _Job:
    """The chain then need not read it again. If it cannot be read, the chain will say why."""
    with suppress(Exception), job.chain.stopwatch.timing("read"):
        return replace(job, request=replace(job.request, photo=PhotoFile.open(job.request.photo)))
    return job
