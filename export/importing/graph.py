"""Reads a model's ONNX file, and gives a graph the input and output that a bundle's must have."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, compose, helper, numpy_helper

from callosity.engine.arrays import Vector
from callosity.engine.backends.onnx_cpu import ort, session_options
from callosity.engine.bundles.bundle import INPUT
from callosity.engine.errors import UsageError
from callosity.engine.geometry import Size
from callosity.export.importing.original import Inputs, Original, Preprocessing, Source

OUTPUT = "embedding"
_IR_VERSION = 4  # before it, every weight had to be listed as an input
_UNCHANGED = (0, 0, 0), (1 / 255,) * 3  # the mean and std that leave bytes as they are


def from_onnx(path: Path, source: Source) -> Original:
    model = onnx.load(path, "protobuf")
    inputs = _inputs(model.graph)
    if len(inputs) != 1 or len(shape := _shape(inputs[0])) != 4 or 3 not in (shape[1], shape[3]):
        raise UsageError(f"{path} must take one input, a batch of images with three channels")
    if shape[0] > 1:
        raise UsageError(f"{path} takes only batches of {shape[0]}: export it for 1, or for any")
    kind = helper.tensor_dtype_to_np_dtype(inputs[0].type.tensor_type.elem_type)
    is_planar = shape[1] == 3
    height, width = shape[2:] if is_planar else shape[1:3]
    size = Size(width, height) if width and height else None
    preprocessing = source.stated.preprocessing(size, *(_UNCHANGED if kind == np.uint8 else ()))
    session = ort.InferenceSession(path, session_options(0), providers=["CPUExecutionProvider"])

    def outputs(batch: Inputs) -> dict[str, NDArray[Any]]:
        values = batch if is_planar else batch.transpose(0, 2, 3, 1)
        given = (values.round() if kind == np.uint8 else values).astype(kind)
        results = session.run(None, {inputs[0].name: given})
        return {o.name: result for o, result in zip(model.graph.output, results, strict=True)}

    def network(batch: Inputs) -> Vector:
        return outputs(batch)[name].astype(np.float32)

    blank = np.zeros((1, 3, *preprocessing.size[::-1]), np.float32)
    name = _embedding(path, outputs(blank), source.output)
    served = ModelProto()
    served.CopyFrom(model)
    del served.graph.output[:]
    served.graph.output.extend(o for o in model.graph.output if o.name == name)
    return Original(preprocessing, network, lambda: served)


def for_bundle(model: ModelProto, preprocessing: Preprocessing, length: int) -> ModelProto:
    """The network with uint8 RGB crops as its input, and `OUTPUT` (batch, length)."""
    inner = compose.add_prefix(model, "original/").graph
    (given,), (made,), node = _inputs(inner), inner.output, helper.make_node
    (batch, channels, *_), (width, height) = _shape(given), preprocessing.size
    constants: dict[str, NDArray[Any]] = {
        "mean": 255 * np.array(preprocessing.mean, np.float32),
        "std": 255 * np.array(preprocessing.std, np.float32),
        "batch_shape": np.array([-1, height, width, 3], np.int64),
        "vectors_shape": np.array([-1, length] if batch != 1 else [length], np.int64),
    }
    first, last = (INPUT, OUTPUT) if batch != 1 else ("crop", "vector")
    nodes = [
        node("Reshape", [first, "batch_shape"], ["bytes"]),
        node("Cast", ["bytes"], ["values"], to=TensorProto.FLOAT),
        node("Sub", ["values", "mean"], ["centred"]),
        node("Div", ["centred", "std"], ["normalised"]),
        node("Transpose", ["normalised"], ["laid_out"], perm=_layout(channels)),
        node("Cast", ["laid_out"], [given.name], to=given.type.tensor_type.elem_type),
        *inner.node,
        node("Cast", [made.name], ["floats"], to=TensorProto.FLOAT),
        node("Reshape", ["floats", "vectors_shape"], [last]),
    ]
    if batch == 1:  # it was exported for single images, so it is run on each in turn
        body = helper.make_graph(nodes, "one", *_ends(first, last, [], [height, width, 3], length))
        nodes = [node("Scan", [INPUT], [OUTPUT], body=body, num_scan_inputs=1)]
    weights = [*inner.initializer, *(numpy_helper.from_array(v, k) for k, v in constants.items())]
    ends = _ends(INPUT, OUTPUT, ["batch"], [height, width, 3], length)
    return helper.make_model(
        helper.make_graph(nodes, "network", *ends, weights),
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=max(model.ir_version, _IR_VERSION),
    )


def _embedding(path: Path, outputs: dict[str, NDArray[Any]], wanted: str | None) -> str:
    """The output with one vector for each image. It never guesses between two."""
    vectors = [name for name, value in outputs.items() if value.squeeze().ndim == 1]
    if len(chosen := [name for name in vectors if wanted in {None, name}]) == 1:
        return chosen[0]
    shapes = ", ".join(f"{name} {list(value.shape)}" for name, value in outputs.items())
    raise UsageError(f"{path} gives {shapes}: --output must name one that is a vector")


def _layout(second_axis: int) -> list[int]:
    return [0, 3, 1, 2] if second_axis == 3 else [0, 1, 2, 3]


def _ends(
    crops: str, vectors: str, batch: list[str], shape: list[int], length: int
) -> tuple[list[ValueInfoProto], list[ValueInfoProto]]:
    return (
        [helper.make_tensor_value_info(crops, TensorProto.UINT8, [*batch, *shape])],
        [helper.make_tensor_value_info(vectors, TensorProto.FLOAT, [*batch, length])],
    )


def _inputs(graph: GraphProto) -> list[ValueInfoProto]:
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def _shape(value: ValueInfoProto) -> list[int]:
    """With 0 for an axis of any length."""
    return [max(0, dim.dim_value) for dim in value.type.tensor_type.shape.dim]
