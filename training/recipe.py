"""What a training run does. The defaults suit right whales photographed from the air."""

from typing import Any, Literal, TypeAlias

from pydantic import Field, field_validator

from callosity.engine.bundles.manifest import Anatomy, Probability, Record, Role
from callosity.engine.geometry import Size, Window

Architecture: TypeAlias = Literal["light", "detailed", "fcn8s"]
RIGHT_WHALE = Anatomy(
    keypoints=("bonnet", "blowhead"),
    # The published passports: in 224 x 224 px, the points lie at (178.8, 111.9) and (67.0, 111.9).
    passport=Window(-123.4 / 111.8, -112.4 / 224, 100.6 / 111.8, 111.6 / 224),
    head=Window(-0.85, -0.4, 0.65, 0.4),
)


class Recipe(Record):
    role: Role
    anatomy: Anatomy = RIGHT_WHALE
    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    size: Size
    """Of the network's input when it is served."""
    window: Window = RIGHT_WHALE.passport
    """What that input shows of a head; for a segmenter taught by key points, its oval."""
    width: int = Field(default=64, ge=8, le=512)
    """Channels of the layers between the backbone and the outputs."""
    steps: int = Field(ge=1)
    batch: int = Field(default=32, ge=2)
    learning_rate: float = Field(default=2e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    drop_path: float = Field(default=0, ge=0, lt=1)
    """How often the backbone's last block is skipped in training; earlier ones, less often."""
    validation: float = Field(default=0.25, ge=0, lt=1)
    """The share of the photos that is set aside."""
    mirror: bool = False
    """Whether the identifier also learns from, and looks at, mirror images."""
    splice: float = Field(default=0.5, ge=0, le=1)
    """The share of the identifier's examples that are joined from two heads."""
    augment: float = Field(default=1, ge=0, le=2)
    """How strongly its examples are rolled, rippled, sprayed and blurred."""
    seed: int = Field(default=0, ge=0, lt=2**31)

    architecture: Architecture = "light"
    classes: tuple[str, ...] = ()
    identities: int = Field(default=0, ge=0)
    """How many individuals a recogniser learns to tell apart. A locator has none."""
    crop_px: int = Field(default=480, ge=64, le=2048, multiple_of=32)
    turn_degrees: float = Field(default=45, ge=0, le=180)
    threshold: Probability | None = None
    """By default it is picked on the photos set aside."""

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


SEGMENTER_FIELDS = {"architecture", "classes", "identities", "crop_px", "turn_degrees", "threshold"}

DEFAULTS: dict[Role, Recipe] = {
    "locator": Recipe(
        role="locator",
        backbone="mobilenetv4_conv_small.e2400_r224_in1k",
        size=Size(320, 224),
        width=48,
        steps=6000,
        learning_rate=3e-3,
    ),
    "keypoints": Recipe(
        role="keypoints",
        backbone="mobilenetv3_large_100.ra_in1k",
        size=Size(128, 80),
        window=Window(-0.96, -0.6, 0.96, 0.6),
        steps=5000,
    ),
    "identifier": Recipe(
        role="identifier",
        size=Size(224, 80),
        window=Window(-0.625, -0.225, 0.625, 0.225),
        steps=4000,
        batch=48,
        learning_rate=3e-3,
        weight_decay=0.2,
        validation=0.15,
    ),
    "segmenter": Recipe(
        role="segmenter",
        size=Size(640, 640),
        window=Window(-1.2, -0.65, 0.85, 0.65),
        steps=2500,
        batch=8,
        validation=0.2,
    ),
}

RECOGNISER: dict[str, Any] = {
    "architecture": "detailed",
    "steps": 6000,
    "batch": 32,
    "weight_decay": 0.2,
    "validation": 0.15,
}
"""How a recogniser's defaults differ from a locator's."""

ARCHITECTURES: dict[Architecture, dict[str, Any]] = {
    "light": {},
    "detailed": {"backbone": "resnet34d.ra2_in1k"},
    "fcn8s": {"backbone": "vgg16.tv_in1k", "learning_rate": 1e-4},  # it has no batch norm
}
