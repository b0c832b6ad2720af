"""Starts a server in this process, changes its model, and stops it."""

import asyncio
import logging
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import asdict

from callosity.engine import Engine
from callosity.engine.errors import CallosityError
from callosity.server.core import Core
from callosity.server.engines import Bundles, Engines
from callosity.server.ports import Addresses, Sockets, taking_ports
from callosity.server.rpc.port import grpc_port
from callosity.server.settings import Settings
from callosity.server.web.port import http_port

if sys.platform == "win32":
    from asyncio import run as run_loop

    SIGNALS: dict[int, str] = {signal.SIGTERM: "stop", signal.SIGINT: "stop"}
else:
    from uvloop import run as run_loop

    SIGNALS: dict[int, str] = {
        signal.SIGTERM: "stop",
        signal.SIGINT: "stop",
        signal.SIGHUP: "reload",
    }

log = logging.getLogger(__name__)
GRACE_S = 60  # for accepted calls to finish in; only a stream that never ends needs so long


def run(core: Core, bundles: Bundles, sockets: Sockets, on_ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or SIGINT, and load the bundles anew on SIGHUP. For the main thread."""

    async def until_signalled() -> None:
        loop, asked = (
            asyncio.get_running_loop(),
            {"stop": asyncio.Event(), "reload": asyncio.Event()},
        )
        for number in SIGNALS:
            signal.signal(number, lambda got, _: loop.call_soon_threadsafe(asked[SIGNALS[got]].set))
        reloading = asyncio.create_task(_reload_when_asked(core, bundles, asked["reload"]))
        async with _listening(core, sockets):
            _log_bundles("ready", core)
            on_ready()
            await asked["stop"].wait()
            reloading.cancel()

    run_loop(until_signalled())
    for number in SIGNALS:  # the loop that their handler calls is closed
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def serving(
    engines: Sequence[Engine] | Bundles, settings: Settings | None = None
) -> Iterator[Addresses]:
    """A server on a thread of this process, by default on a free loopback port."""
    started: Future[None] = Future()
    stop: Future[None] = Future()

    async def until_stopped() -> None:
        try:
            async with _listening(core, sockets):
                started.set_result(None)
                await asyncio.wrap_future(stop)
        except Exception as error:
            started.set_exception(error)

    settings = settings or Settings(port=0)
    by_catalog = (
        engines.load(settings.catalogs) if isinstance(engines, Bundles) else {"": Engines(engines)}
    )
    core = Core(by_catalog, settings)
    with taking_ports(settings, core.metrics.registry) as (sockets, addresses):
        thread = threading.Thread(target=run_loop, args=[until_stopped()], name="callosity-server")
        thread.start()
        try:
            started.result()
            yield addresses
        finally:
            stop.set_result(None)
            thread.join()


@asynccontextmanager
async def _listening(core: Core, sockets: Sockets) -> AsyncIterator[None]:
    """The engines have passed their golden checks, so a port that is open is ready."""
    async with AsyncExitStack() as stack:
        stack.enter_context(core.queue.batcher.running())
        if sockets.http:
            await stack.enter_async_context(http_port(core, sockets.http, GRACE_S))
        await stack.enter_async_context(grpc_port(core, sockets.grpc, GRACE_S))
        yield
        core.stopping = True


async def _reload_when_asked(core: Core, bundles: Bundles, asked: asyncio.Event) -> None:
    while await asked.wait():
        asked.clear()
        try:
            core.engines = await asyncio.to_thread(bundles.load, core.settings.catalogs)
        except CallosityError as error:
            log.error("not reloaded", extra={"fields": {"cause": str(error)}})
        else:
            _log_bundles("reloaded", core)


def _log_bundles(event: str, core: Core) -> None:
    loaded = [asdict(engine.info()) for engine in core.engines[""].by_name.values()]
    log.info(event, extra={"fields": {"bundles": loaded}})
