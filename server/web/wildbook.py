"""The calls that Wildbook makes of its ml-service. None reads or changes a catalog."""

import asyncio
import base64
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

import numpy as np
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field

from callosity.engine import Engine
from callosity.engine.bundles.manifest import WildbookId
from callosity.engine.errors import CallosityError, Cause, PhotoError, UsageError
from callosity.engine.geometry import TurnedBox, Window
from callosity.engine.identify.crops import Crop
from callosity.engine.identify.embedding import EmbeddedHead, EmbeddedPhoto
from callosity.engine.images.reading import PhotoFile, Upload
from callosity.engine.request import Request
from callosity.server.chains import Json
from callosity.server.core import Core
from callosity.server.engines import DEFAULT_BUNDLE, Engines
from callosity.server.queue.admission import Priority
from callosity.server.queue.work import Work
from callosity.server.web import agreement
from callosity.server.web.calls import HttpCall, json_response
from callosity.server.web.fetching import MAX_BASE64_BYTES, Fetcher

type Bbox = tuple[float, float, float, float]
MAX_PAIRS = 16  # as ml-service


class Query(BaseModel):
    """The body of /pipeline/ and /extract/. Wildbook may send more keys."""

    model_config = ConfigDict(allow_inf_nan=False, protected_namespaces=())

    image_uri: str
    extract_model_id: str | None = None
    model_id: str | None = None
    predict_model_id: str | None = None
    bbox: Bbox | None = None
    theta: float | None = None


class Pairs(BaseModel):
    """The body of /explain/: as many first photos as second ones, or one for all of them."""

    model_config = ConfigDict(allow_inf_nan=False, protected_namespaces=())

    image1_uris: list[str] = Field(min_length=1, max_length=MAX_PAIRS)
    bb1: list[Bbox] = []
    theta1: list[float] = []
    image2_uris: list[str] = Field(min_length=1, max_length=MAX_PAIRS)
    bb2: list[Bbox] = []
    theta2: list[float] = []
    model_id: str | None = None


class Wildbook:
    def __init__(self, core: Core, fetcher: Fetcher) -> None:
        self._core, self._fetcher = core, fetcher
        for engine in core.engines[""].identifying:
            if (length := engine.bundle.vector_length) > core.settings.vector_length:
                raise UsageError(
                    f"{engine.info().name} makes vectors of {length}, more than --vector-length"
                )

    async def pipeline(self, call: HttpCall) -> web.Response:
        """Wildbook runs this over imports."""
        return await self._answer(call, Priority.BULK, self._all_animals, is_boxed=False)

    async def extract(self, call: HttpCall) -> web.Response:
        """Wildbook calls this when a person has drawn a box."""
        return await self._answer(call, Priority.INTERACTIVE, self._one_animal, is_boxed=True)

    async def explain(self, call: HttpCall) -> web.Response:
        engines, priority = self._engines(call), call.admit()
        pairs = Pairs.model_validate_json(await call.body(MAX_BASE64_BYTES))
        if len(pairs.image1_uris) not in {1, len(pairs.image2_uris)}:
            raise UsageError("give one of image1_uris, or as many as of image2_uris")
        # Wildbook names MiewID here, whichever model made the match.
        engine = _known(engines, pairs.model_id) or engines.default
        crops = partial(self._crops, engine, priority)
        with self._core.queue.room.holding(sum(map(len, pairs.image1_uris + pairs.image2_uris))):
            firsts = await crops(pairs.image1_uris, pairs.bb1, pairs.theta1)
            seconds = await crops(pairs.image2_uris, pairs.bb2, pairs.theta2)
        del pairs
        images = []
        for first, second in zip(chain(firsts, repeat(firsts[0])), seconds, strict=False):
            pair = await asyncio.to_thread(agreement.Pair, engine.bundle.manifest, first, second)
            work = Work(engine.identifier, pair.requests, _embedding, np.array)
            picture = await asyncio.to_thread(pair.png, await self._core.queue.run(work, priority))
            images.append(base64.b64encode(picture).decode())
        return json_response({"success": True, "images": images})

    def _engines(self, call: HttpCall) -> Engines:
        is_listed = self._core.access.is_listed(call.request.remote)
        return self._core.engines[""] if is_listed else call.engines()

    async def _answer(
        self,
        call: HttpCall,
        default: Priority,
        reply: Callable[[Engine, EmbeddedPhoto | PhotoError], Json],
        *,
        is_boxed: bool,
    ) -> web.Response:
        engines, priority = self._engines(call), call.admit(default)
        query = Query.model_validate_json(await call.body(MAX_BASE64_BYTES))
        wanted = query.extract_model_id or query.model_id or query.predict_model_id
        engine = _known(engines, wanted) or engines.choose(wanted)
        photo = Upload("the photo", await self._fetcher.fetch(query.image_uri))
        request = _boxed(engine, photo, query.bbox, query.theta) if is_boxed else Request(photo)
        del query  # larger than the photo, for as long as that waits
        work: Work[Json] = Work(engine.identifier, [request], partial(reply, engine))
        return json_response({"success": True, **await self._core.queue.run(work, priority)})

    async def _crops(
        self,
        engine: Engine,
        priority: Priority,
        uris: Sequence[str],
        boxes: Sequence[Bbox],
        thetas: Sequence[float],
    ) -> list[Crop]:
        """A box of zeros, like a missing one, means the whole photo."""

        def crop(result: EmbeddedPhoto | PhotoError) -> Crop:
            _boxed_head(engine, result)
            return PhotoError.raised(result).crops[0]

        crops: list[Crop] = []
        for uri, bbox, theta in zip(uris, _padded(boxes, None), _padded(thetas, 0.0), strict=False):
            photo = Upload("the photo", await self._fetcher.fetch(uri))
            request = _boxed(engine, photo, bbox if bbox and any(bbox) else None, theta)
            work: Work[Crop] = Work(engine.identifier, [replace(request, keep_crops=True)], crop)
            crops.append(await self._core.queue.run(work, priority))
        return crops

    def _all_animals(self, engine: Engine, result: EmbeddedPhoto | PhotoError) -> Json:
        results = [
            {
                **_turned_box(head, engine.bundle.manifest.anatomy.head),
                "score": round(head.score, 4),
                "iaClass": self._core.settings.ia_class,
                "viewpoint": "up",
                "quality": head.quality,
                **self._vector(engine, head),
            }
            for head in PhotoError.raised(result).heads
        ]
        return {"results": results}

    def _one_animal(self, engine: Engine, result: EmbeddedPhoto | PhotoError) -> Json:
        vector = self._vector(engine, _boxed_head(engine, result))
        return vector | {"embeddings": [vector["embedding"]], "model_id": model_id(engine)}

    def _vector(self, engine: Engine, head: EmbeddedHead) -> Json:
        """Padded with zeros to the length of Wildbook's index, which leaves cosines as they are."""
        values = head.embedding.astype(np.float64).round(6).tolist()
        return {
            "embedding": values + [0.0] * (self._core.settings.vector_length - len(values)),
            "embedding_model_id": model_id(engine),
            "embedding_model_version": _known_as(engine).version,
        }


