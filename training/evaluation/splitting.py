"""Splits labels so that no encounter lies on both sides: photos seconds apart flatter a model."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from callosity.engine.errors import LabelError
from callosity.engine.labels.label import Label
from callosity.engine.labels.sheets import column_name
from callosity.engine.labels.times import read_dates
from callosity.training.evaluation.calibration import Indices, Mask

_LEAST_SEEN_AGAIN = 4  # individuals: one to ask about, beside some to learn a second occasion from
# Of the last occasions' photos. The rest stay, as only they teach what lasts from day to day.
_MOST_OF_LAST = 0.6
_NEWCOMER_SHARE = 0.15  # of the individuals that are asked about


def split_by(labels: Sequence[Label], column: str) -> tuple[list[Label], list[Label]]:
    """Labels to enrol, and labels to ask about: each individual's last date or encounter.

    Dates go by the calendar, and any other column by the sheet's order. An individual with only
    one is enrolled, and not asked about.
    """
    column = column_name(column)
    if lacking := [label.image.name for label in labels if not label.cells.get(column)]:
        raise LabelError(f"{len(lacking)} rows have no '{column}', the first being {lacking[0]}")
    texts = list(dict.fromkeys(label.cells[column] for label in labels))
    places = (
        [day.toordinal() for day in read_dates(texts)] if column == "date" else range(len(texts))
    )
    order = dict(zip(texts, places, strict=True))
    is_asked = last_of_each(
        [label.individual for label in labels], [order[label.cells[column]] for label in labels]
    )
    if not is_asked.any():
        raise LabelError(
            f"no individual has more than one '{column}', so there is nothing to ask about"
        )
    return list(compress(labels, ~is_asked)), list(compress(labels, is_asked))


def last_of_each(owners: Iterable[Hashable], occasions: Sequence[str] | Sequence[int]) -> Mask:
    """The photos of each individual's last occasion, if it has an earlier one."""
    seen: dict[Hashable, set[Any]] = defaultdict(set)
    photos = list(zip(owners, occasions, strict=True))
    for owner, occasion in photos:
        seen[owner].add(occasion)
    last = {owner: max(own) for owner, own in seen.items() if len(own) > 1}
    return np.array([last.get(owner) == occasion for owner, occasion in photos], bool)


def set_aside(owners: Indices, occasions: Sequence[str], share: float) -> tuple[Mask, Mask]:
    """The photos to ask about, and all photos of a few individuals that are never learnt.

    Where enough individuals were seen again, those asked about are whole last occasions, as in
    real use. Every seed sets the same ones aside.
    """
    is_last = last_of_each(owners, occasions)
    if len(np.unique(owners[is_last])) < _LEAST_SEEN_AGAIN:
        return _at_random(owners, share)
    seen_again = np.random.default_rng(0).permutation(np.unique(owners[is_last]))
    photos = np.bincount(owners[is_last])[seen_again].cumsum()
    wanted = min(share * len(owners), _MOST_OF_LAST * is_last.sum())
    chosen = seen_again[: np.searchsorted(photos, wanted, "right")]
    newcomers = chosen[: int(_NEWCOMER_SHARE * len(chosen))]
    return is_last & np.isin(owners, chosen), np.isin(owners, newcomers)


def _at_random(owners: Indices, share: float) -> tuple[Mask, Mask]:
    """No newcomer's photo counts as asked: each is left out of the catalog in its turn."""
    rng, counts = np.random.default_rng(0), np.bincount(owners)
    typical = np.flatnonzero((counts >= 2) & (counts <= np.quantile(counts, 0.75)))
    newcomer = np.isin(owners, rng.permutation(typical)[: int(share * len(counts) / 2)])
    order = rng.permutation(len(owners))
    asked = (rng.random(len(owners)) < share) & ~newcomer
    asked[order[np.unique(owners[order], return_index=True)[1]]] = False  # each keeps a photo
    return asked, newcomer


def earlier_days(owners: Indices, occasions: Sequence[str]) -> Indices | None:
    """For each individual, on how many days before its last it was seen, and at least 1.

    None if that tells no two apart. Encounters with no date do not count, as in a catalog.
    """
    dated = {(o, day) for o, day in zip(owners.tolist(), occasions, strict=True) if is_day(day)}
    days = np.bincount([owner for owner, _ in dated], minlength=owners.max() + 1)
    return np.maximum(1, days - 1) if days.max() > 2 else None


def is_day(occasion: str) -> bool:
    return re.fullmatch(r"\d{4}-\d\d-\d\d", occasion) is not None
