"""Photos in main memory."""

from collections.abc import Sequence

import numpy as np

from callosity.engine.arrays import Pixels
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Matrix, Size
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.engine.images.searched import host_photo, skimmer


class HostImaging:
    """Decoding with libjpeg-turbo and warping with OpenCV. Both let other threads run."""

    def prepare_to_search(self) -> None:
        skimmer()

    def decode(self, files: Sequence[PhotoFile]) -> list[HostPhoto | PhotoError]:
        return [PhotoError.caught(host_photo, file) for file in files]

    def decode_on_host(self, files: Sequence[PhotoFile]) -> list[HostPhoto | PhotoError]:
        return self.decode(files)

    def is_sound(self, photo: HostPhoto) -> bool:
        return True

    def warp(
        self, views: Sequence[tuple[HostPhoto, Matrix]], size: Size, *, coarse: bool = False
    ) -> Pixels:
        crops = np.empty((len(views), size.height, size.width, 3), np.uint8)
        for (photo, view), crop in zip(views, crops, strict=True):
            photo.warp(view, size, crop, coarse=coarse)
        return crops

    def upload(self, crops: Pixels) -> Pixels:
        return crops

    def download(self, crops: Pixels) -> Pixels:
        return crops
