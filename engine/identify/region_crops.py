"""Cuts an animal's crop by its mask as a joined bundle would, for an identifier to learn from."""

import cv2
import numpy as np

from callosity.engine.answers import Segmentation
from callosity.engine.identify.crops import MAX_PASSPORT_PX, cut_box
from callosity.engine.images import pictures
from callosity.engine.images.reading import PhotoFile, Source
from callosity.engine.segment.regions import turned_box

_QUALITY = 97  # an animal's marks may be as faint as a JPEG's own faults


def region_crop(photo: Source, answer: Segmentation) -> bytes | None:
    """A JPEG of the largest region, lying flat. The answer must hold its mask."""
    if not (answer.regions and answer.mask):
        return None
    x, y, width, height = place = max(answer.regions, key=lambda region: region.area).box
    mask = np.asarray(cv2.imdecode(np.frombuffer(answer.mask, np.uint8), cv2.IMREAD_GRAYSCALE))
    box = turned_box(mask[y : y + height, x : x + width] > 0, place)
    return pictures.jpeg(cut_box(PhotoFile.open(photo), box, MAX_PASSPORT_PX), _QUALITY)
