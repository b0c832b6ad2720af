"""The TensorRT backend. PyTorch holds the memory, decodes and warps; TensorRT runs the networks."""

import importlib

import torch
from torch import Tensor

from callosity.engine.backends.device import Device, DeviceNetwork, pack
from callosity.engine.backends.graph import fp16_graph, output_shapes
from callosity.engine.backends.tensor_imaging import TensorImaging
from callosity.engine.backends.tensorrt_plan import TensorRT, profiles
from callosity.engine.bundles.bundle import INPUT
from callosity.engine.geometry import Size
from callosity.engine.runtime.backend import Backend


class PlanNetwork(DeviceNetwork):
    """One execution context per profile, as switching a context's profile is slow.

    They run one at a time, so they share one work space. Left to itself, each would take as much
    as the largest profile needs.
    """

    def __init__(self, onnx: bytes, size: Size, device: Device, trt: TensorRT) -> None:
        model = fp16_graph(onnx, means_in_fp32=True)
        super().__init__(output_shapes(model), device)
        self._trt = trt
        self._contexts = []
        with device.working():
            crops = device.limits.crops_of(size)
            # The engine must outlive its contexts.
            self._engine = trt.engine(model.SerializeToString(), size, crops)
            needed = self._engine.device_memory_size_v2
            self._work_space = torch.empty(needed, dtype=torch.uint8, device=device.torch)
            ours = trt.module.ExecutionContextAllocationStrategy.USER_MANAGED
            for index, (_, _, most) in enumerate(profiles(crops)):
                context = trt.checked(
                    self._engine.create_execution_context(ours), "create a context"
                )
                trt.checked(
                    context.set_optimization_profile_async(index, device.stream_handle),
                    "select a profile",
                )
                context.set_device_memory(self._work_space.data_ptr(), needed)
                self._contexts.append((most, context))

    def run(self, crops: Tensor) -> Tensor:
        checked = self._trt.checked
        context = next(context for most, context in self._contexts if len(crops) <= most)
        outputs = self.empty_outputs(len(crops))
        checked(context.set_input_shape(INPUT, tuple(crops.shape)), f"take a batch of {len(crops)}")
        for name, tensor in {INPUT: crops, **outputs}.items():
            checked(context.set_tensor_address(name, tensor.data_ptr()), f"bind {name}")
        checked(context.execute_async_v3(self.device.stream_handle), "run the network")
        return pack(list(outputs.values()))


def backend(device_name: str) -> Backend:
    device = Device(device_name)
    gpu = torch.cuda.get_device_properties(device.torch)
    with device.working():
        trt = TensorRT(
            importlib.import_module("tensorrt"), f"{gpu.name} (SM {gpu.major}.{gpu.minor})"
        )
    return Backend(
        "tensorrt",
        str(device.torch),
        device.limits,
        TensorImaging(device),
        lambda onnx, size: PlanNetwork(onnx, size, device, trt),
    )
