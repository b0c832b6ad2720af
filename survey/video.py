"""Samples a video's frames, one at a time."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from callosity.engine.errors import Cause, PhotoError
from callosity.engine.images import pictures
from callosity.engine.images.depth import to_8_bits
from callosity.engine.images.headers import MAX_PIXELS, MAX_SIDE_PX
from callosity.engine.images.metadata import Metadata
from callosity.engine.images.reading import MAX_FILE_BYTES, out_of_memory
from callosity.survey.telemetry import Cue, Telemetry, is_telemetry, start_from_tags

# PyAV takes as long to import as three photos to identify, so a survey of photos goes without.
if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

SUFFIXES = frozenset({".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mts", ".mxf", ".webm"})
# A playlist named .mp4 would make FFmpeg open other files, or the network.
_CONTAINERS = {"format_whitelist": "avi,matroska,mov,mpegts,mxf"}
_JPEG_QUALITY = 95  # loses less than the video's own compression did
_LISTED = 5  # places of damage, to keep a message to a line
_ROUNDING = 1e-6  # of a time stamp, which must not put a frame into the interval before its own


@dataclass(frozen=True)
class Frame:
    number: int
    """Of the sampling interval that it is the first sound frame of."""
    seconds: float
    metadata: Metadata
    jpeg: bytes
    """Upright, with square pixels. These very bytes are identified, shown and enrolled."""


def is_video(name: str) -> bool:
    return f".{name.rpartition('.')[2].lower()}" in SUFFIXES


def sidecars(path: Path) -> list[Path]:
    """The file of subtitles beside a video, if there is one: its frames' metadata depend on it."""
    spellings = (path.with_suffix(suffix) for suffix in (".SRT", ".srt", ".Srt"))
    return [beside for beside in spellings if beside.is_file()][:1]


def sample(path: Path, name: str, per_second: float, skipped: Collection[int]) -> Iterator[Frame]:
    """The sound frames, but for those numbered in `skipped`.

    After the last one it raises `PhotoError` if any part of the video is damaged or missing.
    """
    import av

    if not path.is_file():
        raise PhotoError.of(name, Cause.UNREADABLE, "is missing, or not a regular file")
    try:
        if not path.stat().st_size:
            raise PhotoError.of(name, Cause.EMPTY, "is an empty file")
        with _opened(path) as video:
            yield from _frames(video, path, name, per_second, skipped)
    except MemoryError as error:
        raise out_of_memory(name) from error
    except av.FFmpegError as error:
        problem = f"is damaged, unfinished or no video ({error.strerror})"
        raise PhotoError.of(name, Cause.CORRUPT, problem) from error
    except OSError as error:
        raise PhotoError.of(name, Cause.UNREADABLE, f"cannot be read: {error.strerror}") from error


@contextmanager
def _opened(path: Path, kind: str | None = None) -> Iterator["InputContainer"]:
    import av

    options = {} if kind else _CONTAINERS
    with (
        path.open("rb") as file,
        av.open(file, "r", kind, options) as container,
    ):
        yield container


def _frames(
    video: "InputContainer", path: Path, name: str, per_second: float, skipped: Collection[int]
) -> Iterator[Frame]:
    from callosity.survey.playback import Playback

    if not video.streams.video:
        raise PhotoError.of(name, Cause.NOT_A_PHOTO, "has no video track")
    # A cover picture or a preview may come first.
    stream = max(video.streams.video, key=lambda each: (each.frames != 1, _area(each)))
    if stream.codec_context is None:
        raise PhotoError.of(name, Cause.UNSUPPORTED, "is in a codec that FFmpeg cannot decode")
    ratio = stream.sample_aspect_ratio
    stretch = Fraction(ratio.num, ratio.den) if ratio else Fraction(1)
    width, height = _square_size(stream.cctx.width, stream.cctx.height, stretch)
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE_PX:
        raise PhotoError.of(name, Cause.TOO_LARGE, f"is over {MAX_PIXELS // 10**6} MP")
    start = start_from_tags(stream.metadata | video.metadata)
    telemetry = Telemetry(start, _cues(path, has_track=bool(video.streams.subtitles)))
    playback, done = Playback(video, stream), set(skipped)
    for seconds, frame in playback.frames():
        number = math.floor(seconds * per_second + _ROUNDING)
        if number not in done:
            done.add(number)
            yield Frame(number, round(seconds, 3), telemetry.at(seconds), _jpeg(frame, stretch))
    damage = _listed(playback.damage())
    if playback.is_cut_short():
        also = f", and is damaged at {damage}" if damage else ""
        raise PhotoError.of(
            name, Cause.TRUNCATED, f"ends early, at {playback.seconds or 0:.1f} s{also}"
        )
    if damage:
        raise PhotoError.of(name, Cause.CORRUPT, f"is damaged at {damage}; the rest was read")


def _listed(seconds: list[float]) -> str:
    first = ", ".join(f"{each:.1f} s" for each in seconds[:_LISTED])
    return f"{first} and {len(seconds) - _LISTED} more places" if seconds[_LISTED:] else first


def _area(stream: "VideoStream") -> int:
    return stream.cctx.width * stream.cctx.height if stream.codec_context else 0


def _square_size(width: int, height: int, stretch: Fraction) -> tuple[int, int]:
    """For pixels `stretch` times as wide as tall. The coarser side grows, so no detail is lost."""
    return (round(width * stretch), height) if stretch >= 1 else (width, round(height / stretch))


def _jpeg(frame: "VideoFrame", stretch: Fraction) -> bytes:
    # Formats of 10 and 12 bits say so, and FFmpeg scales them. One of 16 may hold fewer.
    if frame.format.components[0].bits >= 16:
        pixels = to_8_bits(frame.to_ndarray(format="rgb48le"))
    else:
        pixels = np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
    if stretch != 1:
        size = _square_size(frame.width, frame.height, stretch)
        pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC), np.uint8)
    return pictures.jpeg(np.rot90(pixels, round(frame.rotation / 90)), _JPEG_QUALITY)


def _cues(path: Path, *, has_track: bool) -> list[Cue]:
    """From the file beside the video, or else from its own track. Damage costs only later cues."""
    import av

    beside = [each for each in sidecars(path) if each.stat().st_size <= MAX_FILE_BYTES]
    sources: list[tuple[Path, str | None]] = [(each, "srt") for each in beside]
    if has_track:
        sources.append((path, None))
    cues = []
    for source, kind in sources:
        with suppress(av.FFmpegError, OSError), _opened(source, kind) as container:
            for packet in container.demux(*container.streams.subtitles):
                if packet.pts is not None and is_telemetry(text := bytes(packet).decode("latin-1")):
                    start_s = float(packet.pts * packet.time_base)
                    length_s = float((packet.duration or 0) * packet.time_base)
                    cues.append(Cue(start_s, start_s + length_s, text))
        if cues:
            break
    return sorted(cues)
