"""Starts or resumes the training of one network."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import torch

from callosity.engine.arrays import Pixels
from callosity.engine.bundles.manifest import Role
from callosity.engine.errors import BackendError, LabelError, UsageError
from callosity.engine.runtime.cores import usable_cores
from callosity.training.checkpoint import Checkpoint, checkpoint_path
from callosity.training.data.training_set import TrainingSet
from callosity.training.loop import Progress, fit, keep_freed_memory
from callosity.training.models.identify import Identifier
from callosity.training.recipe import IdentifierRecipe, Recipe
from callosity.training.start import Start
from callosity.training.task import Task
from callosity.training.tasks.identifier import IdentifierTask
from callosity.training.tasks.keypoints import KeypointTask
from callosity.training.tasks.locator import LocatorTask
from callosity.training.tasks.segmenter import segmenter_task

TASKS: dict[Role, Callable[[Any, TrainingSet], Task]] = {
    "locator": LocatorTask,
    "keypoints": KeypointTask,
    "identifier": IdentifierTask,
    "segmenter": segmenter_task,
}
SAME_AS_TEACHERS = ("size", "window", "mirror", "pooling")
"""The parts of its recipe that a student shares with its teachers."""
_TYPICAL_CROPS = 64  # enough for the statistics of a batch norm


def train(
    recipe: Recipe,
    training_set: TrainingSet,
    run: Path,
    *,
    start: Start | None = None,
    teachers: Sequence[Start] = (),
    guessers: Sequence[Start] = (),
    device: str = "auto",
    workers: int | None = None,
    on_step: Callable[[Progress], None] = lambda _: None,
) -> Checkpoint:
    """Train into the folder `run`, picking up where the same call left off."""
    taught = training_set.teaches()
    if recipe.role not in taught and not (recipe.role == "segmenter" and "locator" in taught):
        lacking = (
            "photos of two or more named individuals"
            if recipe.role == "identifier"
            else "frames with key points, or passports and empty photos to paste them on"
        )
        raise LabelError(f"the {recipe.role} network needs {lacking}")
    path, target = checkpoint_path(run, recipe.role), _device(device)
    state = Checkpoint(recipe, training_set.fingerprint())
    if path.exists():
        state = _resumable(path, state)
    if state.finished:
        return state
    cv2.setNumThreads(1)  # its threads would only compete with PyTorch's
    keep_freed_memory()
    torch.manual_seed(recipe.seed)
    downloads = recipe.pretrained and not state.step and start is None
    task = TASKS[recipe.role](recipe.model_copy(update={"pretrained": downloads}), training_set)
    # All this is done on resuming too, since the examples depend on it.
    crops = task.crops(min(_TYPICAL_CROPS, 2 * recipe.batch))
    if isinstance(task, IdentifierTask) and (teachers or guessers):
        networks = [_teacher(s, task.recipe, crops).to(target) for s in (*teachers, *guessers)]
        task.learn_from(networks[: len(teachers)], networks[len(teachers) :])
    if start is not None:
        start.load_into(task.network, crops)
        task.network.to(target)
        task.adapt()
        state.fitted = dict(start.fitted)
    if workers is None:
        workers = min(12, usable_cores() - 1) if target.type == "cuda" else 0
    fit(task, state, path, target, workers, on_step)
    return state


def _teacher(start: Start, student: IdentifierRecipe, crops: Pixels) -> Identifier:
    recipe = IdentifierRecipe.model_validate({**dict(start.recipe), "pretrained": False})
    for name in SAME_AS_TEACHERS:
        if (own := getattr(recipe, name)) != getattr(student, name):
            raise UsageError(
                f"a teacher sees what its student sees, and this one's {name} is {own}"
            )
    network = Identifier(recipe)
    start.load_into(network, crops)
    return network.eval()


def _resumable(path: Path, wanted: Checkpoint) -> Checkpoint:
    saved = Checkpoint.load(path)
    changed = [name for name, value in saved.recipe if getattr(wanted.recipe, name) != value]
    if saved.fingerprint != wanted.fingerprint:
        changed.append("labels")
    if changed:
        raise UsageError(
            f"{path} holds a run with different {', '.join(changed)}: "
            "repeat its command to resume it, or train into another folder"
        )
    return saved


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise BackendError(f"cannot train on {name}: {error}") from error
