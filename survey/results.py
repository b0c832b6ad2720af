"""What a survey does with each file, and what comes of it. Workers and the journal share these."""

import os
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from callosity.engine.errors import Cause
from callosity.engine.images.metadata import Metadata

OK = "ok"
WHOLE = -1
"""The frame number of a photo, and of the result that closes a video."""
PASSING = {Cause.UNREADABLE, Cause.UNSUPPORTED, Cause.INTERNAL}
"""These are no fault of the file's content, so the next run tries it again."""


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


@dataclass(frozen=True, eq=False)
class Result:
    """For a photo, a video's frame, or a video's end."""

    job: Job
    frame: int = WHOLE
    status: str = OK
    message: str = ""
    checksum: int | None = None
    metadata: Metadata = field(default_factory=Metadata)
    video_s: float | None = None
    size: tuple[int, int] | None = None
    """None for a file that failed, and for a video's end."""
    found: Sequence[dict[str, Any]] = ()
    """Each animal or region, as JSON can hold it."""
    vectors: bytes = b""
    """The animals' embeddings, as float32."""
    pictures: dict[str, bytes] = field(default_factory=dict)
    """JPEGs: "scene", a video's whole "frame", and each animal's passport by its number."""


def checksum(path: Path) -> int | None:
    """Tells a file that was only copied or touched from one that changed."""
    if not path.is_file():  # reading a pipe would never end
        return None
    value = 0
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                value = zlib.crc32(block, value)
    except OSError:
        return None
    return value
