"""ONNX Runtime on the CPU: the backend of a plain install."""

import os
from functools import cache, partial
from typing import Any

import cv2

from callosity.engine.arrays import Outputs, Pixels
from callosity.engine.backends.host_imaging import HostImaging
from callosity.engine.bundles.bundle import INPUT
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import Backend, cpu_limits
from callosity.engine.runtime.cores import cpu_features, is_only_lane, usable_cores

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads

import onnxruntime

ort: Any = onnxruntime
"""For other modules to use, so that none can import it with its telemetry on."""

_MOST_THREADS = 4  # the networks are small; only 2 has been timed
_LONE_CALLS = 6  # more than one photo takes, so that a single photo never loads the second copy
# These move a network's normalisation ahead of its one transpose. There it broadcasts over three
# channels at a time, which takes a seventh of the key-point network's time.
_SLOWER_REWRITES = ("TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider")


def session_options(threads: int = 1) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # when a call ends
    options.log_severity_level = 3
    return options


class CpuNetwork:
    def __init__(self, onnx: bytes, threads: int = 1) -> None:
        options = session_options(threads)
        if "VNNI" not in cpu_features():
            # Without VNNI the fastest x86 INT8 kernels overflow. The safe ones take over twice as
            # long, and this setting picks them even on some CPUs that have it.
            options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = ort.InferenceSession(
            onnx, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER_REWRITES
        )
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, crops: Pixels) -> Outputs:
        return dict(zip(self._names, self._session.run(None, {INPUT: crops}), strict=True))


class ElasticNetwork:
    """One thread under load, and a few for a photo that has the machine to itself.

    Both give the same numbers. The second copy is loaded only once lone photos keep coming.
    """

    def __init__(self, onnx: bytes, _: Size) -> None:
        self._narrow = CpuNetwork(onnx)
        self._threads = min(usable_cores(), _MOST_THREADS)
        self._wide = cache(partial(CpuNetwork, onnx, self._threads))
        self._lone_calls = 0

    def __call__(self, crops: Pixels) -> Outputs:
        self._lone_calls = self._lone_calls + 1 if is_only_lane() else 0
        is_wide = self._lone_calls > _LONE_CALLS and self._threads > 1
        return (self._wide() if is_wide else self._narrow)(crops)


def backend(device: str) -> Backend:
    cv2.setNumThreads(1)
    return Backend("onnxruntime", device, cpu_limits(), HostImaging(), ElasticNetwork)
