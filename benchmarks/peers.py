"""Callosity beside its peers, in one run and on the same photos. `make peers` sets it up.

Our server and Triton are called by the same code, through NVIDIA's `tritonclient`.
"""

import io
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from tritonclient import grpc as triton
from tritonclient.utils import InferenceServerException

from callosity.benchmarks.load import closed_loop
from callosity.benchmarks.process import server_process
from callosity.benchmarks.speed import Row
from callosity.engine import Engine, Upload
from callosity.engine.answers import as_json
from callosity.engine.backends import onnx_cpu
from callosity.engine.backends.graph import fp32_graph
from callosity.engine.bundles.bundle import Bundle, sha256
from callosity.engine.errors import ServerError
from callosity.engine.runtime.cores import usable_cores

Identify = Callable[[Upload], dict[str, Any]]
_START_S = 120
_ATTEMPTS = 4  # PyTriton's instances race for one socket as they start, and at times one loses


def compare_peers(
    python: Path, models: Path | None, photos: Sequence[Upload], seconds: float, callers: int
) -> Iterator[Row]:
    """`python` is that of the environment with Triton. Every set-up that is tried gets a row."""
    bundle, cores = Bundle(models), usable_cores()
    one_thread = replace(onnx_cpu.backend("cpu"), load=lambda onnx, _: onnx_cpu.CpuNetwork(onnx))
    engine = Engine(bundle.folder, backend=one_thread)
    expected = [as_json(answer) for answer in engine.identify_many(photos)]

    def measured(name: str, identify: Identify) -> Row:
        same = [
            _same(identify(photo), wanted) for photo, wanted in zip(photos, expected, strict=True)
        ]
        lone, busy = (
            closed_loop(lambda b: identify(b[0]), photos, seconds, n) for n in (1, callers)
        )
        speed = {"photos_per_s": busy.photos_per_s, "lone_p50_ms": lone.p50_ms}
        return {"system": name, **speed, "same_answers": f"{sum(same)} of {len(same)}"}

    arguments = ["--models", str(bundle.folder), "--device", "cpu"]
    with server_process(arguments) as server, triton.InferenceServerClient(server.grpc) as client:
        yield measured("Callosity", partial(_identify, client, bundle.manifest.name))
    with tempfile.TemporaryDirectory() as fp32:
        for onnx in map(bundle.network, bundle.manifest.networks):
            Path(fp32, sha256(onnx)).write_bytes(fp32_graph(onnx).SerializeToString())
        for name, folder in (("standard Triton", fp32), ("matched Triton", None)):
            for instances, threads in dict.fromkeys([(1, cores), (cores, 1), (2 * cores, 1)]):
                shape = {"instances": instances, "threads": threads}
                with _triton(python, models=str(bundle.folder), fp32=folder, **shape) as identify:
                    yield measured(name, identify) | shape
    yield _wildbook_shape(photos, seconds)


def _same(answer: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """As many animals, each with the same name wherever ours is at all sure of one."""
    ours, theirs = (
        sorted(a["animals"], key=lambda animal: animal["box"][0]) for a in (wanted, answer)
    )
    return len(ours) == len(theirs) and all(
        match["individual"] == other["matches"][0]["individual"]
        for own, other in zip(ours, theirs, strict=True)
        for match in own["matches"][:1]
        if match["probability"] > 0.25
    )


def _identify(client: Any, model: str, photo: Upload) -> dict[str, Any]:
    tensor = triton.InferInput("photo", [1, 1], "BYTES")
    tensor.set_data_from_numpy(np.array([[photo.data]], object))
    return dict(json.loads(client.infer(model, [tensor]).as_numpy("answer")[0, 0]))


@contextmanager
def _triton(python: Path, **settings: object) -> Iterator[Identify]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        str(python),
        "-m",
        "callosity.benchmarks.triton",
        json.dumps(settings | {"port": port}),
    ]
    environment = os.environ | {
        "LD_LIBRARY_PATH": _library_folder(python),
        "PATH": f"{python.absolute().parent}{os.pathsep}{os.environ['PATH']}",
    }
    client = triton.InferenceServerClient(f"127.0.0.1:{port}")

    with client, tempfile.TemporaryFile("w+") as log:
        for _ in range(_ATTEMPTS):
            with subprocess.Popen(  # noqa: S603
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment
            ) as process:
                if _becomes_ready(client, process):
                    yield partial(_identify, client, "identify")
                    return
        log.seek(0)
        raise ServerError(f"Triton did not start: {log.read()[-2000:]}")


def _library_folder(python: Path) -> str:
    """Where that Python's shared library is, which Triton loads."""
    asking = [str(python), "-c", "import sysconfig; print(sysconfig.get_config_var('LIBDIR'))"]
    return subprocess.check_output(asking, text=True).strip()  # noqa: S603


def _becomes_ready(client: Any, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + _START_S
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(InferenceServerException):
            if client.is_model_ready("identify"):
                return True
        time.sleep(0.2)
    process.terminate()
    return False


def _wildbook_shape(photos: Sequence[Upload], seconds: float) -> Row:
    """Pillow and EfficientNetV2-M at 440 px in eager PyTorch, with no detector and no server.

    The weights are random, so it says nothing of accuracy.
    """
    network = timm.create_model("efficientnetv2_rw_m", num_classes=0).eval()

    @torch.inference_mode()
    def embed(batch: list[Upload]) -> None:
        image = Image.open(io.BytesIO(batch[0].data)).convert("RGB").resize((440, 440))
        network(torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 255)

    torch.set_num_threads(usable_cores())
    embed([photos[0]])
    lone = closed_loop(embed, photos, seconds)
    torch.set_num_threads(1)
    busy = closed_loop(embed, photos, seconds, usable_cores())
    fastest = max(lone.photos_per_s, busy.photos_per_s)
    return {"system": "Wildbook's shape", "photos_per_s": fastest, "lone_p50_ms": lone.p50_ms}
