"""The two libraries that decode JPEG on a GPU. torchvision has announced that it will stop."""

import importlib
import logging
import os
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import simplejpeg
import torch
from torch import Tensor
from torchvision.io import ImageReadMode, decode_jpeg

from callosity.engine.backends.device import Device
from callosity.engine.geometry import Size
from callosity.engine.images.reading import PhotoFile

log = logging.getLogger(__name__)
warnings.filterwarnings("ignore", "The given buffer is not writable", module=__name__)
warnings.filterwarnings("ignore", ".*image decoding and encoding capabilities")

_MOST_ERROR = 2  # grey levels on average: decoders round, and smooth colours, in their own ways


class Jpeg(Protocol):
    @property
    def data(self) -> bytes: ...

    @property
    def stored(self) -> Size: ...


class JpegDecoder(ABC):
    name: str

    def __init__(self, device: Device) -> None:
        self._device = device
        self._lock = threading.Lock()
        # nvJPEG writes without waiting for kernels that still read recycled memory. Its output
        # is therefore allocated on a stream that never runs one of ours (pytorch/vision#9606).
        self._stream = torch.cuda.Stream(device.torch) if device.is_gpu else None

    def __call__(self, files: Sequence[Jpeg]) -> list[Tensor | None]:
        """uint8 (3, height, width) as stored, or None for a file that the library rejects.

        That may fail the library's whole call, so such a file is sought by halves.
        """
        if not files:
            return []
        try:
            return self._finished(files)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            if len(files) > 1:
                return self(files[: len(files) // 2]) + self(files[len(files) // 2 :])
            log.warning("%s rejects a photo: %s", self.name, str(error).partition("\n")[0])
            return [None]

    def _finished(self, files: Sequence[Jpeg]) -> list[Tensor | None]:
        with self._lock, self._device.working():
            if self._stream is None:
                return self._decode(files)
            with torch.cuda.stream(self._stream):
                images = self._decode(files)
                self._stream.synchronize()
            for image in images:
                if image is not None:
                    image.record_stream(self._device.stream)  # type: ignore[arg-type]
            return images

    @abstractmethod
    def _decode(self, files: Sequence[Jpeg]) -> list[Tensor | None]:
        """Queue the work on the current stream."""


class Torchvision(JpegDecoder):
    name = "torchvision"

    def _decode(self, files: Sequence[Jpeg]) -> list[Tensor | None]:
        streams = [torch.frombuffer(file.data, dtype=torch.uint8) for file in files]
        return list(decode_jpeg(streams, ImageReadMode.RGB, self._device.torch))


class NvImageCodec(JpegDecoder):
    """It decodes into PyTorch's memory, so one allocator knows all that is in use."""

    name = "nvImageCodec"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        os.environ.setdefault("PYNVIMGCODEC_VERBOSITY", "0")  # it lists each format that it lacks
        self._library = library = importlib.import_module("nvidia.nvimgcodec")
        kind = library.BackendKind
        if device.is_gpu:  # with no CPU backend, which would hide that nvJPEG is missing
            index, kinds = device.torch.index, (kind.HW_GPU_ONLY, kind.HYBRID_CPU_GPU)
        else:
            index, kinds = library.NVIMGCODEC_DEVICE_CPU_ONLY, (kind.CPU_ONLY,)  # type: ignore[assignment]
        with device.working():
            self._decoder = library.Decoder(index, backends=[library.Backend(k) for k in kinds])
        self._as_stored = library.DecodeParams(apply_exif_orientation=False)

    def _decode(self, files: Sequence[Jpeg]) -> list[Tensor | None]:
        stream = 0 if self._stream is None else self._stream.cuda_stream
        images = [
            torch.empty(*file.stored[::-1], 3, dtype=torch.uint8, device=self._device.torch)
            for file in files
        ]
        results = self._decoder.decode(
            [file.data for file in files],
            images=[self._library.as_image(i if i.is_cuda else i.numpy(), stream) for i in images],
            params=self._as_stored,
            cuda_stream=stream,
        )
        return [
            None if result is None else image.permute(2, 0, 1)
            for image, result in zip(images, results, strict=True)
        ]


def best_decoder(device: Device) -> JpegDecoder:
    """On a GPU nvImageCodec, if it is installed and decodes as the CPU does."""
    if device.is_gpu:
        try:
            return checked(NvImageCodec(device), device)
        except ModuleNotFoundError:
            pass
        except Exception as error:  # it has no exception types of its own
            log.warning("nvImageCodec does not work: %s; decoding with torchvision", error)
    return Torchvision(device)


def checked(decoder: JpegDecoder, device: Device) -> JpegDecoder:
    """A decoder's golden check, on a batch of several sizes and kinds. Raises `RuntimeError`."""
    files = []
    for width, sampling in (1500, "420"), (333, "444"), (801, "422"), (640, "Gray"):
        y, x = np.mgrid[: width // 2, :width]
        ripples = 128 + 100 * np.sin(np.stack([x / 40, y / 30, (x + y) / 50], axis=2))
        files.append(
            PhotoFile.open(simplejpeg.encode_jpeg(ripples.astype(np.uint8), 90, "RGB", sampling))
        )
    for file, image in zip(files, decoder(files), strict=True):
        if image is None:
            raise RuntimeError("it rejects a whole JPEG")
        with device.working():
            pixels = image.permute(1, 2, 0).cpu().numpy().astype(int)
        if (error := np.abs(pixels - file.decode()).mean()) > _MOST_ERROR:
            raise RuntimeError(f"its pixels are off by {error:.1f} grey levels")
    return decoder
