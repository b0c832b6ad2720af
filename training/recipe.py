"""What a training run does. The defaults suit right whales photographed from the air."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, field_validator

from callosity.engine.bundles.manifest import Anatomy, Probability, Record, Role, faults
from callosity.engine.errors import UsageError
from callosity.engine.geometry import Size, Window

type Architecture = Literal["light", "detailed", "fcn8s"]
type Width = Annotated[int, Field(ge=8, le=512)]
"""Channels of the layers between a backbone and the outputs."""
RIGHT_WHALE = Anatomy(
    keypoints=("bonnet", "blowhead"),
    # The published passports: in 224 x 224 px, the points lie at (178.8, 111.9) and (67.0, 111.9).
    passport=Window(-123.4 / 111.8, -112.4 / 224, 100.6 / 111.8, 111.6 / 224),
    head=Window(-0.85, -0.4, 0.65, 0.4),
)


class Recipe(Record):
    """What the recipes of all roles have. Each role's own class has its defaults."""

    role: Role
    anatomy: Anatomy = RIGHT_WHALE
    backbone: str
    pretrained: bool = True
    size: Size
    """Of the network's input when it is served."""
    window: Window = RIGHT_WHALE.passport
    """What that input shows of a head; for a segmenter taught by key points, its oval."""
    steps: int = Field(ge=0)
    """With none, only what follows the last step is done: whitening, thresholds, calibration."""
    batch: int = Field(default=32, ge=2)
    learning_rate: float = Field(default=2e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    drop_path: float = Field(default=0, ge=0, lt=1)
    """How often the backbone's last block is skipped in training; earlier ones, less often."""
    validation: float = Field(default=0.25, ge=0, lt=1)
    """The share of the photos that is set aside."""
    seed: int = Field(default=0, ge=0, lt=2**31)

    @field_validator("size")
    @classmethod
    def _fits_the_strides(cls, size: Size) -> Size:
        if any(side % 16 or not 32 <= side <= 2048 for side in size):
            raise ValueError("each side must be a multiple of 16, from 32 to 2048")
        return size

    @field_validator("window")
    @classmethod
    def _has_an_area(cls, window: Window) -> Window:
        if not (window.left < window.right and window.top < window.bottom):
            raise ValueError("left must be less than right, and top less than bottom")
        return window


class LocatorRecipe(Recipe):
    role: Literal["locator"] = "locator"
    # It has no squeeze-and-excitation, so what it learns on small scenes holds in a whole tile.
    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    size: Size = Size(320, 224)
    steps: int = Field(default=7000, ge=0)
    learning_rate: float = Field(default=3e-3, gt=0)
    width: Width = 48


class KeypointRecipe(Recipe):
    role: Literal["keypoints"] = "keypoints"
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    size: Size = Size(128, 80)
    window: Window = Window(-0.96, -0.6, 0.96, 0.6)
    steps: int = Field(default=6000, ge=0)
    width: Width = 64


class IdentifierRecipe(Recipe):
    role: Literal["identifier"] = "identifier"
    backbone: str = "resnet18.a1_in1k"  # from few labels and no teacher, it learns soonest
    size: Size = Size(224, 80)
    window: Window = Window(-0.625, -0.225, 0.625, 0.225)
    steps: int = Field(default=4000, ge=0)
    batch: int = Field(default=48, ge=2)
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.2, ge=0)
    validation: float = Field(default=0.15, ge=0, lt=1)
    mirror: bool = False
    """Whether it also learns from, and looks at, mirror images."""
    splice: float = Field(default=0.5, ge=0, le=1)
    """The share of its examples that are joined from two heads."""
    augment: float = Field(default=1, ge=0, le=2)
    """How strongly its examples are rolled, rippled, sprayed and blurred."""
    length: int = Field(default=640, ge=16, le=1536, multiple_of=2)
    """Of an embedding. 384 costs newcomers a point of top-1, and Wildbook takes up to 1536."""
    pooling: Literal["strips", "whole"] = "strips"
    """Strips need an input that key points aligned. Crops that slide along the body are pooled."""
    marks: bool = False
    """Whether it sees only small marks and edges, and neither colour nor shading."""
    rostrum: bool = True
    """Whether its examples are bent as a right whale's arched rostrum is, seen from a side."""
    either_way: bool = False
    """Whether crops are laid flat and turned to face one way, however they were saved."""
    teachers: tuple[str, ...] = ()
    """The backbones of the networks whose answers it learns to give."""


class SegmenterRecipe(Recipe):
    role: Literal["segmenter"] = "segmenter"
    backbone: str = "resnet18.a1_in1k"  # the locator's smaller one finds fewer heads
    size: Size = Size(640, 640)
    window: Window = Window(-1.2, -0.65, 0.85, 0.65)
    steps: int = Field(default=2500, ge=0)
    batch: int = Field(default=8, ge=2)
    validation: float = Field(default=0.2, ge=0, lt=1)
    architecture: Architecture = "light"
    classes: tuple[str, ...] = ()
    identities: int = Field(default=0, ge=0)
    """How many individuals a recogniser learns to tell apart. Other segmenters have none."""
    mirror: bool = False
    """Whether a recogniser also learns from mirror images, as other individuals."""
    marks: bool = False
    """Whether it sees only small marks and edges, and neither colour nor shading."""
    crop_px: int = Field(default=480, ge=64, le=2048, multiple_of=32)
    """The side of its examples. Those of an oblong input have that input's size."""
    turn_degrees: float = Field(default=45, ge=0, le=180)
    threshold: Probability | None = None
    """By default it is picked on the photos set aside."""

    @property
    def is_oblong(self) -> bool:
        """Then its photos are crops, each filled by one animal."""
        return self.size.width != self.size.height


RECIPES: dict[Role, type[Recipe]] = {
    "locator": LocatorRecipe,
    "keypoints": KeypointRecipe,
    "identifier": IdentifierRecipe,
    "segmenter": SegmenterRecipe,
}

RECOGNISER: dict[str, Any] = {
    "architecture": "detailed",
    "steps": 6000,
    "batch": 32,
    "weight_decay": 0.2,
    "validation": 0.15,
}
"""How a recogniser's defaults differ from those of other segmenters."""

ARCHITECTURES: dict[Architecture, dict[str, Any]] = {
    "light": {},
    "detailed": {"backbone": "resnet34d.ra2_in1k"},
    "fcn8s": {"backbone": "vgg16.tv_in1k", "learning_rate": 1e-4},  # it has no batch norm
}


def recipe_of(role: Role, values: Mapping[str, Any]) -> Recipe:
    """The role's recipe, from those of the values that it has a use for."""
    kind = RECIPES[role]
    try:
        return kind(**{name: value for name, value in values.items() if name in kind.model_fields})
    except ValidationError as error:
        raise UsageError(faults(error)) from error


def stored_recipe(values: Mapping[str, Any]) -> Recipe:
    """From a checkpoint or a manifest. Those of 0.2.0 name no width or length, which were fixed."""
    return recipe_of(values["role"], {"width": 64, "length": 384, **values})
