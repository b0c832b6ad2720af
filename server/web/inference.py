"""The Open Inference Protocol over REST, with Triton's extension for binary tensors."""

from functools import partial
from typing import Any

from aiohttp import web
from pydantic import Base64Bytes, BaseModel
from pydantic_core import to_json

from callosity.engine import Engine
from callosity.engine.errors import CallosityError, UsageError
from callosity.server import inference
from callosity.server.chains import Json
from callosity.server.errors import StoppingError
from callosity.server.queue.work import Work
from callosity.server.web.calls import HttpCall, json_response
from callosity.server.web.fetching import MAX_BASE64_BYTES

JSON_LENGTH = "Inference-Header-Content-Length"
"""The header that says where a body's JSON ends and its binary tensors begin."""


class Tensor(BaseModel):
    name: str
    datatype: str
    shape: list[int]
    parameters: dict[str, Any] = {}
    data: list[Base64Bytes] | list[list[Base64Bytes]] = []
    """JSON cannot hold a file, so without the binary extension each photo is in base64."""


class RequestedOutput(BaseModel):
    name: str
    parameters: dict[str, Any] = {}


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: dict[str, Any] = {}
    inputs: list[Tensor]
    outputs: list[RequestedOutput] = []


async def server_metadata(call: HttpCall) -> web.Response:
    call.engines()
    return json_response(inference.server_metadata())


async def repository_index(call: HttpCall) -> web.Response:
    return json_response(inference.model_index(call.engines()))


async def model_ready(call: HttpCall) -> web.Response:
    name = _model(call).info().name
    if call.core.stopping:
        raise StoppingError("the server is stopping")
    return json_response({"name": name, "ready": True})


async def model_metadata(call: HttpCall) -> web.Response:
    return json_response(inference.model_metadata(_model(call)))


async def model_config(call: HttpCall) -> web.Response:
    return json_response(inference.model_config(_model(call)))


async def model_infer(call: HttpCall) -> web.Response:
    engine, priority = _model(call), call.admit()
    work = _work(call, engine, await call.body(MAX_BASE64_BYTES))
    return await call.core.queue.run(work, priority)


def refusal(error: CallosityError) -> Json:
    return {"error": str(error)}


def _model(call: HttpCall) -> Engine:
    path = call.request.match_info
    return inference.model(call.engines(), path["model"], path.get("version", ""))


def _work(call: HttpCall, engine: Engine, body: bytes) -> Work[web.Response]:
    length = call.request.headers.get(JSON_LENGTH, str(len(body)))
    if not (length.isdecimal() and len(length) < 12 and int(length) <= len(body)):
        raise UsageError(f"{JSON_LENGTH} must be a number of bytes, and no more than the body's")
    request = InferenceRequest.model_validate_json(body[: int(length)])
    inputs = [
        inference.Input(t.name, t.datatype, t.shape, _elements(t, body, int(length)))
        for t in request.inputs[:2]  # enough to see that there is more than one
    ]
    is_binary = request.parameters.get("binary_data_output", False)
    for output in request.outputs:
        is_binary = output.parameters.get("binary_data", is_binary)
    respond = partial(_response, request.id, is_binary=bool(is_binary))
    outputs = (output.name for output in request.outputs)
    return inference.infer(engine, call.caller, inputs, outputs, request.parameters, respond)


def _elements(tensor: Tensor, body: bytes, json_length: int) -> list[bytes]:
    if "binary_data_size" not in tensor.parameters:
        rows = (row if isinstance(row, list) else [row] for row in tensor.data)
        return [element for row in rows for element in row]
    if tensor.parameters["binary_data_size"] != len(body) - json_length:
        raise UsageError(f"binary_data_size is not that of what follows {JSON_LENGTH} bytes")
    return inference.unpacked(body, json_length)


def _response(
    request_id: str | None, described: Json, answers: list[bytes], *, is_binary: bool
) -> web.Response:
    response: Json = described if request_id is None else described | {"id": request_id}
    (output,) = response["outputs"]
    if not is_binary:
        output["data"] = [answer.decode() for answer in answers]
        return json_response(response)
    raw = inference.packed(answers)
    output["parameters"] = {"binary_data_size": len(raw)}
    text = to_json(response)
    return web.Response(body=text + raw, headers={JSON_LENGTH: str(len(text))})
