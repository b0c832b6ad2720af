"""The parts of a JPEG file: segments of tables, and scans of coded pixels."""

import re
import struct
from dataclasses import dataclass, field, replace

from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import Size

END = b"\xff\xd9"
HUFFMAN_TABLES, START_OF_SCAN, QUANTISATION_TABLES, RESTART_INTERVAL = 0xC4, 0xDA, 0xDB, 0xDD
FRAMES = set(range(0xC0, 0xD0)) - {HUFFMAN_TABLES, 0xC8, 0xCC}
SEQUENTIAL_FRAMES = {0xC0, 0xC1}
_PROGRESSIVE_FRAMES = {0xC2, 0xCA}
_METADATA = {*range(0xE0, 0xEE), 0xEF, 0xFE}  # 0xEE stays: it names the colour transform
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # but not a restart, which lies within a scan
_ALL_COEFFICIENTS = bytes([0, 63, 0])  # a scan's first and last, and no bits held back
_SHORTEST_SCAN_HEAD = 6  # bytes, for one component
_OWN_ZEROS = 8  # real pixel data ends in fewer
_MAX_SEGMENTS = 10_000  # an XMP block of many megabytes takes a few hundred
_MAX_SCANS = 200  # cameras write 1 and editors about 10; each one is a pass over the image
_MAX_TABLES_BYTES = 1000  # between two scans, where a cut may also fall


@dataclass
class Segment:
    marker: int
    body: bytes
    scan: bytes = b""
    """The coded pixels that follow the start of a scan."""

    def head(self) -> bytes:
        return bytes([0xFF, self.marker]) + (len(self.body) + 2).to_bytes(2) + self.body


@dataclass
class Layout:
    """The first picture of a file, with no metadata, trailer, or blanks around its segments."""

    name: str
    segments: list[Segment] = field(default_factory=list)
    has_end_marker: bool = False
    goes_on: bool = False
    """The file holds much more than blanks after the last scan."""

    @classmethod
    def of(cls, name: str, data: bytes) -> "Layout":
        """Raises `PhotoError` if it has too many scans."""
        layout, position, scans_end = cls(name), 2, len(data)
        for _ in range(_MAX_SEGMENTS):
            found = _MARKER.search(data, position)
            if found is None or found[0] == END:
                layout.has_end_marker = found is not None
                break
            start = found.end() + 2
            position = max(start, found.end() + int.from_bytes(data[found.end() : start]))
            if position > len(data):
                break
            segment = Segment(found[0][1], data[start:position])
            if segment.marker == START_OF_SCAN:
                following = _MARKER.search(data, position)
                scans_end = following.start() if following else len(data)
                segment.scan, position = without_blanks(data[position:scans_end]), scans_end
            if segment.marker not in _METADATA:
                layout.segments.append(segment)
        layout.goes_on = len(data[scans_end:].rstrip(b"\0\xff")) > _MAX_TABLES_BYTES
        layout._settle_scans()
        return layout

    def having(self, *markers: int) -> list[Segment]:
        return [segment for segment in self.segments if segment.marker in markers]

    def is_progressive(self) -> bool:
        return bool(self.having(*_PROGRESSIVE_FRAMES))

    def samplings(self) -> list[tuple[int, int]]:
        """Each component's blocks across and down, in one unit (the standard's MCU)."""
        frame = self.having(*FRAMES)[0].body
        return [divmod(both, 16) for both in frame[7::3]] if frame[5] > 1 else [(1, 1)]

    def unit(self) -> Size:
        """In pixels."""
        return Size(*(8 * max(1, *counts) for counts in zip(*self.samplings(), strict=True)))

    def steps(self) -> dict[int, list[int]]:
        """Each table of quantisation, by its name. Raises `struct.error` if one is cut short."""
        tables = {}
        for segment in self.having(QUANTISATION_TABLES):
            start = 0
            while start < len(segment.body):
                is_wide, name = divmod(segment.body[start], 16)
                form = ">64H" if is_wide else "64B"
                tables[name] = list(struct.unpack_from(form, segment.body, start + 1))
                start += 1 + struct.calcsize(form)
        return tables

    def head(self) -> bytes:
        """The file up to its coded pixels, for a layout that has none."""
        return self.joined().removesuffix(END)

    def restart_interval(self) -> int:
        """In units, or 0 if it has no restart markers."""
        intervals = self.having(RESTART_INTERVAL)
        return int.from_bytes(intervals[-1].body) if intervals else 0

    def without_restarts(self) -> "Layout":
        return replace(self, segments=[s for s in self.segments if s.marker != RESTART_INTERVAL])

    def joined(self) -> bytes:
        parts = (part for segment in self.segments for part in (segment.head(), segment.scan))
        return b"".join([b"\xff\xd8", *parts, END])

    def damaged(self, how: str) -> PhotoError:
        return PhotoError.of(self.name, Cause.CORRUPT, f"is a damaged JPEG ({how})")

    def lacking_pixels(self) -> PhotoError:
        """Damage that looks like a marker also ends a scan, but not the file."""
        if self.goes_on:
            return self.damaged("its pixels break off midway")
        return PhotoError.cut_short(self.name)

    def _settle_scans(self) -> None:
        scans = self.having(START_OF_SCAN)
        if len(scans) > _MAX_SCANS:
            problem = f"has {len(scans)} scans; the limit is {_MAX_SCANS}"
            raise PhotoError.of(self.name, Cause.TOO_LARGE, problem)
        if self.having(*SEQUENTIAL_FRAMES):
            for scan in scans:  # some phones write nonsense here, and the decoder only objects
                scan.body = scan.body[:-3] + _ALL_COEFFICIENTS

    def lacks_scans(self) -> bool:
        """A file that stops between two of them would decode without complaint."""
        scans = [
            scan for scan in self.having(START_OF_SCAN) if len(scan.body) >= _SHORTEST_SCAN_HEAD
        ]
        # Each (component, coefficient) that still lacks its last bit.
        frames = self.having(*_PROGRESSIVE_FRAMES, *SEQUENTIAL_FRAMES)[:1]
        unfinished = {(c, k) for frame in frames for c in frame.body[6::3] for k in range(64)}
        for scan in scans:
            first, last, bits = scan.body[-3:]
            if bits & 0x0F == 0:
                unfinished -= {(c, k) for c in scan.body[1:-3:2] for k in range(first, last + 1)}
        return bool(unfinished) or not scans


def without_blanks(scan: bytes) -> bytes:
    """Less its trailing zeros, but for the few that real pixel data may end in.

    Zeros decode as valid pixels, so a file that was only partly written into its reserved space
    would otherwise pass for whole.
    """
    scan = scan.rstrip(b"\xff")
    return scan[: len(scan.rstrip(b"\0")) + _OWN_ZEROS]


def with_size(data: bytes, size: Size) -> bytes:
    """The same file, with a header that gives another size."""
    place, view = _first_segment(data, FRAMES).start + 3, memoryview(data)
    sides = size.height.to_bytes(2) + size.width.to_bytes(2)
    return b"".join([view[:place], sides, view[place + 4 :]])


def scan_start(data: bytes) -> int:
    """Where the first coded pixels are."""
    return _first_segment(data, {START_OF_SCAN}).stop


def _first_segment(data: bytes, markers: set[int]) -> range:
    """The bytes that follow the first of these markers and belong to it; none if there is none."""
    position = 2
    for _ in range(_MAX_SEGMENTS):
        if (found := _MARKER.search(data, position)) is None:
            break
        position = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        if found[0][1] in markers:
            return range(found.end(), position)
    return range(0)
