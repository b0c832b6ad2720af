"""Latency, throughput, memory and the time of each stage: in process, and through each way in."""

import base64
import http.client
import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import grpc

from callosity.benchmarks.load import Timing, closed_loop, fixed_rate, streamed
from callosity.benchmarks.process import ServerProcess, peak_memory_mb
from callosity.engine import Engine
from callosity.engine.errors import ServerError
from callosity.engine.images.reading import Upload
from callosity.proto.inference import inference_pb2
from callosity.server import Client, inference
from callosity.server.rpc.inference import SERVICE_NAME
from callosity.server.web.inference import JSON_LENGTH

type Row = dict[str, Any]
type Loads = dict[str, Callable[[], Timing]]
_TENSOR: Row = {"name": inference.INPUT, "datatype": inference.DATATYPE, "shape": [1, 1]}


class Post(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str]


@dataclass(frozen=True)
class Plan:
    photos: Sequence[Upload]
    seconds: float
    chain: str = "identify"
    callers: Sequence[int] = (8,)
    rates: Sequence[float] = ()
    """Photos a second, offered to a server."""
    passports: bool = False
    """The photos are crops, for a bundle that cannot find animals."""

    @property
    def options(self) -> dict[str, bool]:
        return {"passport": True} if self.passports else {}


def in_process(engine: Engine, plan: Plan) -> Iterator[Row]:
    return _rows("in process", _loads(engine, plan), engine.chain.stopwatch.seconds, os.getpid())


def over_grpc(
    client: Engine | Client, plan: Plan, server: ServerProcess | None = None
) -> Iterator[Row]:
    """Stages and memory are known only of a `server` that runs here."""
    one = partial(getattr(client, plan.chain), **plan.options)
    loads = _loads(client, plan) | _callers(lambda batch: one(batch[0]), plan)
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
    if server:
        yield from _model_infer(server, plan)


def over_http(server: ServerProcess, plan: Plan) -> Iterator[Row]:
    """Plain HTTP, the Open Inference Protocol's REST form, and Wildbook's call."""
    path = f"/v2/models/{_model(server, plan)}/infer"

    def binary_post(photo: Upload) -> Post:
        raw = inference.packed([photo.data])
        tensor = _TENSOR | {"parameters": {"binary_data_size": len(raw)}}
        text = json.dumps({"inputs": [tensor], "parameters": plan.options})
        return Post(path, text.encode() + raw, {JSON_LENGTH: str(len(text))})

    query = "?passport=true" if plan.passports else ""
    posts: dict[str, Callable[[Upload], Post]] = {
        "HTTP": lambda photo: Post(f"/v1/{plan.chain}{query}", photo.data, {}),
        "Open Inference, REST": binary_post,
    }
    if plan.chain == "identify":
        call = "/extract/" if plan.passports else "/pipeline/"
        posts["Wildbook"] = lambda photo: Post(call, wildbook_body(photo), {})
    for name, prepare in posts.items():
        with _posting(server.http) as post:
            yield from _interface(name, prepare, post, server, plan)


def wildbook_body(photo: Upload) -> bytes:
    return b'{"image_uri": "data:image/jpeg;base64,%b"}' % base64.b64encode(photo.data)


def _model(server: ServerProcess, plan: Plan) -> str:
    with Client(server.grpc) as client:
        return client.info(plan.chain).name


def _model_infer(server: ServerProcess, plan: Plan) -> Iterator[Row]:
    model = _model(server, plan)

    def message(photo: Upload) -> bytes:
        raw = [inference.packed([photo.data])]
        request = inference_pb2.ModelInferRequest(
            model_name=model, inputs=[_TENSOR], raw_input_contents=raw
        )
        for name, value in plan.options.items():
            request.parameters[name].bool_param = value
        return request.SerializeToString()

    with grpc.insecure_channel(server.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
        infer: Any = channel.unary_unary(f"/{SERVICE_NAME}/ModelInfer")
        yield from _interface("Open Inference, gRPC", message, infer, server, plan)


def _interface[Call](
    name: str,
    prepare: Callable[[Upload], Call],
    send: Callable[[Call], object],
    server: ServerProcess,
    plan: Plan,
) -> Iterator[Row]:
    """Calls are prepared beforehand, to spare the cores that this shares with the server."""
    calls = {photo.name: prepare(photo) for photo in plan.photos}

    def call(batch: list[Upload]) -> None:
        send(calls[batch[0].name])

    loads: Loads = {"lone photo": partial(closed_loop, call, plan.photos, plan.seconds)}
    return _rows(name, loads | _callers(call, plan), server.stage_seconds, server.process.pid)


@contextmanager
def _posting(address: str) -> Iterator[Callable[[Post], None]]:
    """Each thread keeps one connection open."""
    connections: dict[int, http.client.HTTPConnection] = defaultdict(
        partial(http.client.HTTPConnection, address)
    )

    def post(call: Post) -> None:
        connection = connections[threading.get_ident()]
        connection.request("POST", *call)
        reply = connection.getresponse()
        if (content := reply.read()) and reply.status != http.HTTPStatus.OK:
            raise ServerError(f"{call.path} gave {reply.status}: {content.decode()}")

    try:
        yield post
    finally:
        for connection in connections.values():
            connection.close()


def _loads(target: Engine | Client, plan: Plan) -> Loads:
    one, many = (
        partial(getattr(target, verb), **plan.options)
        for verb in (plan.chain, f"{plan.chain}_many")
    )
    for photo in plan.photos[:8]:  # warm up
        one(photo)
    return {
        "lone photo": partial(closed_loop, lambda batch: one(batch[0]), plan.photos, plan.seconds),
        "stream": partial(streamed, many, plan.photos, plan.seconds),
    }


def _callers(call: Callable[[list[Upload]], object], plan: Plan) -> Loads:
    return {
        f"{n} callers": partial(closed_loop, call, plan.photos, plan.seconds, n)
        for n in plan.callers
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
