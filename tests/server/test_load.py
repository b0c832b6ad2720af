"""The server under load and faults. A gate holds its one lane, so timing does not matter."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from PIL import Image

from callosity.benchmarks.process import server_process
from callosity.benchmarks.streams import many_streams
from callosity.engine import Engine, Upload
from callosity.engine.backends import onnx_cpu
from callosity.engine.errors import BusyError, ServerError
from callosity.engine.images.reading import PhotoFile
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.proto.v1 import callosity_pb2_grpc as stubs
from callosity.server import Client
from callosity.server.queue import decoding
from callosity.server.rpc.calls import Rpc
from callosity.server.server import serving
from callosity.server.settings import Settings
from support import encoded, photo, sea
from support.http import post
from support.server import held_server, metric, until

BULK = [("callosity-priority", "bulk")]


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


def test_a_flood_is_refused_without_the_library_and_leaves_its_connection_whole(monkeypatch):
    reached_library, start = [], Rpc.__init__
    monkeypatch.setattr(Rpc, "__init__", lambda *given: reached_library.append(start(*given)))
    with held_server(max_photos=1) as server:
        reached_library.clear()
        calls = [server.send("flood", [("x-request-id", f"job-{i}")]) for i in range(200)]
        for number, call in enumerate(calls):
            assert call.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
            assert dict(call.trailing_metadata()) == {
                "callosity-cause": "busy",
                "x-request-id": f"job-{number}",
            }
        assert reached_library == []
        assert server.metric('callosity_errors_total{cause="busy"}') == 200
        assert server.stub.ListBundles(pb.ListBundlesRequest(), 30).bundles
        server.gate.set()
        server.first.result()
        assert server.send("after", data=photo().data, timeout=30).result().animals


def test_bytes_are_bounded_too_yet_a_large_photo_gets_its_turn():
    large = sea().data + bytes(2_000_000)
    with held_server(max_megabytes=1) as server:
        accepted = server.send("large", data=large)
        server.until_queued(1)
        assert server.send("small").code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        assert post(server.addresses.http, "/v1/identify", sea().data)[0] == 429
        server.gate.set()
        assert accepted.code() is grpc.StatusCode.OK
        assert server.send("small").code() is grpc.StatusCode.OK


def test_large_photos_take_turns_and_hold_up_no_others(monkeypatch):
    large = Upload("large", encoded(Image.new("RGB", (2000, 2000)), "PNG"))
    size = PhotoFile.open(large).decoding_bytes
    monkeypatch.setattr(decoding, "LANE_BYTES", size * 3 // 4)
    monkeypatch.setattr(decoding, "LEAST_BYTES", 0)
    backend, gate, started = onnx_cpu.backend("cpu"), threading.Event(), []
    engine = Engine(backend=replace(backend, limits=replace(backend.limits, lanes=2)))
    run = engine.identifier.run

    def gated(requests):
        if requests[0].name == "large":
            started.append(requests)
            assert gate.wait(60)
        return run(requests)

    engine.identifier.run = gated
    with serving([engine], Settings(port=0, metrics_port=0)) as addresses:
        with Client(addresses.grpc) as client, ThreadPoolExecutor(3) as pool:
            calls = [pool.submit(client.identify, large) for _ in range(3)]
            until(
                lambda: started and metric(addresses, "callosity_held_bytes") == 3 * len(large.data)
            )
            assert client.identify(photo()).animals
            assert (len(started), metric(addresses, "callosity_decoding_bytes")) == (1, size)
            gate.set()
            assert [call.result().animals for call in calls] == [()] * 3


def test_a_stream_is_slowed_down_and_not_refused(engine):
    with (
        serving([engine], Settings(port=0, max_photos=2, max_megabytes=1)) as addresses,
        Client(addresses.grpc) as client,
    ):
        assert [answer.animals for answer in client.identify_many([sea()] * 20)] == [()] * 20


def test_the_benchmark_of_many_streams_counts_what_the_server_answered(engine):
    with serving([engine], Settings(port=0, metrics_port=0)) as addresses:
        timing = many_streams(addresses.grpc, [sea()], 0.2, processes=2)
        answered = metric(addresses, "callosity_batch_size_sum")
    assert 6 <= timing.photos <= answered - 6  # each of the six streams warms up first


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
    has_run, run = threading.Semaphore(0), curated.identifier.run
    curated.identifier.run = lambda requests: (run(requests), has_run.release())[0]
    request = pb.EnrolRequest(individual="calf", photo=pb.Photo(data=photo(3).data))
    with serving([curated]) as addresses, grpc.insecure_channel(addresses.grpc) as channel:
        for _ in range(10):
            photos = SimpleQueue()
            call = stubs.CatalogStub(channel).Enrol.future(iter(photos.get, None))
            photos.put(request)
            assert has_run.acquire(timeout=30)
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
