"""Times every other feature, each on a small and a large input made from the photos given."""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from callosity.benchmarks.load import closed_loop, streamed
from callosity.benchmarks.process import peak_memory_mb
from callosity.benchmarks.readers import time_readers, write_video
from callosity.benchmarks.speed import Row
from callosity.engine import Catalog, Engine, Upload
from callosity.engine.errors import UsageError
from callosity.server import Client
from callosity.server.server import serving

_FORMATS: dict[str, tuple[str, dict[str, Any]]] = {
    "JPEG": ("JPEG", {"quality": 90}),
    "progressive JPEG": ("JPEG", {"quality": 90, "progressive": True}),
    "PNG": ("PNG", {"compress_level": 1}),
    "TIFF": ("TIFF", {}),
    "TIFF, LZW": ("TIFF", {"compression": "tiff_lzw"}),
    "WebP": ("WEBP", {"quality": 90, "method": 0}),
    "BMP": ("BMP", {}),
}


def time_features(photos: Sequence[Upload], seconds: float, surveyed: int) -> Iterator[Row]:
    engine = Engine(device="cpu")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from _formats(engine, photos[0], seconds)
        yield from time_readers(folder, photos[0])
        yield from _starts(folder, photos[0])
        yield from _enrolling(folder, photos)
        yield from _videos(folder, photos)
        for count in (surveyed // 10, surveyed):
            own = streamed(engine.identify_many, photos, seconds).photos_per_s
            row = _survey(_copies(folder / f"{count}", photos, count), count)
            yield {"feature": "survey", **row, "engine_photos_per_s": own}


def _formats(engine: Engine, photo: Upload, seconds: float) -> Iterator[Row]:
    image = Image.open(io.BytesIO(photo.data)).convert("RGB")
    for name, (kind, options) in _FORMATS.items():
        image.save(file := io.BytesIO(), kind, **options)
        timing = closed_loop(
            lambda b: engine.identify(b[0]), [Upload(name, file.getvalue())], seconds / 5
        )
        yield {"feature": f"identify {name}", "input": f"{image.size}", "ms": timing.p50_ms}


def _starts(folder: Path, photo: Upload) -> Iterator[Row]:
    (path := folder / "photo.jpg").write_bytes(photo.data)
    for arguments in (["--help"], ["identify", path], ["segment", path]):
        times = [_command(*arguments)[0] for _ in range(5)]
        yield {"feature": f"cold {arguments[0]}", "ms": float(np.median(times)) * 1000}


def _enrolling(folder: Path, photos: Sequence[Upload]) -> Iterator[Row]:
    for count in (1, 200):
        # A trailer makes each copy another file.
        copies = [
            Upload(f"{i}.jpg", p.data + bytes(i))
            for i, p in enumerate(islice(cycle(photos), count))
        ]
        named = [(f"w{i % 50}", copy) for i, copy in enumerate(copies)]
        here, there = (
            Engine(None, Catalog.create(folder / f"{side}{count}.sqlite").path, device="cpu")
            for side in "ab"
        )
        (labels := folder / f"enrol{count}" / "w").mkdir(parents=True)
        for name, data in copies:
            (labels / name).write_bytes(data)
        with serving([there]) as addresses, Client(addresses.grpc) as client:
            ways: dict[str, Callable[[], object]] = {
                "Python": partial(here.enrol, named),
                "gRPC": partial(client.enrol, named),
                "CLI": partial(
                    _command, "catalog", "add", labels.parent, "--catalog", labels / "c"
                ),
            }
            for interface, enrol in ways.items():
                start = time.perf_counter()
                enrol()
                rate = count / (time.perf_counter() - start)
                yield {"feature": f"enrol, {interface}", "input": count, "photos_per_s": rate}


def _videos(folder: Path, photos: Sequence[Upload]) -> Iterator[Row]:
    pixels = np.asarray(Image.open(io.BytesIO(photos[0].data)).convert("RGB"))
    for length_s in (6, 60):
        (place := folder / f"video{length_s}").mkdir()
        write_video(place / "dive.mp4", pixels, length_s)
        yield {"feature": "survey of video, in seconds", **_survey(place, length_s)}


def _copies(folder: Path, photos: Sequence[Upload], count: int) -> Path:
    """A trailer of its own makes each copy another photo to a survey."""
    folder.mkdir()
    for number, photo in enumerate(islice(cycle(photos), count)):
        (folder / f"{number:06}.jpg").write_bytes(photo.data + str(number).encode())
    return folder


def _survey(folder: Path, count: int) -> Row:
    """The whole command, from its start to the review page; then the same with nothing to do."""
    call = "survey", folder, "--out", folder / "out", "--device", "cpu"
    (first_s, peak_mb), (again_s, _) = _command(*call), _command(*call)
    return {"input": count, "photos_per_s": count / first_s, "peak_mb": peak_mb, "again_s": again_s}


def _command(*arguments: object) -> tuple[float, float]:
    """Its seconds, and its peak memory in MB."""
    command = [sys.executable, "-m", "callosity.cli", *map(str, arguments)]
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:  # noqa: S603
        while process.poll() is None:
            with suppress(OSError, IndexError, psutil.Error):  # it has just ended
                peak = peak_memory_mb(process.pid)
            time.sleep(max(0.002, (time.perf_counter() - start) / 200))
    if process.returncode > 1:
        raise UsageError(f"callosity {arguments[0]} failed on these photos")
    return time.perf_counter() - start, peak
