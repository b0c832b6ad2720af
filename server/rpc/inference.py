"""The Open Inference Protocol over gRPC."""

from functools import partial
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto

from callosity.engine import Engine
from callosity.engine.errors import CallosityError
from callosity.proto.inference import inference_pb2 as pb
from callosity.server import inference
from callosity.server.chains import Json
from callosity.server.errors import UnknownBundleError
from callosity.server.queue.work import Work
from callosity.server.rpc.calls import Method, Rpc

PACKAGE = "inference"
"""On the wire. The .proto file says why its own is another."""
SERVICE = pb.DESCRIPTOR.services_by_name["GRPCInferenceService"]
SERVICE_NAME = f"{PACKAGE}.{SERVICE.name}"


async def server_live(_: Rpc) -> pb.ServerLiveResponse:
    return pb.ServerLiveResponse(live=True)


async def server_ready(rpc: Rpc) -> pb.ServerReadyResponse:
    return pb.ServerReadyResponse(ready=not rpc.core.stopping)


async def server_metadata(rpc: Rpc) -> pb.ServerMetadataResponse:
    rpc.engines()
    return pb.ServerMetadataResponse(**inference.server_metadata())


async def repository_index(rpc: Rpc) -> pb.RepositoryIndexResponse:
    return pb.RepositoryIndexResponse(models=inference.model_index(rpc.engines()))


async def model_ready(rpc: Rpc) -> pb.ModelReadyResponse:
    try:
        await _model(rpc)
    except UnknownBundleError:
        return pb.ModelReadyResponse(ready=False)
    return pb.ModelReadyResponse(ready=not rpc.core.stopping)


async def model_metadata(rpc: Rpc) -> pb.ModelMetadataResponse:
    return pb.ModelMetadataResponse(**inference.model_metadata(await _model(rpc)))


async def model_config(rpc: Rpc) -> pb.ModelConfigResponse:
    return pb.ModelConfigResponse(config=inference.model_config(await _model(rpc)))


async def model_infer(rpc: Rpc) -> pb.ModelInferResponse:
    rpc.engines()  # before any photo is read
    return await rpc.run(partial(_work, rpc))


async def model_stream_infer(rpc: Rpc) -> None:
    chain = rpc.engines().default.chain

    def work(message: pb.ModelInferRequest) -> Work[pb.ModelStreamInferResponse]:
        try:
            alone = _work(rpc, message)
        except CallosityError as error:
            refusal = pb.ModelStreamInferResponse(
                error_message=str(error), infer_response={"id": message.id}
            )
            return Work(chain, [], str, lambda _: refusal)

        def combine(answers: list[Any]) -> pb.ModelStreamInferResponse:
            return pb.ModelStreamInferResponse(infer_response=alone.combine(answers))

        return Work(alone.chain, alone.requests, alone.finish, combine)

    await rpc.run_each(work)


METHODS: dict[str, Method] = {
    "ServerLive": server_live,
    "ServerReady": server_ready,
    "ServerMetadata": server_metadata,
    "RepositoryIndex": repository_index,
    "ModelReady": model_ready,
    "ModelMetadata": model_metadata,
    "ModelConfig": model_config,
    "ModelInfer": model_infer,
    "ModelStreamInfer": model_stream_infer,
}


def file_for_reflection() -> FileDescriptorProto:
    """The .proto file, in the package that the service has on the wire."""
    file = FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    ours, theirs = f".{file.package}.", f".{PACKAGE}."
    file.package = PACKAGE
    messages = [*file.message_type, *(inner for m in file.message_type for inner in m.nested_type)]
    for field in (field for message in messages for field in message.field if field.type_name):
        field.type_name = field.type_name.replace(ours, theirs)
    for method in file.service[0].method:
        method.input_type = method.input_type.replace(ours, theirs)
        method.output_type = method.output_type.replace(ours, theirs)
    return file


async def _model(rpc: Rpc) -> Engine:
    engines, message = rpc.engines(), await rpc.message()
    return inference.model(engines, message.name, message.version)


def _work(rpc: Rpc, message: pb.ModelInferRequest) -> Work[pb.ModelInferResponse]:
    engine = inference.model(rpc.engines(), message.model_name, message.model_version)
    is_raw = bool(message.raw_input_contents)
    inputs = [
        inference.Input(
            tensor.name,
            tensor.datatype,
            tensor.shape,
            inference.unpacked(message.raw_input_contents[0])
            if is_raw
            else list(tensor.contents.bytes_contents),
        )
        for tensor in message.inputs[:2]  # enough to see that there is more than one
    ]
    parameters = {
        name: value for name, held in message.parameters.items() for _, value in held.ListFields()
    }
    respond = partial(_response, message.id, is_raw=is_raw)
    outputs = (output.name for output in message.outputs)
    return inference.infer(engine, rpc.caller, inputs, outputs, parameters, respond)


def _response(
    request_id: str, described: Json, answers: list[bytes], *, is_raw: bool
) -> pb.ModelInferResponse:
    """In the form that the request came in, which is the one that its client reads."""
    response = pb.ModelInferResponse(id=request_id, **described)
    if is_raw:
        response.raw_output_contents.append(inference.packed(answers))
    else:
        response.outputs[0].contents.bytes_contents.extend(answers)
    return response
