"""The benchmarks that `callosity bench` chooses from. Each imports only what it needs."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from callosity.benchmarks import speed
from callosity.benchmarks.cpu_time import cpu_times, drawn_large_empty
from callosity.benchmarks.process import ServerProcess, server_process
from callosity.benchmarks.speed import Plan, Row
from callosity.engine import Engine
from callosity.engine.images.reading import Upload
from callosity.server import Client


@dataclass(frozen=True)
class Bench:
    plan: Plan
    models: Path | None
    backend: str
    device: str

    def interfaces(self, engine: Engine, large_empty: Sequence[Upload]) -> Iterator[Row]:
        """In process, then through a server's every interface."""
        plan, searches = self.plan, "locator" in engine.chain.stages
        if searches:
            engine.chain.backend.imaging.prepare_to_search()
        yield from speed.in_process(engine, plan)
        with self._server() as server, Client(server.grpc) as client:
            yield from speed.over_grpc(client, plan, server)
            yield from speed.over_http(server, plan)
        if searches:
            sets = {"the photos given": plan.photos}
            sets["large and empty" if large_empty else "24 MP of drawn sea"] = (
                large_empty or drawn_large_empty()
            )
            yield from cpu_times(self.models, sets, plan.seconds)

    def backends(self, passports: Sequence[Path]) -> Iterator[Row]:
        from callosity.benchmarks.backends import compare_backends

        plan = self.plan
        return compare_backends(self.models, self.device, plan.photos, passports, plan.seconds)

    def peers(self, python: Path) -> Iterator[Row]:
        from callosity.benchmarks.peers import compare_peers

        plan = self.plan
        return compare_peers(python, self.models, plan.photos, plan.seconds, max(plan.callers))

    def features(self, surveyed: int) -> Iterator[Row]:
        from callosity.benchmarks.features import time_features

        yield from time_features(self.plan.photos, self.plan.seconds, surveyed)
        if find_spec("timm"):
            from callosity.benchmarks.examples import time_examples

            yield from time_examples(self.plan.photos, self.plan.seconds)

    def search(self) -> Iterator[Row]:
        from callosity.benchmarks.search import catalog_search

        return catalog_search(self.models, self.plan.photos[0], self.plan.seconds)

    def overload(self) -> Iterator[Row]:
        from callosity.benchmarks.overload import overload

        with self._server() as server:
            yield overload(server, self.plan.photos, self.plan.seconds)

    def faults(self) -> Iterator[Row]:
        from callosity.benchmarks.faults import faults

        return faults(serve_options(self.models, self.backend, self.device), self.plan.photos[0])

    def _server(self) -> AbstractContextManager[ServerProcess]:
        return server_process(serve_options(self.models, self.backend, self.device))


def serve_options(models: Path | None, backend: str, device: str) -> list[str]:
    return [
        "--backend",
        backend,
        "--device",
        device,
        *(["--models", str(models)] if models else []),
    ]
