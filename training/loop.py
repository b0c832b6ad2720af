"""The one training loop: seeded, resumable, and on a GPU where there is one."""

import ctypes
import gc
import math
import platform
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from callosity.engine.errors import UsageError
from callosity.training.checkpoint import Checkpoint
from callosity.training.models.layers import Tensors
from callosity.training.stepping import RecordingStepper, Stepper
from callosity.training.task import Task

SAVE_EVERY_S = 120
WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class Progress:
    step: int
    steps: int
    loss: float


class Batches(Dataset[Tensors]):
    """Each step's batch comes from its own seed, so resuming and workers change nothing."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __getitem__(self, step: int) -> Tensors:
        recipe = self.task.recipe
        rng = np.random.default_rng([recipe.seed, step])
        batch: Tensors = default_collate([self.task.example(rng) for _ in range(recipe.batch)])
        return batch


def fit(
    task: Task,
    state: Checkpoint,
    path: Path,
    device: torch.device,
    workers: int,
    on_step: Callable[[Progress], None],
) -> None:
    """Train from `state` to the recipe's last step, saving it to `path` on the way."""
    recipe = task.recipe
    network = task.network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    on_gpu = device.type == "cuda"
    step = (RecordingStepper if on_gpu else Stepper)(task, device)
    if state.step:
        network.load_state_dict({name: state.weights[name] for name in network.state_dict()})
        # A format 1 run may hold backbone stages that were never used; its moments then restart.
        if len(state.weights) == len(network.state_dict()):
            step.resume(state.optimiser)

    def save() -> None:
        state.weights, state.optimiser = network.state_dict(), step.optimiser.state_dict()
        state.save(path)

    saved = time.monotonic()
    steps = range(state.step, recipe.steps)
    gc.collect()  # or a forked worker might free an earlier run's GPU memory, and crash
    # Forked workers share the decoded photos. Started in any other way, each would get a copy.
    start = "fork" if workers and sys.platform == "linux" else None
    for batch in DataLoader(
        Batches(task),
        None,
        sampler=steps,
        num_workers=workers,
        pin_memory=on_gpu,
        multiprocessing_context=start,
    ):
        torch.manual_seed(recipe.seed << 32 | state.step)
        done = (state.step + 0.5) / recipe.steps
        share = min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE))
        loss = step(batch, share * recipe.learning_rate)
        if not math.isfinite(loss):
            raise UsageError(f"training diverged at step {state.step}: lower the learning rate")
        state.step += 1
        if time.monotonic() - saved > SAVE_EVERY_S:
            save()
            saved = time.monotonic()
        on_step(Progress(state.step, recipe.steps, loss))
    save()
    state.validation, fitted = task.finish()
    state.fitted |= fitted
    state.finished = True
    save()


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's activations back to the kernel, to fault them in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
