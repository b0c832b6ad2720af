"""Does a survey's jobs on Ray Data. Only the driver writes to the journal."""

import logging
import os
import pickle
import socket
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from callosity.engine import Engine
from callosity.engine.bundles.bundle import SHIPPED
from callosity.engine.errors import CallosityError, Cause, PhotoError
from callosity.survey import video
from callosity.survey.finders import Finder
from callosity.survey.results import Job, Result, failed
from callosity.survey.settings import Method
from callosity.survey.work import Worker

PHOTOS_PER_TASK = 32  # about a second's work, beside which Ray's own costs little
MAX_DEATHS = 2  # of workers with one file alone; the first may have had another cause


class ClusterError(CallosityError):
    """The cluster cannot be reached, or cannot do the work."""


class Ledger:
    """Counts how often work was begun. It outlives the workers, so a second start means a death."""

    def __init__(self) -> None:
        self._starts = Counter[str]()

    def begin(self, work: str) -> int:
        """How often it has been begun since it was last finished."""
        self._starts[work] += 1
        return self._starts[work]

    def finish(self, work: str) -> None:
        del self._starts[work]


class Actor:
    """One engine."""

    def __init__(
        self, models: str, backend: str, device: str, folder: Path, method: Method, ledger: Any
    ) -> None:
        if not folder.is_dir():
            raise ClusterError(f"{folder} is missing on {socket.gethostname()}: mount it there too")
        engine = Engine(SHIPPED.parent / models, backend=backend, device=device)
        self._worker, self._ledger = Worker(Finder.of(engine, method), folder), ledger

    def __call__(self, task: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for results in self._guarded(pickle.loads(task["jobs"])):  # noqa: S301
            yield {"results": pickle.dumps(results)}

    def _guarded(self, jobs: Sequence[Job]) -> Iterator[list[Result]]:
        """Ray repeats a dead worker's task for ever. A repeat goes file by file, to end that."""
        import ray

        if ray.get(self._ledger.begin.remote(f"task of {jobs[0].name}")) == 1:
            yield from self._worker.on_this_thread(jobs)
            return
        for job in jobs:
            if ray.get(self._ledger.begin.remote(job.name)) <= MAX_DEATHS:
                yield from self._worker.on_this_thread([job])
                ray.get(self._ledger.finish.remote(job.name))
            else:
                problem = "killed its worker each time that it was read"
                yield [failed(Result(job), PhotoError.of(job.name, Cause.INTERNAL, problem))]


def on_ray(
    jobs: Iterable[Job], *, address: str, like: Worker, backend: str, device: str
) -> Iterator[Result]:
    """Results in any order. If a worker dies, Ray starts another, and some may come twice."""
    tasks = [{"jobs": pickle.dumps(own)} for own in _tasks(list(jobs))]
    if not tasks:
        return
    with _connected(address) as ray:
        ledger = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(Ledger).remote()
        resources = ray.cluster_resources()
        gpus = 0 if device == "cpu" else int(resources.get("GPU", 0))
        workers = min(len(tasks), gpus or max(1, int(resources.get("CPU", 1))))
        dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks)).flat_map(
            Actor,
            fn_constructor_args=(
                like.finder.models,
                backend,
                device.partition(":")[0],
                like.folder,
                like.finder.method,
                ledger,
            ),
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=workers, max_size=workers),
            num_cpus=1,
            num_gpus=int(gpus > 0),
        )
        try:
            for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
                for results in batch["results"]:
                    yield from pickle.loads(results.as_py())  # noqa: S301
        except ray.exceptions.RayError as error:
            raise ClusterError(f"a Ray worker failed: {str(error).splitlines()[-1]}") from error


def _tasks(jobs: list[Job]) -> Iterator[list[Job]]:
    yield from ([job] for job in jobs if video.is_video(job.name))
    photos = [job for job in jobs if not video.is_video(job.name)]
    yield from (photos[i : i + PHOTOS_PER_TASK] for i in range(0, len(photos), PHOTOS_PER_TASK))


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    with ExitStack() as stack:
        settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_BACKEND_LOG_LEVEL": "fatal"}
        if address == "local":
            # Even with its statistics off, Ray asks three clouds' metadata services where it runs.
            # Those requests go to a port that we hold and never listen on.
            nowhere = stack.enter_context(socket.socket())
            nowhere.bind(("127.0.0.1", 0))
            settings |= {
                "http_proxy": f"http://127.0.0.1:{nowhere.getsockname()[1]}",
                "no_proxy": "127.0.0.1,localhost,::1",
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: keep to loopback
            }
        stack.enter_context(_environment(settings))
        import ray.data

        local: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
        try:
            with redirect_stdout(sys.stderr):
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **local)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise ClusterError(f"no Ray cluster answers at {address}: {error}") from error
        stack.callback(ray.shutdown)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.target_max_block_size = 8_000_000  # a long video's results come as they are made
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield ray
