"""Tells what is harmless, in a JPEG that the decoder objects to, from damage and from a cut."""

import re
from dataclasses import replace

import simplejpeg

from callosity.engine.geometry import Size
from callosity.engine.images.jpeg_codes import Coding
from callosity.engine.images.jpeg_layout import (
    END,
    SEQUENTIAL_FRAMES,
    START_OF_SCAN,
    Layout,
    with_size,
    without_blanks,
)

_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_READ_AHEAD_BYTES = 8  # libjpeg holds so many, and does not count them as left over
_PATTERN_BYTES = 16  # so many random bytes are all text once in 65,000 times
# Random bytes overrun a block's 64 coefficients about once in 500, and a picture's never do.
_PROOF_BYTES = 4000
_NEAR_BYTES = 500  # several units, even in a detailed photo
_MAX_STRETCHES = 200_000  # each costs a call to the decoder; cameras write a few thousand at most
_MAX_TRIMS = 20  # each costs a decode; editors write about 10 scans
_MAX_SIDE_PX = 65_500  # libjpeg's own limit


def complaint(data: bytes) -> str:
    """The decoder's first, if it has any, found out as cheaply as can be."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_width=1, min_height=1)
    except ValueError as error:
        if "Insufficient memory" in str(error):
            raise MemoryError from error
        return str(error)
    return ""


def without_oddities(name: str, data: bytes) -> bytes:
    """The picture alone, in which at most padding is left to complain of. Raises `PhotoError`."""
    layout = Layout.of(name, data)
    said = complaint(layout.joined()) if layout.having(START_OF_SCAN) else ""
    if layout.lacks_scans():
        is_cut = not said or _is_lack(said) or not layout.has_end_marker
        raise layout.lacking_pixels() if is_cut else layout.damaged(said)
    if said and not (_LEFT_OVER.search(said) or _is_lack(said)):
        raise layout.damaged(said)
    if said and (coding := _coding(layout)):
        _check_sequential(layout, coding, said)
    elif said:
        _trim_scans(layout, said)
    return layout.joined()


def _is_lack(said: str) -> bool:
    return "premature end" in said.lower() or "marker 0xd9 instead of RST" in said


def _coding(layout: Layout) -> Coding | None:
    """For a file as cameras write it: one scan, which is sequential."""
    if len(layout.having(START_OF_SCAN)) != 1 or not layout.having(*SEQUENTIAL_FRAMES):
        return None
    try:
        return Coding.of(layout)
    except KeyError:  # a frame of motion JPEG leaves out the standard tables
        return None


def _check_sequential(layout: Layout, coding: Coding, said: str) -> None:
    """Each stretch between restart markers is a little picture, and is judged by itself."""
    (scan,), interval = layout.having(START_OF_SCAN), layout.restart_interval()
    if not interval:
        _check_stretch(layout, coding, scan.scan, said, is_last=True)
        return
    if coding.units > interval * _MAX_STRETCHES:
        raise layout.damaged(said)
    parts = _RESTART.split(scan.scan, _MAX_STRETCHES)
    stretches, markers = parts[::2], parts[1::2]
    if any(marker[0] % 8 != index % 8 for index, marker in enumerate(markers)):
        raise layout.damaged("restart markers are missing")
    tables = [segment for segment in layout.without_restarts().segments if segment is not scan]
    head = Layout(layout.name, [*tables, replace(scan, scan=b"")]).head()
    firsts = range(0, coding.units, interval)
    for index, (first, padded) in enumerate(zip(firsts, stretches, strict=False)):
        size = _size_of(min(interval, coding.units - first), coding.unit)
        stretch = without_blanks(padded)
        said = complaint(with_size(head, size) + stretch + END)
        _check_stretch(layout, coding, stretch, said, is_last=index == len(markers))
    if len(stretches) < len(firsts):
        raise layout.lacking_pixels()
    if any(stretches[len(firsts) :]):
        raise layout.damaged("it has more pixels than its header says")


def _size_of(units: int, unit: Size) -> Size:
    """Of a picture that has exactly so many units."""
    across = next(n for n in range(min(units, _MAX_SIDE_PX // unit.width), 0, -1) if units % n == 0)
    return Size(across * unit.width, min(units // across * unit.height, _MAX_SIDE_PX))


def _check_stretch(
    layout: Layout, coding: Coding, scan: bytes, said: str, *, is_last: bool
) -> None:
    """Raises `PhotoError` unless what the decoder said of these coded pixels is due to padding."""
    if not said:
        return
    may_end_file = is_last and layout.has_end_marker
    if left_over := _LEFT_OVER.search(said):
        stop = len(scan) - int(left_over[1])
        if _is_filler(scan, stop) or (may_end_file and _is_junk(coding, scan, stop)):
            return
    # Damage can swallow units too. Then the scan still ends as a scan should, which a cut does not.
    elif _is_lack(said) and is_last and not (may_end_file and _ends_well(coding, scan)):
        raise layout.lacking_pixels()
    raise layout.damaged("some of its pixels are overwritten or lost")


def _is_filler(scan: bytes, stop: int) -> bool:
    """Whether what follows the decoder's stop is one byte repeated, or text, and begins there."""
    rest = scan[stop:]
    if not any(rest):
        return True
    is_one_value = len(rest) > 2 and rest.count(rest[0]) == len(rest)
    is_text = len(rest) >= _PATTERN_BYTES and rest.isascii()
    return (is_one_value or is_text) and not _began_earlier(scan, stop)


def _is_junk(coding: Coding, scan: bytes, stop: int) -> bool:
    """Whether the pixels end properly at the decoder's stop, and what follows is no picture."""
    if _began_earlier(scan, stop) or _ends_well(coding, scan):
        return False
    further = scan[: stop + 2 * _PROOF_BYTES]
    beyond_proof = len(further) - stop - _PROOF_BYTES
    goes_on = beyond_proof > 0 and coding.can_end(further, beyond_proof, _PROOF_BYTES)
    return not goes_on and coding.can_end(scan[:stop], _READ_AHEAD_BYTES, _PROOF_BYTES)


def _began_earlier(scan: bytes, stop: int) -> bool:
    """Whether the decoder took some of a pattern or a text for pixels."""
    decoded = scan[max(0, stop - _NEAR_BYTES) : max(0, stop - _READ_AHEAD_BYTES)]
    across = scan[max(0, stop - _READ_AHEAD_BYTES) :][:_PATTERN_BYTES]
    return across in decoded or (across.isascii() and decoded[-_PATTERN_BYTES:].isascii())


def _ends_well(coding: Coding, scan: bytes) -> bool:
    unpadded = scan.rstrip(b"\0") + b"\0"  # a last byte of 0xFF has a zero after it
    return coding.can_end(unpadded, 1, _NEAR_BYTES)


def _trim_scans(layout: Layout, said: str) -> None:
    """We do not follow the codes of other files, so only plain filler passes for padding."""
    trims = 0
    following = [segment.marker for segment in layout.segments[1:]] + [END[1]]
    for segment, marker in zip(layout.segments, following, strict=True):
        left_over = _LEFT_OVER.search(said)
        if segment.scan and left_over and int(left_over[2], 16) == marker:
            stop = len(segment.scan) - int(left_over[1])
            if trims < _MAX_TRIMS and _is_filler(segment.scan, stop):
                trims += 1
                segment.scan = segment.scan[:stop]
                said = complaint(layout.joined())
    if _is_lack(said) and not layout.has_end_marker:
        raise layout.lacking_pixels()
    if said:
        raise layout.damaged(said)
