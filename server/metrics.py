"""What the server tells its operator: Prometheus metrics, and one log line for each call.

Where an endangered whale is must not leak, so neither holds a position, an individual, a photo's
name or a URL.
"""

import logging
import re
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from callosity.engine.runtime.timing import Stopwatch
from callosity.server.messages import BUSY

log = logging.getLogger("callosity.calls")


@dataclass
class Call:
    id: str
    outcome: str = "cancelled"
    """Stays so unless the call gets as far as an answer or an error."""


class Metrics(Collector):
    def __init__(self, stopwatches: Iterable[Stopwatch]) -> None:
        self._stopwatches = list(stopwatches)
        self.calls_open = 0
        registry = self.registry = CollectorRegistry()
        self.queue_depth = Gauge(
            "callosity_queue_depth", "Photos waiting for a batch.", ["priority"], registry=registry
        )
        self.held_bytes = Gauge(
            "callosity_held_bytes", "Bytes of the photos admitted.", registry=registry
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
        self._calls = Histogram(
            "callosity_call_seconds", "Duration of calls.", ["method", "outcome"], registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[CounterMetricFamily]:
        family = CounterMetricFamily(
            "callosity_stage_seconds", "Time in each stage, over all lanes.", labels=["stage"]
        )
        totals: dict[str, float] = defaultdict(float)
        for stopwatch in self._stopwatches:
            for stage, seconds in stopwatch.seconds().items():
                totals[stage] += seconds
        for stage, seconds in totals.items():
            family.add_metric([stage], seconds)
        yield family

    @contextmanager
    def call(self, method: str, request_id: str | None) -> Iterator[Call]:
        """Count and log a call when it ends. The caller's id is used if it is a plain token."""
        call = Call(
            request_id
            if request_id and re.fullmatch(r"[\w-]{1,64}", request_id, re.ASCII)
            else uuid.uuid4().hex
        )
        start = time.perf_counter()
        self.calls_open += 1
        try:
            yield call
        finally:
            self.calls_open -= 1
            seconds = time.perf_counter() - start
            self._calls.labels(method, call.outcome).observe(seconds)
            if call.outcome != "ok":
                self.errors.labels(call.outcome).inc()
            fields = {
                "request_id": call.id,
                "method": method,
                "outcome": call.outcome,
                "ms": round(seconds * 1000, 1),
            }
            if call.outcome != BUSY:  # a flood of refusals would flood the log too
                log.info("call", extra={"fields": fields})
