"""Plain HTTP, and the Open Inference Protocol as the real `tritonclient` speaks it."""

import base64
import json
from queue import SimpleQueue

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from openapi_spec_validator import validate
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from callosity.benchmarks.faults import stalled_upload
from callosity.engine.answers import as_json
from callosity.server.server import serving
from callosity.server.settings import Settings
from support import cut_short, photo, sea
from support.http import exchange, get, post

MODEL = "right-whale"
INFER = f"/v2/models/{MODEL}/infer"


@pytest.fixture(scope="module")
def addresses(engine):
    with serving([engine], Settings(port=0, http_port=0)) as listening:
        yield listening


@pytest.fixture(params=["grpc", "http"])
def triton(request, addresses):
    module = getattr(tritonclient, request.param)
    with module.InferenceServerClient(getattr(addresses, request.param)) as client:
        yield module, client


def tensor(module, files, shape=None, name="photo"):
    values = np.array(files, object).reshape(shape or len(files))
    return module.InferInput(name, values.shape, "BYTES").set_data_from_numpy(values)


def lines(engine, files):
    return [json.loads(json.dumps(as_json(answer))) for answer in engine.identify_many(files)]


def test_health_and_metadata(triton):
    module, client = triton
    as_dict = {"as_json": True} if module is tritonclient.grpc else {}
    assert client.is_server_live() is client.is_server_ready() is True
    assert client.is_model_ready(MODEL) is client.is_model_ready(MODEL, "1") is True
    assert client.is_model_ready("other") is client.is_model_ready(MODEL, "2") is False
    assert "binary_tensor_data" in client.get_server_metadata(**as_dict)["extensions"]
    metadata = client.get_model_metadata(MODEL, **as_dict)
    assert [(t["name"], t["datatype"]) for t in metadata["inputs"] + metadata["outputs"]] == [
        ("photo", "BYTES"),
        ("answer", "BYTES"),
    ]
    config = client.get_model_config(MODEL, **as_dict)
    config = config.get("config", config)
    assert (config["input"][0]["data_type"], config["max_batch_size"]) == ("TYPE_STRING", 1024)
    assert [list(map(int, config[side][0]["dims"])) for side in ("input", "output")] == [[1], [1]]
    assert MODEL in json.dumps(client.get_model_repository_index(**as_dict))


@pytest.mark.parametrize("shape", [(4,), (4, 1)])
def test_a_bad_photo_gets_its_error_and_its_batch_mates_their_answers(triton, engine, shape):
    (module, client), files = triton, [photo().data, cut_short().data, b"", sea().data]
    wanted = [module.InferRequestedOutput("answer")]
    result = client.infer(MODEL, [tensor(module, files, shape)], outputs=wanted, request_id="job-7")
    answers = result.as_numpy("answer")
    assert answers.shape == shape
    assert list(map(json.loads, answers.ravel())) == lines(engine, files)
    assert "job-7" in str(result.get_response())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_name": "other"}, "this server has right-whale"),
        ({"model_version": "2"}, "one version"),
        ({"input": "image"}, "one input, 'photo'"),
        ({"output": "scores"}, "one output, 'answer'"),
        ({"parameters": {"were": "sex=female"}}, "were"),
        ({"parameters": {"box": "1,2,3"}}, "box"),
    ],
)
def test_a_wrong_call_is_told_its_cause(triton, change, message):
    (module, client), call = triton, {"model_name": MODEL} | change
    call["inputs"] = [tensor(module, [sea().data], name=call.pop("input", "photo"))]
    call["outputs"] = [module.InferRequestedOutput(call.pop("output", "answer"))]
    with pytest.raises(InferenceServerException, match=message):
        client.infer(**call)


