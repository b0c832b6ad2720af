"""Decodes a video's frames in order, going on past damage and noting where it was."""

from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer

# Frames that build on a damaged one are smeared until the next key frame. Cameras write one at
# least this often. In a video that has fewer, a smear is better than the loss of all that follows.
_RECOVERY_S = 2
_MISSING_S = 0.5  # this much less than its header promises, and a video counts as cut short
# Joined recordings, and a damaged time stamp, make the clock of a transport stream jump further.
_MAX_STEP_BACK_S, _MAX_STEP_S = 1, 60
# A transport stream is made of plain packets, of ones with error correction, or of AVCHD's units.
_TRANSPORT_UNIT_BYTES = (188, 204, 6144)
_MAX_OVERHEAD_BYTES = 1000  # between two of Matroska's blocks, whose own headers take about 10
_AVI, _MATROSKA, _TRANSPORT = "avi", "matroska,webm", "mpegts"  # FFmpeg's names


class Playback:
    def __init__(self, video: InputContainer, stream: av.VideoStream) -> None:
        self.seconds: float | None = None
        """Of the latest frame."""
        self._video, self._stream, self._kind = video, stream, video.format.name
        self._tick_s = float(stream.time_base or 0)
        self._spacing_s = 1 / float(stream.average_rate or stream.guessed_rate or 1)
        self._origin_s = (stream.start_time or 0) * self._tick_s
        self._damage: list[float] = []
        self._damage_ahead: list[float] = []  # of packets that the decoder still holds
        self._spoilt_until_s = -1.0
        self._read_to_s, self._read_to_byte = 0.0, 0

    def frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """Each sound frame, with its seconds from the start."""
        self._stream.cctx.thread_type = "AUTO"
        for packet in self._packets():
            for frame in self._decoded(packet):
                self.seconds = seconds = self._seconds(frame)
                if frame.key_frame:
                    self._spoilt_until_s = -1
                was_flagged = any(time <= seconds for time in self._damage_ahead)
                self._damage_ahead = [time for time in self._damage_ahead if time > seconds]
                if frame.is_corrupt or was_flagged:
                    self._note_damage(seconds)
                elif seconds > self._spoilt_until_s:
                    yield seconds, frame

    def is_cut_short(self) -> bool:
        """Ask after the last frame."""
        if self.seconds is None:
            return True
        if self._kind == _TRANSPORT:  # it has no header, so only its ragged end tells
            is_ragged = all((self._video.size or 0) % size for size in _TRANSPORT_UNIT_BYTES)
            return is_ragged or any(map(self._is_at_end, self._damage))
        if self._kind == _AVI:  # FFmpeg shortens its duration to what the file holds
            promised_s = self._stream.frames * self._tick_s
        elif self._kind == _MATROSKA:  # it has one duration, that of its longest track
            promised_s = (self._video.duration or 0) / av.time_base - self._origin_s
        else:
            promised_s = (self._stream.duration or 0) * self._tick_s
        return self._read_to_s + _MISSING_S < promised_s

    def damage(self) -> list[float]:
        """The seconds at which each damaged stretch begins. The edge of a cut is not among them."""
        times = sorted(self._damage)
        if self.is_cut_short():
            times = [time for time in times if not self._is_at_end(time)]
        return [t for i, t in enumerate(times) if i == 0 or t > times[i - 1] + _RECOVERY_S]

    def _packets(self) -> Iterator["av.Packet[Any] | None"]:
        """The video's, and then None, which makes the decoder give up the frames that it holds."""
        tracks = list(self._video.streams) if self._kind == _MATROSKA else [self._stream]
        try:
            for packet in self._video.demux(*tracks):
                if packet.size:
                    self._follow(packet)
                    if packet.stream is self._stream:
                        yield packet
        except av.InvalidDataError:
            self._note_damage(self._read_to_s)
        yield None

    def _follow(self, packet: "av.Packet[Any]") -> None:
        """Note how far the file has been read, and what its reader says or keeps quiet about."""
        tick_s, byte = float(packet.time_base), packet.pos or 0
        start_s = (packet.pts or packet.dts or 0) * tick_s - self._origin_s
        if packet.is_corrupt:
            self._damage_ahead.append(start_s)
        # Matroska's reader skips damage without a word. Then both bytes and time are missing.
        lacks_bytes = 0 < self._read_to_byte < byte - _MAX_OVERHEAD_BYTES
        lacks_time = start_s > self._read_to_s + self._spacing_s / 2
        if self._kind == _MATROSKA and lacks_bytes and lacks_time:
            self._damage.append(self._read_to_s)
        end_s = start_s + ((packet.duration or 0) * tick_s or self._spacing_s)
        self._read_to_s, self._read_to_byte = max(self._read_to_s, end_s), byte + packet.size

    def _decoded(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        try:
            return self._stream.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            self._note_damage(self._next_s())
            return []

    def _seconds(self, frame: av.VideoFrame) -> float:
        if frame.pts is None:
            return self._next_s()
        seconds = frame.pts * self._tick_s - self._origin_s
        if self.seconds is None:
            is_off = self._kind == _AVI and not self._damage  # it has no stamps, so FFmpeg guesses
        else:
            is_steady = -_MAX_STEP_BACK_S < seconds - self.seconds < _MAX_STEP_S
            is_off = self._kind == _TRANSPORT and not is_steady
        if is_off:
            self._origin_s += seconds - self._next_s()
            return self._next_s()
        return max(0.0, seconds)

    def _next_s(self) -> float:
        return 0.0 if self.seconds is None else self.seconds + self._spacing_s

    def _is_at_end(self, seconds: float) -> bool:
        return seconds > (self.seconds or 0) - _MISSING_S

    def _note_damage(self, seconds: float) -> None:
        self._damage.append(seconds)
        self._spoilt_until_s = seconds + _RECOVERY_S
