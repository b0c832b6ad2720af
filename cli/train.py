"""`callosity train`."""

import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from callosity.cli import options
from callosity.cli.output import note, print_rows

if TYPE_CHECKING:
    from callosity.training.loop import Progress

_REPORT_EVERY_S = 10

Passports = Annotated[
    Path | None, Option(metavar="LABELS", help="Passports, with their individuals.")
]


class Network(StrEnum):
    LOCATOR = "locator"
    KEYPOINTS = "keypoints"
    IDENTIFIER = "identifier"
    SEGMENTER = "segmenter"


def train(
    out: Annotated[
        Path,
        Option(metavar="RUN", help="The folder for checkpoints. Repeat a command to resume it."),
    ],
    networks: Annotated[
        list[Network] | None, Argument(help="By default, all that the labels allow.")
    ] = None,
    frames: options.Frames = None,
    passports: Passports = None,
    empty: options.Empty = None,
    others: Annotated[
        list[Path] | None,
        Option(metavar="LABELS", help="Photos of boats, land or other species. Repeatable."),
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(metavar="DIR", help="Passports or crops with no names, to guess them.")
    ] = None,
    crops: Annotated[
        Path | None, Option(metavar="LABELS", help="Another species' crops, to be looked at whole.")
    ] = None,
    catalog: Annotated[
        str | None, Option(metavar="FILE", help="Learn from a catalog's stored crops.")
    ] = None,
    photos: options.Photos = None,
    masks: options.Masks = None,
    drafts: options.Drafts = None,
    individuals: Annotated[
        str | None,
        Option(metavar="A,B|K", help="Segment these individuals, or the K most photographed."),
    ] = None,
    split: options.Splits = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="DIR", help="Fine-tune a run, a bundle, or 'shipped'.")
    ] = None,
    teacher: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="A run, bundle or 'shipped' to distil from. Repeatable."),
    ] = None,
    guesser: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="Like --teacher, but only to guess names. Repeatable."),
    ] = None,
    rounds: Annotated[
        int | None,
        Option(min=1, help="Train so often, each time guessing names and mining decoys anew."),
    ] = None,
    keypoints: Annotated[
        str | None,
        Option(metavar="FRONT,BACK", help="The key points' names.  [default: bonnet,blowhead]"),
    ] = None,
    backbone: Annotated[str | None, Option(help="A timm model.  [default: by network]")] = None,
    pretrained: Annotated[
        bool | None, Option(help="Start from the backbone's published weights.  [default: yes]")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="WxH", help="The network's input, in multiples of 16.")
    ] = None,
    window: Annotated[
        str | None, Option(metavar="L,T,R,B", help="What it shows of a head, in d from the middle.")
    ] = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    weight_decay: float | None = None,
    width: Annotated[
        int | None, Option(help="Channels after the locator's or key-point backbone.")
    ] = None,
    drop_path: Annotated[float | None, Option(help="The backbone's stochastic depth.")] = None,
    validation: Annotated[
        float | None, Option(help="The share of the photos to set aside.")
    ] = None,
    mirror: Annotated[
        bool | None, Option(help="Let the identifier use mirror images.  [default: with --crops]")
    ] = None,
    pooling: Annotated[
        str | None, Option(help="The identifier's: strips or whole.  [default: whole with --crops]")
    ] = None,
    marks: Annotated[
        bool | None, Option(help="See only small marks, and no colour.  [default: with --crops]")
    ] = None,
    rostrum: Annotated[
        bool | None,
        Option(help="Bend examples as a right whale's head bends.  [default: without --crops]"),
    ] = None,
    splice: Annotated[
        float | None, Option(help="The share of the identifier's examples joined from two heads.")
    ] = None,
    augment: Annotated[
        float | None, Option(help="How hard the identifier's examples are made.  [default: 1]")
    ] = None,
    architecture: Annotated[
        str | None,
        Option(help="A segmenter's: light, detailed or fcn8s.  [default: by --individuals]"),
    ] = None,
    crop: Annotated[int | None, Option(metavar="PX", help="A segmenter's training crop.")] = None,
    turn: Annotated[
        float | None, Option(metavar="DEGREES", help="How far it turns; 180 suits aerial photos.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Fix a segmenter's, in place of picking it on validation.")
    ] = None,
    seed: int | None = None,
    device: options.Device = "auto",
    workers: Annotated[
        int | None, Option(min=0, help="Processes that make examples; by default none on a CPU.")
    ] = None,
) -> None:
    """Train the networks of the identify chain, or a segmenter."""
    options.require("Training", "train", *options.TRAINING_MODULES)
    from callosity.training.job import Job, LabelFiles

    changes: dict[str, Any] = {
        "backbone": backbone,
        "pretrained": pretrained,
        "size": options.numbers(size, 2, "--size"),
        "window": options.numbers(window, 4, "--window"),
        "steps": steps,
        "batch": batch,
        "learning_rate": learning_rate,
        "weight_decay": weight_decay,
        "width": width,
        "drop_path": drop_path,
        "validation": validation,
        "mirror": mirror,
        "pooling": pooling,
        "marks": marks,
        "rostrum": rostrum,
        "splice": splice,
        "augment": augment,
        "architecture": architecture,
        "crop_px": crop,
        "turn_degrees": turn,
        "threshold": threshold,
        "seed": seed,
    }
    labels = LabelFiles(
        frames=frames or (),
        passports=passports,
        empty=empty,
        others=others or (),
        unlabelled=unlabelled,
        crops=crops,
        catalog=catalog,
        photos=photos,
        masks=masks,
        drafts=drafts,
        splits=split or (),
    )
    job = Job(
        out,
        labels,
        roles=[network.value for network in networks or ()],
        changes=changes,
        start_from=start_from,
        teachers=teacher or (),
        guessers=guesser or (),
        rounds=rounds,
        keypoints=keypoints.split(",") if keypoints else (),
        individuals=individuals,
        device=device,
        workers=workers,
    )
    for state in job.run(note, _Reporter):
        print_rows([{"network": state.recipe.role, **state.validation}], as_json=False)


class _Reporter:
    """A line every few seconds, which suits a log file as well as a terminal."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._since: float | None = None
        self._losses: list[float] = []

    def __call__(self, progress: "Progress") -> None:
        if self._since is None:  # loading came before the first step, and would spoil the estimate
            self._since = time.monotonic()
        self._losses.append(progress.loss)
        elapsed, count = time.monotonic() - self._since, len(self._losses)
        if elapsed > _REPORT_EVERY_S or progress.step == progress.steps:
            left = (progress.steps - progress.step) * elapsed / count / 60
            note(
                f"{self._name}: step {progress.step} of {progress.steps}, "
                f"loss {sum(self._losses) / count:.3f}, {left:.0f} min left"
            )
            self._losses, self._since = [], time.monotonic()
