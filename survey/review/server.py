"""The review's web server: its routes, its errors, and its start and end."""

import asyncio
import secrets
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from callosity.engine.bundles.manifest import faults
from callosity.engine.errors import CallosityError, ServerError
from callosity.survey.decisions.acts import StaleError
from callosity.survey.logbook import Logbook
from callosity.survey.review import access, views
from callosity.survey.review.changes import CHANGES, Number
from callosity.survey.review.desks import Desk, desk
from callosity.survey.review.exporting import exporting

# Not by the system's own table: on Windows, that may call a script plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_NUMBER, _REVISION = TypeAdapter(Number), TypeAdapter(int | None)


@dataclass(frozen=True)
class Review:
    reviewer: str
    """Who signs a change, until the page says otherwise."""
    front: Desk
    """For what a reviewer waits for: an encounter, its stored pictures, a change."""
    darkroom: Desk
    """For the originals, which may be large and on a slow card."""
    office: Desk
    """For the lists."""
    note_change: Callable[[], None]

    def routes(self, root: str) -> list[web.RouteDef]:
        kind = "{kind:stored|original|thumbnail}"
        return [
            web.get(f"{root}/", _static),
            web.get(f"{root}/static/{{name}}", _static),
            web.get(f"{root}/setup", self.setup),
            web.get(f"{root}/encounters", self.listing),
            web.get(f"{root}/encounters/{{id}}", self.encounter),
            web.get(f"{root}/whales", self.whales),
            web.get(f"{root}/photos", self.empty_photos),
            web.get(f"{root}/photos/{{id}}", self.whole_photo),
            web.get(f"{root}/{{of:heads|photos|catalog}}/{{id}}/{kind}", self.picture),
            web.post(f"{root}/{{change:{'|'.join(CHANGES)}}}", self.change),
        ]

    async def setup(self, _: web.Request) -> web.Response:
        return _json(await self.front.do(views.setup, self.reviewer))

    async def listing(self, request: web.Request) -> web.Response:
        since = _REVISION.validate_python(request.query.get("since"))
        return _json(await self.office.do(views.listing, since))

    async def encounter(self, request: web.Request) -> web.Response:
        return _json(await self.front.do(views.encounter, _id(request)))

    async def whales(self, request: web.Request) -> web.Response:
        number = _NUMBER.validate_python(request.query.get("encounter"))
        return _json(await self.front.do(views.whales, request.query.get("text", ""), number))

    async def empty_photos(self, _: web.Request) -> web.Response:
        return _json(await self.office.do(views.empty_photos))

    async def whole_photo(self, request: web.Request) -> web.Response:
        return _json(await self.front.do(views.whole_photo, _id(request)))

    async def picture(self, request: web.Request) -> web.Response:
        """One that is not to be had is no error: the page shows what there is."""
        of, kind = request.match_info["of"], request.match_info["kind"]
        at, stamp = self.darkroom if kind == "original" else self.front, request.query.get("stamp")
        if of == "catalog":
            jpeg = await at.do(views.catalog_picture, _id(request), kind, stamp or "")
        else:
            view = views.head_picture if of == "heads" else views.photo_picture
            jpeg = await at.do(view, _id(request), kind)
        if jpeg is None:
            return web.Response(status=204)
        headers = {"Cache-Control": "private, max-age=3600"} if stamp else {}
        return web.Response(body=jpeg, content_type="image/jpeg", headers=headers)

    async def change(self, request: web.Request) -> web.Response:
        change = CHANGES[request.match_info["change"]].model_validate_json(await request.read())
        try:
            return _json(await self.front.do(change.made))
        except StaleError as error:
            return _refusal(409, "stale", f"Nothing was saved: {error}")
        except CallosityError as error:
            if not change.can_overrule(error):
                raise
            return _refusal(409, "question", str(error))
        finally:
            self.note_change()  # also if the browser left while it was being made


@asynccontextmanager
async def serving(book: Logbook, reviewer: str, port: int = 0) -> AsyncIterator[str]:
    """Gives the address, which holds the secret. Port 0 is any free one."""
    secret = secrets.token_hex(16)
    async with AsyncExitStack() as stack:
        note_change = await stack.enter_async_context(
            exporting(await stack.enter_async_context(desk(book)))
        )
        front, darkroom, office = [await stack.enter_async_context(desk(book)) for _ in range(3)]
        last_slash = web.normalize_path_middleware(merge_slashes=False)  # copying may drop it
        app = web.Application(middlewares=[access.guard(secret), last_slash, _refusing])
        app.add_routes(Review(reviewer, front, darkroom, office, note_change).routes(f"/{secret}"))
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, access.HOST, port).start()
        except OSError as error:
            raise ServerError(f"port {port} cannot be used: {error.strerror}") from error
        yield f"http://{access.HOST}:{runner.addresses[0][1]}/{secret}/"


async def serve(book: Logbook, reviewer: str, port: int, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with serving(book, reviewer, port) as address:
        announce(address)
        await stop.wait()


@web.middleware
async def _refusing(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ValidationError as error:
        return _refusal(400, "refused", faults(error))
    except (CallosityError, OSError) as error:
        return _refusal(422, "refused", str(error))


async def _static(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    for file in files(__package__).joinpath("static").iterdir():
        if file.name == name and (kind := _TYPES.get(PurePath(name).suffix)):
            return web.Response(text=file.read_text("utf-8"), content_type=kind)
    raise web.HTTPNotFound


def _id(request: web.Request) -> int:
    return _NUMBER.validate_python(request.match_info["id"])


def _refusal(status: int, kind: str, message: str) -> web.Response:
    return _json({"kind": kind, "message": message}, status)


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=to_json(value), status=status, content_type="application/json")
