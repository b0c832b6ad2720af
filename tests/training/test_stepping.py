"""A GPU replays each step from a recording, which holds nothing that passes through the host."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from callosity.engine.labels.masks import MaskedPhoto, Origin, Shape, rectangle
from callosity.training.data.training_set import TrainingSet
from callosity.training.loop import Batches
from callosity.training.planning import CROPS, plan
from callosity.training.run import TASKS
from support.training import UNTRAINED

SEGMENTER = {"size": (128, 128), "crop_px": 96, "classes": ["head"], "validation": 0}


class HostTensors(TorchDispatchMode):
    """Notes each operator that is given an array in the host's memory."""

    def __init__(self):
        super().__init__()
        self.operators = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves([args, kwargs]) if torch.is_tensor(leaf)]
        if any(tensor.is_cpu and tensor.ndim for tensor in tensors):
            self.operators.append(operator)
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("role", "changes"),
    [
        ("locator", {}),
        ("keypoints", {}),
        ("identifier", {"mirror": True, "drop_path": 0.1}),
        ("identifier", CROPS),
        ("segmenter", SEGMENTER),
        ("segmenter", SEGMENTER | {"classes": ["a0"], "identities": 3}),
    ],
)
def test_a_step_neither_reads_the_device_nor_uploads(role, changes, training_set, monkeypatch):
    """PyTorch's meta device stands in for a GPU. It holds no values, so reading one raises."""
    if changes.get("identities"):
        outline = [rectangle((900, 700, 300, 300))]
        masked = [
            MaskedPhoto(frame.image, Origin.MASK, [Shape("animal", f"a{i % 2}", outline)])
            for i, frame in enumerate(training_set.frames[:4])
        ]
        training_set = TrainingSet(masked=masked)
    task = TASKS[role](plan(role, UNTRAINED | changes | {"batch": 4}), training_set)
    task.network.to("meta")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())  # meta has none
    batch = {name: value.to("meta") for name, value in Batches(task)[0].items()}
    task.loss(batch)  # the steps before a recording may move things to the device
    with HostTensors() as met:
        task.loss(batch).backward()
    assert met.operators == []
    assert any(weight.grad is not None for weight in task.network.parameters())
