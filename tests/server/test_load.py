"""The server under load and faults. A gate holds its one lane, so timing does not matter."""

import signal
import threading
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import replace
from queue import SimpleQueue

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from callosity.benchmarks.process import server_process
from callosity.engine import Engine, Upload
from callosity.engine.backends import onnx_cpu
from callosity.engine.errors import BusyError, ServerError
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.proto.v1 import callosity_pb2_grpc as stubs
from callosity.server import Client
from callosity.server.server import serving
from callosity.server.settings import Settings
from support import photo, sea

BULK = [("callosity-priority", "bulk")]


class Gated:
    def __init__(self):
        backend = onnx_cpu.backend("cpu")
        self.engine = Engine(
            backend=replace(backend, limits=replace(backend.limits, lanes=1, photos=4))
        )
        self.gate, self.batches, observe = threading.Event(), [], self.engine.identifier.run

        def gated(requests):
            self.batches.append([request.name for request in requests])
            assert self.gate.wait(60)
            if "poison" in self.batches[-1]:
                raise RuntimeError("a fault of ours")
            return observe(requests)

        self.engine.identifier.run = gated

    def send(self, name, metadata=(), data=None, **options):
        return self.stub.Identify.future(
            pb.Photo(name=name, data=data or sea().data), metadata=metadata, **options
        )

    def metric(self, name):
        with urllib.request.urlopen(f"http://{self.addresses.metrics}/metrics") as reply:
            return sum(
                float(line.split()[-1])
                for line in reply.read().decode().splitlines()
                if line.startswith(name)
            )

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
    with serving([server.engine], Settings(port=0, metrics_port=0, **settings)) as server.addresses:
        with grpc.insecure_channel(server.addresses.grpc) as channel:
            server.stub = stubs.IdentifierStub(channel)
            server.first = server.send("first")
            until(lambda: server.batches)
            try:
                yield server
            finally:
                server.gate.set()


def test_photos_of_separate_calls_share_a_batch():
    with held_server() as server:
        calls = [server.send(str(i)) for i in range(6)]
        server.until_queued(6)
        server.gate.set()
        assert [call.result().photo for call in calls] == list("012345")
        assert list(map(len, server.batches)) == [1, 4, 2]


def test_a_full_server_refuses_at_once_and_keeps_room_for_people():
    with held_server(max_photos=4) as server, Client(server.addresses.grpc) as client:
        accepted = [server.send("bulk", BULK) for _ in range(2)]
        server.until_queued(2)
        assert server.send("bulk", BULK).code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        accepted.append(server.send("person"))
        server.until_queued(3)
        with pytest.raises(BusyError):
            client.identify(photo())
        server.gate.set()
        assert {call.code() for call in accepted} == {grpc.StatusCode.OK}
        assert client.identify(photo()).animals


def test_bytes_are_bounded_too_yet_a_large_photo_gets_its_turn():
    large = sea().data + bytes(2_000_000)
    with held_server(max_megabytes=1) as server:
        assert server.send("large", data=large).code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        server.gate.set()
        server.first.result()
        assert server.send("large", data=large).code() is grpc.StatusCode.OK


def test_a_stream_is_slowed_down_and_not_refused(engine):
    with (
        serving([engine], Settings(port=0, max_photos=2, max_megabytes=1)) as addresses,
        Client(addresses.grpc) as client,
    ):
        assert [answer.animals for answer in client.identify_many([sea()] * 20)] == [()] * 20


def test_cancelled_and_expired_calls_cost_no_inference_and_free_their_room():
    with held_server() as server:
        cancelled = server.send("cancelled")
        stream = server.stub.IdentifyStream(
            pb.Photo(name="streamed", data=sea().data) for _ in range(3)
        )
        server.until_queued(4)
        assert server.send("expired", timeout=0.3).code() is grpc.StatusCode.DEADLINE_EXCEEDED
        cancelled.cancel()
        stream.cancel()
        server.until_queued(0)
        server.gate.set()
        server.send("last").result()
        assert server.batches == [["first"], ["last"]]
        until(lambda: server.metric("callosity_held_bytes") == 0)


def test_a_cancelled_enrolment_adds_nothing(curated):
    seen, observe = threading.Semaphore(0), curated.identifier.run
    curated.identifier.run = lambda requests: (observe(requests), seen.release())[0]
    request = pb.EnrolRequest(individual="calf", photo=pb.Photo(data=photo(3).data))
    with serving([curated]) as addresses, grpc.insecure_channel(addresses.grpc) as channel:
        for _ in range(10):
            photos = SimpleQueue()
            call = stubs.CatalogStub(channel).Enrol.future(iter(photos.get, None))
            photos.put(request)
            assert seen.acquire(timeout=30)
            time.sleep(0.05)  # so that the server has nothing left to do but read
            call.cancel()
            photos.put(None)
    assert len(curated.catalog.history()) == 1


def test_people_go_first_and_bulk_work_still_gets_turns():
    with held_server(max_photos=64) as server:
        calls = [server.send("bulk", BULK) for _ in range(8)]
        server.until_queued(8)
        calls += [server.send("person") for _ in range(16)]
        server.until_queued(24)
        server.gate.set()
        assert {call.code() for call in calls} == {grpc.StatusCode.OK}
        assert [batch[0] for batch in server.batches[1:]] == ["person"] * 3 + [
            "bulk",
            "person",
            "bulk",
        ]


def test_a_failure_inside_a_batch_does_not_wedge_the_server():
    with held_server() as server, Client(server.addresses.grpc) as client:
        server.gate.set()
        assert server.send("poison").code() is grpc.StatusCode.INTERNAL
        with pytest.raises(ServerError, match="its log has the cause"):
            list(client.identify_many([Upload("poison", b"?")]))
        assert client.identify(photo()).animals
        assert server.metric("callosity_held_bytes") == 0


def test_sigterm_turns_health_off_finishes_accepted_work_and_exits_0():
    with (
        server_process(["--device", "cpu"]) as server,
        grpc.insecure_channel(server.grpc) as channel,
    ):
        health = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        photos, message = SimpleQueue(), pb.Photo(data=photo().data)
        answers = stubs.IdentifierStub(channel).IdentifyStream(iter(photos.get, None))
        photos.put(message)
        first = next(answers)
        assert next(health).status == health_pb2.HealthCheckResponse.SERVING
        server.process.send_signal(signal.SIGTERM)
        assert next(health).status == health_pb2.HealthCheckResponse.NOT_SERVING
        for item in (message, message, None):
            photos.put(item)
        assert list(answers) == [first, first]
        assert server.process.wait(30) == 0
