"""The plain approach, to measure against: OpenCV's full-size decoding and eager FP32 PyTorch."""

import torch

from callosity.benchmarks.opencv import OpenCvImaging
from callosity.engine.arrays import Outputs, Pixels
from callosity.engine.backends.graph import fp32_graph, output_shapes
from callosity.engine.backends.torch_graph import TorchGraph
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import Backend, Limits
from callosity.engine.runtime.stage import Network


def plain_backend(device: str, lanes: int) -> Backend:
    """It runs our chain and networks, and decodes on every core, so it is no straw man."""

    def load(onnx: bytes, _: Size) -> Network:
        model = fp32_graph(onnx)
        graph, names = TorchGraph(model, torch.device(device)), list(output_shapes(model))

        @torch.inference_mode()
        def run(crops: Pixels) -> Outputs:
            outputs = graph(torch.from_numpy(crops).to(device))
            return {name: output.cpu().numpy() for name, output in zip(names, outputs, strict=True)}

        return run

    return Backend(
        "plain",
        device,
        Limits(lanes, photos=4, pixels=200_000_000, crops=64),
        OpenCvImaging(),
        load,
    )
