"""The two interfaces that a chain is written over, and the step that joins them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from callosity.engine.arrays import Outputs, Pixels
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Matrix, Size, Window
from callosity.engine.images.reading import PhotoFile
from callosity.engine.runtime.timing import Stopwatch

type Crops = Any
"""uint8 RGB (batch, height, width, 3), in the memory of the backend that made them."""


class Photo(Protocol):
    """A decoded photo. Only the `Imaging` that made it knows where its pixels are."""

    @property
    def file(self) -> PhotoFile: ...


class Imaging(Protocol):
    def prepare_to_search(self) -> None:
        """Load now what speeds up a long run of large photos, so that none of them waits for it."""

    def decode(self, files: Sequence[PhotoFile]) -> Sequence[Photo | PhotoError]: ...

    def decode_on_host(self, files: Sequence[PhotoFile]) -> Sequence[Photo | PhotoError]:
        """With the CPU's reader, which refuses a file sooner than make up pixels."""

    def is_sound(self, photo: Any) -> bool:
        """False if the decoder may have made up pixels. Asked last, as it may have to wait."""

    def warp(
        self, views: Sequence[tuple[Any, Matrix]], size: Size, *, coarse: bool = False
    ) -> Crops:
        """One crop for each (photo, view). A photo's edge pixels continue outwards.

        `coarse` crops make do with less detail, where more would cost more decoding.
        """

    def upload(self, crops: Pixels) -> Crops: ...

    def download(self, crops: Crops) -> Pixels: ...


class Network(Protocol):
    """Runs one batch. Several threads may call it at once."""

    def __call__(self, crops: Crops, /) -> Outputs: ...


@dataclass(frozen=True)
class Stage:
    """Cuts crops of one size and runs one network on them."""

    imaging: Imaging
    network: Network
    size: Size
    window: Window
    """What the input shows of a head. Networks that see whole photos ignore it."""
    max_batch: int
    name: str = "network"
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def __call__(self, views: Sequence[tuple[Photo, Matrix]], *, coarse: bool = False) -> Outputs:
        """The outputs for one or more views. `Imaging.warp` explains `coarse`."""
        parts = []
        for start in range(0, len(views), self.max_batch):
            with self.stopwatch.timing("warp"):
                crops = self.imaging.warp(
                    views[start : start + self.max_batch], self.size, coarse=coarse
                )
            with self.stopwatch.timing(self.name):
                parts.append(self.network(crops))
        return joined(parts)


def on_host(imaging: Imaging, photo: Photo, view: Matrix, size: Size) -> Pixels:
    """One crop, in main memory."""
    pixels: Pixels = imaging.download(imaging.warp([(photo, view)], size))[0]
    return pixels


def joined(parts: Sequence[Outputs]) -> Outputs:
    """The outputs of several batches as those of one."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