def test_a_stream_goes_on_after_a_refused_request(addresses, engine):
    replies, module = SimpleQueue(), tritonclient.grpc
    with module.InferenceServerClient(addresses.grpc) as client:
        client.start_stream(lambda result, error: replies.put(error or result.as_numpy("answer")))
        for model in (MODEL, "other", MODEL):
            client.async_stream_infer(model, [tensor(module, [photo().data])])
        first, refused, last = (replies.get(timeout=60) for _ in range(3))
    assert [json.loads(first[0])] == [json.loads(last[0])] == lines(engine, [photo().data])
    assert "no bundle 'other'" in str(refused)


def test_tensors_need_not_be_raw(addresses, engine):
    described = {"name": "photo", "datatype": "BYTES", "shape": [1]}
    request = service_pb2.ModelInferRequest(
        model_name=MODEL, inputs=[described | {"contents": {"bytes_contents": [photo().data]}}]
    )
    with tritonclient.grpc.InferenceServerClient(addresses.grpc) as client:
        (output,) = client._client_stub.ModelInfer(request).outputs
    assert list(map(json.loads, output.contents.bytes_contents)) == lines(engine, [photo().data])
    body = {"inputs": [described | {"data": [base64.b64encode(photo().data).decode()]}]}
    (output,) = post(addresses.http, INFER, body)[1]["outputs"]
    assert list(map(json.loads, output["data"])) == lines(engine, [photo().data])


@pytest.mark.parametrize(
    ("shape", "size", "raw", "message"),
    [
        ([2], 5, b"\1\0\0\0?", "shape"),
        ([-1, -1], 5, b"\1\0\0\0?", "shape"),
        ([1], 9, b"\1\0\0\0?", "binary_data_size"),
        ([1], 5, b"\xff\xd8\xff\xe0?", "follow its length"),
        ([0], 0, b"", "from 1 to 1024"),
        ([2000], 8000, bytes(8000), "from 1 to 1024"),
    ],
    ids=range(6),
)
def test_a_malformed_binary_tensor(addresses, shape, size, raw, message):
    described = {"name": "photo", "datatype": "BYTES", "shape": shape}
    text = json.dumps({"inputs": [described | {"parameters": {"binary_data_size": size}}]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(text))}
    status, reply = post(addresses.http, INFER, text + raw, headers)
    assert (status, message in reply["error"]) == (400, True)


@pytest.mark.parametrize(
    ("query", "headers", "status", "code"),
    [
        ("", {}, 422, "not_a_photo"),
        ("?top=five", {}, 400, "usage"),
        ("?threshold=0.5", {}, 400, "usage"),
        ("?box=1,2,3,nan", {}, 400, "usage"),
        ("?bundle=other", {}, 404, "unknown_bundle"),
        ("", {"callosity-priority": "urgent"}, 400, "usage"),
        ("", {"Content-Type": "multipart/form-data; boundary=x"}, 400, "usage"),
        ("", {"Content-Encoding": "gzip"}, 400, "usage"),
        ("", {"Origin": "http://localhost"}, 403, "forbidden"),
    ],
)
def test_plain_http_names_each_fault(addresses, query, headers, status, code):
    headers = headers | {"x-request-id": "job-7"}
    got, reply, sent_back = exchange(addresses.http, f"/v1/identify{query}", b"?", headers)
    assert (got, reply["error"]["code"], sent_back["x-request-id"]) == (status, code, "job-7")


def test_a_body_in_chunks_and_one_past_the_limit(addresses, engine):
    chunks = iter([photo().data[:999], photo().data[999:]])
    assert post(addresses.http, "/v1/identify", chunks) == (200, *lines(engine, [photo().data]))
    with stalled_upload(addresses.http, 10**9, 0) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_the_openapi_document_is_valid_and_describes_the_answer(addresses):
    document = get(addresses.http, "/openapi.json")[1]
    validate(document)
    schemas, answer = (
        document["components"]["schemas"],
        post(addresses.http, "/v1/identify", photo().data)[1],
    )
    assert set(schemas["Identification"]["properties"]) == set(answer)
    assert set(schemas["Animal"]["properties"]) == set(answer["animals"][0])
