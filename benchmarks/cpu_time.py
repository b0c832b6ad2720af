"""The CPU time of the whole chain, beside what merely reading the same photos takes."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from callosity.benchmarks.drawing import draw_photo
from callosity.benchmarks.speed import Row
from callosity.engine import Engine
from callosity.engine.backends import onnx_cpu
from callosity.engine.geometry import Size
from callosity.engine.images.reading import Upload

LARGE_FRAME = Size(6000, 4000)
_SHRUNK = Size(384, 256)  # what a detector is usually given


def drawn_large_empty() -> list[Upload]:
    return [Upload("sea.jpg", draw_photo([], 0, LARGE_FRAME))]


def cpu_times(
    models: Path | None, sets: Mapping[str, Sequence[Upload]], seconds: float
) -> Iterator[Row]:
    """Means on one thread, for each set."""
    one_thread = replace(onnx_cpu.backend("cpu"), load=lambda onnx, _: onnx_cpu.CpuNetwork(onnx))
    engine = Engine(models, backend=one_thread)
    stopwatch = engine.chain.stopwatch
    for name, photos in sets.items():
        engine.identify(photos[0])  # warm up
        before = stopwatch.seconds()
        ours_ms, count = _mean_ms(engine.identify, photos, seconds / 2)
        stages = {s: (t - before.get(s, 0)) * 1000 / count for s, t in stopwatch.seconds().items()}
        opencv_ms, _ = _mean_ms(_decode_and_shrink, photos, seconds / 2)
        yield {
            "interface": "one thread",
            "load": name,
            "cpu_ms": ours_ms,
            "opencv_ms": opencv_ms,
            "over_opencv": ours_ms / opencv_ms,
            "stage_ms": stages,
        }


def _mean_ms(
    work: Callable[[Upload], object], photos: Sequence[Upload], seconds: float
) -> tuple[float, int]:
    """Over whole passes through the photos; and how many photos that was."""
    start, count = time.process_time(), 0
    while not count or time.process_time() < start + seconds:
        for photo in photos:
            work(photo)
        count += len(photos)
    return (time.process_time() - start) * 1000 / count, count


def _decode_and_shrink(photo: Upload) -> None:
    pixels = cv2.imdecode(np.frombuffer(photo.data, np.uint8), cv2.IMREAD_COLOR)
    cv2.resize(np.asarray(pixels), _SHRUNK, interpolation=cv2.INTER_AREA)
