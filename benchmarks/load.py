"""Offers load for a fixed time, and sums up what came of it."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle, islice, takewhile
from pathlib import Path

import numpy as np

from callosity.benchmarks.drawing import draw_photo, random_whale
from callosity.engine.errors import BusyError, PhotoError
from callosity.engine.images.reading import Upload, load

MAX_IN_FLIGHT = 256
MAX_PHOTOS = 200  # they are held in memory, so that no disk is timed


@dataclass(frozen=True)
class Timing:
    photos_per_s: float
    p50_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    photos: int = 0

    @classmethod
    def of(
        cls, latencies_s: Sequence[float], elapsed_s: float, photos_per_call: int = 1
    ) -> "Timing":
        photos = len(latencies_s) * photos_per_call
        p50, p95, p99 = (np.percentile(latencies_s, [50, 95, 99]) * 1000).tolist()
        return cls(photos / elapsed_s, p50, p95, p99, photos)


def workload(paths: Sequence[Path]) -> list[Upload]:
    """These photos, or drawn ones if there are none."""
    if not paths:
        rng = np.random.default_rng(0)
        return [Upload(f"drawn-{i}.jpg", draw_photo([random_whale(rng, i)], i)) for i in range(8)]
    return [load(path) for path in paths[:MAX_PHOTOS]]


def closed_loop(
    call: Callable[[list[Upload]], object],
    photos: Sequence[Upload],
    seconds: float,
    callers: int = 1,
    batch: int = 1,
) -> Timing:
    """Each caller makes its next call as soon as its last is answered."""

    def caller(index: int) -> list[float]:
        source = islice(cycle(photos), index * len(photos) // callers, None)
        latencies: list[float] = []
        while not latencies or time.perf_counter() < start + seconds:
            sent = time.perf_counter()
            call(list(islice(source, batch)))
            latencies.append(time.perf_counter() - sent)
        return latencies

    start = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        latencies = [latency for own in pool.map(caller, range(callers)) for latency in own]
    return Timing.of(latencies, time.perf_counter() - start, batch)


def fixed_rate(
    call: Callable[[Upload], object], photos: Sequence[Upload], seconds: float, per_s: float
) -> tuple[Timing, int]:
    """Calls at even intervals, whether or not the last is answered; and how many were refused.

    Latency counts from when a call was due, so a generator that falls behind hides nothing.
    """

    def timed(photo: Upload, due: float) -> float | None:
        try:
            call(photo)
        except BusyError:
            return None
        return time.perf_counter() - due

    start, calls = time.perf_counter(), []
    with ThreadPoolExecutor(MAX_IN_FLIGHT) as pool:
        for number, photo in enumerate(islice(cycle(photos), math.ceil(seconds * per_s))):
            due = start + number / per_s
            time.sleep(max(0, due - time.perf_counter()))
            calls.append(pool.submit(timed, photo, due))
    latencies = [latency for each in calls if (latency := each.result()) is not None]
    elapsed = max(time.perf_counter() - start, len(calls) / per_s)
    return Timing.of(latencies, elapsed) if latencies else Timing(0), len(calls) - len(latencies)


def streamed(
    many: Callable[[Iterable[Upload]], Iterable[object]], photos: Sequence[Upload], seconds: float
) -> Timing:
    """One stream that is never short of photos."""
    start = time.perf_counter()
    source = takewhile(lambda _: time.perf_counter() < start + seconds, cycle(photos))
    count = sum(1 for _ in map(PhotoError.raised, many(source)))
    return Timing(count / (time.perf_counter() - start), photos=count)
