"""Skims a JPEG: finds each block without decoding it, so that only the parts looked at are decoded.

Most of libjpeg's time goes on reading every coefficient, even at an eighth of the size. A skim
leaps over several at once, and keeps each block's mean and place. The means are the overview. The
blocks of any rectangle, copied out, make a small JPEG for libjpeg to decode.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from callosity.engine.arrays import Pixels
from callosity.engine.geometry import Box, Size
from callosity.engine.images import jpeg, jpeg_loops
from callosity.engine.images.jpeg_camera import CameraJpeg
from callosity.engine.images.jpeg_codes import code_table, huffman_tables, table_names
from callosity.engine.images.jpeg_layout import END, HUFFMAN_TABLES, Segment, with_size
from callosity.engine.images.jpeg_loops import MEAN_CODE_BITS, Codes, Shortcuts, Words

_MEAN_CODES = bytes([16 * (bits == MEAN_CODE_BITS) for bits in range(1, 17)]) + bytes(range(16))
_SPARE_WORDS = 3  # a last one that is not full, and two that the loops read ahead
_MOST_MEAN_BYTES = 3  # of a spliced block
_LEAST_BLOCK_BITS = 2  # a code for its mean, and one for its end


class Skim:
    """Raises `ValueError` or `LookupError` for a file with any flaw, even a harmless one."""

    def __init__(self, photo: CameraJpeg) -> None:
        self.photo, layout, (width, height) = photo, photo.layout, photo.file.stored
        rows, columns = -(-height // photo.unit.height), -(-width // photo.unit.width)
        luma_blocks = photo.unit.width * photo.unit.height // 64
        self._components = np.array([0] * luma_blocks + [1, 2], np.int64)
        interval = layout.restart_interval() or rows * columns
        coded = np.frombuffer(photo.file.data, np.uint8, offset=photo.start)
        if 8 * len(coded) < _LEAST_BLOCK_BITS * rows * columns * len(self._components):
            raise ValueError("too few bytes for so many pixels")
        # libjpeg judges the headers, on a picture of one unit with no pixels.
        jpeg.attempt(with_size(layout.joined(), photo.unit), photo.unit, 1, strict=False)
        self._words: Words = np.zeros(len(coded) // 8 + _SPARE_WORDS, np.uint64)
        stops = np.empty(-(-rows * columns // interval), np.int64)
        if not jpeg_loops.unstuff(coded, self._words.view(np.uint8), stops):
            raise ValueError("a marker is missing or out of place")
        self._words.byteswap(inplace=True)  # a word's first bit is to be its highest

        *segments, scan = layout.without_restarts().segments
        defined, names = huffman_tables(layout), [table_names(c) for c in scan.body[2:-3:2]]
        codes, shortcuts = _tables(*(defined[name] for pair in names for name in pair))
        self._units = np.empty((rows, columns, len(self._components), 3), np.int32)
        scratch, blocks = np.zeros(3, np.int64), self._units.reshape(-1, 3)
        if not jpeg_loops.find_blocks(
            self._words, stops, interval, self._components, codes, shortcuts, scratch, blocks
        ):
            raise ValueError("the codes do not add up to a picture")

        # A part's means differ by other steps than the photo's, which its tables may not have.
        own = Segment(HUFFMAN_TABLES, b"".join(bytes([name]) + _MEAN_CODES for name, _ in names))
        self._head = replace(layout, segments=[*segments, own, scan]).head()

    def overview(self) -> Pixels:
        """Exactly that of `CameraJpeg`."""
        width, height = (-(-side // jpeg.MAX_REDUCTION) for side in self.photo.file.stored)
        pixels, (across, down) = np.empty((height, width, 3), np.uint8), self.photo.unit
        steps = np.array(self.photo.mean_steps, np.int64)
        jpeg_loops.fill_overview(self._units, steps, across // 8, down // 8, pixels)
        return pixels

    def part(self, box: Box, reduction: int) -> Pixels:
        """Exactly what decoding the whole file gives there. The box is made of whole units."""
        (across, down), stored = self.photo.unit, self.photo.file.stored
        # Colour that libjpeg enlarges is smoothed from unit to unit, so it needs those around.
        rim = int(reduction == 1 or across != down)
        left, top = max(0, box.x - rim * across), max(0, box.y - rim * down)
        right = min(box.x + box.width + rim * across, stored.width)
        bottom = min(box.y + box.height + rim * down, stored.height)
        units = self._units[top // down : -(-bottom // down), left // across : -(-right // across)]
        blocks = np.ascontiguousarray(units).reshape(-1, 3)
        bits = (units[:, -1, -1, 2] - units[:, 0, 0, 1]).sum()
        scan = np.empty(bits // 8 + _MOST_MEAN_BYTES * len(blocks), np.uint8)
        length = jpeg_loops.splice(
            self._words, blocks, self._components, np.zeros(3, np.int64), scan
        )
        coded = scan[:length].tobytes().replace(b"\xff", b"\xff\0")
        size = Size(right - left, bottom - top)
        pixels = jpeg.attempt(with_size(self._head, size) + coded + END, size, reduction)
        x, y = (box.x - left) // reduction, (box.y - top) // reduction
        return pixels[y : y + box.height // reduction, x : x + box.width // reduction]


@lru_cache(maxsize=8)  # most cameras use the standard's tables
def _tables(*definitions: bytes) -> tuple[Codes, Shortcuts]:
    codes = np.stack([code_table(definition) for definition in definitions])
    shortcuts = np.empty((len(codes), 2, 4096), np.uint16)
    jpeg_loops.fill_shortcuts(codes, shortcuts)
    return codes, shortcuts
