"""The PyTorch backend: FP16 with CUDA graphs on a GPU, and the same code in FP32 on a CPU."""

import torch
from torch import Tensor

from callosity.engine.backends.device import Device, DeviceNetwork, Padding, pack
from callosity.engine.backends.graph import fp16_graph, fp32_graph
from callosity.engine.backends.tensor_imaging import TensorImaging
from callosity.engine.backends.torch_graph import TorchGraph
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import Backend


class EagerNetwork(DeviceNetwork):
    def __init__(self, onnx: bytes, device: Device) -> None:
        model = fp16_graph(onnx) if device.is_gpu else fp32_graph(onnx)
        super().__init__(model, device)
        with device.working():
            self.graph = TorchGraph(model, device.torch)

    def run(self, crops: Tensor) -> Tensor:
        return pack(self.graph(crops))


class RecordedNetwork(EagerNetwork):
    """Replays one recorded CUDA graph per call: these networks take less time than their launches.

    A graph has a fixed batch size, so there is one for each size that batches are padded to. Lanes
    that run already, as they may when the segmenter is first used, wait while each is recorded.
    """

    def __init__(self, onnx: bytes, size: Size, device: Device) -> None:
        super().__init__(onnx, device)
        self._padding = Padding(size, device)
        self._recordings: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        pool = torch.cuda.graph_pool_handle()  # the largest goes first, and the rest fit in it
        for crops in reversed(self._padding.batches):
            with (
                device.working(alone=True),
                torch.backends.cudnn.flags(enabled=True, benchmark=True),
            ):
                for _ in range(2):  # cuDNN picks its kernels now, which it cannot while recording
                    super().run(crops)
                recording = torch.cuda.CUDAGraph()
                with torch.cuda.graph(
                    recording, pool, device.stream, capture_error_mode="thread_local"
                ):
                    output = super().run(crops)
                self._recordings[len(crops)] = recording, output

    def run(self, crops: Tensor) -> Tensor:
        recording, output = self._recordings[len(self._padding(crops))]
        recording.replay()
        return output[: len(crops)]


def backend(device_name: str) -> Backend:
    device = Device(device_name)

    def load(onnx: bytes, size: Size) -> DeviceNetwork:
        return RecordedNetwork(onnx, size, device) if device.is_gpu else EagerNetwork(onnx, device)

    return Backend("torch", str(device.torch), device.limits, TensorImaging(device), load)
