"""Small videos, as cameras and drones write them and as cards and copies spoil them."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from support import pixels

RATE = 5
KEY_FRAMES = {"g": str(RATE), "preset": "ultrafast"}


def scene(number=0):
    """A frame of a slow pan."""
    return np.ascontiguousarray(pixels()[400:592, 600 + 2 * number :][:, :320])


def write_clip(
    path, seconds=10, codec="libx264", options=KEY_FRAMES, tags=None, subtitles=None, **settings
):
    """`settings` are the encoder's. `subtitles` are the texts of a track, one a second."""
    flags = {"movflags": "use_metadata_tags+faststart"} if path.suffix in {".mov", ".mp4"} else {}
    with av.open(path, "w", options=flags) as video:
        video.metadata.update(tags or {})
        stream = video.add_stream(codec, RATE, dict(options), width=320, height=192)
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        if subtitles:
            _add_track(video, subtitles)
        for number in range(RATE * seconds):
            frame = av.VideoFrame.from_ndarray(scene(number), "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, RATE)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def _add_track(video, texts):
    """In MP4's own kind of subtitles, as DJI's drones write them: a length, then the text."""
    track = video.add_stream("mov_text")
    track.time_base = Fraction(1)
    track.codec_context.subtitle_header = b"[Script Info]\nScriptType: v4.00+\n"
    for second, text in enumerate(texts):
        packet = av.Packet(len(text).to_bytes(2) + text.encode())
        packet.stream, packet.time_base, packet.duration = track, Fraction(1), 1
        packet.pts = packet.dts = second
        video.mux(packet)


def packet_places(path):
    """Each frame's first byte and length."""
    with av.open(path) as video:
        return [(packet.pos, packet.size) for packet in video.demux(video=0) if packet.size]


def picture(frame):
    return np.asarray(Image.open(io.BytesIO(frame.jpeg)))


def subtitles(texts):
    """An .SRT file's text, with one cue a second."""
    return "".join(
        f"{n + 1}\n00:00:{n:02},000 --> 00:00:{n + 1:02},000\n{text}\n\n"
        for n, text in enumerate(texts)
    )
