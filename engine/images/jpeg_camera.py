"""A JPEG as cameras write it: in colour, with all of its pixels in one sequential scan."""

import struct
from dataclasses import dataclass, replace

from callosity.engine.arrays import Pixels
from callosity.engine.geometry import Size
from callosity.engine.images.jpeg import MAX_REDUCTION
from callosity.engine.images.jpeg_layout import (
    QUANTISATION_TABLES,
    SEQUENTIAL_FRAMES,
    Layout,
    Segment,
    scan_start,
)
from callosity.engine.images.reading import PhotoFile

_SAMPLINGS = {(1, 1), (2, 1), (1, 2), (2, 2)}  # luma blocks across and down, to one of each colour


@dataclass(frozen=True)
class CameraJpeg:
    """Only its headers have been read."""

    file: PhotoFile
    layout: Layout
    """With no coded pixels."""
    start: int
    """Of those, in the file."""
    unit: Size
    """In pixels. A unit (the standard's MCU) has its blocks of luma, and then two of colour."""
    mean_steps: tuple[int, ...]
    """For each component, the step that its blocks' means are counted in."""

    @classmethod
    def of(cls, file: PhotoFile) -> "CameraJpeg | None":
        if not file.is_plain_jpeg:
            return None
        start = scan_start(file.data)
        layout = Layout.of(file.name, file.data[:start])
        try:
            (frame,), scan = layout.having(*SEQUENTIAL_FRAMES), layout.segments[-1]
            names, (luma, *colours) = frame.body[6::3], layout.samplings()
            tables = layout.steps()
            steps = tuple(tables[name][0] for name in frame.body[8::3])
        except (LookupError, ValueError, struct.error):
            return None
        is_ycbcr = luma in _SAMPLINGS and colours == [(1, 1)] * 2 and names != b"RGB"
        if not is_ycbcr or scan.body[1:-3:2] != names:
            return None
        return cls(file, layout, start, layout.unit(), steps)

    def overview(self) -> Pixels:
        """Each block's mean, as a pixel. Raises `PhotoError` unless the file is whole.

        libjpeg would work some detail into the colours, so the steps of all detail are set to 0.
        """
        *tables, scan = self.layout.segments
        flat = b"".join(
            struct.pack(">B64H", 16 + name, steps[0], *[0] * 63)
            for name, steps in self.layout.steps().items()
        )
        head = replace(self.layout, segments=[*tables, Segment(QUANTISATION_TABLES, flat), scan])
        data = head.head() + self.file.data[self.start :]
        return replace(self.file, data=data).decode(MAX_REDUCTION)
