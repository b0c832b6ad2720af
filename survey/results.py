"""What a survey does with each file, and what comes of it. Workers and the journal share these."""

import hashlib
import math
import os
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from callosity.engine.answers import Quality
from callosity.engine.arrays import Vector
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.files import printable
from callosity.engine.geometry import (
    UNIT_POSE,
    Box,
    Matrix,
    Pose,
    Size,
    TurnedBox,
    transform,
)
from callosity.engine.identify.crops import Crop
from callosity.engine.identify.embedding import EmbeddedHead
from callosity.engine.images.metadata import Metadata

OK = "ok"
WHOLE = -1
"""The frame number of a photo, and of the result that closes a video."""
PASSING = {Cause.UNREADABLE, Cause.UNSUPPORTED, Cause.INTERNAL}
"""These are no fault of the file's content, so the next run tries it again."""
# Of a box's longer side. Two models place one head within a tenth, and two heads lie a half apart.
_SAME_PLACE = 1 / 3
_BLOCK_BYTES = 1 << 20


class Stamp(NamedTuple):
    """While this is the same, so is the file."""

    size: int = -1
    modified_ns: int = 0
    changed_ns: int = 0

    @classmethod
    def of(cls, path: str | Path) -> "Stamp":
        try:
            status = os.stat(path)
        except OSError:
            return cls()
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True)
class Job:
    name: str
    """The file's path under the survey's folder, with forward slashes."""
    stamp: Stamp
    done_frames: Collection[int] = ()
    boxes: Sequence[TurnedBox] | None = None
    """The user's own, in place of a search."""


@dataclass(frozen=True, eq=False)
class Finding:
    """Where a chain found an animal: a head, or a region of a heat map."""

    box: Box
    score: float
    quality: Quality = Quality.GOOD
    label: str = ""
    """A region's class."""
    area: int = 0
    """A region's, in pixels."""
    from_head: Matrix | None = None
    """From the head frame to the photo. A region has none."""
    clarity: float = 1
    embedding: Vector | None = None
    """(length,). None for a region, and where the journal has only another model's."""
    crop: Crop | None = None
    """Set on the way into the journal. `Logbook.crop` reads it back."""

    @classmethod
    def of_head(cls, head: EmbeddedHead, crop: Crop | None, box: Box) -> "Finding":
        return cls(
            box,
            round(head.score, 4),
            head.quality,
            from_head=head.from_head,
            clarity=head.clarity,
            embedding=head.embedding,
            crop=crop,
        )

    @property
    def pose(self) -> Pose | None:
        return None if self.from_head is None else transform(self.from_head, UNIT_POSE)

    @property
    def head(self) -> EmbeddedHead | None:
        """As the identify chain ranks it."""
        if self.from_head is None or self.embedding is None:
            return None
        return EmbeddedHead(self.from_head, self.score, self.embedding, self.clarity, self.quality)


@dataclass(frozen=True, eq=False)
class Result:
    """For a photo, a video's frame, or a video's end."""

    job: Job
    frame: int = WHOLE
    status: str = OK
    message: str = ""
    checksum: str | None = None
    """The file's SHA-256, if it could be read."""
    tail: int | None = None
    """For a video: see `tail_of`."""
    metadata: Metadata = field(default_factory=Metadata)
    video_s: float | None = None
    size: Size | None = None
    """None for a photo that failed, and for a video's end."""
    orientation: int | None = 1
    """EXIF's. None where it is not known."""
    findings: Sequence[Finding] = ()
    scene: bytes | None = None
    """A JPEG of the reduced photo, where something was found."""
    frame_checksum: str | None = None
    frame_jpeg: bytes | None = None
    """A video's whole frame, where something was found."""


def video_ms(video_s: float | None) -> int:
    """What the journal tells a file's photos apart by, whatever the rate of sampling."""
    return WHOLE if video_s is None else round(1000 * video_s)


def failed(result: Result, error: PhotoError) -> Result:
    """The message calls the file by its name in the survey, wherever its folder is mounted."""
    message = printable(result.job.name) + error.message.removeprefix(error.photo)
    return replace(result, status=error.code.value, message=message)


def same_animals(old: Sequence[Sequence[float]], new: Sequence[Sequence[float]]) -> dict[int, int]:
    """For the index of each `new` box that shows the animal of an `old` one, that one's index.

    Each must be the other's nearest, so that a calf is never taken for its mother.
    """
    apart = [[math.dist(_centre(one), _centre(other)) for other in old] for one in new]
    pairs = {}
    for row, distances in enumerate(apart if old else ()):
        column = distances.index(min(distances))
        is_mutual = row == min(range(len(new)), key=lambda other: apart[other][column])
        reach = _SAME_PLACE * min(max(new[row][2:]), max(old[column][2:]))
        if is_mutual and distances[column] < reach:
            pairs[row] = column
    return pairs


def _centre(box: Sequence[float]) -> tuple[float, float]:
    return box[0] + box[2] / 2, box[1] + box[3] / 2


class Checksums(NamedTuple):
    sha256: str
    crc32: int
    """All that a journal of format 1 knew of a file's content."""


def checksums(path: Path) -> Checksums | None:
    """None if the file cannot be read."""
    if not path.is_file():  # reading a pipe would never end
        return None
    digest, crc32 = hashlib.sha256(), 0
    try:
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
                crc32 = zlib.crc32(block, crc32)
    except OSError:
        return None
    return Checksums(digest.hexdigest(), crc32)


def tail_of(path: Path, size: int) -> int | None:
    """The CRC-32 of the bytes just before `size`. A recorder rewrites only a video's header."""
    length = min(_BLOCK_BYTES, size // 2)
    if length < 1 or not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            file.seek(size - length)
            return zlib.crc32(file.read(length))
    except OSError:
        return None
