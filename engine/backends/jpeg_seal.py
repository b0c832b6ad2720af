"""Proves that a GPU decoded a JPEG from the file's own bytes, with no second decode on the CPU.

nvJPEG fills the rest of a cut file with an earlier photo's pixels, and says nothing. So one more
row of units (the standard's MCUs) is coded after the file's last, and it shows random bits. A unit
has no address: its place follows from how many came before it. If the bits come out where they
belong, the file held exactly the units that its header promises, and the decoder got through them.
No earlier photo can show them, as they are drawn anew each time.

A decoder finds its place again at a restart marker or a new scan, so such files get no seal.
"""

import secrets
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from callosity.engine.arrays import Pixels
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Size
from callosity.engine.images.jpeg_codes import huffman_tables, table_names
from callosity.engine.images.jpeg_layout import (
    END,
    SEQUENTIAL_FRAMES,
    START_OF_SCAN,
    Layout,
    scan_start,
    with_size,
)
from callosity.engine.images.reading import PhotoFile

BITS = 48  # one for each unit, so a photo under 768 px wide may have no room
_MAX_BLOCKS = 10  # in a unit: the standard's limit
_MAX_HEIGHT_PX = 65_000  # with one more row, still under libjpeg's limit
_SLOPE_SIZES = (6, 5, 7, 4)  # in bits, best first: steep enough to see, and far from overflowing


@dataclass(frozen=True, eq=False)
class Sealed:
    """A JPEG file with the extra row. The photo is its top rows."""

    data: bytes = field(repr=False)
    stored: Size
    unit: Size
    bits: list[int]
    """For each of `BITS` units: whether its first block is brighter on its left."""

    @property
    def row(self) -> int:
        """Of pixels, through the middle of the blocks that show the bits."""
        return self.stored.height - self.unit.height + 4

    def is_intact(self, row: Pixels) -> bool:
        """From the green values of that row, as they were decoded.

        Units that show the same bit must be just alike. A few bytes too many or too few before the
        first would spoil only that one, as Huffman codes soon fall into step again.
        """
        values, width = row.tobytes(), self.unit.width
        shown = {(bit, values[i * width : (i + 1) * width]) for i, bit in enumerate(self.bits)}
        return len(shown) == len(set(self.bits)) and all(
            unit[0] > unit[7] if bit else unit[0] < unit[7] for bit, unit in shown
        )


class _Codes(NamedTuple):
    """What a file's own Huffman tables make of the extra row, as strings of 0 and 1."""

    head: bytes
    """The file up to its coded pixels, without its metadata."""
    unit: Size
    flat: str
    sloping: tuple[str, str]
    """A unit that shows a 0, and one that shows a 1."""
    last_code: str
    """That which most likely ends the file's own last unit."""


def sealed(file: PhotoFile) -> Sealed | None:
    """None unless it is one sequential scan that runs unbroken to an end marker."""
    start = scan_start(file.data)
    if (codes := _codes_of(file.name, file.data[:start])) is None:
        return None
    across = -(-file.stored.width // codes.unit.width)
    scan = _unbroken_scan(memoryview(file.data)[start:])
    if scan is None or across <= BITS or file.stored.height > _MAX_HEIGHT_PX:
        return None
    bits = np.unpackbits(np.frombuffer(secrets.token_bytes(BITS // 8), np.uint8)).tolist()
    row = "".join(codes.sloping[bit] for bit in bits) + codes.flat * (across - BITS)
    kept, last_bits = _without_padding(scan, codes.last_code)
    down = -(-file.stored.height // codes.unit.height)
    size = Size(file.stored.width, (down + 1) * codes.unit.height)
    data = b"".join([with_size(codes.head, size), kept, _as_scan(last_bits + row), END])
    return Sealed(data, size, codes.unit, bits)


def _unbroken_scan(rest: memoryview) -> memoryview | None:
    """NumPy finds the first marker ten times as fast as `Layout`, and lets other threads run."""
    values = np.frombuffer(rest, np.uint8)
    escapes = np.flatnonzero(values[:-1] == 0xFF)  # one that a zero follows is part of the scan
    end = int(next(iter(escapes[values[escapes + 1] != 0]), 0))
    return rest[:end] if end and rest[end : end + 2] == END else None


def _without_padding(scan: memoryview, last_code: str) -> tuple[memoryview, str]:
    """The scan's whole bytes, and its last bits less the ones that fill them up to a byte.

    How many those are is a guess. A wrong one breaks the seal, and costs only time.
    """
    tail = bytes(scan[-8:]).replace(b"\xff\0", b"\xff")
    bits = f"{int.from_bytes(tail):0{8 * len(tail)}b}"
    most = min(7, len(bits) - len(bits.rstrip("1")))
    padding = next((n for n in range(most, -1, -1) if bits.endswith(last_code + "1" * n)), most)
    return scan[: -2 if tail[-1] == 0xFF else -1], bits[-8:][: 8 - padding]


def _as_scan(bits: str) -> bytes:
    bits += "1" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")


def _codes_of(name: str, head: bytes) -> _Codes | None:
    try:
        return _codes(Layout.of(name, head).head())
    except (PhotoError, LookupError, ValueError):  # a table or a code is missing, or worse
        return None


@lru_cache(maxsize=16)  # a camera writes the same head each time
def _codes(head: bytes) -> _Codes | None:
    layout = Layout.of("", head)
    (_,), (scan,) = layout.having(*SEQUENTIAL_FRAMES), layout.having(START_OF_SCAN)
    counts = [across * down for across, down in layout.samplings()]
    if layout.restart_interval() or min(counts) < 1 or sum(counts) > _MAX_BLOCKS:
        return None
    tables = {key: _symbol_codes(table) for key, table in huffman_tables(layout).items()}
    blocks = [
        [tables[name] for name in table_names(choice)]
        for count, choice in zip(counts, scan.body[2:-3:2], strict=True)
        for _ in range(count)
    ]
    # Symbol 0 says "as bright as the last block" in the one table, and "no more" in the other.
    flat = "".join(first[0] + others[0] for first, others in blocks)
    first, others = blocks[0]
    size = min(others.keys() & _SLOPE_SIZES, key=_SLOPE_SIZES.index)
    zero, one = (first[0] + others[size] + bit * size + flat[len(first[0]) :] for bit in "01")
    return _Codes(head, layout.unit(), flat, (zero, one), blocks[-1][1][0])


def _symbol_codes(definition: bytes) -> dict[int, str]:
    """It gives the count of codes of each length, then their symbols. The codes count upwards."""
    codes, code, symbols = {}, 0, iter(definition[16:])
    for length, count in enumerate(definition[:16], 1):
        for symbol in islice(symbols, count):
            codes[symbol] = f"{code:0{length}b}"
            code += 1
        code *= 2
    return codes
