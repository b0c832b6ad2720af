"""The HTTP door that Wildbook calls in place of its ml-service. It never touches the catalog."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
import numpy as np
from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json

from callosity.engine import Engine
from callosity.engine.bundles.manifest import faults
from callosity.engine.errors import BusyError, Cause, PhotoError, UsageError
from callosity.engine.geometry import Window, similarity, span, transform
from callosity.engine.identify.embedding import EmbeddedHead, EmbeddedPhoto
from callosity.engine.images.reading import MAX_FILE_BYTES, Upload
from callosity.engine.request import Request
from callosity.server.access import UnauthenticatedError
from callosity.server.admission import Priority
from callosity.server.core import DEFAULT_BUNDLE, READ_TIMEOUT_S, Core, UnknownBundleError
from callosity.server.fetching import Fetcher, RefusalError, read_bounded
from callosity.server.messages import BUSY, REQUEST_ID_KEY

log = logging.getLogger(__name__)
Json = dict[str, Any]

_MAX_BODY_BYTES = MAX_FILE_BYTES * 3 // 2  # base64, with room for line breaks


class Query(BaseModel):
    """The body of either call. Wildbook may send more keys."""

    model_config = ConfigDict(allow_inf_nan=False, protected_namespaces=())

    image_uri: str
    extract_model_id: str | None = None
    model_id: str | None = None
    predict_model_id: str | None = None
    bbox: tuple[float, float, float, float] | None = None
    theta: float | None = None


class Door:
    def __init__(self, core: Core, fetcher: Fetcher) -> None:
        self._core, self._fetcher = core, fetcher

    async def health(self, _: web.Request) -> web.Response:
        stopping = self._core.stopping
        return web.json_response(
            {"status": "stopping" if stopping else "healthy"}, status=503 if stopping else 200
        )

    async def pipeline(self, request: web.Request) -> web.Response:
        return await self._guarded(request, "pipeline", self._all_animals, boxed=False)

    async def extract(self, request: web.Request) -> web.Response:
        return await self._guarded(request, "extract", self._one_animal, boxed=True)

    def _all_animals(self, engine: Engine, observation: EmbeddedPhoto) -> Json:
        ia_class, window = self._core.settings.ia_class, engine.bundle.manifest.anatomy.head
        results = [
            {
                **_turned_box(sighting, window),
                "score": round(sighting.score, 4),
                "iaClass": ia_class,
                "viewpoint": "up",
                "quality": sighting.quality,
                **self._vector(engine, sighting),
            }
            for sighting in observation.heads
        ]
        return {"success": True, "results": results}

    def _one_animal(self, engine: Engine, observation: EmbeddedPhoto) -> Json:
        sighting = observation.only_head()
        if (
            sighting.score < engine.bundle.manifest.thresholds.head
        ):  # its vector would match at random
            raise PhotoError.of(
                observation.request.name, Cause.NO_ANIMAL, "shows no head in that box"
            )
        vector = self._vector(engine, sighting)
        return {
            "success": True,
            **vector,
            "embeddings": [vector["embedding"]],
            "model_id": vector["embedding_model_id"],
        }

    def _vector(self, engine: Engine, sighting: EmbeddedHead) -> Json:
        """Padded with zeros to the length of Wildbook's index, which leaves cosines as they are."""
        values = sighting.embedding.astype(np.float64).round(6).tolist()
        return {
            "embedding": values + [0.0] * (self._core.settings.vector_length - len(values)),
            "embedding_model_id": _model_id(engine),
            "embedding_model_version": engine.bundle.model_id,
        }

    async def _guarded(
        self,
        request: web.Request,
        method: str,
        reply: Callable[[Engine, EmbeddedPhoto], Json],
        *,
        boxed: bool,
    ) -> web.Response:
        with self._core.metrics.call(method, request.headers.get(REQUEST_ID_KEY)) as call:
            try:
                status, body = HTTPStatus.OK, await self._answer(request, reply, boxed=boxed)
                call.outcome = "ok"
            except Exception as error:
                refusal = _refusal(error)
                status, call.outcome = refusal.status, refusal.cause
                body = {"success": False, "cause": refusal.cause, "detail": str(refusal)}
            headers = {REQUEST_ID_KEY: call.id} | (
                {"Retry-After": "1"} if call.outcome == BUSY else {}
            )
            return web.Response(
                body=to_json(body), status=status, headers=headers, content_type="application/json"
            )

    async def _answer(
        self, request: web.Request, reply: Callable[[Engine, EmbeddedPhoto], Json], *, boxed: bool
    ) -> Json:
        core = self._core
        core.access.check_http(request.headers.get("Authorization"), request.remote)
        if "Origin" in request.headers:  # or any web page could use a door that trusts an address
            raise RefusalError(HTTPStatus.FORBIDDEN, "forbidden", "this door is not for browsers")
        # Wildbook extracts when a person has drawn a box, and runs the pipeline over imports.
        priority = Priority.INTERACTIVE if boxed else Priority.BULK
        if core.stopping:
            raise BusyError("the server is stopping")
        with core.admission.admit(priority) as place:
            async with asyncio.timeout(READ_TIMEOUT_S):
                body = await read_bounded(
                    request.content, request.content_length, _MAX_BODY_BYTES, place.grow
                )
            query = Query.model_validate_json(body)
            engine = self._engine(
                query.extract_model_id or query.model_id or query.predict_model_id
            )
            photo = Upload("the photo", await self._fetcher.fetch(query.image_uri, place.grow))
            box = _upright_box(query.bbox, query.theta or 0) if boxed and query.bbox else None
            del body, query  # together over twice the photo, for as long as it waits
            return await core.batcher.run(
                engine.identifier,
                Request(photo, box=box),
                priority,
                lambda seen: reply(engine, PhotoError.raised(seen)),
            )

    def _engine(self, model_id: str | None) -> Engine:
        known = (e for e in _identifying(self._core) if _model_id(e) == model_id)
        return next(known, None) or self._core.engine(model_id)


