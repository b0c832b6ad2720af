"""Checks each backend against the CPU's answers, and times it beside the plain approach."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from callosity.benchmarks.cpu_time import drawn_large_empty
from callosity.benchmarks.load import closed_loop, streamed
from callosity.benchmarks.parity import parity, races
from callosity.benchmarks.plain import plain_backend
from callosity.benchmarks.process import server_process
from callosity.benchmarks.run import serve_options
from callosity.benchmarks.speed import Row
from callosity.benchmarks.streams import many_streams
from callosity.engine import Engine
from callosity.engine.answers import Answer
from callosity.engine.api import Identifying
from callosity.engine.backends.choice import OPTIONS
from callosity.engine.backends.machine import gpus
from callosity.engine.backends.tensor_imaging import TensorImaging
from callosity.engine.errors import BackendError, CallosityError, PhotoError
from callosity.engine.images.reading import Upload
from callosity.engine.request import Request
from callosity.engine.runtime.cores import usable_cores
from callosity.server import Client

BATCHES = (1, 4, 16, 64)
RACE_PHOTOS = {"cuda": 3000, "cpu": 60}  # a few seconds of each
_CORES_PER_WORKER = 3  # for its Python, its threads that decode, and its callers
_SPARE_BYTES = 300_000_000  # enough for one photo of 24 MP, and not for a dozen survey frames


def compare_backends(
    models: Path | None,
    device: str,
    photos: Sequence[Upload],
    passports: Sequence[Path],
    seconds: float,
) -> Iterator[Row]:
    """Rows of parity and of speed. A backend that fails gets a row that says so."""
    if device == "auto":
        device = "cuda" if gpus() else "cpu"
    options = [option for option in OPTIONS if option.kind == device.partition(":")[0]]
    if all(obstacles := [option.obstacle() for option in options]):
        raise BackendError(
            f"no backend can run on {device}: {(obstacles or ['no such device'])[-1]}"
        )
    checks = [
        *map(Request, photos[:2]),
        *_broken(photos[0]),  # early, so that they are in the races, behind the photo they were
        *map(Request, photos[2:]),
        *(Request(path, passport=True) for path in passports),
    ]
    on_cpu = Engine(models, backend="onnxruntime", device="cpu", quick_start=True)
    expected = list(on_cpu.identify_many(checks))
    large_empty = drawn_large_empty()
    for option in options:
        label: Row = {"backend": option.backend, "device": device}
        if obstacle := option.obstacle():
            yield label | {"load": "parity", "skipped": obstacle}
            continue
        try:
            start = time.perf_counter()
            engine = Engine(models, backend=option.backend, device=device)
            yield label | {"load": "start", "start_s": time.perf_counter() - start}
            yield from _checks(label, engine, checks, expected)
            yield from _speed(label | {"interface": "in process"}, engine, photos, seconds)
            empty = asdict(streamed(engine.identify_many, large_empty, seconds))
            yield label | {"interface": "in process", "load": "stream of 24 MP drawn sea"} | empty
            del engine
            arguments = serve_options(models, option.backend, device)
            with server_process(arguments) as server, Client(server.grpc) as client:
                yield from _speed(label | {"interface": "gRPC"}, client, photos, seconds)
            if (workers := usable_cores() // _CORES_PER_WORKER) > 1:
                with server_process([*arguments, "--workers", str(workers)]) as server:
                    timing = many_streams(server.grpc, photos, seconds, workers)
                load = f"many streams to {workers} workers"
                yield label | {"interface": "gRPC", "load": load} | asdict(timing)
        except CallosityError as error:
            yield label | {"load": "parity", "passed": False, "error": str(error)}
    plain = Engine(models, backend=plain_backend(device, usable_cores()))
    yield from _speed(
        {"backend": "plain", "device": device, "interface": "in process"}, plain, photos, seconds
    )


def _checks(
    label: Row, engine: Engine, requests: Sequence[Request], expected: Sequence[Answer]
) -> Iterator[Row]:
    """Against the CPU, then against itself: with other batch mates, and with other lanes."""
    backend, threshold = engine.chain.backend, engine.bundle.manifest.thresholds.head
    if isinstance(backend.imaging, TensorImaging):
        label = label | {"decoder": backend.imaging.decoder.name}
    in_stream = list(engine.identify_many(requests))
    yield label | {"load": "parity"} | parity(in_stream, expected, threshold)
    alone = [engine.answer([request])[0] for request in requests]
    yield label | {"load": "alone"} | parity(alone, in_stream, threshold)
    photos = RACE_PHOTOS[backend.device.partition(":")[0]]
    yield label | {"load": "races"} | races(engine, requests, photos)
    if backend.device.startswith("cuda"):
        yield label | {"load": "out of memory"} | _short_of_memory(engine, requests, in_stream)


def _short_of_memory(
    engine: Engine, requests: Sequence[Request], expected: Sequence[Answer]
) -> Row:
    """A full batch, while PyTorch may take only a little more of the GPU than it holds."""
    import torch

    device = torch.device(engine.chain.backend.device).index or 0
    copies = -(-engine.chain.backend.limits.photos // len(requests))
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved(device) + _SPARE_BYTES
    before = torch.cuda.memory_stats(device)["num_ooms"]
    total = torch.cuda.get_device_properties(device).total_memory
    torch.cuda.set_per_process_memory_fraction(min(1.0, allowed / total), device)
    try:
        answers = engine.answer([*requests] * copies)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device)
    if not (failures := torch.cuda.memory_stats(device)["num_ooms"] - before):
        return {"skipped": "these photos are too small to run out of memory"}
    threshold = engine.bundle.manifest.thresholds.head
    return {"times": failures} | parity(answers, [*expected] * copies, threshold)


def _broken(photo: Upload) -> list[Request]:
    middle = len(photo.data) // 2
    half = photo.data[:middle]
    return [
        Request(Upload("cut short", half)),
        Request(Upload("cut short, with an end marker", half + b"\xff\xd9")),
        Request(Upload("with a piece missing", half + photo.data[middle + middle // 4 :])),
    ]


def _speed(
    label: Row, target: Identifying, photos: Sequence[Upload], seconds: float
) -> Iterator[Row]:
    def call(batch: list[Upload]) -> object:
        return (
            target.identify(batch[0])
            if len(batch) == 1
            else [PhotoError.raised(a) for a in target.identify_many(batch)]
        )

    call(list(photos))  # warm up
    for batch in BATCHES:
        yield (
            label
            | {"load": f"batch {batch}"}
            | asdict(closed_loop(call, photos, seconds, batch=batch))
        )
    yield label | {"load": "stream"} | asdict(streamed(target.identify_many, photos, seconds))
