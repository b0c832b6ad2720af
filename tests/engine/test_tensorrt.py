"""Our side of TensorRT, against a stand-in. It proves nothing of TensorRT itself."""

import ctypes
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from callosity.engine import Engine
from callosity.engine.backends import pytorch, tensorrt_plan
from callosity.engine.backends.device import MAX_CROPS, Device
from callosity.engine.backends.onnx_cpu import CpuNetwork
from callosity.engine.backends.tensorrt_engine import PlanNetwork
from callosity.engine.backends.tensorrt_plan import TensorRT, profiles
from callosity.engine.errors import BackendError
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import Limits
from support import pair

SIZE = Size(128, 80)
WORK_SPACE = 4096


class StandIn:
    """One object plays the module and all that it makes. The call named `failing` fails."""

    class ILogger:
        Severity = SimpleNamespace(ERROR=1)

    NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)
    ExecutionContextAllocationStrategy = SimpleNamespace(USER_MANAGED=2)
    num_errors = 1

    def __init__(self, version="10.3.0", failing=None):
        self.__version__, self.failing, self.builds, self.shapes = version, failing, 0, []
        self.work_spaces = []
        self.Builder = self.Runtime = self.OnnxParser = self.keep_logger

    def result(self, call, success, failure=None):
        if call != self.failing:
            return success
        self.logger.log(1, f"{call} went wrong")
        return failure

    def keep_logger(self, *arguments):
        self.logger = arguments[-1]
        return self

    def create_network(self, flags):
        assert flags == 2
        return self.result("create_network", self)

    def parse(self, onnx):
        self.onnx = onnx
        return self.result("parse", True, False)

    def get_error(self, _):
        return "an unknown operator"

    def create_builder_config(self):
        return self.result("create_builder_config", self)

    def create_optimization_profile(self):
        return self.result("create_optimization_profile", self)

    def set_shape(self, _, *shapes):
        self.shapes.append(shapes)

    def add_optimization_profile(self, _):
        return self.result("add_optimization_profile", 0, -1)

    def build_serialized_network(self, *_):
        self.builds += 1
        return self.result("build_serialized_network", memoryview(self.onnx))

    def deserialize_cuda_engine(self, plan):
        engine = SimpleNamespace(
            device_memory_size_v2=WORK_SPACE,
            create_execution_context=lambda strategy: self.result(
                "create_execution_context", Context(self, plan, strategy)
            ),
        )
        return self.result("deserialize_cuda_engine", engine)


class Context:
    def __init__(self, module, plan, strategy):
        assert strategy == module.ExecutionContextAllocationStrategy.USER_MANAGED
        self.result, self.network, self.addresses = module.result, CpuNetwork(plan), {}
        self.work_spaces = module.work_spaces

    def set_device_memory(self, address, size):
        self.work_spaces.append((address, size))

    def set_optimization_profile_async(self, index, _):
        self.profile = profiles(MAX_CROPS)[index]
        return self.result("set_optimization_profile_async", True, False)

    def set_input_shape(self, _, shape):
        self.shape = shape
        return self.result("set_input_shape", self.profile[0] <= shape[0] <= self.profile[2], False)

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return self.result("set_tensor_address", True, False)

    def execute_async_v3(self, _):
        crops = np.frombuffer(
            ctypes.string_at(self.addresses["crops"], int(np.prod(self.shape))), np.uint8
        )
        for name, output in self.network(crops.reshape(self.shape)).items():
            ctypes.memmove(self.addresses[name], output.ctypes.data, output.nbytes)
        return self.result("execute_async_v3", True, False)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorrt_plan, "user_cache_path", lambda _: tmp_path / "cache")
    return tmp_path / "cache" / "tensorrt"


def backend(module):
    trt = TensorRT(module, "some GPU")
    return replace(
        pytorch.backend("cpu"), load=lambda onnx, size: PlanNetwork(onnx, size, Device("cpu"), trt)
    )


def test_the_chain_runs_and_a_second_start_builds_nothing(cache):
    first, second = StandIn(), StandIn()
    assert len(Engine(backend=backend(first)).identify(pair()).animals) == 2
    Engine(backend=backend(second))
    assert (first.builds, second.builds, len(list(cache.iterdir()))) == (3, 0, 3)


def test_a_networks_contexts_share_one_work_space(engine):
    module, device = StandIn(), Device("cpu")
    device.limits = replace(device.limits, crops=MAX_CROPS)
    PlanNetwork(engine.bundle.network("keypoints"), SIZE, device, TensorRT(module, "gpu"))
    assert [size for _, size in module.work_spaces] == [WORK_SPACE] * 3
    assert len(set(module.work_spaces)) == 1


def test_the_profiles_cover_every_batch_size_once():
    module = StandIn()
    TensorRT(module, "gpu").engine(b"graph", SIZE, MAX_CROPS)
    assert [n for least, _, most in module.shapes for n in range(least[0], most[0] + 1)] == list(
        range(1, MAX_CROPS + 1)
    )
    assert {shape[1:] for shapes in module.shapes for shape in shapes} == {(80, 128, 3)}


def test_a_plan_belongs_to_one_model_version_and_gpu():
    keys = [
        (b"a", "10.3.0", "H100"),
        (b"b", "10.3.0", "H100"),
        (b"a", "11.4.0.106", "H100"),
        (b"a", "10.3.0", "Orin"),
    ]
    assert (
        len({TensorRT(StandIn(version), gpu).plan_path(onnx, 64) for onnx, version, gpu in keys})
        == 4
    )


def test_a_damaged_plan_is_rebuilt():
    module = StandIn()
    trt = TensorRT(module, "gpu")
    trt.engine(b"graph", SIZE, MAX_CROPS)
    path = trt.plan_path(b"graph", MAX_CROPS)
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    trt.engine(b"graph", SIZE, MAX_CROPS)
    assert (module.builds, path.read_bytes()) == (2, whole)


def test_a_cache_that_cannot_be_written_does_not_stop_the_start(cache, caplog):
    cache.parent.touch()
    assert TensorRT(StandIn(), "gpu").engine(b"graph", SIZE, MAX_CROPS) is not None
    assert "cannot be kept" in caplog.text


@pytest.mark.parametrize(
    "call",
    [
        "create_network",
        "parse",
        "create_builder_config",
        "create_optimization_profile",
        "add_optimization_profile",
        "build_serialized_network",
        "deserialize_cuda_engine",
        "create_execution_context",
        "set_optimization_profile_async",
        "set_input_shape",
        "set_tensor_address",
        "execute_async_v3",
    ],
)
def test_every_return_value_is_checked(engine, call):
    with pytest.raises(BackendError, match=f"TensorRT could not .*{call} went wrong"):
        backend(StandIn(failing=call)).loaded(engine.bundle)


@pytest.mark.parametrize("version", ["8.6.1", "10.2.0", "12.0.0"])
def test_other_versions_are_refused(version):
    with pytest.raises(BackendError, match="not supported"):
        TensorRT(StandIn(version), "gpu")


def test_large_inputs_get_profiles_for_small_batches_only():
    most = Limits(lanes=1, photos=1, pixels=1, crops=MAX_CROPS).crops_of(Size(640, 640))
    assert profiles(most) == [(1, 1, 2), (3, 8, 8)]
