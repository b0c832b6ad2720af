"""What `callosity train` does: reads the labels, and trains each network in its rounds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from callosity.engine.bundles.manifest import Anatomy, Role
from callosity.engine.errors import UsageError
from callosity.engine.labels.reader import read_labels
from callosity.training import run
from callosity.training.checkpoint import Checkpoint, checkpoint_path
from callosity.training.data.training_set import TrainingSet
from callosity.training.loop import Progress
from callosity.training.planning import CROPS, for_whole_crops, plan
from callosity.training.recipe import Recipe, SegmenterRecipe
from callosity.training.start import Start
from callosity.training.tasks.segmenter import with_classes

_OF_CROPS = {"size", "window", "anatomy", "either_way", "pooling", "marks", "rostrum", "mirror"}


@dataclass(frozen=True)
class LabelFiles:
    """Where a job's photos are. docs/training.md says what each is for."""

    frames: Sequence[Path] = ()
    passports: Path | None = None
    empty: Path | None = None
    others: Sequence[Path] = ()
    unlabelled: Path | None = None
    crops: Path | None = None
    catalog: str | None = None
    photos: Path | None = None
    masks: Path | None = None
    drafts: Path | None = None
    splits: Sequence[str] = ()

    def __post_init__(self) -> None:
        of_heads = any((self.frames, self.passports, self.empty, self.others, self.catalog))
        if self.photos and (of_heads or self.crops or self.unlabelled):
            raise UsageError("--photos is for a segmenter, with no other labels")
        if self.crops and of_heads:
            raise UsageError("--crops takes the place of all other labels")
        if (self.masks or self.drafts) and not self.photos:
            raise UsageError("--masks and --drafts need --photos")

    def of_heads(self, anatomy: Anatomy) -> TrainingSet:
        return TrainingSet.read(
            anatomy,
            self.frames,
            self.passports or self.crops,
            self.empty,
            self.splits,
            self.catalog,
            self.others,
            self.unlabelled,
        )


