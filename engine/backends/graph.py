"""Derives floating-point graphs from a bundle's ONNX files, so that weights are stored once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

type Constants = dict[str, NDArray[Any]]

# These stay in FP16 between convolutions. All else, such as softmax and the arithmetic of
# coordinates, is done in FP32.
_FOLLOW_CONVOLUTIONS = {
    "Relu",
    "Add",
    "Mul",
    "MaxPool",
    "Resize",
    "Sigmoid",
    "HardSwish",
    "HardSigmoid",
}


def fp32_graph(stored: bytes) -> ModelProto:
    """The network with plain FP32 weights, and no rounding of activations."""
    model = onnx.load_from_string(stored)
    constants = constants_of(model)
    outputs = {output.name for output in model.graph.output}
    same_as: dict[str, str] = {}
    nodes = []
    for node in model.graph.node:
        node.input[:] = [same_as.get(name, name) for name in node.input]
        source, result = next(iter(node.input), ""), node.output[0]
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[result] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type == "DequantizeLinear" and source in constants:
            constants[result] = _dequantised(node, constants)
        elif node.op_type == "Cast" and source in constants:
            constants[result] = constants[source].astype(
                helper.tensor_dtype_to_np_dtype(attributes_of(node)["to"])
            )
        elif node.op_type not in {"QuantizeLinear", "DequantizeLinear"}:
            nodes.append(node)
        elif result in outputs:
            nodes.append(helper.make_node("Identity", [source], [result]))
        else:
            same_as[result] = source
    return rebuilt(model, nodes, constants)


def fp16_graph(stored: bytes, *, means_in_fp32: bool = False) -> ModelProto:
    """The network with its convolutions in FP16, by explicit casts. Its outputs stay FP32.

    The mean of a squeeze-and-excitation block is FP16 too, as PyTorch and ONNX Runtime add it up in
    FP32. `means_in_fp32` is for a runtime that makes no such promise, where the sum may overflow.
    """
    model = fp32_graph(stored)
    constants = constants_of(model)
    nodes: list[NodeProto] = []
    made_in_half: set[str] = set()
    cast: set[str] = set()
    not_only_convolved = {
        n for node in model.graph.node if node.op_type != "Conv" for n in node.input
    }
    not_only_convolved |= {output.name for output in model.graph.output}

    def read(name: str, *, half: bool) -> str:
        wanted = f"{name}.fp16" if half else name
        if half and name in constants:
            constants[wanted] = constants[name].astype(np.float16)
        elif half != (name in made_in_half) and name not in cast:
            source, kind = (
                (name, TensorProto.FLOAT16) if half else (f"{name}.fp16", TensorProto.FLOAT)
            )
            nodes.append(helper.make_node("Cast", [source], [wanted], to=kind))
            cast.add(name)
        return wanted

    for node in model.graph.node:
        data = node.input[:1] if node.op_type in {"Resize", "ReduceMean"} else node.input[:]
        squeezes = node.op_type == "ReduceMean" and node.output[0] not in not_only_convolved
        follows = node.op_type in _FOLLOW_CONVOLUTIONS or (squeezes and not means_in_fp32)
        half = node.op_type == "Conv" or (follows and made_in_half.issuperset(data))
        node.input[: len(data)] = [name and read(name, half=half) for name in data]
        if half:
            made_in_half.add(node.output[0])
            node.output[0] += ".fp16"
        nodes.append(node)
    for output in model.graph.output:
        read(output.name, half=False)
    return rebuilt(model, nodes, constants)


def constants_of(model: ModelProto) -> Constants:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def output_shapes(model: ModelProto) -> dict[str, tuple[int, ...]]:
    """Each output's shape without the batch axis."""
    return {
        o.name: tuple(dim.dim_value for dim in o.type.tensor_type.shape.dim[1:])
        for o in model.graph.output
    }


def rebuilt(model: ModelProto, nodes: Sequence[NodeProto], constants: Constants) -> ModelProto:
    """The same inputs and outputs with these nodes, the constants they use, and no notes."""
    bare = [helper.make_node(node.op_type, node.input, node.output) for node in nodes]
    for node, original in zip(bare, nodes, strict=True):
        node.attribute.extend(original.attribute)
    used = {name for node in bare for name in node.input}
    weights = [
        numpy_helper.from_array(value, name) for name, value in constants.items() if name in used
    ]
    inputs, outputs = (
        [helper.make_value_info(v.name, v.type) for v in values]
        for values in (model.graph.input, model.graph.output)
    )
    graph = helper.make_graph(bare, "network", inputs, outputs, weights)
    opsets = [opset for opset in model.opset_import if not opset.domain]
    return helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version)


def _dequantised(node: NodeProto, constants: Constants) -> NDArray[np.float32]:
    values, scale, *zero = (constants[name] for name in node.input)
    shape = [1] * values.ndim
    if scale.size > 1:
        shape[attributes_of(node).get("axis", 1)] = -1
    centred = values.astype(np.float32) - (zero[0].reshape(shape) if zero else 0)
    return np.asarray(centred * scale.reshape(shape), np.float32)
