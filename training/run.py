"""Plans, starts or resumes the training of one network."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from pydantic import ValidationError

from callosity.engine.bundles.manifest import Anatomy, Role, faults
from callosity.engine.errors import BackendError, LabelError, UsageError
from callosity.engine.geometry import Size, Window
from callosity.engine.images.reading import PhotoFile
from callosity.engine.runtime.cores import usable_cores
from callosity.training.checkpoint import Checkpoint, checkpoint_path
from callosity.training.data.training_set import TrainingSet
from callosity.training.loop import Progress, fit
from callosity.training.recipe import ARCHITECTURES, DEFAULTS, RECOGNISER, Recipe
from callosity.training.start import Start
from callosity.training.task import Task
from callosity.training.tasks.identifier import IdentifierTask
from callosity.training.tasks.keypoints import KeypointTask
from callosity.training.tasks.locator import LocatorTask
from callosity.training.tasks.segmenter import segmenter_task

TASKS: dict[Role, Callable[[Recipe, TrainingSet], Task]] = {
    "locator": LocatorTask,
    "keypoints": KeypointTask,
    "identifier": IdentifierTask,
    "segmenter": segmenter_task,
}
FINE_TUNING = {"steps": 1000, "learning_rate": 5e-4}
CROP_PIXELS = 160 * 112  # about what the identifier's input has, whatever a species' shape


def plan(
    role: Role, changes: Mapping[str, Any], start: Start | None = None, *, recogniser: bool = False
) -> Recipe:
    """The default recipe, or `start`'s made gentler, with the changes that are not None."""
    base = DEFAULTS[role].model_dump() | (RECOGNISER if recogniser else {})
    base |= ARCHITECTURES.get(changes.get("architecture") or base["architecture"], {})
    if start is not None:
        base = (
            start.recipe.model_dump()
            | FINE_TUNING
            | {key: base[key] for key in ("validation", "batch")}
        )
    try:
        return Recipe(
            **base | {name: value for name, value in changes.items() if value is not None}
        )
    except ValidationError as error:
        raise UsageError(faults(error)) from error


def for_whole_crops(images: Sequence[Path], size: Sequence[float] | None) -> dict[str, Any]:
    """Changes to the identifier's recipe, for ready-made crops of any species and shape."""
    if size is None:
        aspect = float(
            np.median([np.divide(*PhotoFile.open(image).size) for image in images[:200]])
        )
        size = Size(
            *(
                32 * max(1, round((CROP_PIXELS * ratio) ** 0.5 / 32))
                for ratio in (aspect, 1 / aspect)
            )
        )
    half_height = 0.625 * size[1] / size[0]
    window = Window(-0.625, -half_height, 0.625, half_height)
    return {
        "size": size,
        "window": window,
        "anatomy": Anatomy(keypoints=("right", "left"), passport=window, head=window),
    }


def train(
    recipe: Recipe,
    training_set: TrainingSet,
    run: Path,
    *,
    start: Start | None = None,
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
    torch.manual_seed(recipe.seed)
    downloads = recipe.pretrained and not state.step and start is None
    task = TASKS[recipe.role](recipe.model_copy(update={"pretrained": downloads}), training_set)
    if start is not None:
        start.load_into(task, target)  # on resuming too: the examples may depend on those weights
        state.fitted = dict(start.fitted)
    if workers is None:
        workers = min(12, usable_cores() - 1) if target.type == "cuda" else 0
    fit(task, state, path, target, workers, on_step)
    return state


def _resumable(path: Path, wanted: Checkpoint) -> Checkpoint:
    saved = Checkpoint.load(path)
    changed = [name for name, value in saved.recipe if getattr(wanted.recipe, name) != value]
    changed += ["labels"] * (saved.fingerprint != wanted.fingerprint)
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
