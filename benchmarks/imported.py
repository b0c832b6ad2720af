"""Times an imported bundle beside the same model as Wildbook's ml-service runs it, on the CPU.

    python -m callosity.benchmarks.imported MODEL BUNDLE LABELS

MODEL is what the bundle was imported from, with no options. LABELS lists whole photos with boxes.
Neither side is called over HTTP.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import typer

from callosity.engine import Engine, PhotoError, Request
from callosity.engine.arrays import Vector, unit
from callosity.engine.images.reading import load as load_photo
from callosity.engine.labels.reader import read_labels
from callosity.export.importing.original import Inputs, Original, Source
from callosity.export.importing.sources import load

ANGLES = {"upright": 0.0, "turned": 0.6}
_CALLS_AT_ONCE = 2  # ml-service's limit
_WARM_UP = 2  # photos


def as_ml_service(original: Original, requests: Sequence[Request]) -> Vector:
    """Calls decode and cut side by side, and take turns at the network, which has every core."""
    turn = threading.Lock()

    def network(inputs: Inputs) -> Vector:
        with turn:
            return original.network(inputs)

    def call(request: Request) -> Vector:
        photo = load_photo(request.photo).data
        return replace(original, network=network).embed(photo, request.turned_box)

    with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
        return unit(np.array(list(pool.map(call, requests))))


def as_callosity(engine: Engine, requests: Sequence[Request]) -> Vector:
    chain = engine.identifier
    photos = map(PhotoError.raised, chain.in_lanes(chain.run, requests))
    return np.array([photo.only_head().embedding for photo in photos])


def main(model: str, bundle: Path, labels: Path, photos: int = 24) -> None:
    boxed = [label for label in read_labels([labels]) if label.box][:photos]
    requests = [Request(load_photo(label.image), box=label.box) for label in boxed]
    peers: dict[str, tuple[float, Vector]] = {}
    for name, embed in _contenders(model, bundle):
        embed(requests[:_WARM_UP])
        for boxes, theta in ANGLES.items():
            start = time.perf_counter()
            vectors = embed([replace(request, theta=theta) for request in requests])
            rate = len(requests) / (time.perf_counter() - start)
            peer_rate, peer_vectors = peers.setdefault(boxes, (rate, vectors))
            cosine = (vectors * peer_vectors).sum(axis=1).min()
            print(
                f"{name:12} {boxes:8} {rate:6.2f} photos/s {rate / peer_rate:5.2f}x  "
                f"least cosine {cosine:.6f}",
                flush=True,
            )


def _contenders(
    model: str, bundle: Path
) -> Iterator[tuple[str, Callable[[Sequence[Request]], Vector]]]:
    """The peer comes first, since loading an engine leaves OpenCV with one thread."""
    yield "ml-service", partial(as_ml_service, load(Source(model)))
    for backend in ("openvino", "onnxruntime"):
        yield backend, partial(as_callosity, Engine(bundle, backend=backend, device="cpu"))


if __name__ == "__main__":
    typer.run(main)
