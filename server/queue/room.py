"""Bounds the bytes of photos in the server: those that have arrived, and those on their way.

An upload counts for what it has sent, so a caller that is idle or slow holds next to nothing.
When the room is full, uploads are paused. The one that has come furthest may still finish, or
none might: so the server holds at most its limit and one photo.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

LARGE_UPLOAD = 1 / 16  # of the room
LARGE_UPLOADS_SHARE = 1 / 3  # large ones wait once this much is taken, so that small ones need not
STEP_BYTES = 256_000
"""An upload's first step is never paused: it covers what a caller may send without being asked."""
STEP_S = 5.0
"""While others wait for room, an upload that takes longer over a step is dropped."""


@dataclass(eq=False)
class Transfer:
    """One upload that has not yet arrived whole."""

    declared: int
    """Its length, or 0 if that is not known."""
    drop: Callable[[], None]
    """Breaks off its connection."""
    size: int = 0
    last_step: float = field(default_factory=time.monotonic)


class Room:
    """For the event loop's thread only."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.held_bytes = self.arriving_bytes = 0
        self._under_way: set[Transfer] = set()  # those past their first step
        self._paused: dict[Transfer, Callable[[], None]] = {}
        self._next_look: asyncio.TimerHandle | None = None

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Count bytes that have arrived. They are in memory already, so they always fit."""
        self.held_bytes += size
        try:
            yield
        finally:
            self.held_bytes -= size
            self._resume()

    def receive(self, transfer: Transfer, size: int) -> None:
        if (transfer.size + size) // STEP_BYTES > transfer.size // STEP_BYTES:
            self._under_way.add(transfer)
            transfer.last_step = time.monotonic()
        transfer.size += size
        self.arriving_bytes += size

    def end(self, transfer: Transfer) -> None:
        """It is whole, or broken off. Whoever takes a whole one must be `holding` it next."""
        self.arriving_bytes -= transfer.size
        transfer.size = 0
        self._under_way.discard(transfer)
        self._paused.pop(transfer, None)

    def may_continue(self, transfer: Transfer) -> bool:
        if transfer not in self._under_way:
            return True
        furthest = max(self._under_way, key=lambda other: other.size)
        taken = (self.held_bytes + self.arriving_bytes - furthest.size) / self.max_bytes
        if transfer is furthest:
            return taken < 1 or not self.held_bytes
        is_large = max(transfer.declared, transfer.size) > LARGE_UPLOAD * self.max_bytes
        return taken < (LARGE_UPLOADS_SHARE if is_large else 1)

    def pause(self, transfer: Transfer, resume: Callable[[], None]) -> None:
        """`resume` is called when the transfer may continue."""
        self._paused[transfer] = resume
        if self._next_look is None:
            self._next_look = asyncio.get_running_loop().call_later(0, self._drop_slow)

    def _resume(self) -> None:
        for transfer in [paused for paused in self._paused if self.may_continue(paused)]:
            transfer.last_step = time.monotonic()
            self._paused.pop(transfer)()

    def _drop_slow(self) -> None:
        """Runs ten times a second, for as long as any upload is paused."""
        self._resume()
        overdue = time.monotonic() - STEP_S
        for transfer in sorted(self._under_way, key=lambda other: -other.size):
            if self._paused and transfer not in self._paused and transfer.last_step < overdue:
                transfer.drop()
                self.end(transfer)
                self._resume()
        loop = asyncio.get_running_loop()
        self._next_look = loop.call_later(0.1, self._drop_slow) if self._paused else None
