"""The CPU's cores, and how many lanes are using them."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2

CPU_FEATURES = {"AVX2": 11, "AVX-512": 13, "VNNI": 23, "NEON": 100}
"""OpenCV's numbers for them, which its Python bindings do not name."""

_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")  # microseconds allowed, and in how many

_busy_lanes: set[int] = set()


@contextmanager
def busy_lane() -> Iterator[None]:
    """Counts this thread as one that keeps a core busy, whichever engine it works for."""
    _busy_lanes.add(threading.get_ident())
    try:
        yield
    finally:
        _busy_lanes.discard(threading.get_ident())


def is_only_lane() -> bool:
    return len(_busy_lanes) == 1


def usable_cores() -> int:
    """Those that this process may run on, or as many as its container's CPU limit pays for."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quota, period = _CPU_LIMIT.read_text().split() if _CPU_LIMIT.exists() else ("max", "")
    return cores if quota == "max" else min(cores, math.ceil(int(quota) / int(period)))


def cpu_features() -> list[str]:
    return [name for name, number in CPU_FEATURES.items() if cv2.checkHardwareSupport(number)]


def on_every_core[In, Out](work: Callable[[In], Out], items: Iterable[In]) -> list[Out]:
    """For work that releases the interpreter lock, as decoding does."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(work, items))
