"""Opens and closes the HTTP port, and says which route does what."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import aiohttp
from aiohttp import web

from callosity.server.chains import CHAINS
from callosity.server.core import Core
from callosity.server.web import inference, openapi, photos, wildbook
from callosity.server.web.calls import handler, json_response
from callosity.server.web.fetching import Fetcher


@asynccontextmanager
async def http_port(
    core: Core, sockets: Sequence[socket.socket], grace_s: float
) -> AsyncIterator[None]:
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        fetcher = Fetcher(session, core.settings.image_hosts, core.queue.room)
        app = web.Application()
        app.add_routes(_open_routes(core))
        app.add_routes(_photo_routes(core))
        app.add_routes(_inference_routes(core))
        app.add_routes(_wildbook_routes(core, wildbook.Wildbook(core, fetcher)))
        runner = web.AppRunner(
            app,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=grace_s,
            auto_decompress=False,
        )
        await runner.setup()
        try:
            for sock in sockets:
                tls = core.access.http_tls
                await web.SockSite(runner, sock, ssl_context=tls, backlog=socket.SOMAXCONN).start()
            yield
        finally:
            await runner.cleanup()


def _open_routes(core: Core) -> list[web.RouteDef]:
    """These need no token, so they tell nothing of any catalog's name or place."""

    async def health(_: web.Request) -> web.Response:
        if core.stopping:
            return json_response({"status": "stopping"}, 503)
        if warnings := core.warnings:
            return json_response({"status": "degraded", "warnings": warnings})
        return json_response({"status": "healthy"})

    async def live(_: web.Request) -> web.Response:
        return json_response({"live": True})

    async def ready(_: web.Request) -> web.Response:
        return json_response({"ready": not core.stopping}, 503 if core.stopping else 200)

    async def described(_: web.Request) -> web.Response:
        return json_response(openapi.document())

    return [
        web.get("/health", health),
        web.get("/health/", health),
        web.get("/v2/health/live", live),
        web.get("/v2/health/ready", ready),
        web.get("/openapi.json", described),
    ]


def _photo_routes(core: Core) -> list[web.RouteDef]:
    return [
        web.post(f"/v1/{name}", handler(core, name, partial(photos.answer, name), photos.refusal))
        for name in CHAINS
    ]


def _inference_routes(core: Core) -> list[web.RouteDef]:
    routes = [
        ("GET", "/v2", inference.server_metadata),
        ("POST", "/v2/repository/index", inference.repository_index),
    ]
    for model in ("/v2/models/{model}", "/v2/models/{model}/versions/{version}"):
        routes += [
            ("GET", model, inference.model_metadata),
            ("GET", f"{model}/ready", inference.model_ready),
            ("GET", f"{model}/config", inference.model_config),
            ("POST", f"{model}/infer", inference.model_infer),
        ]
    return [
        web.route(verb, path, handler(core, route.__name__, route, inference.refusal))
        for verb, path, route in routes
    ]


def _wildbook_routes(core: Core, calls: wildbook.Wildbook) -> list[web.RouteDef]:
    routes = {"pipeline": calls.pipeline, "extract": calls.extract, "explain": calls.explain}
    return [
        web.post(path, handler(core, name, route, wildbook.refusal))
        for name, route in routes.items()
        for path in (f"/{name}/", f"/{name}")
    ]
