"""Our identify chain behind NVIDIA Triton. It runs in an environment of its own: `make peers`.

It has no catalog API, limits, metrics or check for cut files, all of which ours pays for.
"""

import json
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

from callosity.benchmarks.opencv import OpenCvImaging
from callosity.engine import Engine, Request
from callosity.engine.answers import as_json
from callosity.engine.backends.onnx_cpu import CpuNetwork
from callosity.engine.bundles.bundle import sha256
from callosity.engine.runtime.backend import Backend, cpu_limits


def serve(models: str, fp32: str | None, instances: int, threads: int, port: int) -> None:
    """`fp32` is a folder of the networks in FP32, for the standard set-up."""

    def load(onnx: bytes, _: object) -> CpuNetwork:
        return CpuNetwork(Path(fp32, sha256(onnx)).read_bytes() if fp32 else onnx, threads)

    cv2.setNumThreads(threads)
    backend = Backend("triton", "cpu", cpu_limits(), OpenCvImaging(reduced=not fp32), load)
    engine = Engine(models, backend=backend)

    def identify(photo: Any) -> dict[str, Any]:
        answers = engine.answer([Request(bytes(data)) for (data,) in photo])
        return {"answer": np.array([[json.dumps(as_json(a)).encode()] for a in answers], object)}

    config = TritonConfig(
        grpc_address="127.0.0.1", grpc_port=port, allow_http=False, allow_metrics=False
    )
    with Triton(config=config) as triton:
        triton.bind(
            "identify",
            [batch(identify)] * instances,
            inputs=[Tensor(name="photo", dtype=bytes, shape=(1,))],
            outputs=[Tensor(name="answer", dtype=bytes, shape=(1,))],
            config=ModelConfig(max_batch_size=cpu_limits().photos, batcher=DynamicBatcher()),
        )
        triton.run()
        sys.stdin.read()  # until the benchmark closes it, or dies


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
