"""The PyTorch backend: FP16 with CUDA graphs on a GPU, and the same code in FP32 on a CPU."""

from torch import Tensor

from callosity.engine.backends.device import Device, DeviceNetwork, pack
from callosity.engine.backends.graph import fp16_graph, fp32_graph, output_shapes
from callosity.engine.backends.recording import RecordedNetwork
from callosity.engine.backends.tensor_imaging import TensorImaging
from callosity.engine.backends.torch_graph import TorchGraph
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import Backend


class EagerNetwork(DeviceNetwork):
    def __init__(self, onnx: bytes, device: Device) -> None:
        model = fp16_graph(onnx) if device.is_gpu else fp32_graph(onnx)
        super().__init__(output_shapes(model), device)
        with device.working():
            self.graph = TorchGraph(model, device.torch)

    def run(self, crops: Tensor) -> Tensor:
        return pack(self.graph(crops))


def backend(device_name: str) -> Backend:
    device = Device(device_name)

    def load(onnx: bytes, size: Size) -> DeviceNetwork:
        network = EagerNetwork(onnx, device)
        return RecordedNetwork(network, size) if device.is_gpu else network

    return Backend("torch", str(device.torch), device.limits, TensorImaging(device), load)
