"""What the gRPC service and the HTTP door share: the engines, one queue and one set of rules."""

from collections.abc import Sequence

from callosity.engine import Engine
from callosity.engine.errors import CallosityError, UsageError
from callosity.server.access import Access
from callosity.server.admission import Admission
from callosity.server.batcher import Batcher
from callosity.server.metrics import Metrics
from callosity.server.settings import Settings

DEFAULT_BUNDLE = "callosity"
BATCHES_PER_LANE = 8
READ_TIMEOUT_S = 60
"""A caller holds a place while its photo arrives, so it may not take for ever."""


class UnknownBundleError(CallosityError):
    pass


class Core:
    def __init__(self, engines: Sequence[Engine], settings: Settings) -> None:
        self.settings, self.access = settings, Access(settings)
        self.engines = {engine.info().name: engine for engine in engines}
        if len(self.engines) < len(engines):
            raise UsageError("two bundles have the same name, so callers could not choose one")
        self._default = engines[0]
        self._first_of = {engine.info().chain: engine for engine in reversed(engines)}
        self.stopping = False
        limits = self._default.chain.backend.limits
        self.stream_depth = 2 * limits.lanes * limits.photos
        """How many photos of one stream are under way at once: enough to keep every lane busy."""
        self.metrics = Metrics(engine.chain.stopwatch for engine in engines)
        max_photos = settings.max_photos or BATCHES_PER_LANE * limits.lanes * limits.photos
        self.admission = Admission(max_photos, settings.max_megabytes * 10**6)
        self.metrics.held_bytes.set_function(lambda: self.admission.bytes)
        self.batcher = Batcher(limits.lanes, self.metrics)

    def engine(self, name: str | None, chain: str = "identify") -> Engine:
        """The engine of that name, or else the first of that chain."""
        if name in self.engines:
            return self.engines[name]
        if not name or name == DEFAULT_BUNDLE:
            return self._first_of.get(chain, self._default)
        raise UnknownBundleError(
            f"there is no bundle {name[:100]!r}; this server has {', '.join(self.engines)}"
        )
