"""Follows the Huffman codes of a sequential JPEG, to find where a scan could have ended.

Padding and damage both leave bytes over after the last pixel, and libjpeg cannot tell which it
met. After damage those bytes are the picture's true end. Huffman codes fall into step by
themselves, so a few kilobytes before any place show whether a scan ends there.
"""

from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from callosity.engine.geometry import Size
from callosity.engine.images.jpeg_layout import FRAMES, HUFFMAN_TABLES, START_OF_SCAN, Layout

_LONGEST_CODE_BITS = 16
_RUN_UP_BYTES = 6000  # the codes are in step after a few hundred, or a few thousand at worst
_END_OF_BLOCK = 0x00

type _Table = list[int]
"""As `code_table` makes it."""


class Coding(NamedTuple):
    """Of a file with one scan. A unit (the standard's MCU) has a few blocks of each component."""

    unit: Size
    """In pixels."""
    units: int
    blocks: list[tuple[_Table, _Table]]
    """The tables for the first coefficient and the others, for each block of a unit."""

    @classmethod
    def of(cls, layout: Layout) -> "Coding":
        """Of a file whose headers libjpeg has accepted. Raises `KeyError` if it lacks a table."""
        frame, scan = layout.having(*FRAMES)[0].body, layout.having(START_OF_SCAN)[0].body
        defined = huffman_tables(layout)
        blocks = []
        for (across, down), choice in zip(layout.samplings(), scan[2:-3:2], strict=False):
            first, others = (code_table(defined[name]).tolist() for name in table_names(choice))
            blocks += [(first, others)] * (across * down)
        if all(block == blocks[0] for block in blocks):
            blocks = [blocks[0]]  # then the codes do not show which block of a unit comes next
        unit = layout.unit()
        height, width = int.from_bytes(frame[1:3]), int.from_bytes(frame[3:5])
        return cls(unit, -(-width // unit.width) * -(-height // unit.height), blocks)

    def can_end(self, scan: bytes, slack: int, proof: int) -> bool:
        """Whether a unit ends in the last byte or up to `slack` before, after flawless codes.

        Those must be `proof` bytes long, or all there are.
        """
        data = scan[-(_RUN_UP_BYTES + proof + slack) :].replace(b"\xff\0", b"\xff")
        wide = np.unpackbits(np.frombuffer(data + bytes(4), np.uint8)).astype(np.int32)
        ahead = np.convolve(wide, 1 << np.arange(_LONGEST_CODE_BITS), "valid")
        windows, length = ahead.tolist()[: 8 * len(data)], 8 * len(data)
        start = bit = 0
        while bit < length:
            if (end := self._unit_end(windows, bit)) is None:
                start = bit = bit + 1  # out of step, or no picture
                continue
            bit, spare = end, -end % 8
            is_proven = start == 0 or bit - start >= 8 * proof
            is_last = length - 8 * slack <= bit + spare <= length
            if is_proven and is_last and wide[bit : bit + spare].all():  # it fills up with ones
                return True
        return False

    def _unit_end(self, windows: list[int], bit: int) -> int | None:
        for table, others in self.blocks:
            coefficient = 0
            while coefficient < 64:
                if bit >= len(windows):
                    return bit + 8
                length, symbol = divmod(table[windows[bit]], 256)
                if not length:
                    return None
                bit += length + (symbol & 0x0F)
                if coefficient and symbol == _END_OF_BLOCK:
                    break
                coefficient += (symbol >> 4) + 1  # zeros, and one that is not
                table = others
            if coefficient > 64:
                return None
        return bit


def huffman_tables(layout: Layout) -> dict[int, bytes]:
    """What defines each Huffman table when the scan begins, by the byte that names it."""
    definitions = {}
    for segment in takewhile(lambda each: each.marker != START_OF_SCAN, layout.segments):
        start = 0
        while segment.marker == HUFFMAN_TABLES and start < len(segment.body):
            symbols = start + 1 + _LONGEST_CODE_BITS
            end = symbols + sum(segment.body[start + 1 : symbols])
            definitions[segment.body[start]] = segment.body[start + 1 : end]
            start = end
    return definitions


def table_names(choice: int) -> tuple[int, int]:
    """Of those that a scan chooses for a component: for its first coefficients, and the others."""
    return choice // 16, 16 + choice % 16


def code_table(definition: bytes) -> NDArray[np.uint16]:
    """For any next 16 bits: 256 times the length of the code they begin with, plus its symbol.

    It is 0 where they begin with no code. A definition gives the count of codes of each length,
    and then their symbols. The codes count upwards.
    """
    counts, symbols = np.split(np.frombuffer(definition, np.uint8), [_LONGEST_CODE_BITS])
    lengths = np.arange(1, _LONGEST_CODE_BITS + 1).repeat(counts)
    entries = (lengths << 8 | symbols).astype(np.uint16).repeat(1 << _LONGEST_CODE_BITS - lengths)
    return np.pad(entries, (0, 2**_LONGEST_CODE_BITS - len(entries)))
