"""Runs an ONNX graph as PyTorch calls, so that serving needs neither the training code nor timm."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import ModelProto, NodeProto, TensorProto
from torch import Tensor
from torch.nn import functional as F

from callosity.engine.backends.graph import attributes_of, constants_of
from callosity.engine.bundles.bundle import INPUT
from callosity.engine.errors import BackendError

_TYPES = {TensorProto.FLOAT: torch.float32, TensorProto.FLOAT16: torch.float16}
_BILINEAR = {(b"linear", b"half_pixel"), (b"linear", b"pytorch_half_pixel")}


def _padding(pads: Sequence[int]) -> list[int]:
    if list(pads[:2]) != list(pads[2:]):
        raise BackendError("the torch backend does not support lopsided padding")
    return list(pads[:2])


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **a: Any) -> Tensor:
    top, left, bottom, right = a.get("pads", [0] * 4)
    if (top, left) != (bottom, right):  # as in backbones that were trained in TensorFlow
        x, top, left = F.pad(x, (left, right, top, bottom)), 0, 0
    return F.conv2d(
        x, weight, bias, a.get("strides", 1), (top, left), a.get("dilations", 1), a.get("group", 1)
    )


def _pool(pool: Callable[..., Tensor], x: Tensor, **a: Any) -> Tensor:
    options = {"ceil_mode": bool(a.get("ceil_mode"))}
    if pool is F.avg_pool2d:
        options["count_include_pad"] = bool(a.get("count_include_pad"))
    return pool(
        x, a["kernel_shape"], a.get("strides", 1), _padding(a.get("pads", [0] * 4)), **options
    )


def _gemm(x: Tensor, weight: Tensor, bias: Tensor | None = None, **a: Any) -> Tensor:
    product = (
        a.get("alpha", 1)
        * (x.T if a.get("transA") else x)
        @ (weight.T if a.get("transB") else weight)
    )
    return torch.as_tensor(product if bias is None else product + a.get("beta", 1) * bias)


def _reduce(reduce: Callable[..., Tensor], x: Tensor, axes: list[int], **a: Any) -> Tensor:
    return reduce(x, axes, keepdim=bool(a.get("keepdims", 1)))


def _resize(x: Tensor, _roi: None, scales: list[float], **a: Any) -> Tensor:
    mode = a.get("mode", b"nearest"), a.get("coordinate_transformation_mode", b"half_pixel")
    if mode[0] != b"nearest" and mode not in _BILINEAR:
        raise BackendError("the torch backend resizes by nearest neighbour, or bilinearly")
    return F.interpolate(x, None, scales[2:], "bilinear" if mode in _BILINEAR else "nearest")


def _slice(
    x: Tensor, starts: list[int], ends: list[int], axes: list[int], steps: list[int] | None = None
) -> Tensor:
    for start, end, axis, step in zip(starts, ends, axes, steps or [1] * len(axes), strict=True):
        kept = range(x.shape[axis])[start:end:step]
        forwards = kept if step > 0 else kept[::-1]
        x = x[(slice(None),) * (axis % x.ndim) + (slice(forwards[0], forwards[-1] + 1, abs(step)),)]
        x = x if step > 0 else x.flip(axis)
    return x


def _unsqueeze(x: Tensor, axes: list[int]) -> Tensor:
    return x.reshape(np.expand_dims(np.broadcast_to(0, x.shape), tuple(axes)).shape)


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "AveragePool": partial(_pool, F.avg_pool2d),
    "BatchNormalization": lambda x, scale, bias, mean, variance, epsilon=1e-5, **_: F.batch_norm(
        x, mean, variance, scale, bias, eps=epsilon
    ),
    "Cast": lambda x, to, **_: x.to(_TYPES[to]),
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "Div": torch.div,
    "Erf": torch.erf,
    "Gemm": _gemm,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": F.hardswish,
    "Identity": lambda x: x,
    "LayerNormalization": lambda x, scale, bias=None, epsilon=1e-5, **_: F.layer_norm(
        x, scale.shape, scale, bias, epsilon
    ),
    "Log": torch.log,
    "MatMul": torch.matmul,
    "MaxPool": partial(_pool, F.max_pool2d),
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Pow": torch.pow,
    "ReduceMax": partial(_reduce, torch.amax),
    "ReduceMean": partial(_reduce, torch.mean),
    "ReduceSum": partial(_reduce, torch.sum),
    "Relu": torch.relu,
    "Reshape": lambda x, shape, **_: x.reshape(shape),
    "Resize": _resize,
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
}
"""All that a bundle may use. Each is on TensorRT's list too; check that before adding one."""


def unsupported(model: ModelProto) -> list[str]:
    return sorted({node.op_type for node in model.graph.node} - OPERATORS.keys())


class TorchGraph:
    """Nothing in a call reads a tensor's values on the host, so a CUDA graph can record it."""

    def __init__(self, model: ModelProto, device: torch.device) -> None:
        if missing := unsupported(model):
            raise BackendError(f"the torch backend lacks the operators {', '.join(missing)}")
        nodes = list(model.graph.node)
        on_host = {name for node in nodes for name in _settings(node)}
        self._constants: dict[str, Any] = {"": None}
        for name, value in constants_of(model).items():
            if name in on_host:
                self._constants[name] = value.tolist()
            else:
                layout = torch.channels_last if value.ndim == 4 else torch.contiguous_format
                self._constants[name] = torch.tensor(value, device=device).contiguous(
                    memory_format=layout
                )
        self._outputs = [output.name for output in model.graph.output]
        last_use = {
            name: i
            for i, node in enumerate(nodes)
            for name in node.input
            if name not in self._outputs
        }
        self._steps = [
            (
                partial(OPERATORS[node.op_type], **attributes_of(node)),
                list(node.input),
                node.output[0],
                {name for name in node.input if last_use.get(name) == i},
            )
            for i, node in enumerate(nodes)
        ]

    def __call__(self, crops: Tensor) -> list[Tensor]:
        values = self._constants | {INPUT: crops}
        for operator, inputs, output, finished in self._steps:
            values[output] = operator(*(values[name] for name in inputs))
            for name in finished:
                del values[name]
        return [values[name] for name in self._outputs]


def _settings(node: NodeProto) -> Sequence[str]:
    """The inputs that are shapes, axes or scales rather than data."""
    takes_settings = node.op_type.startswith("Reduce") or node.op_type in {
        "Reshape",
        "Resize",
        "Slice",
        "Unsqueeze",
    }
    return node.input[1:] if takes_settings else ()
