"""What every way in shares: the engines, one queue and one set of rules."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping

from callosity.server.access import Access
from callosity.server.calls import Calls
from callosity.server.engines import Engines
from callosity.server.metrics import Metrics
from callosity.server.queue.work import Queue
from callosity.server.settings import Settings

log = logging.getLogger(__name__)

CHECK_EVERY_S = 0.5  # so that health is never more than a second behind the catalogs


class Core:
    def __init__(self, engines: Mapping[str, Engines], settings: Settings) -> None:
        self.settings, self.access = settings, Access(settings)
        self.engines = engines
        """By the name of a caller's catalog. If it is replaced, calls finish on the old ones."""
        self.stopping = False
        self.metrics = Metrics(
            lambda: [engine.chain.stopwatch for engine in self.engines[""].by_name.values()]
        )
        self.calls = Calls(self.metrics)
        self.queue = Queue(engines[""].default.chain.backend.limits, settings, self.metrics)

    @property
    def warnings(self) -> list[str]:
        """Why some answers may be out of date."""
        return sorted({own.warning for own in self.engines.values() if own.warning})

    async def watch_catalogs(self, on_check: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.to_thread(self._check_catalogs)
            await on_check()
            await asyncio.sleep(CHECK_EVERY_S)

    def _check_catalogs(self) -> None:
        for name, engines in self.engines.items():
            before, problem = engines.warning, engines.check_catalog()
            self.metrics.catalog_current.labels(name).set(not engines.warning)
            if engines.warning != before:
                event = engines.warning or "the catalog is up to date again"
                log.warning(event, extra={"fields": {"catalog": name, "cause": problem}})