@dataclass(frozen=True)
class Job:
    out: Path
    labels: LabelFiles
    roles: Sequence[Role] = ()
    """By default, all that the labels allow."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    """To the recipes. Each role takes those that it has a use for, and None changes nothing."""
    start_from: str | None = None
    teachers: Sequence[str] = ()
    guessers: Sequence[str] = ()
    """They name the unlabelled photos as teachers do, and are not distilled."""
    rounds: int | None = None
    keypoints: Sequence[str] = ()
    individuals: str | None = None
    device: str = "auto"
    workers: int | None = None

    def run(
        self, say: Callable[[str], None], reporter: Callable[[str], Callable[[Progress], None]]
    ) -> Iterator[Checkpoint]:
        """Each round of each network, as it ends. `reporter` makes the callback of a round."""
        roles = self._asked_roles()
        changes = self._shared_changes(roles[0] if roles else "identifier")
        if (labels := self.labels).photos:
            training_set, unmasked = TrainingSet.read_masks(
                labels.photos, labels.splits, labels.masks, labels.drafts
            )
            say(f"{len(training_set.masked)} photos to learn from; {unmasked} have no mask")
        else:
            training_set = labels.of_heads(changes["anatomy"])
        roles = roles or training_set.teaches() or ["identifier"]
        if self.guessers and not labels.unlabelled:
            raise UsageError("--guesser needs --unlabelled")
        if (self.teachers or labels.unlabelled) and "identifier" not in roles:
            raise UsageError("--teacher and --unlabelled are for the identifier")
        for role, recipe in [(role, self._recipe(role, changes, training_set)) for role in roles]:
            start, rounds = self._start(role), self._rounds(role)
            for number in range(1, rounds + 1):
                folder = self.out if number == rounds else self.out / f"round-{number}"
                yield run.train(
                    recipe.model_copy(update={"seed": recipe.seed + rounds - number}),
                    training_set,
                    folder,
                    start=start,
                    teachers=self._teachers if role == "identifier" else (),
                    guessers=self._guessers if role == "identifier" else (),
                    device=self.device,
                    workers=self.workers,
                    on_step=reporter(role if rounds == 1 else f"{role}, round {number}"),
                )
                start = Start.open(str(folder), role)

    @cached_property
    def _teachers(self) -> list[Start]:
        return [Start.open(place, "identifier") for place in self.teachers]

    @cached_property
    def _guessers(self) -> list[Start]:
        return [Start.open(place, "identifier") for place in self.guessers]

    @property
    def _first_adviser(self) -> list[Recipe]:
        """The recipe of the first teacher or guesser, if any: all must see what it sees."""
        return [start.recipe for start in (*self._teachers, *self._guessers)][:1]

    def _asked_roles(self) -> list[Role]:
        if self.labels.photos:
            if set(self.roles) - {"segmenter"}:
                raise UsageError("--photos is for a segmenter, with no other labels")
            return ["segmenter"]
        if self.individuals:
            raise UsageError("--individuals needs --photos")
        is_shaped = self.changes.get("size") or self.changes.get("window")
        if is_shaped and not (self.labels.crops or len(self.roles) == 1):
            raise UsageError("name the one network that --size or --window is for")
        return list(self.roles)

    def _shared_changes(self, first: Role) -> dict[str, Any]:
        """The user's, and the one anatomy that all networks of a bundle have."""
        changes, start = (
            {k: v for k, v in self.changes.items() if v is not None},
            self._start(first),
        )
        if self.labels.crops:
            changes = self._for_crops(self.labels.crops, changes, start)
        anatomy = dict(plan(first, changes, start).anatomy)
        if self.keypoints:
            anatomy["keypoints"] = self.keypoints
        return changes | {"anatomy": plan(first, {"anatomy": anatomy}).anatomy}

    def _for_crops(
        self, crops: Path, changes: dict[str, Any], start: Start | None
    ) -> dict[str, Any]:
        """A run that is resumed keeps its shape, and so does a student of one."""
        saved = checkpoint_path(self.out, "identifier")
        earlier = self._first_adviser
        if saved.exists():
            earlier = [Checkpoint.load(saved).recipe]
        if earlier:
            kept = {name: value for name, value in earlier[0] if name in _OF_CROPS}
            size = changes.get("size", kept["size"])
            is_same = sorted(size) == sorted(kept["size"])
            return kept | changes | {"size": kept["size"] if is_same else size}
        images = [label.image for label in read_labels([crops], (), self.labels.splits)]
        shape = for_whole_crops(images, changes.get("size", start and start.recipe.size))
        defaults = {"rostrum": False} if start else CROPS
        return defaults | shape | changes | {"size": shape["size"]}

    def _recipe(self, role: Role, changes: Mapping[str, Any], training_set: TrainingSet) -> Recipe:
        """That of the last round. A run that is resumed keeps the defaults that it began with."""
        if role == "identifier":
            taught = {n: getattr(r, n) for r in self._first_adviser for n in run.SAME_AS_TEACHERS}
            backbones = tuple(teacher.recipe.backbone for teacher in self._teachers)
            changes = {**({} if self.start_from else taught), **changes, "teachers": backbones}
        if (saved := checkpoint_path(self.out, role)).exists():
            changes = {**dict(Checkpoint.load(saved).recipe), **changes}
        recipe = plan(role, changes, self._start(role), recogniser=bool(self.individuals))
        if isinstance(recipe, SegmenterRecipe):
            return with_classes(recipe, training_set, self.individuals)
        return recipe

    def _start(self, role: Role) -> Start | None:
        return Start.open(self.start_from, role) if self.start_from else None

    def _rounds(self, role: Role) -> int:
        """Unlabelled photos need a trained network to name them, which a first round can make."""
        has_guesser = self.start_from or self.teachers or self.guessers
        needs_guesser = role == "identifier" and self.labels.unlabelled and not has_guesser
        return self.rounds or (2 if needs_guesser else 1)
