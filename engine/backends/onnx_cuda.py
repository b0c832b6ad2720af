"""ONNX Runtime's CUDA provider, bound to PyTorch's memory and stream."""

from typing import Any

import numpy as np
from torch import Tensor

from callosity.engine.backends.device import Device, DeviceNetwork, Padding, pack
from callosity.engine.backends.graph import fp16_graph, output_shapes
from callosity.engine.backends.onnx_cpu import ort, session_options
from callosity.engine.backends.tensor_imaging import TensorImaging
from callosity.engine.bundles.bundle import INPUT
from callosity.engine.errors import BackendError
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import Backend

CUDA = "CUDAExecutionProvider"
type Provider = tuple[str, dict[str, str]]
"""Its name and its options."""


class BoundNetwork(DeviceNetwork):
    """One session for each size that batches are padded to.

    The provider's convolution keeps a cuDNN plan for its last input shape only, and builds another
    whenever the shape changes (`Conv::UpdateState`). So padding alone would not spare that.
    """

    def __init__(self, onnx: bytes, size: Size, device: Device, provider: Provider) -> None:
        model = fp16_graph(onnx)
        super().__init__(output_shapes(model), device)
        self._padding = Padding(size, device)
        graph = model.SerializeToString()
        with device.working():
            self._sessions = {len(b): _session(graph, provider) for b in self._padding.batches}
            for batch in self._padding.batches if device.is_gpu else ():
                self.run(batch.clone())  # builds the plans now, and not for a caller who waits

    def run(self, crops: Tensor) -> Tensor:
        batch = self._padding(crops)
        session, outputs = self._sessions[len(batch)], self.empty_outputs(len(batch))
        place = self.device.torch.type, self.device.torch.index or 0
        binding = session.io_binding()
        binding.bind_input(INPUT, *place, np.uint8, tuple(batch.shape), batch.data_ptr())
        for name, output in outputs.items():
            binding.bind_output(name, *place, np.float32, tuple(output.shape), output.data_ptr())
        session.run_with_iobinding(binding)
        return pack(list(outputs.values()))[: len(crops)]


def _session(graph: bytes, provider: Provider) -> Any:
    failure = f"ONNX Runtime could not start its {provider[0]}; see callosity doctor"
    try:
        session = ort.InferenceSession(graph, session_options(), [provider], enable_fallback=0)
    except RuntimeError as error:  # its libraries loaded, and found no driver or device
        raise BackendError(f"{failure}: {error}") from error
    if session.get_providers()[0] != provider[0]:  # it moves to the CPU without a word
        raise BackendError(failure)
    return session


def backend(device_name: str) -> Backend:
    device = Device(device_name)
    if CUDA not in ort.get_available_providers():
        raise BackendError(
            "this ONNX Runtime is the CPU build: replace onnxruntime with onnxruntime-gpu"
        )
    options = {
        "device_id": str(device.torch.index),
        "user_compute_stream": str(device.stream_handle),
        "cudnn_conv_algo_search": "HEURISTIC",  # the default takes longer over each plan
    }

    def load(onnx: bytes, size: Size) -> DeviceNetwork:
        return BoundNetwork(onnx, size, device, (CUDA, options))

    return Backend("onnxruntime", str(device.torch), device.limits, TensorImaging(device), load)
