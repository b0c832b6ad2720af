"""The server's Prometheus metrics.

Where an endangered whale is must not leak, so none holds a position, an individual, a photo's
name or a URL.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from callosity.engine.runtime.timing import Stopwatch


class Metrics(Collector):
    def __init__(self, stopwatches: Callable[[], Iterable[Stopwatch]]) -> None:
        self._stopwatches = stopwatches
        registry = self.registry = CollectorRegistry()

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"callosity_{name}", meaning, labels, registry=registry)

        self.queue_depth = gauge("queue_depth", "Photos waiting for a batch.", "priority")
        self.held_bytes = gauge("held_bytes", "Bytes of the photos admitted.")
        self.arriving_bytes = gauge("arriving_bytes", "Bytes of uploads not yet whole.")
        self.decoding_bytes = gauge("decoding_bytes", "Bytes reserved for large photos' pixels.")
        self.catalog_current = gauge(
            "catalog_current", "1 while a catalog can be read and changed.", "catalog"
        )
        self.batch_size = Histogram(
            "callosity_batch_size",
            "Photos in a batch.",
            buckets=[2**i for i in range(7)],
            registry=registry,
        )
        self.errors = Counter(
            "callosity_errors", "Photos and calls that got no answer.", ["cause"], registry=registry
        )
        self.call_seconds = Histogram(
            "callosity_call_seconds", "Duration of calls.", ["method", "outcome"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(
            "callosity_stage_seconds", "Time in each stage, over all lanes.", labels=["stage"]
        )
        totals: dict[str, float] = defaultdict(float)
        for stopwatch in self._stopwatches():
            for stage, seconds in stopwatch.seconds().items():
                totals[stage] += seconds
        for stage, seconds in totals.items():
            family.add_metric([stage], seconds)
        yield family
