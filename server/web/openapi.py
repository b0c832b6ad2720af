"""Describes the HTTP port in OpenAPI 3.1, from the same types that read and answer its calls."""

from functools import cache

from pydantic import TypeAdapter

from callosity.engine.answers import Identification, Segmentation
from callosity.server import inference
from callosity.server.chains import CHAINS, Json
from callosity.server.web.inference import InferenceRequest
from callosity.server.web.wildbook import Pairs, Query

_TEXT: Json = {"type": "string"}
_ERROR: Json = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "photo": _TEXT,
        "error": {"type": "object", "properties": {"code": _TEXT, "message": _TEXT}},
    },
}
_REFUSALS = {
    "400": "An option makes no sense.",
    "401": "There is no valid token.",
    "403": "The token may not ask this.",
    "404": "There is no such bundle.",
    "413": "The photo is too large.",
    "422": "The photo cannot be used.",
    "429": "The server is full: retry after a pause.",
    "503": "The server is stopping: retry.",
}


@cache
def document() -> Json:
    types = Identification, Segmentation, InferenceRequest, Query, Pairs
    _, schemas = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in types],
        ref_template="#/components/schemas/{model}",
    )
    model = [{"name": "model", "in": "path", "required": True, "schema": _TEXT}]
    paths = {
        "/v1/identify": _photo_call("identify", "Which animals are in a photo", "Identification"),
        "/v1/segment": _photo_call("segment", "The regions of a photo", "Segmentation"),
        "/health": _get("health", "Whether the server answers, and how well", security=[]),
        "/v2": _get("serverMetadata", "Open Inference Protocol: the server"),
        "/v2/health/live": _get("serverLive", "Whether the server runs", security=[]),
        "/v2/health/ready": _get("serverReady", "Whether it takes calls", security=[]),
        "/v2/models/{model}": _get("modelMetadata", "A bundle's tensors", parameters=model),
        "/v2/models/{model}/ready": _get("modelReady", "Whether it is loaded", parameters=model),
        "/v2/models/{model}/config": _get("modelConfig", "As Triton's", parameters=model),
        "/v2/models/{model}/infer": _post(
            "modelInfer", "An answer for each photo", "InferenceRequest", parameters=model
        ),
        "/pipeline/": _post("pipeline", "Wildbook: each animal's box and vector", "Query"),
        "/extract/": _post("extract", "Wildbook: the vector of one animal", "Query"),
        "/explain/": _post("explain", "Wildbook: where two heads agree", "Pairs"),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Callosity", "version": inference.server_metadata()["version"]},
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": schemas["$defs"] | {"Error": _ERROR},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _photo_call(chain: str, summary: str, answer: str) -> Json:
    options = CHAINS[chain].model_json_schema()["properties"]
    options["bundle"] = _TEXT | {"description": "By name. By default the chain's first."}
    parameters = [
        {
            "name": name,
            "in": "query",
            "description": schema.pop("description"),
            "schema": schema.get("anyOf", [schema])[0],  # to leave one out is to give it as null
            "explode": name == "where",  # the other lists are numbers between commas
        }
        for name, schema in options.items()
    ]
    photo = {"application/octet-stream": {"schema": _TEXT | {"format": "binary"}}}
    responses = {status: _reply(text, "Error") for status, text in _REFUSALS.items()}
    operation = {
        "operationId": chain,
        "summary": summary,
        "parameters": parameters,
        "requestBody": {"required": True, "content": photo},
        "responses": {"200": _reply("The answer.", answer), **responses},
    }
    return {"post": operation}


def _get(name: str, summary: str, **more: object) -> Json:
    return {"get": _operation(name, summary) | more}


def _post(name: str, summary: str, body: str, **more: object) -> Json:
    request = {"requestBody": {"required": True, "content": _json(body)}}
    return {"post": _operation(name, summary) | request | more}


def _operation(name: str, summary: str) -> Json:
    answer = {"description": "The answer.", "content": {"application/json": {}}}
    return {"operationId": name, "summary": summary, "responses": {"200": answer}}


def _reply(description: str, schema: str) -> Json:
    return {"description": description, "content": _json(schema)}


def _json(schema: str) -> Json:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
