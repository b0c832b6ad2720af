"""Photos as tensors: nvJPEG decodes them, and `grid_sample` cuts the crops, all on the device."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from callosity.engine.arrays import Pixels
from callosity.engine.backends.device import Device
from callosity.engine.backends.jpeg_decoders import JpegDecoder, best_decoder
from callosity.engine.backends.jpeg_seal import sealed
from callosity.engine.backends.tensor_warp import TensorPhoto, cut
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Matrix, Size
from callosity.engine.images import jpeg
from callosity.engine.images.reading import PhotoFile
from callosity.engine.runtime.cores import usable_cores

warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


class TensorImaging:
    def __init__(self, device: Device, decoder: JpegDecoder | None = None) -> None:
        self._device = device
        self.decoder = decoder or best_decoder(device)
        self._host = ThreadPoolExecutor(max(1, usable_cores() - 1), "callosity-decode")

    def prepare_to_search(self) -> None:
        """The device decodes whole photos."""

    def decode(self, files: Sequence[PhotoFile]) -> list[TensorPhoto | PhotoError]:
        """nvJPEG fills the rest of a cut file with an earlier photo's pixels, and says nothing.

        So each file is proved whole: by a seal, or else by a CPU thread while the GPU goes on.
        """
        plain = {i: file for i, file in enumerate(files) if file.is_plain_jpeg}
        photos = self._decode_sealed(plain)
        photos |= self._decode_checked({i: file for i, file in plain.items() if i not in photos})
        others = iter(self.decode_on_host([f for i, f in enumerate(files) if i not in photos]))
        return [photos[i] if i in photos else next(others) for i in range(len(files))]

    def decode_on_host(self, files: Sequence[PhotoFile]) -> list[TensorPhoto | PhotoError]:
        return list(self._host.map(partial(PhotoError.caught, self._decode_on_host), files))

    def is_sound(self, photo: TensorPhoto) -> bool:
        return photo.check is None or photo.check.result()

    def warp(
        self, views: Sequence[tuple[TensorPhoto, Matrix]], size: Size, *, coarse: bool = False
    ) -> Tensor:
        with self._device.working():
            return cut(views, size, coarse=coarse)

    def upload(self, crops: Pixels) -> Tensor:
        with self._device.working():
            return torch.from_numpy(crops).to(self._device.torch)

    def download(self, crops: Tensor) -> Pixels:
        with self._device.working():
            return crops.cpu().numpy()

    def _decode_sealed(self, files: Mapping[int, PhotoFile]) -> dict[int, TensorPhoto]:
        """Those that take a seal, and whose seal comes out intact."""
        seals = {i: seal for i, file in files.items() if (seal := sealed(file))}
        images = self.decoder(list(seals.values()))
        decoded = {i: image for i, image in zip(seals, images, strict=True) if image is not None}
        if not decoded:
            return {}
        with self._device.working():
            greens = [image[1, seals[i].row] for i, image in decoded.items()]
            rows = np.split(torch.cat(greens).cpu().numpy(), np.cumsum([len(g) for g in greens]))
            return {
                i: TensorPhoto(files[i], image[:, : files[i].stored.height])
                for (i, image), row in zip(decoded.items(), rows, strict=False)
                if seals[i].is_intact(row)
            }

    def _decode_checked(self, files: Mapping[int, PhotoFile]) -> dict[int, TensorPhoto]:
        """Those that the decoder takes, each with the CPU's check under way."""
        checks = {i: self._host.submit(jpeg.is_flawless, file.data) for i, file in files.items()}
        images = zip(files, self.decoder(list(files.values())), strict=True)
        return {i: TensorPhoto(files[i], im, checks[i]) for i, im in images if im is not None}

    def _decode_on_host(self, file: PhotoFile) -> TensorPhoto:
        return TensorPhoto(file, self.upload(file.decode()).permute(2, 0, 1))
