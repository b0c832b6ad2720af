"""Checks each backend against the CPU's answers, and times it beside the plain approach."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from callosity.benchmarks.load import closed_loop, streamed
from callosity.benchmarks.plain import plain_backend
from callosity.benchmarks.process import server_process
from callosity.benchmarks.run import serve_options
from callosity.benchmarks.speed import Row
from callosity.engine import Engine
from callosity.engine.answers import Answer, Identification
from callosity.engine.api import Identifying
from callosity.engine.backends.choice import OPTIONS, gpu_names
from callosity.engine.errors import BackendError, CallosityError, PhotoError
from callosity.engine.geometry import keypoint_error
from callosity.engine.images.reading import Upload
from callosity.engine.request import Request
from callosity.engine.runtime.cores import usable_cores
from callosity.server import Client

BATCHES = (1, 4, 16, 64)
MAX_KEYPOINT_SHIFT = 0.05  # of d
MIN_SAME_TOP_1 = 0.99


def compare_backends(
    models: Path | None,
    device: str,
    photos: Sequence[Upload],
    passports: Sequence[Path],
    seconds: float,
) -> Iterator[Row]:
    """Rows of parity and of speed. A backend that fails gets a row that says so."""
    if device == "auto":
        device = "cuda" if gpu_names() else "cpu"
    options = [option for option in OPTIONS if option.kind == device.partition(":")[0]]
    if all(obstacles := [option.obstacle() for option in options]):
        raise BackendError(
            f"no backend can run on {device}: {(obstacles or ['no such device'])[-1]}"
        )
    checks = [
        *map(Request, photos),
        *_broken(photos[0]),
        *(Request(path, passport=True) for path in passports),
    ]
    expected = list(Engine(models, backend="onnxruntime", device="cpu").identify_many(checks))
    for option in options:
        label: Row = {"backend": option.backend, "device": device}
        if obstacle := option.obstacle():
            yield label | {"load": "parity", "skipped": obstacle}
            continue
        try:
            start = time.perf_counter()
            engine = Engine(models, backend=option.backend, device=device)
            label_start = {"load": "parity", "start_s": time.perf_counter() - start}
            yield label | label_start | parity(list(engine.identify_many(checks)), expected)
            yield from _speed(label | {"interface": "in process"}, engine, photos, seconds)
            del engine
            arguments = serve_options(models, option.backend, device)
            with server_process(arguments) as server, Client(server.grpc) as client:
                yield from _speed(label | {"interface": "gRPC"}, client, photos, seconds)
        except CallosityError as error:
            yield label | {"load": "parity", "passed": False, "error": str(error)}
    plain = Engine(models, backend=plain_backend(device, usable_cores()))
    yield from _speed(
        {"backend": "plain", "device": device, "interface": "in process"}, plain, photos, seconds
    )


def parity(answers: Sequence[Answer], expected: Sequence[Answer]) -> Row:
    """How closely a backend's answers follow the reference's."""
    pairs = list(zip(answers, expected, strict=True))
    differing = [ours.photo for ours, theirs in pairs if _outline(ours) != _outline(theirs)]
    animals = [
        both
        for ours, theirs in pairs
        if isinstance(ours, Identification)
        and isinstance(theirs, Identification)
        and ours.photo not in differing
        for both in zip(
            *(sorted(a.animals, key=lambda animal: animal.box) for a in (ours, theirs)), strict=True
        )
    ]
    same = [
        [m.individual for m in a.matches[:1]] == [m.individual for m in b.matches[:1]]
        for a, b in animals
    ]
    shift = max((keypoint_error(a.pose, b.pose) for a, b in animals), default=0)
    same_top_1 = float(np.mean(same)) if same else 0
    return {
        "passed": not differing and shift <= MAX_KEYPOINT_SHIFT and same_top_1 >= MIN_SAME_TOP_1,
        "animals": len(animals),
        "same_top_1": same_top_1,
        "keypoint_shift_d": shift,
        "differing": differing,
    }


def _outline(answer: Answer) -> object:
    return answer.code if isinstance(answer, PhotoError) else len(answer.animals)


def _broken(photo: Upload) -> list[Request]:
    half = photo.data[: len(photo.data) // 2]
    return [
        Request(Upload("cut short", half)),
        Request(Upload("cut short, with an end marker", half + b"\xff\xd9")),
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