def refusal(error: CallosityError) -> Json:
    return {"success": False, "cause": error.status.cause, "detail": str(error)}


def model_id(engine: Engine) -> str:
    return _known_as(engine).model


def _known_as(engine: Engine) -> WildbookId:
    """Wildbook splits an id at its one dash, and compares vectors only where both halves agree.

    So an imported model keeps the id that its stored vectors have there.
    """
    imported, own = engine.bundle.imported, engine.bundle.model_id
    if imported and imported.wildbook:
        return imported.wildbook
    return WildbookId(model=f"{DEFAULT_BUNDLE}-{own}", version=own)


def _known(engines: Engines, wanted: str | None) -> Engine | None:
    by_id = {model_id(engine): engine for engine in reversed(engines.identifying)}
    return (engines.by_name | by_id).get(wanted or "")


def _padded[T](values: Sequence[T], filler: T) -> "chain[T]":
    return chain(values, repeat(filler))


def _embedding(result: EmbeddedPhoto | PhotoError) -> object:
    return PhotoError.raised(result).only_head().embedding


def _boxed_head(engine: Engine, result: EmbeddedPhoto | PhotoError) -> EmbeddedHead:
    photo = PhotoError.raised(result)
    head = photo.only_head()
    if head.score < engine.bundle.manifest.thresholds.head:  # its vector would match at random
        raise PhotoError.of(photo.request.name, Cause.NO_ANIMAL, "shows no head in that box")
    return head


def _turned_box(head: EmbeddedHead, window: Window) -> Json:
    """An upright box that covers the head once turned clockwise by `theta` about its centre."""
    box = TurnedBox.showing(window, head.from_head)
    sides = (max(2, round(side)) for side in (box.width, box.height))
    return {"bbox": [round(box.x), round(box.y), *sides], "theta": round(box.theta, 4)}


def _boxed(engine: Engine, photo: Upload, bbox: Bbox | None, theta: float | None) -> Request:
    """With no box, a bundle that has no locator looks at the whole photo, as ml-service does."""
    if bbox is None and engine.bundle.finds_animals:
        return Request(photo)
    if bbox is None and not theta:
        return Request(photo, passport=True)
    if bbox and min(bbox[2:]) <= 0:
        raise UsageError("bbox must have a width and a height")
    return Request(photo, box=bbox or (0, 0, *PhotoFile.open(photo).size), theta=theta or 0)
