"""ONNX Runtime's CUDA provider, bound to PyTorch's memory and stream."""

import numpy as np
from torch import Tensor

from callosity.engine.backends.device import Device, DeviceNetwork, pack
from callosity.engine.backends.graph import fp16_graph
from callosity.engine.backends.onnx_cpu import ort, session_options
from callosity.engine.backends.tensor_imaging import TensorImaging
from callosity.engine.bundles.bundle import INPUT
from callosity.engine.errors import BackendError
from callosity.engine.runtime.backend import Backend

CUDA = "CUDAExecutionProvider"


class BoundNetwork(DeviceNetwork):
    def __init__(self, onnx: bytes, device: Device, provider: tuple[str, dict[str, str]]) -> None:
        model = fp16_graph(onnx)
        super().__init__(model, device)
        failure = f"ONNX Runtime could not start its {provider[0]}; see callosity doctor"
        try:
            self._session = ort.InferenceSession(
                model.SerializeToString(), session_options(), [provider], enable_fallback=0
            )
        except RuntimeError as error:  # its libraries loaded, and found no driver or device
            raise BackendError(f"{failure}: {error}") from error
        if self._session.get_providers()[0] != provider[0]:  # it moves to the CPU without a word
            raise BackendError(failure)

    def run(self, crops: Tensor) -> Tensor:
        place = self.device.torch.type, self.device.torch.index or 0
        outputs = self.empty_outputs(len(crops))
        binding = self._session.io_binding()
        binding.bind_input(INPUT, *place, np.uint8, tuple(crops.shape), crops.data_ptr())
        for name, output in outputs.items():
            binding.bind_output(name, *place, np.float32, tuple(output.shape), output.data_ptr())
        self._session.run_with_iobinding(binding)
        return pack(list(outputs.values()))


def backend(device_name: str) -> Backend:
    device = Device(device_name)
    if CUDA not in ort.get_available_providers():
        raise BackendError(
            "this ONNX Runtime is the CPU build: replace onnxruntime with onnxruntime-gpu"
        )
    options = {
        "device_id": str(device.torch.index),
        "user_compute_stream": str(device.stream_handle),
        "cudnn_conv_algo_search": "HEURISTIC",  # the default searches anew for each batch size
    }
    return Backend(
        "onnxruntime",
        str(device.torch),
        device.limits,
        TensorImaging(device),
        lambda onnx, _: BoundNetwork(onnx, device, (CUDA, options)),
    )
