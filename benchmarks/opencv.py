"""OpenCV's decoding behind our chain, for the set-ups that we are measured against."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from callosity.engine.arrays import Pixels
from callosity.engine.backends.host_imaging import HostImaging
from callosity.engine.errors import PhotoError
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile

_REDUCED = {
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
"""Despite their names, these are the bare bits for each reduction."""


class OpenCvFile(PhotoFile):
    def decode(self, reduction: int = 1, rows: int | None = None) -> Pixels:
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | _REDUCED.get(reduction, 0)
        return np.asarray(cv2.imdecode(np.frombuffer(self.data, np.uint8), flags), np.uint8)


@dataclass
class OpenCvImaging(HostImaging):
    reduced: bool = False
    """At the scales that our own reader picks, in place of full size."""

    def prepare_to_search(self) -> None:
        """OpenCV decodes whole photos."""

    def decode(self, files: Sequence[PhotoFile]) -> list[HostPhoto | PhotoError]:
        first = None if self.reduced else 1
        return [HostPhoto(OpenCvFile(**file.facts(wanted_reduction=first))) for file in files]
