"""Shows a person the heat that an answer was cut from."""

from collections.abc import Sequence

import cv2
import numpy as np

from callosity.engine.arrays import Pixels
from callosity.engine.images.pictures import PINK, boxed
from callosity.engine.segment.heat import Heat
from callosity.engine.segment.regions import Patch


def overlaid(pixels: Pixels, heat: Heat, patches: Sequence[Patch]) -> Pixels:
    """A photo at the heat map's size, tinted by the heat, with each region outlined and named."""
    strongest = cv2.resize(heat.logits.max(axis=0), heat.size)
    tint = np.asarray(0.2 + 0.2 * np.tanh(strongest / 2), np.float32)
    colour = np.full(pixels.shape, PINK, np.uint8)
    shown = np.asarray(cv2.blendLinear(pixels, colour, 1 - tint, tint), np.uint8)
    for patch in patches:
        rows, columns = patch.place
        outlines, _ = cv2.findContours(
            patch.inside.view(np.uint8),
            cv2.RETR_LIST,
            cv2.CHAIN_APPROX_SIMPLE,
            offset=(columns.start, rows.start),
        )
        cv2.drawContours(shown, outlines, -1, PINK, 2, cv2.LINE_AA)
    captions = [(p.region.box, f"{p.region.label} {p.region.score:.2f}") for p in patches]
    return boxed(shown, heat.photo, captions)
