"""The gRPC API, through a real server on loopback."""

import json
import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf import descriptor_pb2
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from callosity.engine import Engine, PhotoError, Request, Upload
from callosity.engine.answers import as_json
from callosity.engine.errors import ServerError, UsageError
from callosity.proto.inference import inference_pb2
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.proto.v1 import callosity_pb2_grpc as stubs
from callosity.server import Client
from callosity.server.server import serving
from callosity.server.settings import Settings
from support import ROOT, altered_bundle, cut_short, pair, photo, saved, sea
from support.http import get, post


@pytest.fixture
def channel(address):
    with grpc.insecure_channel(address) as opened:
        yield opened


def test_it_listens_on_loopback(address):
    assert address.startswith("127.0.0.1:")


def test_the_other_verbs_are_the_engines(client, engine):
    assert client.embed(pair()) == engine.embed(pair())
    assert client.identify_together([photo(), photo(0, 1)], top=2) == engine.identify_together(
        [photo(), photo(0, 1)], top=2
    )
    assert client.info() == engine.info()
    assert client.catalog.individuals() == engine.catalog.individuals()


def test_a_stream_has_an_answer_or_an_error_for_each_photo_in_order(client, engine, tmp_path):
    gone = tmp_path / "gone.jpg"
    photos = [gone, photo(), cut_short(), b"", gone, pair(), Request(sea(), top=0), sea(), gone] * 5
    assert list(map(as_json, client.identify_many(photos))) == list(
        map(as_json, engine.identify_many(photos))
    )
    assert list(client.identify_many([])) == []


def test_an_error_in_the_callers_own_iterator_reaches_the_caller(client):
    def photos():
        yield photo()
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        list(client.identify_many(photos()))


def test_an_undecodable_photo_gets_invalid_argument_and_its_batch_mates_their_answers(
    channel, client
):
    identify, photos = stubs.IdentifierStub(channel).Identify, [photo(), cut_short(), photo(1)] * 4
    calls = [identify.future(pb.Photo(name=name, data=data)) for name, data in photos]
    for upload, call in zip(photos, calls, strict=True):
        if upload.name == "cut.jpg":
            assert (call.code(), call.details()) == (
                grpc.StatusCode.INVALID_ARGUMENT,
                "cut.jpg ends before its last row of pixels",
            )
        else:
            assert (
                call.result().animals[0].ranking.unknown_probability
                == client.identify(upload).animals[0].unknown_probability
            )
    with pytest.raises(PhotoError) as caught:
        client.identify(cut_short())
    assert (caught.value.photo, caught.value.code) == ("cut.jpg", "truncated")


def test_a_name_is_never_opened_as_a_path(channel, tmp_path):
    call = stubs.IdentifierStub(channel).Identify.future(
        pb.Photo(name=str(saved(tmp_path, photo())))
    )
    assert "is an empty file" in call.details()


def test_a_malformed_message_and_an_endless_name(channel):
    assert (
        channel.unary_unary("/callosity.v1.Identifier/Identify").future(b"\xff" * 9).code()
        is grpc.StatusCode.INVALID_ARGUMENT
    )
    call = stubs.IdentifierStub(channel).Identify.future(pb.Photo(name="é" * 99_999, data=b"?"))
    assert (call.code(), "is not a JPEG" in call.details()) == (
        grpc.StatusCode.INVALID_ARGUMENT,
        True,
    )


def test_a_photo_over_grpcs_default_limit(client):
    assert client.identify(photo().data + bytes(9_000_000)).animals


def test_health_and_reflection(channel):
    for service in ("", "callosity.v1.Identifier"):
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=service)
        )
        assert reply.status == health_pb2.HealthCheckResponse.SERVING
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert "callosity.v1.Identifier" in reflected.get_services()
    assert reflected.FindFileContainingSymbol("callosity.v1.Catalog").package == "callosity.v1"
    service = DescriptorPool(reflected).FindServiceByName("inference.GRPCInferenceService")
    assert (
        service.methods_by_name["ModelInfer"].input_type.full_name == "inference.ModelInferRequest"
    )


