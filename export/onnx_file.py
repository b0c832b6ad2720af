"""Turns a PyTorch network into the ONNX file of a bundle."""

import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper
from torch import nn

from callosity.engine.arrays import Pixels
from callosity.engine.backends import onnx_cpu  # noqa: F401  (first, to turn telemetry off)
from callosity.engine.backends.graph import constants_of, rebuilt
from callosity.engine.backends.torch_graph import unsupported
from callosity.engine.bundles.bundle import INPUT
from callosity.engine.errors import BundleError

OPSET = 18  # every TensorRT from 10.3 on reads it
_SMALL_WEIGHT = 4096  # tensors with fewer numbers stay FP32: they are biases and coordinates


def traced(network: nn.Module, crops: Pixels) -> ModelProto:
    """`as_onnx`, for a network that every backend must be able to run."""
    model = as_onnx(network, crops)
    if missing := unsupported(model):
        raise BundleError(
            f"the network uses {', '.join(missing)}, which not every backend can run: "
            "choose another backbone"
        )
    return model


def as_onnx(network: nn.Module, crops: NDArray[Any]) -> ModelProto:
    """FP32 ONNX with a dynamic batch axis, and none of the exporter's notes about source files."""
    example = torch.from_numpy(crops[:3])  # with a batch of 1, the exporter would fix the axis
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network.eval(),
            (example,),
            input_names=[INPUT],
            output_names=list(network(example)),
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            verbose=False,
        )
    model: ModelProto = program.model_proto  # type: ignore[union-attr]
    opset = next(opset.version for opset in model.opset_import if not opset.domain)
    if opset != OPSET:
        raise BundleError(f"this PyTorch exported opset {opset}, not {OPSET}")
    return rebuilt(model, model.graph.node, constants_of(model))


def in_int8(model: ModelProto, crops: Pixels) -> ModelProto:
    """The trunk in INT8, with each activation's range taken from `crops`.

    Normalisation and the heads stay in floating point: they cost little, and are where rounding
    would move key points and cosines.
    """
    from onnxruntime import quantization

    per_batch = 4 if crops[0].size < 1e6 else 1  # every activation of a batch is kept at once

    class Batches(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self._batches = (
                {INPUT: batch} for batch in np.array_split(crops, max(1, len(crops) // per_batch))
            )

        def get_next(self) -> dict[str, Pixels] | None:
            return next(self._batches, None)

    named = ModelProto()
    named.CopyFrom(model)
    for node in named.graph.node:
        node.name = node.output[0]
    logging.disable(logging.WARNING)  # it advises a preprocessing step, on the root logger
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, result = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
            onnx.save(named, source)
            quantization.quantize_static(
                source,
                result,
                Batches(),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=_trunk(named),
                extra_options={
                    # Averaging the batches' extremes lets a rare spike clip, not coarsen all else.
                    "CalibMovingAverage": True,
                    # The floating-point graphs that GPUs run are derived from this one.
                    "QDQKeepRemovableActivations": True,
                },
            )
            return onnx.load(result)
    finally:
        logging.disable(logging.NOTSET)


def with_fp16_weights(model: ModelProto) -> ModelProto:
    """Store the large FP32 tensors as FP16. A runtime widens them once, when it loads the file."""
    constants, casts = constants_of(model), []
    for name, value in list(constants.items()):
        if value.dtype == np.float32 and value.size >= _SMALL_WEIGHT:
            constants[f"{name}.stored"] = constants.pop(name).astype(np.float16)
            casts.append(helper.make_node("Cast", [f"{name}.stored"], [name], to=TensorProto.FLOAT))
    return rebuilt(model, [*casts, *model.graph.node], constants)


def _trunk(model: ModelProto) -> list[str]:
    """The trunk's convolutions, and the nodes after them that ONNX Runtime can keep in INT8."""
    members: set[str] = set()
    for node in model.graph.node:
        if node.op_type == "Conv":
            belongs = "trunk" in node.input[1].split(".")
        else:
            data = node.input[:1] if node.op_type in {"Resize", "Clip"} else node.input
            belongs = node.op_type in {
                "Relu",
                "Clip",
                "Add",
                "MaxPool",
                "Resize",
            } and members.issuperset(data)
        if belongs:
            members.add(node.output[0])
    return sorted(members)
