"""The Open Inference Protocol, apart from how it travels: its REST and gRPC forms both use this.

A model is a bundle. Its input is a file for each element, and its output a line of `--json` for
each. A bad photo gets its error as its answer, so it never fails the others of its batch.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic_core import to_json

from callosity.engine import Engine
from callosity.engine.answers import as_json
from callosity.engine.errors import PhotoError, UsageError
from callosity.server.access import Caller
from callosity.server.chains import CHAINS, Json
from callosity.server.engines import Engines
from callosity.server.errors import UnknownBundleError
from callosity.server.queue.work import Work

INPUT, OUTPUT, DATATYPE = "photo", "answer", "BYTES"
VERSION = "1"  # Triton's tools need a number; a server has one version of each bundle
PLATFORM = "callosity"
MAX_BATCH = 1024
_LENGTH_BYTES = 4
# What clients and servers of the protocol add to a request's parameters of their own accord.
_PROTOCOL_PARAMETERS = (
    "binary_data_output",
    "content_type",
    "headers",
    "priority",
    "sequence_",
    "timeout",
    "triton_",
)


@dataclass(frozen=True)
class Input:
    name: str
    datatype: str
    shape: Sequence[int]
    elements: Sequence[bytes]


@cache
def server_metadata() -> Json:
    extensions = ["binary_tensor_data", "model_configuration", "parameters"]
    return {"name": "callosity", "version": version("callosity"), "extensions": extensions}


def model_index(engines: Engines) -> list[Json]:
    return [{"name": name, "version": VERSION, "state": "READY"} for name in engines.by_name]


def model(engines: Engines, name: str, model_version: str) -> Engine:
    """Raises `UnknownBundleError`."""
    if model_version not in {"", VERSION}:
        raise UnknownBundleError(f"every model here has the one version {VERSION}")
    return engines.choose(name)


def model_metadata(engine: Engine) -> Json:
    tensor = {"datatype": DATATYPE, "shape": [-1, 1]}
    return {
        "name": engine.info().name,
        "versions": [VERSION],
        "platform": PLATFORM,
        "inputs": [{"name": INPUT, **tensor}],
        "outputs": [{"name": OUTPUT, **tensor}],
    }


def model_config(engine: Engine) -> Json:
    """The same in the terms of Triton's, which perf_analyzer asks for."""
    tensor = {"data_type": "TYPE_STRING", "dims": [1]}
    return {
        "name": engine.info().name,
        "platform": PLATFORM,
        "max_batch_size": MAX_BATCH,
        "input": [{"name": INPUT, **tensor}],
        "output": [{"name": OUTPUT, **tensor}],
        "dynamic_batching": {},
    }


def infer[T](
    engine: Engine,
    caller: Caller,
    inputs: Sequence[Input],
    outputs: Iterable[str],
    parameters: Mapping[str, Any],
    respond: Callable[[Json, list[bytes]], T],
) -> Work[T]:
    """`respond` is given the response with its one output described, and that output's elements."""
    if [(tensor.name, tensor.datatype) for tensor in inputs] != [(INPUT, DATATYPE)]:
        raise UsageError(f"the model has one input, '{INPUT}', of type {DATATYPE}")
    if set(outputs) - {OUTPUT}:
        raise UsageError(f"the model has one output, '{OUTPUT}'")
    shape, photos = list(inputs[0].shape), inputs[0].elements
    if not 0 < len(photos) <= MAX_BATCH:
        raise UsageError(f"a request takes from 1 to {MAX_BATCH} photos")
    if len(shape) > 8 or min(shape, default=1) < 1 or math.prod(shape) != len(photos):
        raise UsageError(f"the input has {len(photos)} elements, which is not what its shape says")
    manifest = engine.chain.bundle.manifest
    output = {"name": OUTPUT, "datatype": DATATYPE, "shape": shape}
    response = {"model_name": manifest.name, "model_version": VERSION, "outputs": [output]}

    def combine(answers: list[Json | PhotoError]) -> T:
        lines = (as_json(a) if isinstance(a, PhotoError) else a for a in answers)
        return respond(response, [to_json(line) for line in lines])

    return CHAINS[manifest.chain].read(_options(parameters), caller).work(engine, photos, combine)


def unpacked(raw: bytes, start: int = 0) -> list[bytes]:
    """The elements of a raw BYTES tensor, in which each follows its length."""
    elements: list[bytes] = []
    while start < len(raw) and len(elements) <= MAX_BATCH:
        first = start + _LENGTH_BYTES
        start = first + int.from_bytes(raw[start:first], "little")
        if start > len(raw):
            raise UsageError(
                "each element of a raw BYTES tensor must follow its length, in 4 bytes"
            )
        elements.append(raw[first:start])
    return elements


def packed(elements: Iterable[bytes]) -> bytes:
    return b"".join(len(data).to_bytes(_LENGTH_BYTES, "little") + data for data in elements)


def _options(parameters: Mapping[str, Any]) -> Json:
    """A parameter cannot be repeated, so conditions are `where`, `where2` and so on."""
    options: Json = {}
    for name, value in parameters.items():
        if name.rstrip("0123456789") == "where":
            options.setdefault("where", []).append(value)
        elif not name.startswith(_PROTOCOL_PARAMETERS):
            options[name] = value
    return options
