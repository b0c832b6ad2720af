"""One object for each chain, with all that the ways in need to know of it.

HTTP and the Open Inference Protocol take a photo's options as named values, often as text. They
are read here, once for both.
"""

import base64
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from callosity.engine import Engine
from callosity.engine.answers import as_json
from callosity.engine.bundles.manifest import faults
from callosity.engine.errors import PhotoError, UsageError
from callosity.engine.geometry import Window
from callosity.engine.identify.embedding import EmbeddedPhoto
from callosity.engine.images.reading import Upload
from callosity.engine.request import DEFAULT_TOP, PhotoRequest, Request, SegmentRequest
from callosity.engine.runtime.chain import Chain
from callosity.engine.segment.chain import Segmented
from callosity.server.access import Caller
from callosity.server.messages import MAX_NAME_LENGTH
from callosity.server.queue.work import Work

Json = dict[str, Any]
FourNumbers = Annotated[
    tuple[float, float, float, float],
    BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value),
]


class Options(BaseModel, ABC):
    """A chain's options. An unknown one is refused, or a mistyped filter would go unnoticed."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    name: str = Field("photo", min_length=1, max_length=MAX_NAME_LENGTH)
    """What to call the photo in the answer."""

    @classmethod
    def read(cls, values: Mapping[str, Any], caller: Caller) -> Self:
        """Raises `UsageError`, or `ForbiddenError` for what this caller may not ask."""
        try:
            options = cls.model_validate(values)
        except ValidationError as error:
            raise UsageError(faults(error)) from error
        caller.check_filter(values.get("where", ()))
        return options

    def work[T](
        self,
        engine: Engine,
        photos: Sequence[bytes],
        combine: Callable[[list[Json | PhotoError]], T],
    ) -> Work[T]:
        """`combine` is given each photo's line of `--json`, or its error."""
        requests = [self.request(Upload(self.name, data)) for data in photos]
        return Work(self.chain(engine), requests, partial(self._finish, engine), combine)

    @abstractmethod
    def chain(self, engine: Engine) -> Chain[Any, Any]: ...

    @abstractmethod
    def request(self, photo: Upload) -> PhotoRequest: ...

    @abstractmethod
    def answer(self, engine: Engine, result: Any) -> Json | PhotoError: ...

    def _finish(self, engine: Engine, result: object) -> Json | PhotoError:
        return result if isinstance(result, PhotoError) else self.answer(engine, result)


class IdentifyOptions(Options):
    top: int = DEFAULT_TOP
    """How many matches to list for each animal."""
    passport: bool = False
    """The photo is already aligned."""
    window: FourNumbers | None = None
    """It is a passport that shows this part of the head frame: left, top, right, bottom."""
    keypoints: FourNumbers | None = None
    """x and y of the front key point, then of the back one."""
    box: FourNumbers | None = None
    """x, y, width and height around the head that is meant."""
    theta: float = 0
    """The box is turned about its centre by so many radians, clockwise on screen."""
    where: tuple[str, ...] = ()
    """Rank only the individuals that meet these conditions, such as sex=female."""
    check_head: bool = False
    """Refuse the photo unless its passport, key points or box really show a head."""

    def chain(self, engine: Engine) -> Chain[Any, Any]:
        return engine.identifier

    def request(self, photo: Upload) -> Request:
        return Request(
            photo,
            self.top,
            Window(*self.window) if self.window else self.passport,
            (self.keypoints[:2], self.keypoints[2:]) if self.keypoints else None,
            self.box,
            check_head=self.check_head,
            where=self.where,
            theta=self.theta,
        )

    def answer(self, engine: Engine, result: EmbeddedPhoto) -> Json | PhotoError:
        (answer,) = engine.rank([result])
        return answer if isinstance(answer, PhotoError) else as_json(answer)


class SegmentOptions(Options):
    threshold: float | None = None
    """The heat, from 0 to 1, that a pixel needs. By default the bundle's."""
    min_area: float | None = None
    """In the photo's pixels. By default the bundle's share of the photo."""
    all_regions: bool = False
    """Every connected area, and not only the largest of each class."""
    mask: bool = False
    """Add `mask`, a PNG of the photo's size, in base64."""
    overlay: bool = False
    """Add `overlay`, a JPEG of the reduced photo with its heat and regions, in base64."""

    def chain(self, engine: Engine) -> Chain[Any, Any]:
        return engine.segmenter

    def request(self, photo: Upload) -> SegmentRequest:
        return SegmentRequest(
            photo, self.threshold, self.min_area, self.all_regions, self.mask, self.overlay
        )

    def answer(self, engine: Engine, result: Segmented) -> Json:
        pictures = {"mask": result.answer.mask, "overlay": result.answer.overlay}
        return as_json(result.answer) | {
            name: base64.b64encode(data).decode() for name, data in pictures.items() if data
        }


CHAINS: dict[str, type[Options]] = {"identify": IdentifyOptions, "segment": SegmentOptions}
