"""One step of the optimiser: run as it comes on a CPU, and replayed from a CUDA graph on a GPU."""

from typing import Any

import torch
from torch import Tensor

from callosity.training.models.layers import Tensors, fast_bfloat16
from callosity.training.task import Task

_STEPS_BEFORE_RECORDING = 3  # in which cuDNN picks its kernels, and the optimiser makes its moments


class Stepper:
    def __init__(self, task: Task, device: torch.device) -> None:
        self._task, self._device = task, device
        self._in_bfloat16 = fast_bfloat16(device, task.network)
        self._rate = torch.zeros((), device=device)  # a tensor, so that a recording follows it
        groups = [
            {
                "params": [p for p in task.network.parameters() if (p.ndim > 1) == decays],
                "weight_decay": task.recipe.weight_decay if decays else 0,
            }
            for decays in (True, False)
        ]
        self.optimiser = torch.optim.AdamW(
            groups, self._rate, fused=True, capturable=device.type == "cuda"
        )

    def resume(self, saved: dict[str, Any]) -> None:
        """Take over the moments alone: the settings beside them may be another device's."""
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": saved["state"]})
        for group in self.optimiser.param_groups:  # loading has copied them
            group["lr"] = self._rate

    def __call__(self, batch: Tensors, learning_rate: float) -> float:
        """Learn from the batch, and give its loss."""
        self._rate.fill_(learning_rate)
        return self._step(batch).item()

    def _step(self, batch: Tensors) -> Tensor:
        self.optimiser.zero_grad()
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._in_bfloat16):
            loss = self._task.loss(batch)
        loss.backward()
        self.optimiser.step()
        return loss.detach()


class RecordingStepper(Stepper):
    """These networks are so small that launching their kernels takes longer than running them."""

    def __init__(self, task: Task, device: torch.device) -> None:
        super().__init__(task, device)
        self._stream, self._recording = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream(device))
        self._ended = torch.cuda.Event(blocking=True)  # spinning would take a core from the workers
        self._batch: Tensors = {}
        self._steps = 0

    def __call__(self, batch: Tensors, learning_rate: float) -> float:
        with torch.cuda.stream(self._stream):
            self._rate.fill_(learning_rate)
            for name, value in batch.items():
                if name not in self._batch:
                    self._batch[name] = torch.empty_like(value, device=self._device)
                self._batch[name].copy_(value, non_blocking=True)
            loss = self._queue_step()
            self._steps += 1
            self._ended.record()
            self._ended.synchronize()
            return loss.item()

    def _queue_step(self) -> Tensor:
        if self._steps < _STEPS_BEFORE_RECORDING:
            with torch.backends.cudnn.flags(enabled=True, benchmark=True):
                return self._step(self._batch)
        if self._steps == _STEPS_BEFORE_RECORDING:
            # The data loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(
                self._recording, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._loss = self._step(self._batch)
        self._recording.replay()
        return self._loss
