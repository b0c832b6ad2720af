"""Gathers photos from all callers into batches."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from callosity.engine.errors import PhotoError
from callosity.engine.request import PhotoRequest
from callosity.engine.runtime.chain import Chain
from callosity.server.admission import Priority
from callosity.server.metrics import Metrics

_T = TypeVar("_T")
_Request = TypeVar("_Request", bound=PhotoRequest)
_Result = TypeVar("_Result")

BULK_TURN = 4  # while both kinds wait, every fourth batch is bulk work, so that it finishes


@dataclass(frozen=True, eq=False)
class _Job:
    chain: Chain[Any, Any]
    request: PhotoRequest
    finish: Callable[[Any], Any]
    future: Future[Any]


class Batcher:
    """A lane that falls free takes what is waiting, so no photo waits for a batch to fill."""

    def __init__(self, lanes: int, metrics: Metrics) -> None:
        self._metrics = metrics
        self._queues: dict[Priority, dict[_Job, None]] = {priority: {} for priority in Priority}
        self._changed = threading.Condition()
        self._bulk_passed_over = 0
        self._closed = False
        for priority, queue in self._queues.items():
            metrics.queue_depth.labels(priority).set_function(queue.__len__)
        self._lanes = [
            threading.Thread(target=self._work, name="callosity-lane", daemon=True)
            for _ in range(lanes)
        ]
        for lane in self._lanes:
            lane.start()

    async def run(
        self,
        chain: Chain[_Request, _Result],
        request: _Request,
        priority: Priority,
        finish: Callable[[_Result | PhotoError], _T],
    ) -> _T:
        """Observe a photo in a coming batch, and call `finish` with the result on the same lane."""
        future: Future[_T] = Future()
        job, queue = _Job(chain, request, finish, future), self._queues[priority]
        with self._changed:
            queue[job] = None
            self._changed.notify()
        try:
            return await asyncio.wrap_future(future)
        finally:  # a call that was cancelled, or ran out of time, leaves the queue
            with self._changed:
                queue.pop(job, None)

    def close(self) -> None:
        """Finish what is queued, then stop the lanes."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for lane in self._lanes:
            lane.join()

    def _work(self) -> None:
        while self._run_next_batch():
            pass

    def _run_next_batch(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or any(self._queues.values()))
            if not any(self._queues.values()):
                return False
            jobs = [job for job in self._next_batch() if job.future.set_running_or_notify_cancel()]
        if jobs:
            self._metrics.batch_size.observe(len(jobs))
            _run_batch(jobs)
        return True

    def _next_batch(self) -> list[_Job]:
        interactive, bulk = self._queues[Priority.INTERACTIVE], self._queues[Priority.BULK]
        take_bulk = bool(bulk) and (not interactive or self._bulk_passed_over >= BULK_TURN - 1)
        self._bulk_passed_over = 0 if take_bulk or not bulk else self._bulk_passed_over + 1
        queue = bulk if take_bulk else interactive
        chain = next(iter(queue)).chain
        share = -(-len(queue) // len(self._lanes))  # leave some for other lanes
        jobs = list(
            islice(
                (job for job in queue if job.chain is chain),
                min(share, chain.backend.limits.photos),
            )
        )
        for job in jobs:
            del queue[job]
        return jobs


def _run_batch(jobs: list[_Job]) -> None:
    """Whatever fails, every job gets an outcome and the lane lives on."""
    try:
        observations = jobs[0].chain.run([job.request for job in jobs])
    except Exception as error:
        for job in jobs:
            job.future.set_exception(error)
        return
    for job, observation in zip(jobs, observations, strict=True):
        try:
            job.future.set_result(job.finish(observation))
        except Exception as error:
            job.future.set_exception(error)
