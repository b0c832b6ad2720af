"""Many gRPC streams at once, from several processes: one alone could not keep a GPU busy."""

import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from threading import Barrier

from callosity.benchmarks.load import Timing, streamed
from callosity.engine.images.reading import Upload
from callosity.server import Client

# A connection goes to whichever of a server's workers is first to take it. With so many for each,
# few workers are left with none.
STREAMS_PER_PROCESS = 3
_WARM_UP_S = 0.5


def many_streams(address: str, photos: Sequence[Upload], seconds: float, processes: int) -> Timing:
    """From the first stream's start to the last one's end."""
    context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        ready = manager.Barrier(processes * STREAMS_PER_PROCESS)
        runs = [pool.submit(_streams, address, photos, seconds, ready) for _ in range(processes)]
        starts, ends, counts = zip(*(row for run in runs for row in run.result()), strict=True)
    return Timing(sum(counts) / (max(ends) - min(starts)), photos=sum(counts))


def _streams(
    address: str, photos: Sequence[Upload], seconds: float, ready: Barrier
) -> list[tuple[float, float, int]]:
    """Each stream's start, end and count of photos."""

    def stream(_: int) -> tuple[float, float, int]:
        try:
            with Client(address) as client:
                streamed(client.identify_many, photos, min(seconds, _WARM_UP_S))
                ready.wait()
                start = time.time()
                count = streamed(client.identify_many, photos, seconds).photos
                return start, time.time(), count
        except Exception:
            ready.abort()  # or the others would wait for ever
            raise

    with ThreadPoolExecutor(STREAMS_PER_PROCESS) as pool:
        return list(pool.map(stream, range(STREAMS_PER_PROCESS)))
