"""Takes a call's photos, or a stream's, through admission and the batcher."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from callosity.engine.images.reading import Upload
from callosity.engine.request import PhotoRequest
from callosity.engine.runtime.backend import Limits
from callosity.engine.runtime.chain import Chain
from callosity.server.metrics import Metrics
from callosity.server.queue.admission import Admission, Priority
from callosity.server.queue.batcher import Batcher
from callosity.server.queue.room import Room
from callosity.server.settings import Settings

BATCHES_PER_LANE = 8  # the default depth of the queue: about a second of work


@dataclass(frozen=True)
class Work[T]:
    """The photos of one message, and how to make its reply."""

    chain: Chain[Any, Any]
    requests: Sequence[PhotoRequest]
    finish: Callable[[Any], Any]
    """Takes a photo's result or `PhotoError`, on the lane that ran it."""
    combine: Callable[[list[Any]], T] = itemgetter(0)
    """Takes what `finish` gave for each photo."""

    @property
    def size(self) -> int:
        return sum(len(r.photo.data) for r in self.requests if isinstance(r.photo, Upload))


class Queue:
    def __init__(self, limits: Limits, settings: Settings, metrics: Metrics) -> None:
        max_photos = settings.max_photos or BATCHES_PER_LANE * limits.lanes * limits.photos
        self.room = Room(settings.max_megabytes * 10**6)
        self.admission = Admission(max_photos, self.room)
        self.batcher = Batcher(limits.lanes, metrics)
        self._stream_depth = 2 * limits.lanes * limits.photos  # keeps every lane busy
        metrics.held_bytes.set_function(lambda: self.room.held_bytes)
        metrics.arriving_bytes.set_function(lambda: self.room.arriving_bytes)

    async def run[T](self, work: Work[T], priority: Priority) -> T:
        """Raises `BusyError` if there is no place."""
        self.admission.require_place(priority)
        with self.admission.places(len(work.requests), work.size):
            return await self._reply(work, priority)

    async def stream[T](
        self,
        read: Callable[[], Awaitable[Work[T] | None]],
        priority: Priority,
        deliver: Callable[[T], Awaitable[None]],
    ) -> None:
        """Run what `read` gives until that is None, several at a time, and deliver in order."""
        under_way: asyncio.Queue[asyncio.Task[T] | None] = asyncio.Queue(self._stream_depth)

        async def start_next() -> asyncio.Task[T] | None:
            """A function of its own, so that no photo stays in memory while the next is read."""
            await self.admission.until_space(priority)
            if (work := await read()) is None:
                return None
            with self.room.holding(work.size):
                await self.admission.until_place(priority)
                held = ExitStack()
                held.enter_context(self.admission.places(len(work.requests), work.size))
            task = tasks.create_task(self._reply(work, priority))
            task.add_done_callback(lambda _: held.close())  # even if it never starts
            return task

        async def feed() -> None:
            while task := await start_next():
                await under_way.put(task)
            await under_way.put(None)

        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(feed())
                while task := await under_way.get():
                    await deliver(await task)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _reply[T](self, work: Work[T], priority: Priority) -> T:
        photos = [self.batcher.run(work.chain, r, priority, work.finish) for r in work.requests]
        if len(photos) == 1:  # the usual case, which needs no task
            return work.combine([await photos[0]])
        tasks = [asyncio.create_task(photo) for photo in photos]
        try:
            return work.combine(await asyncio.gather(*tasks))
        finally:
            for task in tasks:
                task.cancel()
