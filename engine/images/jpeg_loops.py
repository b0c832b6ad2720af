"""The loops over a JPEG's bits that skimming needs, compiled by Numba.

They leave the interpreter's lock free, and every index is checked, so a damaged file can do no
more than raise `IndexError`. A block is 8 x 8 samples of one component. It is coded as its mean,
and then as up to 63 finer coefficients: its detail.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

type Bytes = NDArray[np.uint8]
type Words = NDArray[np.uint64]
"""A scan's bits, 64 at a time."""
type Codes = NDArray[np.uint16]
"""(tables, 65536), each as `jpeg_codes.code_table` makes it."""
type Shortcuts = NDArray[np.uint16]
"""(tables, 2, 4096), by the next 12 bits: `_FIRST` and `_LEAP`. They fit in the nearest cache."""
type Integers = NDArray[np.int64]
type Blocks = NDArray[np.int32]
"""(..., 3), in the scan's order: the mean, and the bits where the detail starts and ends."""

MEAN_CODE_BITS = 5
"""In a spliced scan, the code of a mean is the count of its bits, in so many bits."""
_END, _RESTART = 0xD9, 0xD0  # markers. Restarts count from 0 to 7, and round again.
_FIRST = 0  # the code that begins there, as in `Codes`, or 0 if it is longer
_LEAP = 1  # over all the codes that fit: their bits, plus 256 times the coefficients passed
_ENDED = 128  # added to those coefficients if the last code ends the block
_NO_LEAP = (_ENDED - 1) << 8  # more coefficients than a block has
_MOST_MEAN = 2047  # the standard's limit for samples of 8 bits


def _compiled[Function: Callable[..., Any]](function: Function) -> Function:
    # Without Numba's runtime they cannot allocate, but run twice as fast: it counts references.
    options: dict[str, Any] = {"nogil": True, "boundscheck": True, "_nrt": False}
    try:
        return cast("Function", numba.njit(function, cache=True, **options))
    except RuntimeError:  # no folder can be written to, as in a locked container
        return cast("Function", numba.njit(function, **options))


def _inlined[Function: Callable[..., Any]](function: Function) -> Function:
    return cast("Function", numba.njit(function, inline="always"))


@_compiled
def unstuff(data: Bytes, out: Bytes, stops: Integers) -> bool:
    """Copy a scan's bits to `out`, and the byte where each stretch of them ends to `stops`.

    False unless just so many stretches lie between restart markers, before the end marker.
    """
    read, written, stretch = np.int64(0), np.int64(0), 0
    while stretch < len(stops):
        source, target, count = data[read:], out[written:], np.uint64(0)
        while source[count] != 0xFF:
            target[count] = source[count]
            count += np.uint64(1)
        read, written = read + np.int64(count) + 2, written + np.int64(count)
        if data[read - 1] == 0:  # it says that this 0xFF is no marker
            out[written] = 0xFF
            written += 1
        elif data[read - 1] == (_END if stretch == len(stops) - 1 else _RESTART + stretch % 8):
            stops[stretch] = written
            stretch += 1
        else:
            return False
    return True


@_compiled
def fill_shortcuts(codes: Codes, out: Shortcuts) -> None:
    for table in range(len(codes)):
        for ahead in range(4096):
            first = codes[table, ahead << 4]
            out[table, _FIRST, ahead] = first if first >> 8 <= 12 else 0
            bits = passed = np.int64(0)
            while bits < 12 and passed < 48:
                code = np.int64(codes[table, (ahead << 4 + bits) & 0xFFFF])
                if not 0 < code >> 8 <= 12 - bits:
                    break
                bits += (code >> 8) + (code & 15)
                passed += _passed(code)
            out[table, _LEAP, ahead] = bits | passed << 8 if bits else _NO_LEAP


