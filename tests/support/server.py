"""Servers that a test can hold still, and links to them that it can choke."""

import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

import grpc

from callosity.engine import Engine
from callosity.engine.backends import onnx_cpu
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.proto.v1 import callosity_pb2_grpc as stubs
from callosity.server.server import serving
from callosity.server.settings import Settings
from support import sea
from support.http import get


class Gated:
    def __init__(self):
        backend = onnx_cpu.backend("cpu")
        self.engine = Engine(
            backend=replace(backend, limits=replace(backend.limits, lanes=1, photos=4))
        )
        self.gate, self.batches, run = threading.Event(), [], self.engine.identifier.run

        def gated(requests):
            self.batches.append([request.name for request in requests])
            assert self.gate.wait(60)
            if "poison" in self.batches[-1]:
                raise RuntimeError("a fault of ours")
            return run(requests)

        self.engine.identifier.run = gated

    def send(self, name, metadata=(), data=None, **options):
        return self.stub.Identify.future(
            pb.Photo(name=name, data=data or sea().data), metadata=metadata, **options
        )

    def metric(self, name):
        return metric(self.addresses, name)

    def until_queued(self, count):
        until(lambda: self.metric("callosity_queue_depth") == count)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def held_server(**settings):
    """A server whose lane is stuck on a photo called "first" until the gate is set."""
    server = Gated()
    with serving(
        [server.engine], Settings(port=0, http_port=0, metrics_port=0, **settings)
    ) as server.addresses:
        with grpc.insecure_channel(server.addresses.grpc) as channel:
            server.stub = stubs.IdentifierStub(channel)
            server.first = server.send("first")
            until(lambda: server.batches)
            try:
                yield server
            finally:
                server.gate.set()


def metric(addresses, name):
    """The sum over all of its labels."""
    lines = get(addresses.metrics, "/metrics")[1].decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


@contextmanager
def choked_link(address, passing):
    """The address of a link to `address` that goes dead, and stays open, after so many bytes."""
    host, port = address.split(":")
    ended = threading.Event()

    def pump(source, target, left):
        with suppress(OSError):
            while left and (data := source.recv(min(left, 65536))):
                target.sendall(data)
                left -= len(data)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((host, int(port))) as server:
                threading.Thread(target=pump, args=[server, self.request, 10**9]).start()
                pump(self.request, server, passing)
                ended.wait()
                with suppress(OSError):
                    server.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as link:
        threading.Thread(target=link.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{link.server_address[1]}"
        finally:
            ended.set()
            link.shutdown()
