"""Decides which photos may join the queue. A caller holds no place until its photo is here."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from callosity.engine.errors import BusyError, UsageError
from callosity.server.queue.room import Room

BULK_SHARE = 0.75  # of the limits; the rest is kept for people who are waiting
FULL = "the server is full: try again shortly"
EXPECTED_S = 1  # how long a photo that is on its way may keep others from starting


class Priority(StrEnum):
    INTERACTIVE = "interactive"
    BULK = "bulk"

    @classmethod
    def named(cls, name: str) -> "Priority":
        try:
            return cls(name)
        except ValueError as error:
            raise UsageError("a call's priority is interactive or bulk") from error

    @property
    def share(self) -> float:
        """How much of the server such work may fill."""
        return BULK_SHARE if self is Priority.BULK else 1


class Admission:
    """For the event loop's thread only."""

    def __init__(self, max_photos: int, room: Room) -> None:
        self._max_photos, self._room = max_photos, room
        self._photos = 0
        self._expected: set[object] = set()
        self._freed = asyncio.Event()

    def require_space(self, priority: Priority) -> None:
        """Before a call's photos are read, so that a refusal costs little. Raises `BusyError`."""
        if not self.has_space(priority):
            raise BusyError(FULL)

    async def until_space(self, priority: Priority) -> None:
        """Before a stream's next photo is read. Streams are slowed down, not refused."""
        while not self.has_space(priority):
            await self._until_freed()

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """While a call's photos are read. Or a flood would upload many for each free place."""
        call = object()
        self._expected.add(call)
        timer = asyncio.get_running_loop().call_later(EXPECTED_S, self._expected.discard, call)
        try:
            yield
        finally:
            timer.cancel()
            self._expected.discard(call)

    def require_place(self, priority: Priority) -> None:
        """For photos that have arrived: others may have come meanwhile. Raises `BusyError`."""
        if not self._has_place(priority):
            raise BusyError(FULL)

    async def until_place(self, priority: Priority) -> None:
        while not self._has_place(priority):
            await self._until_freed()

    @contextmanager
    def places(self, photos: int, size: int) -> Iterator[None]:
        """One free place admits all of a call's photos, or a large batch would never get in."""
        self._photos += photos
        try:
            with self._room.holding(size):
                yield
        finally:
            self._photos -= photos
            self._freed.set()

    def has_space(self, priority: Priority) -> bool:
        """Calls that are only expected never keep a server under half full."""
        is_busy = self._photos >= self._max_photos / 2
        has_bytes = self._room.held_bytes < priority.share * self._room.max_bytes
        has_place = self._has_place(priority, len(self._expected) if is_busy else 0)
        return not self._photos or (has_bytes and has_place)

    def _has_place(self, priority: Priority, expected: int = 0) -> bool:
        return not self._photos or self._photos + expected + 1 <= priority.share * self._max_photos

    async def _until_freed(self) -> None:
        self._freed.clear()
        await self._freed.wait()
