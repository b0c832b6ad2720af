"""Callers that would exhaust a server's memory or its places, each against a fresh server."""

import http.client
import io
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import grpc
from PIL import Image

from callosity.benchmarks.process import ServerProcess, peak_memory_mb, server_process
from callosity.benchmarks.speed import Row, wildbook_body
from callosity.engine.errors import CallosityError
from callosity.engine.images.reading import Upload
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.server import Client

LARGE_BYTES = 100_000_000
HUGE_SIDE_PX = 12_000
_PERSON_PAUSE_S = 0.25


def faults(arguments: Sequence[str], photo: Upload) -> Iterator[Row]:
    """A person sends `photo` all the while. The callers share this machine with the server."""
    large = Upload("large.jpg", photo.data.ljust(LARGE_BYTES, b"\0"))
    loads: dict[str, Callable[[ServerProcess], list[str]]] = {
        "20 streams of two 100 MB photos": partial(_streams, large),
        "8 PNGs of 144 MP": _huge_pngs,
        "12 HTTP bodies of 100 MB": partial(_posts, "/v1/identify", large.data),
        "12 Wildbook bodies of 133 MB": partial(_posts, "/pipeline/", wildbook_body(large)),
        "64 stalled uploads and 32 idle streams": _idlers,
    }
    for name, load in loads.items():
        with (
            server_process(arguments) as server,
            Client(server.grpc) as person,
            ThreadPoolExecutor(1) as pool,
        ):
            start, running = time.perf_counter(), pool.submit(load, server)
            outcomes, slowest_s = [], 0.0
            while not running.done():
                sent = time.perf_counter()
                outcomes.append(_outcome(partial(person.identify, photo)))
                slowest_s = max(slowest_s, time.perf_counter() - sent)
                time.sleep(_PERSON_PAUSE_S)
            yield {
                "load": name,
                "outcomes": dict(Counter(running.result())),
                "seconds": time.perf_counter() - start,
                "person": dict(Counter(outcomes)),
                "person_slowest_ms": slowest_s * 1000,
                "peak_mb": peak_memory_mb(server.process.pid),
            }


@contextmanager
def stalled_upload(address: str, declared: int, sent: int) -> Iterator[socket.socket]:
    """An HTTP call that promises a body of one length, and stops after another."""
    host, _, port = address.rpartition(":")
    with socket.create_connection((host, int(port))) as connection:
        head = f"POST /v1/identify HTTP/1.1\r\nHost: {host}\r\nContent-Length: {declared}\r\n\r\n"
        connection.sendall(head.encode() + bytes(sent))
        yield connection


@contextmanager
def idle_streams(address: str, count: int) -> Iterator[None]:
    ended = threading.Event()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        method: Any = channel.stream_stream("/callosity.v1.Identifier/IdentifyStream")
        calls = [method(iter(ended.wait, True)) for _ in range(count)]
        try:
            yield
        finally:
            ended.set()
            for call in calls:
                call.cancel()


def _streams(photo: Upload, server: ServerProcess) -> list[str]:
    message = pb.Photo(data=photo.data).SerializeToString()

    def stream(_: int) -> list[str]:
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(server.grpc, options) as channel:
            method: Any = channel.stream_stream("/callosity.v1.Identifier/IdentifyStream")
            replies = map(pb.Answer.FromString, method(iter([message] * 2)))
            return [reply.error.code or "answered" for reply in replies]

    with ThreadPoolExecutor(20) as pool:
        return [outcome for own in pool.map(stream, range(20)) for outcome in own]


def _huge_pngs(server: ServerProcess) -> list[str]:
    file = io.BytesIO()
    Image.new("RGB", (HUGE_SIDE_PX, HUGE_SIDE_PX), "navy").save(file, "PNG", compress_level=1)
    with Client(server.grpc) as client, ThreadPoolExecutor(8) as pool:
        return list(pool.map(_outcome, [partial(client.identify, file.getvalue())] * 8))


def _posts(path: str, body: bytes, server: ServerProcess) -> list[str]:
    def post(_: int) -> str:
        with closing(http.client.HTTPConnection(server.http)) as connection:
            connection.request("POST", path, body)
            status = connection.getresponse().status
        return "answered" if status == http.HTTPStatus.OK else str(status)

    with ThreadPoolExecutor(12) as pool:
        return list(pool.map(post, range(12)))


def _idlers(server: ServerProcess) -> list[str]:
    with ExitStack() as stack:
        stack.enter_context(idle_streams(server.grpc, 32))
        for _ in range(64):
            stack.enter_context(stalled_upload(server.http, LARGE_BYTES, 1))
        time.sleep(2)
    return []


def _outcome(call: Callable[[], object]) -> str:
    try:
        call()
    except CallosityError as error:
        return error.status.cause
    return "answered"
