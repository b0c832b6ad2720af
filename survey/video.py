"""Samples a video's frames, one at a time."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from callosity.engine.errors import Cause, PhotoError
from callosity.engine.images import pictures
from callosity.engine.images.headers import MAX_PIXELS
from callosity.engine.images.metadata import Metadata
from callosity.engine.images.positions import position

SUFFIXES = frozenset({".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mts", ".mxf", ".webm"})
# A playlist named .mp4 would make FFmpeg open other files, or the network.
_CONTAINERS = {"format_whitelist": "avi,matroska,mov,mpegts,mxf"}
_MISSING_S = 1  # this much less than its header promises, and a video counts as cut short


@dataclass(frozen=True)
class Frame:
    number: int
    """Of the sampling interval that it is the first frame of."""
    seconds: float
    metadata: Metadata
    jpeg: bytes
    """Upright. These very bytes are identified, shown and enrolled."""


def is_video(name: str) -> bool:
    return f".{name.rpartition('.')[2].lower()}" in SUFFIXES


def sample(path: Path, name: str, per_second: float, skipped: Collection[int]) -> Iterator[Frame]:
    """Raises `PhotoError` where the video stops making sense, after the frames before that."""
    import av  # takes as long to import as three photos to identify

    if not path.is_file():
        raise PhotoError.of(name, Cause.UNREADABLE, "is missing, or not a regular file")
    if not path.stat().st_size:
        raise PhotoError.of(name, Cause.EMPTY, "is an empty file")
    seconds, last = None, -1
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", options=_CONTAINERS, metadata_errors="ignore") as video,
        ):
            if not video.streams.video:
                raise PhotoError.of(name, Cause.NOT_A_PHOTO, "has no video track")
            stream, start = video.streams.video[0], _metadata(video.metadata)
            if stream.width * stream.height > MAX_PIXELS:
                raise PhotoError.of(name, Cause.TOO_LARGE, f"is over {MAX_PIXELS // 10**6} MP")
            stream.thread_type = "AUTO"
            tick_s = float(stream.time_base or 0)
            for frame in video.decode(stream):
                if frame.is_corrupt:
                    raise PhotoError.of(
                        name, Cause.CORRUPT, f"is damaged after {seconds or 0:.1f} s"
                    )
                if frame.pts is None:
                    continue
                seconds = (frame.pts - (stream.start_time or 0)) * tick_s
                number = math.floor(seconds * per_second + 1e-6)
                if number > last and number not in skipped:
                    pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    time = start.time and start.time + timedelta(seconds=seconds)
                    jpeg = pictures.jpeg(np.asarray(pixels, np.uint8), 95)
                    yield Frame(number, round(seconds, 3), replace(start, time=time), jpeg)
                last = max(last, number)
            spacing_s = 1 / float(stream.average_rate or 1)
            if (
                seconds is None
                or seconds + spacing_s + _MISSING_S < (stream.duration or 0) * tick_s
            ):
                raise PhotoError.of(name, Cause.TRUNCATED, f"ends early, at {seconds or 0:.1f} s")
    except av.FFmpegError as error:
        where = (
            "is damaged, unfinished or no video"
            if seconds is None
            else f"is damaged after {seconds:.1f} s"
        )
        raise PhotoError.of(name, Cause.CORRUPT, f"{where} ({error.strerror})") from error
    except OSError as error:
        raise PhotoError.of(name, Cause.UNREADABLE, f"cannot be read: {error.strerror}") from error


def _metadata(tags: Mapping[str, str]) -> Metadata:
    """When and where the recording began. A place is written as in ISO 6709: +41.5-070.6/."""
    time = None
    with suppress(ValueError):
        time = datetime.fromisoformat(tags.get("creation_time", ""))
    text = tags.get("location") or tags.get("com.apple.quicktime.location.ISO6709", "")
    place = re.match(r"([+-]\d{1,2}(?:\.\d+)?)([+-]\d{1,3}(?:\.\d+)?)(?!\d)", text)
    return Metadata(time, *(place and position(*map(float, place.groups()))) or ())
