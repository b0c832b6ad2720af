"""A lock that many threads share, and that one can have to itself."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    """A thread that waits to be alone goes before those that come later. Turns do not nest."""

    def __init__(self) -> None:
        self._door = threading.Lock()
        self._left = threading.Condition()
        self._sharing = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._door, self._left:
            self._sharing += 1
        try:
            yield
        finally:
            with self._left:
                self._sharing -= 1
                self._left.notify()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._door:
            with self._left:
                self._left.wait_for(lambda: not self._sharing)
            yield
