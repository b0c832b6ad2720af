"""Stands between callers and the gRPC library, to count and pause the photos on their way in.

The library takes a message whole or not at all, and tells nothing of its size or progress. By
itself it cannot tell twenty idle streams from twenty that are each sending 100 MB. So the port is
ours, and its bytes are passed on unchanged to the library's private socket. Only HTTP/2's frame
headers and gRPC's length prefixes are read. An upload is paused by holding back the frames with
which the library asks for more of it (RFC 9113, section 6.9), which leaves the other calls of its
connection alone.
"""

import asyncio
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, cast

from callosity.server.queue.room import Room, Transfer

_PREFACE_BYTES = 24  # what a client sends before its first frame
_FRAME_HEADER = struct.Struct(">IBI")  # length and type in one word, flags, stream
_DATA, _HEADERS, _RST_STREAM, _WINDOW_UPDATE = 0, 1, 3, 8
_END_STREAM, _PADDED = 0x1, 0x8
_PREFIX_BYTES = 5  # before each gRPC message: whether it is compressed, and its length


class Frame(NamedTuple):
    kind: int
    flags: int
    stream: int
    whole: memoryview

    @property
    def ends_stream(self) -> bool:
        is_last = self.kind in {_DATA, _HEADERS} and bool(self.flags & _END_STREAM)
        return is_last or self.kind == _RST_STREAM

    @property
    def data(self) -> memoryview:
        """Of a DATA frame."""
        payload = self.whole[_FRAME_HEADER.size :]
        if self.flags & _PADDED and payload:
            return payload[1 : len(payload) - payload[0]]
        return payload


class Frames:
    """Cuts one direction of a connection into whole frames."""

    def __init__(self, skip: int = 0) -> None:
        self._start, self._rest = skip, b""

    def feed(self, received: bytes) -> Iterator[Frame]:
        data, start = memoryview(self._rest + received), self._start
        while start + _FRAME_HEADER.size <= len(data):
            word, flags, stream = _FRAME_HEADER.unpack_from(data, start)
            end = start + _FRAME_HEADER.size + (word >> 8)
            if end > len(data):
                break
            yield Frame(word & 0xFF, flags, stream & 0x7FFFFFFF, data[start:end])
            start = end
        self._start, self._rest = max(0, start - len(data)), bytes(data[start:])


@dataclass
class _Stream:
    """Where a call has got to in the message that it is sending."""

    prefix: bytes = b""
    transfer: Transfer | None = None
    missing: int = 0
    held_back: list[bytes] = field(default_factory=list)


class _End(asyncio.Protocol):
    """One of a relay's two connections. It is read no faster than the other can be written."""

    transport: asyncio.Transport
    other: "_End"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)

    def pause_writing(self) -> None:
        self.other.transport.pause_reading()

    def resume_writing(self) -> None:
        self.other.transport.resume_reading()

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)


class Relay(_End):
    """One caller's connection. `relays` holds it for as long as it is open."""

    def __init__(self, room: Room, library_socket: str, relays: set["Relay"]) -> None:
        self._room, self._library_socket, self._relays = room, library_socket, relays
        self._from_caller, self._from_library = Frames(_PREFACE_BYTES), Frames()
        self._streams: dict[int, _Stream] = {}
        self._early: list[bytes] | None = []  # what comes before the library is connected
        self.closed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._relays.add(self)
        self._connecting = asyncio.create_task(self._connect())

    def data_received(self, data: bytes) -> None:
        for frame in self._from_caller.feed(data):
            if frame.kind == _HEADERS:
                self._streams.setdefault(frame.stream, _Stream())
            elif frame.kind == _DATA and frame.stream in self._streams:
                self._count(self._streams[frame.stream], frame.data)
            if frame.ends_stream:
                self._forget(frame.stream)
        if self._early is None:
            self.other.write(data)
        else:
            self._early.append(data)

    def reply(self, data: bytes) -> None:
        """Pass on what the library sends, but for its requests for more of a paused upload."""
        passed = []
        for frame in self._from_library.feed(data):
            if frame.kind == _WINDOW_UPDATE and self._hold_back(frame):
                continue
            passed.append(frame.whole)
            if frame.ends_stream:
                self._forget(frame.stream)
        self.write(b"".join(passed))

    def connection_lost(self, _: Exception | None) -> None:
        self._connecting.cancel()
        if self._early is None:
            self.other.transport.close()
        for number in list(self._streams):
            self._forget(number)
        self._relays.discard(self)
        self.closed.set()

    async def _connect(self) -> None:
        self.other = _Library(self)
        loop = asyncio.get_running_loop()
        try:
            await loop.create_unix_connection(lambda: self.other, self._library_socket)
        except OSError:  # the server is stopping, or out of file descriptors
            self.transport.abort()
            return
        early, self._early = self._early or [], None
        self.other.write(b"".join(early))

    def _count(self, stream: _Stream, data: memoryview) -> None:
        while data:
            if stream.transfer is None:
                wanted = _PREFIX_BYTES - len(stream.prefix)
                stream.prefix, data = stream.prefix + data[:wanted], data[wanted:]
                if len(stream.prefix) < _PREFIX_BYTES:
                    return
                stream.missing, stream.prefix = int.from_bytes(stream.prefix[1:]), b""
                stream.transfer = Transfer(stream.missing, self.transport.abort)
            size = min(len(data), stream.missing)
            self._room.receive(stream.transfer, size)
            stream.missing, data = stream.missing - size, data[size:]
            if not stream.missing:
                self._room.end(stream.transfer)
                stream.transfer = None
                self._release(stream)

    def _hold_back(self, frame: Frame) -> bool:
        stream = self._streams.get(frame.stream)
        if stream is None or stream.transfer is None or self._room.may_continue(stream.transfer):
            return False
        stream.held_back.append(bytes(frame.whole))
        self._room.pause(stream.transfer, partial(self._release, stream))
        return True

    def _release(self, stream: _Stream) -> None:
        while stream.held_back:
            self.write(stream.held_back.pop())

    def _forget(self, number: int) -> None:
        stream = self._streams.pop(number, None)
        if stream and stream.transfer:
            self._room.end(stream.transfer)


class _Library(_End):
    other: Relay

    def __init__(self, relay: Relay) -> None:
        self.other = relay

    def data_received(self, data: bytes) -> None:
        self.other.reply(data)

    def connection_lost(self, _: Exception | None) -> None:
        self.other.transport.close()
