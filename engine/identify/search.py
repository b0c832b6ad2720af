"""Decides where the locator looks next, from the heads that have been found so far."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from callosity.engine.bundles.manifest import Role
from callosity.engine.geometry import Matrix, Size, centred, head_frame, similarity, span
from callosity.engine.identify import tiles
from callosity.engine.identify.heads import SIZE_RATIO, Head, are_one, distinct
from callosity.engine.identify.keypoints import head_in_box
from callosity.engine.request import Request
from callosity.engine.runtime.stage import Photo, Stage

CERTAIN = 0.9  # a head that scores less may be a part of a larger one, or a whole small whale
CALF_SHARE = 0.4  # a calf's d is over this share of its mother's
# A calf swims beside its mother. Where its d would be under the first of these in the locator's
# input, one more view looks along her body, in which it would be the second.
_UNSURE_CALF_PX, _CLEAR_CALF_PX = 10.5, 13
_BODY_MIDDLE = -2  # in d, along the head frame
_MOST_MOTHERS = 4  # bounds the work on a photo of a large group


class Search:
    """Over the photos of one batch, but for those whose requests place the head themselves."""

    def __init__(self, stages: Mapping[Role, Stage], requests: Mapping[Photo, Request]) -> None:
        self._stages, self._requests = stages, requests
        self._found: dict[Photo, list[Head]] = {
            photo: [] for photo, request in requests.items() if request.needs_search
        }
        self._plans = {
            photo: _plan(photo.file.size, stages["locator"].size, found)
            for photo, found in self._found.items()
        }

    def next_views(self) -> list[tuple[Photo, Matrix]]:
        """One more round of every photo that needs one."""
        return [(photo, view) for photo, plan in self._plans.items() for view in next(plan, ())]

    def unsettled(self, candidates: Iterable[Head]) -> list[Head]:
        """Less those that an earlier round has already made sure of."""
        return [
            candidate
            for candidate in candidates
            if not any(
                head.score >= CERTAIN and are_one(head, candidate, SIZE_RATIO)
                for head in self._found[candidate.photo]
            )
        ]

    def add(self, heads: Iterable[Head]) -> None:
        for head in heads:
            self._found[head.photo].append(head)

    def heads(self) -> Iterator[Head]:
        """Each photo's, best first. Where a request has a box, only the one that it means."""
        for photo, found in self._found.items():
            if (box := self._requests[photo].turned_box) is None:
                yield from distinct(found)
            else:
                yield head_in_box(self._stages["keypoints"], photo, box.upright(), distinct(found))


def _plan(size: Size, tile: Size, found: Sequence[Head]) -> Iterator[Sequence[Matrix]]:
    """The views of each round. `found` grows between them."""
    step = tiles.fitting_step(size, tile)
    yield tiles.tile_views(size, tile, step)
    if all(head.score < CERTAIN for head in found):
        yield tiles.tile_views(size, tile, step * tiles.SCALE_RATIO)  # for a close-up
    for finer in tiles.finer_steps(size, tile):
        # Animals in one photo are equally far away, so none is smaller than a calf would be.
        spans = [span(head.pose) for head in found if head.score >= CERTAIN]
        calf_px = CALF_SHARE * max(spans, default=0)
        if calf_px > tiles.SMALLEST_SPAN_PX * step:
            break
        step = finer
        yield tiles.tile_views(size, tile, step)
    yield [
        head_frame(head.pose) @ _beside_mother(tile)
        for head in distinct(found, _MOST_MOTHERS)
        if _is_mother_sized(head, found) and CALF_SHARE * span(head.pose) < _UNSURE_CALF_PX * step
    ]


def _is_mother_sized(head: Head, found: Sequence[Head]) -> bool:
    return span(head.pose) > 0.75 * max(span(other.pose) for other in found)


def _beside_mother(tile: Size) -> Matrix:
    """From the locator's input to the mother's head frame."""
    return similarity(CALF_SHARE / _CLEAR_CALF_PX, 0, _BODY_MIDDLE, 0) @ centred(tile)
