"""Gives each head the frame in which its passport is cut."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from callosity.engine.bundles.bundle import Bundle
from callosity.engine.geometry import Matrix, TurnedBox, Window, head_frame
from callosity.engine.identify.chips import ChipFile
from callosity.engine.identify.heads import Head
from callosity.engine.request import Request
from callosity.engine.runtime.stage import Photo


@dataclass(frozen=True, eq=False)
class AlignedHead:
    """A head whose passport can be cut."""

    photo: Photo
    frames: tuple[Matrix, ...]
    """From the head frame to the photo: one, or two where it may face either way.

    They stretch where a box or a passport has another shape than the window that it shows.
    """
    score: float


def at_keypoints(heads: Iterable[Head]) -> list[AlignedHead]:
    return [AlignedHead(head.photo, (head_frame(head.pose),), head.score) for head in heads]


def in_box(
    photo: Photo, box: TurnedBox, window: Window, bundle: Bundle, score: float = 1
) -> AlignedHead:
    """The box shows this window of the head."""
    if bundle.facing is None:
        return AlignedHead(photo, (box.frame(window),), score)
    box = box.lying()
    half_turned = box._replace(theta=box.theta + math.pi)
    return AlignedHead(photo, (box.frame(window), half_turned.frame(window)), score)


def as_requested(requests: Mapping[Photo, Request], bundle: Bundle) -> Iterator[AlignedHead]:
    """The heads that requests place themselves, which count as certain."""
    for photo, request in requests.items():
        file = photo.file
        if isinstance(file, ChipFile):
            yield in_box(photo, file.box, file.window, bundle)
        elif window := request.passport_window(bundle.manifest.anatomy.passport):
            yield in_box(photo, TurnedBox(0, 0, *file.size), window, bundle)
        elif (pose := request.pose) is not None:
            yield AlignedHead(photo, (head_frame(pose),), 1)
        elif (box := request.turned_box) and not bundle.has_keypoints:
            yield in_box(photo, box, bundle.boxed_window, bundle)
