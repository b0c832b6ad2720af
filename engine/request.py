"""One photo, and what the caller already knows about it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import Pose, Size, TurnedBox, Window, inside, span
from callosity.engine.images.reading import Source, Upload, name_of

DEFAULT_TOP = 5


@dataclass(frozen=True)
class PhotoRequest(ABC):
    photo: Source
    keep_pictures: bool = field(default=False, kw_only=True)
    """Where something is found, make the pictures that a reviewer needs. Local engines only."""

    @property
    def name(self) -> str:
        return name_of(self.photo)

    @abstractmethod
    def check_form(self) -> None:
        """Raises `PhotoError` unless the request could make sense for some photo."""

    def refusal(self, reason: str) -> PhotoError:
        return PhotoError(self.name, Cause.BAD_REQUEST, f"{self.name}: {reason}")


@dataclass(frozen=True)
class SegmentRequest(PhotoRequest):
    threshold: float | None = None
    """The heat, from 0 to 1, that a pixel needs. By default the bundle's."""
    min_area: float | None = None
    """In the photo's pixels. By default the bundle's share of the photo."""
    all_regions: bool = False
    """Every connected area, and not only the largest of each class."""
    mask: bool = False
    overlay: bool = False

    def check_form(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise self.refusal(f"the threshold is {self.threshold}, and must be from 0 to 1")
        if self.min_area is not None and not self.min_area >= 0:
            raise self.refusal(f"the minimum area is {self.min_area}, and must be 0 or more")


@dataclass(frozen=True)
class Request(PhotoRequest):
    """With `passport`, `keypoints` or `box`, the answer holds exactly one animal."""

    top: int = DEFAULT_TOP
    """How many matches to list for each animal."""
    passport: bool | Window = False
    """The photo is already aligned: it shows the bundle's passport window, or the one given."""
    keypoints: Sequence[Sequence[float]] | None = None
    """The front and back key points as (x, y), taken as they are."""
    box: Sequence[float] | None = None
    """x, y, width and height around the head that is meant."""
    keep_crops: bool = False
    """Cut each animal's crop for a catalog to store."""
    check_head: bool = False
    """Refuse the photo unless its passport, key points or box really show a head."""
    where: Sequence[str] = field(default=(), repr=False)  # it may hold a position
    """Rank only the individuals that meet all of these conditions, such as `sex=female`."""
    theta: float = field(default=0, kw_only=True)
    """The box is turned about its centre by so many radians, clockwise on screen."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "where", conditions(self.where))

    @property
    def pose(self) -> Pose | None:
        return None if self.keypoints is None else np.array(self.keypoints, np.float64)

    @property
    def turned_box(self) -> TurnedBox | None:
        return None if self.box is None else TurnedBox(*self.box)._replace(theta=self.theta)

    @property
    def needs_search(self) -> bool:
        """Whether the networks must find the head."""
        return not self.passport and self.keypoints is None

    def passport_window(self, default: Window) -> Window | None:
        """What the photo shows of a head, if it is a passport. `default` is the bundle's."""
        if isinstance(self.passport, Window):
            return self.passport
        return default if self.passport else None

    def check_form(self) -> None:
        if self.top < 1:
            raise self.refusal(f"top is {self.top}, and must be 1 or more")
        if self.passport and (self.keypoints is not None or self.box is not None):
            raise self.refusal("a passport takes no key points or box")
        if self.keypoints is not None and [len(point) for point in self.keypoints] != [2, 2]:
            raise self.refusal("key points are two pairs of x and y")
        if self.box is not None and len(self.box) != 4:
            raise self.refusal("a box is x, y, width and height")
        if self.theta and (self.box is None or not math.isfinite(self.theta)):
            raise self.refusal("theta is the angle of a box, in radians")

    def check_fit(self, size: Size) -> None:
        """Raises `PhotoError` unless its key points and box lie on a photo of this size."""
        photo, longest = f"the {size.width} x {size.height} px photo", 2 * max(size)
        if (pose := self.pose) is not None and not (
            1 <= span(pose) <= longest and any(inside(pose, size))
        ):
            raise self.refusal(f"the key points must be apart, and on {photo}")
        if self.box is not None:
            x, y, width, height = self.box
            sized = all(2 <= side <= longest for side in (width, height))
            if not (sized and all(inside(np.array([[x + width / 2, y + height / 2]]), size))):
                raise self.refusal(f"the box must have a size, and lie on {photo}")


def as_request(
    photo: Source | Request,
    top: int = DEFAULT_TOP,
    *,
    passport: bool = False,
    where: Sequence[str] = (),
) -> Request:
    """A photo with these options, or a request as it is but for these further conditions."""
    if not isinstance(photo, Request):
        return Request(photo, top, passport, where=where)
    return replace(photo, where=(*photo.where, *conditions(where))) if where else photo


def as_requests(
    photos: Iterable[Source | Request], top: int, *, passport: bool, where: Sequence[str]
) -> Iterator[Request]:
    require_list(photos)
    return (as_request(photo, top, passport=passport, where=where) for photo in photos)


def conditions(where: Sequence[str]) -> tuple[str, ...]:
    """One condition may be given without a list around it."""
    return (where,) if isinstance(where, str) and where else tuple(where)


def require_list(photos: object) -> None:
    if isinstance(photos, str | bytes | Upload):
        raise TypeError("give a list of photos, not one photo")
