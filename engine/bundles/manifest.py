"""`manifest.json`: all that the engine knows about a bundle's species and networks."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from callosity.engine.geometry import Size, Window

FORMAT_VERSION = 2
"""The newest. A bundle that older releases can use rightly stays 1, for them to read."""

type Role = Literal["locator", "keypoints", "identifier", "segmenter"]
type Interpolation = Literal["opencv-linear", "pillow-bilinear", "pillow-bicubic"]
type Probability = Annotated[float, Field(gt=0, lt=1)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Anatomy(Record):
    """The species' key points, and windows of the head frame that they span."""

    keypoints: tuple[str, str]
    """The front one, then the back one."""
    passport: Window
    head: Window
    """What an answer's box surrounds."""


class NetworkSpec(Record):
    """An ONNX file named after its role. Its input is uint8 RGB: it normalises for itself."""

    precision: Literal["int8", "fp16", "bf16", "fp32"]
    """The last two are for imported networks: FP32 weights, and the least that they may run in."""
    size: Size
    window: Window
    """What the input shows of a head. Networks that see whole photos ignore it."""
    tolerances: dict[str, float]
    """For each output, the root-mean-square error that the golden check allows."""
    recipe: dict[str, JsonValue]
    """How it was trained. The engine does not read this; fine-tuning does."""


class Thresholds(Record):
    candidate: Probability = 0.08
    """The locator's score above which the key-point network takes a look."""
    head: Probability = 0.65
    """The score above which a head is reported."""
    sure: Probability = 0.8
    """The score below which a head may be something else, and gets no confident name."""
    decoy_cosine: float = 0.4
    """An embedding this close to a decoy shows no animal, whatever it was said to show."""
    min_span_px: float = 40
    min_sharpness: float = 0


class Calibration(Record):
    """Turns cosines into probabilities; `ranking.py` has the formula."""

    scale: float = 20
    unknown_logit: float = 8
    clarity_weight: float = 0
    individuals: int = Field(default=1, ge=1)
    """The size of the catalog that it was fitted with."""
    days_weight: float = Field(default=0, ge=0, exclude_if=lambda weight: not weight)
    """Individuals that were seen on more days are likelier to be seen again. It needs format 2."""


class SegmentThresholds(Record):
    heat: Probability = 0.8
    min_area_share: float = Field(default=0.0002, ge=0, lt=1)
    """Of the photo."""

    def min_area(self, photo: Size) -> float:
        return self.min_area_share * photo.width * photo.height


class BaseManifest(Record):
    format_version: int = Field(default=1, ge=1, le=FORMAT_VERSION)
    name: str = Field(pattern=r"^[\w.-]+$")
    chain: str
    networks: dict[Role, NetworkSpec]
    checksums: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], str]
    """The SHA-256 of each file."""
    origin: str
    licence: str


class SegmentManifest(BaseManifest):
    chain: Literal["segment"] = "segment"
    classes: tuple[str, ...] = Field(min_length=1)
    """What each heat map shows: a kind of thing, or one individual."""
    individuals: bool = False
    """Whether the classes are individuals."""
    thresholds: SegmentThresholds = SegmentThresholds()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if set(self.networks) != {"segmenter"}:
            raise ValueError("a segment bundle has one network, a segmenter")
        return self


class Manifest(BaseManifest):
    chain: Literal["identify"] = "identify"
    anatomy: Anatomy
    thresholds: Thresholds = Thresholds()
    calibration: Calibration = Calibration()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if set(self.networks) not in ({"identifier"}, {"locator", "keypoints", "identifier"}):
            raise ValueError("a bundle has an identifier, alone or with both other networks")
        return self


class JoinedManifest(Manifest):
    """A segmenter finds the animals. Each region's turned box shows the anatomy's `head`."""

    format_version: int = Field(default=2, ge=2, le=FORMAT_VERSION)
    classes: tuple[str, ...] = Field(min_length=1)
    """The segmenter's."""
    regions: SegmentThresholds

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if set(self.networks) != {"segmenter", "identifier"}:
            raise ValueError("a joined bundle has a segmenter and an identifier")
        return self


class Resizing(Record):
    """How a chip is resized. The network's input is the middle of the result."""

    size: Size
    interpolation: Interpolation = "opencv-linear"
    keep_shape: bool = False
    """The chip is scaled until it just covers `size`, and not stretched to it."""
    round_margins: bool = False
    """Half of an odd margin is rounded to even, as torchvision does, and not down."""


class WildbookId(Record):
    """What ml-service called a model, and so what Wildbook's stored vectors are filed under."""

    model: str
    version: str


class Imported(Record):
    """What a network that was trained elsewhere needs, to give the vectors that it gave there."""

    resizing: Resizing
    wildbook: WildbookId | None = None


class ImportedManifest(Manifest):
    format_version: int = Field(default=2, ge=2, le=FORMAT_VERSION)
    imported: Imported

    @model_validator(mode="after")
    def _fits(self) -> Self:
        spec, resized = self.networks["identifier"], self.imported.resizing.size
        if len(self.networks) > 1 or spec.window != self.anatomy.passport:
            raise ValueError("an imported bundle has one network, which sees whole passports")
        if spec.size.width > resized.width or spec.size.height > resized.height:
            raise ValueError("the resized chip must cover the network's input")
        return self


def _kind(facts: Any) -> str:
    if not isinstance(facts, dict):
        return "identify"  # which then says what is wrong
    if "imported" in facts:
        return "imported"
    return "joined" if "regions" in facts else str(facts.get("chain"))


MANIFEST: TypeAdapter[Manifest | SegmentManifest] = TypeAdapter(
    Annotated[
        Annotated[Manifest, Tag("identify")]
        | Annotated[ImportedManifest, Tag("imported")]
        | Annotated[JoinedManifest, Tag("joined")]
        | Annotated[SegmentManifest, Tag("segment")],
        Discriminator(_kind),
    ]
)


def faults(error: ValidationError) -> str:
    """pydantic's complaints on one line, without the values that it complains of."""
    places = ((".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors())
    return "; ".join(f"{place}: {message}" if place else message for place, message in places)
