"""Offers a server ten times what it can take, with faults mixed in."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import Any

import grpc
import numpy as np

from callosity.benchmarks.load import closed_loop
from callosity.benchmarks.process import ServerProcess, peak_memory_mb
from callosity.benchmarks.speed import Row
from callosity.engine.images.reading import Upload
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.server import Client
from callosity.server.messages import PRIORITY_KEY

FACTOR = 10
_PERSON_PAUSE_S = 0.5
_TICK_S = 0.02  # calls that are due go out together, as waking for each takes cores from the server
_OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


def overload(server: ServerProcess, photos: Sequence[Upload], seconds: float) -> Row:
    """Bulk calls at a fixed rate, 5% corrupt and 5% cancelled, and a person's beside them."""
    outcomes: list[str] = []
    with (
        Client(server.grpc) as person,
        grpc.insecure_channel(server.grpc, _OWN_CONNECTION) as channel,
    ):
        capacity = closed_loop(
            lambda batch: person.identify(batch[0]), photos, min(seconds, 15), callers=16
        ).photos_per_s
        # Messages stay bytes, to spare the cores that this shares with the server.
        identify: Any = channel.unary_unary("/callosity.v1.Identifier/Identify")
        good = [pb.Photo(name=name, data=data).SerializeToString() for name, data in photos]
        corrupt = pb.Photo(data=photos[0].data[: len(photos[0].data) // 2]).SerializeToString()
        alone = [identify(message) for message in good]

        def note(expected: bytes | None, future: Any) -> None:
            if future.cancelled():
                outcomes.append("cancelled")
            elif future.code() is grpc.StatusCode.OK:
                outcomes.append("answered" if future.result() == expected else "wrong")
            elif future.code() is grpc.StatusCode.INVALID_ARGUMENT and expected is None:
                outcomes.append("corrupt")
            else:
                outcomes.append(
                    "refused" if future.code() is grpc.StatusCode.RESOURCE_EXHAUSTED else "failed"
                )

        def wait_like_a_person() -> tuple[list[float], list[float]]:
            latencies: list[float] = []
            memory = []
            while (sent := time.perf_counter()) < start + seconds:
                person.identify(photos[len(latencies) % len(photos)])
                latencies.append(time.perf_counter() - sent)
                memory.append(server.memory_mb())
                time.sleep(_PERSON_PAUSE_S)
            return latencies, memory

        start, cpu_start = time.perf_counter(), time.process_time()
        with ThreadPoolExecutor(1) as pool:
            watching, to_cancel = pool.submit(wait_like_a_person), None
            for sent in count():
                while time.perf_counter() < start + sent / (FACTOR * capacity):
                    time.sleep(_TICK_S)
                if time.perf_counter() > start + seconds:
                    break
                if to_cancel is not None:
                    to_cancel.cancel()
                index, is_corrupt = sent % len(good), sent % 20 == 0
                future = identify.future(
                    corrupt if is_corrupt else good[index],
                    timeout=30,
                    metadata=((PRIORITY_KEY, "bulk"),),
                )
                future.add_done_callback(partial(note, None if is_corrupt else alone[index]))
                to_cancel = future if sent % 20 == 10 else None
            answered, own_cpu_s = outcomes.count("answered"), time.process_time() - cpu_start
            latencies, memory = watching.result()
        while len(outcomes) < sent:  # each call ends by its deadline at the latest
            time.sleep(0.05)
    tally = Counter(outcomes)
    return {
        "capacity_per_s": capacity,
        "offered_per_s": sent / seconds,
        "answered_per_s": (answered + len(latencies)) / seconds,
        "load_generator_cores": own_cpu_s / seconds,
        **{
            name: tally[name]
            for name in ("answered", "refused", "corrupt", "cancelled", "wrong", "failed")
        },
        "interactive_p95_ms": float(np.percentile(latencies, 95) * 1000),
        "memory_mb_by_fifth": [
            round(float(np.median(part))) for part in np.array_split(memory, min(5, len(memory)))
        ],
        "peak_mb": peak_memory_mb(server.process.pid),
    }
