"""Ranks photos and not individuals, as the beluga competition "Where's Whale-do?" did.

python -m callosity.benchmarks.retrieval LABELS --models beluga --ask test --among train
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

from callosity.engine import Engine, PhotoError, Request
from callosity.engine.arrays import Vector
from callosity.engine.labels.reader import read_labels

RANKED = 20  # the competition took so many photos for each query


def mean_average_precision(likeness: Vector, is_same: NDArray[np.bool_]) -> float:
    """Both are (queries, photos). A query with no photo of its individual is left out."""
    hits = np.take_along_axis(is_same, np.argsort(-likeness, axis=1)[:, :RANKED], axis=1)
    precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    possible = np.minimum(is_same.sum(axis=1), RANKED)
    return float(((precisions * hits).sum(axis=1)[possible > 0] / possible[possible > 0]).mean())


def retrieval(
    labels: Path,
    ask: Annotated[str, typer.Option(help="The split of the queries.")],
    among: Annotated[str, typer.Option(help="The split of the photos that are ranked.")],
    models: Path | None = None,
) -> None:
    """Once among that split alone, and once with the other queries too, so the same day's."""
    chain, queries = Engine(models).identifier, read_labels([labels], (), [ask])
    rows = [*queries, *read_labels([labels], (), [among])]
    seen = chain.in_lanes(chain.run, (Request(row.image, passport=True) for row in rows))
    vectors = np.array([PhotoError.raised(photo).only_head().embedding for photo in seen])
    names, count = np.array([row.individual for row in rows]), len(queries)
    likeness, is_same = vectors[:count] @ vectors.T, names[:count, None] == names
    likeness[np.diag_indices(count)], is_same[np.diag_indices(count)] = -np.inf, False
    for title, columns in ((among, np.s_[count:]), (f"{among} and {ask}", np.s_[:])):
        precision = mean_average_precision(likeness[:, columns], is_same[:, columns])
        first = is_same[:, columns][np.arange(count), likeness[:, columns].argmax(axis=1)].mean()
        print(f"among {title}: mean average precision {precision:.3f}, first photo {first:.3f}")


if __name__ == "__main__":
    typer.run(retrieval)