@asynccontextmanager
async def http_door(core: Core, port: int, grace_s: float) -> AsyncIterator[int]:
    """Listen, and give the port."""
    for engine in _identifying(core):
        if (length := engine.bundle.vector_length) > core.settings.vector_length:
            raise UsageError(
                f"{engine.info().name} makes vectors of {length}, more than --vector-length"
            )
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        door, app = Door(core, Fetcher(session, core.settings.image_hosts)), web.Application()
        for slash in ("/", ""):
            app.router.add_post(f"/pipeline{slash}", door.pipeline)
            app.router.add_post(f"/extract{slash}", door.extract)
            app.router.add_get(f"/health{slash}", door.health)
        runner = web.AppRunner(
            app,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=grace_s,
            auto_decompress=False,
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, core.settings.host, port, ssl_context=core.access.tls).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()


def _identifying(core: Core) -> list[Engine]:
    return [engine for engine in core.engines.values() if engine.info().chain == "identify"]


def _model_id(engine: Engine) -> str:
    """Wildbook splits an id at its one dash, and compares vectors only where both halves agree."""
    return f"{DEFAULT_BUNDLE}-{engine.bundle.model_id}"


def _turned_box(sighting: EmbeddedHead, window: Window) -> Json:
    """An upright box that covers the head once turned clockwise by `theta` about its centre."""
    d, (front, back) = span(sighting.pose), sighting.pose
    x, y = transform(sighting.from_head, window.corners()).mean(axis=0)
    width, height = d * (window.right - window.left), d * (window.bottom - window.top)
    theta = math.atan2(front[1] - back[1], front[0] - back[0])
    return {
        "bbox": [
            round(x - width / 2),
            round(y - height / 2),
            max(2, round(width)),
            max(2, round(height)),
        ],
        "theta": round(theta, 4),
    }


def _upright_box(bbox: tuple[float, float, float, float], theta: float) -> list[float]:
    x, y, width, height = bbox
    if min(width, height) <= 0:
        raise RefusalError(
            HTTPStatus.BAD_REQUEST, Cause.BAD_REQUEST, "bbox must have a width and a height"
        )
    own = Window(-width / 2, -height / 2, width / 2, height / 2).corners()
    corners = transform(similarity(1, theta, x + width / 2, y + height / 2), own)
    return [*corners.min(axis=0), *np.ptp(corners, axis=0)]


def _refusal(error: Exception) -> RefusalError:
    match error:
        case RefusalError():
            return error
        case PhotoError(code=Cause.TOO_LARGE):
            status, cause = HTTPStatus.REQUEST_ENTITY_TOO_LARGE, error.code.value
        case PhotoError():  # never 5xx, which Wildbook would retry for ever
            status, cause = HTTPStatus.UNPROCESSABLE_ENTITY, error.code.value
        case BusyError():
            status, cause = HTTPStatus.TOO_MANY_REQUESTS, BUSY
        case UnauthenticatedError():
            status, cause = HTTPStatus.UNAUTHORIZED, "unauthenticated"
        case UnknownBundleError():
            status, cause = HTTPStatus.NOT_FOUND, "unknown_bundle"
        case UsageError():
            status, cause = HTTPStatus.BAD_REQUEST, "usage"
        case TimeoutError() | ConnectionError():
            return RefusalError(
                HTTPStatus.REQUEST_TIMEOUT, "usage", "the request did not arrive whole"
            )
        case ValidationError():
            return RefusalError(HTTPStatus.BAD_REQUEST, "usage", faults(error))
        case _:
            log.error("a call failed", exc_info=error)
            return RefusalError(
                HTTPStatus.INTERNAL_SERVER_ERROR,
                "failed",
                "the server failed; its log has the cause",
            )
    return RefusalError(status, cause, str(error))
