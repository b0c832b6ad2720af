"""Photos on their way in: large, slow and stalled ones, over real connections on loopback."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callosity.benchmarks.faults import idle_streams, stalled_upload
from callosity.engine.errors import ServerError
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.proto.v1 import callosity_pb2_grpc as stubs
from callosity.server import Client, client
from callosity.server.queue import room
from callosity.server.rpc.frames import Frames
from callosity.server.rpc.frames import encoded as frame
from callosity.server.server import serving
from callosity.server.settings import Settings
from support import photo, sea
from support.http import data_uri, post
from support.server import choked_link, held_server, metric, until

MB = 10**6
PING, GOAWAY = 6, 7


def padded(size):
    return sea()._replace(data=sea().data.ljust(size, b"\0"))


def small_server(engine, **settings):
    return serving([engine], Settings(port=0, http_port=0, metrics_port=0, **settings))


@given(st.lists(st.binary(max_size=40), max_size=6), st.integers(1, 70))
def test_frames_come_out_whole_however_the_bytes_are_cut(payloads, step):
    data = b"".join(frame(0, payload, 3) for payload in payloads)
    frames = Frames()
    found = [f for i in range(0, len(data), step) for f in frames.feed(data[i : i + step])]
    assert [(f.stream, bytes(f.data)) for f in found] == [(3, payload) for payload in payloads]


def test_idle_and_stalled_callers_hold_no_place(engine):
    with small_server(engine, max_photos=2, max_megabytes=2) as addresses, ExitStack() as stack:
        stack.enter_context(idle_streams(addresses.grpc, 40))
        for _ in range(64):
            stack.enter_context(stalled_upload(addresses.http, 100 * MB, 1))
        calls = []
        for _ in range(4):
            link = stack.enter_context(choked_link(addresses.grpc, 5000))
            channel = stack.enter_context(grpc.insecure_channel(link))
            calls.append(
                stubs.IdentifierStub(channel).Identify.future(pb.Photo(data=bytes(3 * MB)))
            )
        until(lambda: metric(addresses, "callosity_arriving_bytes") >= 64)
        # Nothing shows when those four have begun, and a full server refuses a call that is new.
        time.sleep(0.5)
        with Client(addresses.grpc) as healthy:
            assert healthy.identify(photo()).animals
            assert next(healthy.identify_many([photo()])).animals
        assert post(addresses.http, "/v1/identify", photo().data)[0] == 200
        assert not any(call.done() for call in calls)


def test_bytes_on_their_way_are_counted_and_every_photo_gets_its_turn():
    limit, size, callers = 16 * MB, 12 * MB, 5
    with held_server(max_megabytes=limit // MB) as server, ThreadPoolExecutor(callers) as pool:
        with Client(server.addresses.grpc) as streaming:
            streams = [
                pool.submit(list, streaming.identify_many([padded(size)])) for _ in range(callers)
            ]
            until(lambda: server.metric("callosity_queue_depth"))
            readings = [
                server.metric(("callosity_arriving_bytes", "callosity_held_bytes"))
                for _ in range(50)
            ]
            # Each caller may have been asked for one more window of 1 MiB before it was paused.
            assert max(readings) < limit + size + callers * 2**20
            server.gate.set()
            assert [stream.result()[0].animals for stream in streams] == [()] * callers
        until(lambda: server.metric(("callosity_arriving_bytes", "callosity_held_bytes")) == 0)


def test_http_photos_larger_than_the_room_are_answered_in_turn(engine):
    large = padded(3 * MB)
    with small_server(engine, max_megabytes=1) as addresses, ThreadPoolExecutor(1) as pool:
        assert post(addresses.http, "/pipeline/", {"image_uri": data_uri(large)})[0] == 200
        with stalled_upload(addresses.http, 4 * MB, 2 * MB) as first:
            until(lambda: metric(addresses, "callosity_arriving_bytes") == 2 * MB)
            second = pool.submit(post, addresses.http, "/v1/identify", large.data)
            until(lambda: metric(addresses, "callosity_arriving_bytes") > 2 * MB + room.STEP_BYTES)
            first.sendall(bytes(2 * MB))
            assert first.recv(12) == b"HTTP/1.1 422"
        assert second.result()[0] == 200


@pytest.mark.parametrize("port", ["http", "grpc"])
def test_a_stalled_upload_gives_up_its_room_to_one_that_needs_it(engine, monkeypatch, port):
    monkeypatch.setattr(room, "STEP_S", 1)
    with small_server(engine, max_megabytes=2) as addresses, ExitStack() as stack:
        if port == "http":
            stack.enter_context(stalled_upload(addresses.http, 100 * MB, 5 * MB))
        else:
            link = stack.enter_context(choked_link(addresses.grpc, 5 * MB))
            channel = stack.enter_context(grpc.insecure_channel(link))
            call = stubs.IdentifierStub(channel).Identify.future(pb.Photo(data=bytes(9 * MB)))
            stack.callback(call.cancel)
        until(lambda: metric(addresses, "callosity_arriving_bytes") > 4 * MB)
        with Client(addresses.grpc) as healthy:
            assert healthy.identify(padded(3 * MB)).animals == ()
        assert metric(addresses, "callosity_arriving_bytes") == 0


def test_a_caller_may_ping_as_often_as_it_likes(address):
    host, port = address.split(":")
    with socket.create_connection((host, int(port)), 30) as connection:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, b""))
        frames = Frames()
        for number in range(10):
            connection.sendall(frame(PING, number.to_bytes(8)))
            received = []
            while frame(PING, number.to_bytes(8), flags=1) not in [
                bytes(f.whole) for f in received
            ]:
                data = connection.recv(4096)
                received = list(frames.feed(data))
                assert data
                assert GOAWAY not in [f.kind for f in received]


def test_a_dead_link_ends_a_stream_with_an_error(address, monkeypatch):
    sooner = [(name, 200 if name.endswith("_ms") else value) for name, value in client._OPTIONS]
    monkeypatch.setattr(client, "_OPTIONS", sooner)
    with choked_link(address, 5000) as link, Client(link) as cut_off:
        with pytest.raises(ServerError, match="no server answers"):
            list(cut_off.identify_many([photo()]))
