"""Does a survey's jobs on Ray Data. Only the driver writes to the journal."""

import logging
import os
import pickle
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

from callosity.engine import Engine
from callosity.engine.bundles.bundle import SHIPPED
from callosity.engine.errors import CallosityError
from callosity.survey import video
from callosity.survey.results import Job, Result
from callosity.survey.work import Method, Worker

PHOTOS_PER_TASK = 32


class ClusterError(CallosityError):
    """The cluster cannot be reached, or cannot do the work."""


class Actor:
    """One engine. A shipped bundle goes by its name, since each node has its own install."""

    def __init__(self, models: str, backend: str, device: str, folder: Path, method: Method):
        if not folder.is_dir():
            raise ClusterError(f"{folder} is missing on {socket.gethostname()}: mount it there too")
        engine = Engine(SHIPPED.parent / models, backend=backend, device=device)
        self._worker = Worker(engine, folder, method)

    def __call__(self, task: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for results in self._worker.on_this_thread(pickle.loads(task["jobs"])):  # noqa: S301
            yield {"results": pickle.dumps(results)}


def on_ray(
    jobs: Iterable[Job], *, address: str, like: Worker, backend: str, device: str
) -> Iterator[Result]:
    """Results in any order. If a worker dies, Ray starts another, and some may come twice."""
    tasks = [{"jobs": pickle.dumps(own)} for own in _tasks(list(jobs))]
    if not tasks:
        return
    folder = like.engine.chain.bundle.folder.absolute()
    models = folder.name if folder.parent == SHIPPED.parent else str(folder)
    with _connected(address) as ray:
        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0)) * (device != "cpu")
        workers = min(len(tasks), gpus or max(1, int(resources.get("CPU", 1))))
        dataset = ray.data.from_items(tasks, override_num_blocks=len(tasks)).flat_map(
            Actor,
            fn_constructor_args=(
                models,
                backend,
                device.partition(":")[0],
                like.folder,
                like.method,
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
        stack.enter_context(patch.dict(os.environ, settings))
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