def test_several_bundles(engine, tmp_path):
    def rename(manifest):
        manifest["name"], manifest["anatomy"]["keypoints"] = "second", ["nose", "neck"]

    second = Engine(altered_bundle(tmp_path / "b", rename), device="cpu")
    with serving([engine, second]) as addresses:
        with Client(addresses.grpc, bundle="second") as client:
            assert client.bundles() == [engine.info(), second.info()]
            assert list(client.identify(photo()).animals[0].keypoints) == ["nose", "neck"]
        with (
            Client(addresses.grpc, bundle="third") as client,
            pytest.raises(ServerError, match="has right-whale, second"),
        ):
            client.identify(photo())
    with pytest.raises(UsageError, match="same name"), serving([engine, engine]):
        pass


@pytest.mark.parametrize("port", ["port", "http_port", "metrics_port"])
def test_a_busy_port_stops_the_start(engine, address, port):
    settings = Settings(**{"port": 0, port: int(address.split(":")[1])})
    with (
        pytest.raises(ServerError, match=f"cannot listen on {address}"),
        serving([engine], settings),
    ):
        pass


def test_metrics_and_logs_say_what_happened_and_not_where_or_to_whom(engine, caplog):
    caplog.set_level(logging.INFO, "callosity")
    with (
        serving([engine], Settings(port=0, http_port=0, metrics_port=0)) as addresses,
        Client(addresses.grpc) as client,
    ):
        secret = Upload("41.5N-69.9W.jpg", photo().data)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(client.identify, [secret] * 8))
        list(client.identify_many([cut_short()]))
        near = f"/v1/identify?name={secret.name}&where=near=41.5,-69.9,ten"
        assert post(addresses.http, near, secret.data)[0] == 422
        with grpc.insecure_channel(addresses.grpc) as channel:
            stubs.IdentifierStub(channel).Identify.future(
                pb.Photo(name=secret.name), metadata=[("x-request-id", "job-7")]
            ).code()
        metrics = get(addresses.metrics, "/metrics")[1].decode()
    for line in (
        'callosity_errors_total{cause="truncated"} 1.0',
        'callosity_errors_total{cause="empty"} 1.0',
        "callosity_batch_size_sum 11.0",
        'callosity_queue_depth{priority="bulk"} 0.0',
        "callosity_held_bytes 0.0",
        'callosity_stage_seconds_total{stage="locator"}',
    ):
        assert line in metrics
    calls = [record.fields for record in caplog.records if record.name == "callosity.calls"]
    assert {"request_id": "job-7", "method": "Identify", "outcome": "empty"}.items() <= calls[
        -1
    ].items()
    assert not any(
        word in metrics + caplog.text + repr(calls) for word in ("41.5N", "-69.9", "whale_")
    )


@pytest.mark.parametrize("module", [pb, inference_pb2])
def test_the_generated_code_is_that_of_the_proto_file(module, tmp_path):
    command = [
        sys.executable,
        "-m",
        "grpc_tools.protoc",
        "-Icallosity/proto=proto",
        f"-o{tmp_path / 'set'}",
        module.DESCRIPTOR.name.removeprefix("callosity/"),
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    (fresh,) = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    messages = [kind for outer in fresh.message_type for kind in (outer, *outer.nested_type)]
    for field in (field for message in messages for field in message.field):
        field.ClearField("json_name")
    assert fresh == descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)


@pytest.mark.skipif(not shutil.which("npm"), reason="Node.js is not installed")
def test_a_javascript_client_made_from_the_proto_file(address, engine, tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "server" / "javascript", tmp_path / "client")
    subprocess.run(
        ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"],
        cwd=folder,
        check=True,
    )
    files = [saved(tmp_path, upload) for upload in (photo(), cut_short())]
    command = ["node", "client.js", ROOT / "proto" / "v1" / "callosity.proto", address, *files]
    reply = json.loads(
        subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=60).stdout
    )
    best = engine.identify(photo()).animals[0].matches[0]
    assert reply["one"]["animals"][0]["ranking"]["matches"][0] == vars(best)
    assert reply["streamed"][0]["identification"] == reply["one"]
    assert reply["streamed"][1]["error"]["code"] == "truncated"
