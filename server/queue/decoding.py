"""Bounds the memory of decoded pixels, which a file's length says nothing about."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

LANE_BYTES = 200_000_000
"""What a photo may need in an ordinary lane: a 66 MP JPEG, or a 28 MP PNG. More is large."""
LEAST_BYTES = 800_000_000  # for large photos on a small machine: two RAW files at once


class DecodingMemory:
    """For large photos, in turn. One that needs more than all of it is decoded alone."""

    def __init__(self, lanes: int) -> None:
        self._max_bytes = max(LEAST_BYTES, lanes * LANE_BYTES)
        self.reserved_bytes = 0
        self._turn = threading.Lock()  # so that smaller ones cannot keep the largest waiting
        self._freed = threading.Condition()

    @contextmanager
    def reserving(self, size: int) -> Iterator[None]:
        with self._turn, self._freed:
            self._freed.wait_for(
                lambda: not self.reserved_bytes or self.reserved_bytes + size <= self._max_bytes
            )
            self.reserved_bytes += size
        try:
            yield
        finally:
            with self._freed:
                self.reserved_bytes -= size
                self._freed.notify()
