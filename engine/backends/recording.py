"""Replays a network from CUDA graphs: ours take less time to run than their kernels to launch."""

import torch
from torch import Tensor

from callosity.engine.backends.device import DeviceNetwork, Padding
from callosity.engine.geometry import Size


class RecordedNetwork(DeviceNetwork):
    """A graph has a fixed batch size, so there is one for each size that batches are padded to.

    Lanes that run already, as they may when the segmenter is first used, wait while each is
    recorded.
    """

    def __init__(self, network: DeviceNetwork, size: Size) -> None:
        device = network.device
        super().__init__(network.shapes, device)
        self._network = network  # the recordings read its weights
        self._padding = Padding(size, device)
        self._recordings: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        pool = torch.cuda.graph_pool_handle()  # the largest goes first, and the rest fit in it
        for crops in reversed(self._padding.batches):
            with (
                device.working(alone=True),
                torch.backends.cudnn.flags(enabled=True, benchmark=True),
            ):
                for _ in range(3):  # kernels and memory are picked now, as a recording cannot
                    network.run(crops)
                recording = torch.cuda.CUDAGraph()
                with torch.cuda.graph(
                    recording, pool, device.stream, capture_error_mode="thread_local"
                ):
                    output = network.run(crops)
                self._recordings[len(crops)] = recording, output

    def run(self, crops: Tensor) -> Tensor:
        recording, output = self._recordings[len(self._padding(crops))]
        recording.replay()
        return output[: len(crops)]
