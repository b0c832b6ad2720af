"""Runs `callosity serve`: in this process, or in several that share its ports.

Python runs one thread at a time. Decoding and the networks let other threads run meanwhile, but
the rest of a photo's work does not, so one process cannot keep a large machine busy.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.registry import Collector

from callosity.engine.errors import CallosityError, ServerError
from callosity.server.access import Access
from callosity.server.calls import log_as_json
from callosity.server.core import Core
from callosity.server.engines import Bundles
from callosity.server.ports import Addresses, Sockets, taking_ports
from callosity.server.server import SIGNALS, run
from callosity.server.settings import Settings


def serve(
    bundles: Bundles, settings: Settings, workers: int, on_ready: Callable[[Addresses], None]
) -> None:
    """Until SIGTERM or SIGINT. For the main thread."""
    Access(settings)  # refuses unsafe settings now, as loading the networks can take minutes
    log_as_json()
    if workers > 1:
        _supervise(bundles, settings, workers, on_ready)
        return
    core = Core(bundles.load(settings.catalogs), settings)
    with taking_ports(settings, core.metrics.registry) as (sockets, addresses):
        run(core, bundles, sockets, lambda: on_ready(addresses))


class _Worker:
    """A process, and a pipe on which it says that it is ready and then gives its metrics."""

    def __init__(self, bundles: Bundles, settings: Settings, sockets: Sockets) -> None:
        context = multiprocessing.get_context("spawn")  # gRPC and CUDA do not survive a fork
        self.pipe, its_end = context.Pipe()
        self.process = context.Process(target=_work, args=[bundles, settings, sockets, its_end])
        self.process.start()
        its_end.close()

    def wait_until_ready(self) -> None:
        try:
            problem = self.pipe.recv()
        except EOFError:
            problem = "a worker ended as it started"
        if problem:
            raise ServerError(problem)


class _MetricsOfWorkers(Collector):
    def __init__(self, workers: Sequence[_Worker]) -> None:
        self._workers, self._lock = workers, threading.Lock()

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for number, worker in enumerate(self._workers):
            with self._lock:
                worker.pipe.send(None)
                collected: list[Metric] = worker.pipe.recv()
            for own in collected:
                family = families.setdefault(
                    own.name, Metric(own.name, own.documentation, own.type)
                )
                for sample in own.samples:
                    labels = sample.labels | {"worker": str(number)}
                    family.add_sample(sample.name, labels, sample.value)
        return iter(families.values())


def _supervise(
    bundles: Bundles, settings: Settings, count: int, on_ready: Callable[[Addresses], None]
) -> None:
    """If one worker dies, all stop: whatever restarts a server can then start it whole."""
    registry, workers = CollectorRegistry(), list[_Worker]()

    def pass_on(number: int, _: object = None) -> None:
        for worker in workers:
            if worker.process.pid and worker.process.is_alive():
                os.kill(worker.process.pid, number)

    with taking_ports(settings, registry) as (sockets, addresses):
        try:
            workers += [_Worker(bundles, settings, sockets) for _ in range(count)]
            for sock in (*sockets.grpc, *sockets.http):
                sock.close()  # or the port would stay open once the workers have closed it
            for worker in workers:
                worker.wait_until_ready()
            for number in SIGNALS:
                signal.signal(number, pass_on)
            registry.register(_MetricsOfWorkers(workers))
            on_ready(addresses)
            wait([worker.process.sentinel for worker in workers])
        finally:
            pass_on(signal.SIGTERM)
            for worker in workers:
                worker.process.join()
    if any(worker.process.exitcode for worker in workers):
        raise SystemExit("callosity: a worker died, so the server has stopped")


def _work(bundles: Bundles, settings: Settings, sockets: Sockets, pipe: Connection) -> None:
    def give_metrics() -> None:
        with suppress(EOFError, OSError):
            pipe.send(None)
            while pipe.recv() is None:
                pipe.send(list(core.metrics.registry.collect()))
        os.kill(os.getpid(), signal.SIGTERM)  # the supervisor is gone

    log_as_json()
    try:
        core = Core(bundles.load(settings.catalogs), settings)
        run(core, bundles, sockets, threading.Thread(target=give_metrics, daemon=True).start)
    except CallosityError as error:
        pipe.send(str(error))
