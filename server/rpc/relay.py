"""Stands between callers and the gRPC library, to count and pause the photos on their way in.

The library takes a message whole or not at all, and tells nothing of its size or progress. By
itself it cannot tell twenty idle streams from twenty that are each sending 100 MB. So the port is
ours, and its frames are passed on unchanged to the library, on loopback. gRPC's length prefixes
tell how far each message has come. An upload is paused by holding back the frames with which the
library asks for more of it (RFC 9113, section 6.9), which leaves the other calls of its connection
alone. A call that `shedding` refuses is not passed on at all.
"""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from callosity.server.core import Core
from callosity.server.queue.room import Transfer
from callosity.server.rpc import frames
from callosity.server.rpc.frames import Frame, Frames
from callosity.server.rpc.shedding import Shedder

LOOPBACK = "127.0.0.1"
_PREFIX_BYTES = 5  # before each gRPC message: whether it is compressed, and its length
# Of one frame, or of replies that a caller has not read while it sends calls to be refused.
_MAX_BACKLOG_BYTES = 2**24


@dataclass
class _Stream:
    """Where a call has got to in the message that it is sending."""

    prefix: bytes = b""
    transfer: Transfer | None = None
    missing: int = 0
    held_back: list[bytes] = field(default_factory=list)


@dataclass
class Library:
    """Where the gRPC library listens, and who may call it there."""

    port: int = 0
    relays: dict[str, "Relay"] = field(default_factory=dict)
    """By their addresses, as the library spells them. Nobody else has passed our TLS."""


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
        if data and not self.transport.is_closing():
            self.transport.write(data)


class Relay(_End):
    """One caller's connection."""

    def __init__(self, core: Core, library: Library) -> None:
        self._room, self._shedder = core.queue.room, Shedder(core)
        self._library, self._address = library, ""
        self._preface_left = frames.PREFACE_BYTES
        self._from_caller, self._from_library = Frames(), Frames()
        self._streams: dict[int, _Stream] = {}
        self._early: list[bytes] | None = []  # what comes before the library is connected
        self.closed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._connecting = asyncio.create_task(self._connect())

    def data_received(self, data: bytes) -> None:
        preface, data = data[: self._preface_left], data[self._preface_left :]
        self._preface_left -= len(preface)
        passed: list[bytes | memoryview] = [preface]
        replies, unwanted = [], 0
        for frame in self._from_caller.feed(data):
            stream = self._streams.get(frame.stream)
            if frame.kind == frames.DATA:
                if stream is None:  # its call has been refused
                    unwanted += len(frame.payload)
                    continue
                self._count(stream, frame.data)
            elif frame.kind == frames.HEADERS:
                if refused := self._shedder.refusal(frame):
                    replies.append(refused)
                    continue
                self._streams.setdefault(frame.stream, _Stream())
            if frame.ends_stream:
                self._forget(frame.stream)
            passed.append(frame.whole)
        if unwanted:  # the library would have given the connection this much back
            replies.append(frames.encoded(frames.WINDOW_UPDATE, unwanted.to_bytes(4)))
        self.write(b"".join(replies))
        if self._early is None:
            self.other.write(b"".join(passed))
        else:
            self._early.append(b"".join(passed))
        unread = self.transport.get_write_buffer_size() if replies else 0
        if max(len(self._from_caller.unfinished), unread) > _MAX_BACKLOG_BYTES:
            self.transport.abort()

    def reply(self, data: bytes) -> None:
        """Pass on what the library sends, but for its requests for more of a paused upload."""
        passed = []
        for frame in self._from_library.feed(data):
            if frame.kind == frames.WINDOW_UPDATE and self._hold_back(frame):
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
        self._library.relays.pop(self._address, None)
        self.closed.set()

    async def _connect(self) -> None:
        self.other = _LibraryEnd(self)
        loop = asyncio.get_running_loop()
        try:
            await loop.create_connection(lambda: self.other, LOOPBACK, self._library.port)
        except OSError:  # the server is stopping, or out of file descriptors
            self.transport.abort()
            return
        port = self.other.transport.get_extra_info("sockname")[1]
        self._address = f"ipv4:{LOOPBACK}:{port}"
        self._library.relays[self._address] = self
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


class _LibraryEnd(_End):
    other: Relay

    def __init__(self, relay: Relay) -> None:
        self.other = relay

    def data_received(self, data: bytes) -> None:
        self.other.reply(data)

    def connection_lost(self, _: Exception | None) -> None:
        self.other.transport.close()
