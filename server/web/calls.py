"""Turns plain coroutines into HTTP handlers, with the checks and the statuses they all share."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError
from pydantic_core import to_json

from callosity.engine.bundles.manifest import faults
from callosity.engine.errors import CallosityError, Cause, PhotoError, UsageError
from callosity.engine.images.reading import MAX_FILE_BYTES
from callosity.server.access import Caller
from callosity.server.calls import READ_TIMEOUT_S
from callosity.server.core import Core
from callosity.server.engines import Engines
from callosity.server.errors import ForbiddenError, SlowUploadError, StoppingError
from callosity.server.messages import PRIORITY_KEY, REQUEST_ID_KEY, WARNING_KEY
from callosity.server.queue.admission import Priority
from callosity.server.queue.room import Room, Transfer

_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class HttpCall:
    """One call. Its body is read on demand, so a refusal does not wait for a photo's bytes."""

    def __init__(self, core: Core, request: web.Request) -> None:
        self.core, self.request = core, request
        self.warning: str | None = None

    @cached_property
    def caller(self) -> Caller:
        return self.core.access.caller(self.request.headers.get("Authorization"))

    def engines(self) -> Engines:
        """The caller's. Every call that tells anything gets them here, so none skips its token."""
        engines = self.core.engines[self.caller.catalog]
        self.warning = engines.warning
        return engines

    def admit(self, default: Priority = Priority.INTERACTIVE) -> Priority:
        """The call's priority. Raises `BusyError` if there is no space for work of that."""
        if self.core.stopping:
            raise StoppingError("the server is stopping")
        priority = Priority.named(self.request.headers.get(PRIORITY_KEY, default))
        self.core.queue.admission.require_space(priority)
        return priority

    async def body(self, most: int, name: str = "the photo") -> bytes:
        request = self.request
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise UsageError("send the body without a Content-Encoding: photos do not compress")
        try:
            async with asyncio.timeout(READ_TIMEOUT_S):
                with self.core.queue.admission.expecting():
                    return await receive(self.core.queue.room, request, most, name)
        except (TimeoutError, ConnectionError, aiohttp.http.HttpProcessingError) as error:
            raise SlowUploadError("the request did not arrive whole in time") from error


type Route = Callable[[HttpCall], Awaitable[web.Response]]


def handler(
    core: Core, method: str, route: Route, refusal: Callable[[CallosityError], Any]
) -> Handler:
    """`method` names it in the log and the metrics. `refusal` gives the body for an error."""

    async def guarded(request: web.Request) -> web.Response:
        http = HttpCall(core, request)
        with core.calls.call(method, request.headers.get(REQUEST_ID_KEY)) as call:
            try:
                if "Origin" in request.headers:  # or any web page could use a trusted address
                    raise ForbiddenError("this server takes no calls from browsers")
                response = await route(http)
                call.outcome = "ok"
            except Exception as error:
                is_malformed = isinstance(error, ValidationError)
                told = call.fail(UsageError(faults(error)) if is_malformed else error)  # type: ignore[arg-type]
                response = json_response(refusal(told), told.status.http)
                response.headers.update(_HEADERS_BY_STATUS.get(told.status.http, {}))
            response.headers[REQUEST_ID_KEY] = call.id
            if http.warning:
                response.headers[WARNING_KEY] = http.warning
            return response

    return guarded


def json_response(content: Any, status: int = 200) -> web.Response:
    return web.Response(body=to_json(content), status=status, content_type="application/json")


async def receive(
    room: Room, source: web.Request | aiohttp.ClientResponse, most: int, name: str
) -> bytes:
    """A whole body, as fast as the room allows. Raises `TimeoutError` if the room drops it.

    It is refused as soon as its declared or its real length passes `most`.
    """
    body, declared = io.BytesIO(), source.content_length or 0
    transfer = Transfer(declared, lambda: source.content.set_exception(TimeoutError()))
    try:
        while max(transfer.size, declared) <= most:
            if not (chunk := await source.content.readany()):
                return body.getvalue()
            room.receive(transfer, body.write(chunk))
            if not (source.content.at_eof() or room.may_continue(transfer)):
                resumed = asyncio.Event()
                room.pause(transfer, resumed.set)
                await resumed.wait()
    finally:
        room.end(transfer)
    raise PhotoError.of(name, Cause.TOO_LARGE, f"is over the limit of {MAX_FILE_BYTES // 10**6} MB")
