"""Latency, throughput, memory and the time of each stage: in process, over gRPC and over HTTP."""

import base64
import http.client
import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeAlias

from callosity.benchmarks.load import Timing, closed_loop, fixed_rate, streamed
from callosity.benchmarks.process import ServerProcess, peak_memory_mb
from callosity.engine import Engine
from callosity.engine.errors import ServerError
from callosity.engine.images.reading import Upload
from callosity.server import Client

Row: TypeAlias = dict[str, Any]
Loads: TypeAlias = dict[str, Callable[[], Timing]]


@dataclass(frozen=True)
class Plan:
    photos: Sequence[Upload]
    seconds: float
    chain: str = "identify"
    callers: Sequence[int] = (8,)
    rates: Sequence[float] = ()
    """Photos a second, offered to a server."""


def in_process(engine: Engine, plan: Plan) -> Iterator[Row]:
    return _rows("in process", _loads(engine, plan), engine.chain.stopwatch.seconds, os.getpid())


def over_grpc(
    client: Engine | Client, plan: Plan, server: ServerProcess | None = None
) -> Iterator[Row]:
    """Stages and memory are known only of a `server` that runs here."""
    one = getattr(client, plan.chain)
    loads = _loads(client, plan) | _callers(lambda batch: one(batch[0]), plan.photos, plan)
    stages, pid = (server.stage_seconds, server.process.pid) if server else (dict, None)
    yield from _rows("gRPC", loads, stages, pid)
    for rate in plan.rates:
        timing, refused = fixed_rate(one, plan.photos, plan.seconds, rate)
        yield {
            "interface": "gRPC",
            "load": f"{rate:g} a second",
            **asdict(timing),
            "refused": refused,
        }


def over_http(server: ServerProcess, plan: Plan) -> Iterator[Row]:
    bodies = [
        Upload(
            name,
            json.dumps(
                {"image_uri": f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"}
            ).encode(),
        )
        for name, data in plan.photos
    ]
    connections: dict[int, http.client.HTTPConnection] = {}

    def post(batch: list[Upload]) -> None:
        connection = connections.setdefault(
            threading.get_ident(), http.client.HTTPConnection(server.http)
        )
        connection.request("POST", "/pipeline/", batch[0].data)
        reply = connection.getresponse()
        if (content := reply.read()) and reply.status != http.HTTPStatus.OK:
            raise ServerError(f"{batch[0].name} got {reply.status}: {content.decode()}")

    loads: Loads = {"lone photo": partial(closed_loop, post, bodies, plan.seconds)}
    loads |= _callers(post, bodies, plan)
    yield from _rows("HTTP", loads, server.stage_seconds, server.process.pid)
    for connection in connections.values():
        connection.close()


def _loads(target: Engine | Client, plan: Plan) -> Loads:
    one, many = getattr(target, plan.chain), getattr(target, f"{plan.chain}_many")
    for photo in plan.photos[:8]:  # warm up
        one(photo)
    return {
        "lone photo": partial(closed_loop, lambda batch: one(batch[0]), plan.photos, plan.seconds),
        "stream": partial(streamed, many, plan.photos, plan.seconds),
    }


def _callers(call: Callable[[list[Upload]], object], photos: Sequence[Upload], plan: Plan) -> Loads:
    return {
        f"{n} callers": partial(closed_loop, call, photos, plan.seconds, n) for n in plan.callers
    }


def _rows(
    interface: str, loads: Loads, stage_seconds: Callable[[], dict[str, float]], pid: int | None
) -> Iterator[Row]:
    for load, run in loads.items():
        before, timing = stage_seconds(), run()
        stages = {
            name: (total - before.get(name, 0)) * 1000 / timing.photos
            for name, total in stage_seconds().items()
        }
        peak = peak_memory_mb(pid) if pid else None
        yield {
            "interface": interface,
            "load": load,
            **asdict(timing),
            "peak_mb": peak,
            "stage_ms": stages,
        }