@_compiled
def find_blocks(
    words: Words,
    stops: Integers,
    interval: int,
    components: Integers,
    codes: Codes,
    shortcuts: Shortcuts,
    means: Integers,
    out: Blocks,
) -> bool:
    """Fill `out`. False unless every code is valid, and each stretch ends at its stop.

    A stretch has `interval` units, and `components` has the component of each block of a unit.
    Table 2n is for component n's means, and 2n + 1 for its detail. `means` is room for three.
    """
    bit = block = 0
    for stop in stops:
        means[0] = means[1] = means[2] = 0
        ahead = _ahead(words, bit)
        for _ in range(min(interval, (len(out) - block) // len(components))):
            for component in components:
                table = 2 * component
                code = _code(codes, shortcuts, table, ahead)
                means[component] += _value(ahead, code)
                if code == 0 or code & 0xF0 or abs(means[component]) > _MOST_MEAN:
                    return False
                bits = (code >> 8) + (code & 15)
                ahead, bit = _ahead(words, bit) << bits, bit + bits
                out[block, 0], out[block, 1] = means[component], bit
                coefficient = np.int64(1)
                while coefficient < 64:
                    leap = np.int64(shortcuts[np.uint64(table + 1), _LEAP, ahead >> 52])
                    bits, passed = leap & 0xFF, leap >> 8
                    if coefficient + passed % _ENDED > 64:
                        code = _code(codes, shortcuts, table + 1, ahead)
                        bits, passed = (code >> 8) + (code & 15), _passed(code)
                        if code == 0 or coefficient + passed % _ENDED > 64:
                            return False
                    # From the old place, so that the processor need not wait for `bits` to read.
                    ahead, bit = _ahead(words, bit) << bits, bit + bits
                    coefficient += passed
                out[block, 2] = bit
                block += 1
        if (bit + 7) // 8 != stop:
            return False
        bit = 8 * stop
    return True


@_compiled
def splice(words: Words, blocks: Blocks, components: Integers, means: Integers, out: Bytes) -> int:
    """Write the scan of a picture that has only these blocks, and return its length in bytes.

    `means` is three zeros.
    """
    waiting, count = np.int64(0), 0  # the bits that do not yet fill a byte, and how many they are
    written = 0
    for block in range(len(blocks)):
        component = components[block % len(components)]
        mean, bit, end = blocks[block, 0], np.int64(blocks[block, 1]), blocks[block, 2]
        step, means[component] = mean - means[component], mean
        size = 0
        while abs(step) >> size:
            size += 1
        waiting = (waiting << MEAN_CODE_BITS | size) << size | (step - (step < 0)) % (1 << size)
        count += MEAN_CODE_BITS + size
        while bit < end:
            bits = min(32, end - bit)
            waiting = waiting << bits | np.int64(_ahead(words, bit) >> 64 - bits)
            bit, count = bit + bits, count + bits
            while count >= 8:
                count -= 8
                out[written] = waiting >> count & 0xFF
                written += 1
    out[written] = (waiting << 8 | 0xFF) >> count & 0xFF  # the last byte fills up with ones
    return written + (count > 0)


@_compiled
def fill_overview(units: Blocks, steps: Integers, across: int, down: int, out: Bytes) -> None:
    """A pixel for each block of luma, of which a unit has one or two across and down.

    `steps` are those of the three components' means. Colours are converted as JFIF says, and
    rounded as libjpeg does.
    """
    height, width, _ = out.shape
    for row in range(len(units)):
        for column in range(units.shape[1]):
            unit = units[row, column]
            cb, cr = _sample(unit[-2, 0] * steps[1]) - 128, _sample(unit[-1, 0] * steps[2]) - 128
            red, blue = _rounded(91881 * cr, 16), _rounded(116130 * cb, 16)
            green = _rounded(-22554 * cb - 46802 * cr, 16)
            for block in range(across * down):
                # Unsigned, so that Numba need not allow for indices that count from the end.
                x = np.uint64(column * across + block % 2 * (across - 1))
                y = np.uint64(row * down + (block >> across - 1))
                if x < np.uint64(width) and y < np.uint64(height):
                    luma = _sample(unit[np.uint64(block), 0] * steps[0])
                    out[y, x, 0] = _level(luma + red)
                    out[y, x, 1] = _level(luma + green)
                    out[y, x, 2] = _level(luma + blue)


@_inlined
def _ahead(words: Words, bit: Any) -> Any:
    """The 64 bits from this one on."""
    word, used = np.uint64(bit >> 6), bit & 63
    return words[word] << used | words[word + np.uint64(1)] >> 1 >> 63 - used


@_inlined
def _code(codes: Codes, shortcuts: Shortcuts, table: Any, ahead: Any) -> Any:
    code = shortcuts[np.uint64(table), _FIRST, ahead >> 52]
    return np.int64(code if code else codes[np.uint64(table), ahead >> 48])


@_inlined
def _value(ahead: Any, code: Any) -> Any:
    """The number that follows a code. One that begins with a 0 is negative."""
    size = code & 15
    bits = np.int64(ahead << (code >> 8) >> 1 >> 63 - size)
    return bits - ((1 << size) - 1) * (2 * bits < 1 << size)


@_inlined
def _passed(code: Any) -> Any:
    """Coefficients: some zeros, and one more. With no value and under 15 zeros, a block ends."""
    return (code >> 4 & 15) + 1 if code & 15 or code & 0xFF == 0xF0 else 1 + _ENDED


@_inlined
def _sample(mean: Any) -> Any:
    """A mean is stored eight times as large, and about the middle level."""
    return _level(128 + _rounded(mean, 3))


@_inlined
def _rounded(value: Any, bits: int) -> Any:
    return value + (1 << bits - 1) >> bits


@_inlined
def _level(value: Any) -> Any:
    return min(max(value, 0), 255)
