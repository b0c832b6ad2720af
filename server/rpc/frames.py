"""As much of HTTP/2's framing (RFC 9113) as the relay needs."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

PREFACE_BYTES = 24
"""What a client sends before its first frame."""
DATA, HEADERS, RST_STREAM, WINDOW_UPDATE = 0, 1, 3, 8
END_STREAM, END_HEADERS, PADDED = 0x1, 0x4, 0x8
_HEADER = struct.Struct(">IBI")  # length and type in one word, flags, stream


class Frame(NamedTuple):
    kind: int
    flags: int
    stream: int
    whole: memoryview

    @property
    def payload(self) -> memoryview:
        return self.whole[_HEADER.size :]

    @property
    def data(self) -> memoryview:
        """Of a DATA frame, without its padding."""
        payload = self.payload
        if self.flags & PADDED and payload:
            return payload[1 : len(payload) - payload[0]]
        return payload

    @property
    def ends_stream(self) -> bool:
        is_last = self.kind in {DATA, HEADERS} and bool(self.flags & END_STREAM)
        return is_last or self.kind == RST_STREAM


class Frames:
    """Cuts one direction of a connection into whole frames."""

    def __init__(self) -> None:
        self.unfinished = b""

    def feed(self, received: bytes) -> Iterator[Frame]:
        data, start = memoryview(self.unfinished + received), 0
        while start + _HEADER.size <= len(data):
            word, flags, stream = _HEADER.unpack_from(data, start)
            end = start + _HEADER.size + (word >> 8)
            if end > len(data):
                break
            yield Frame(word & 0xFF, flags, stream & 0x7FFFFFFF, data[start:end])
            start = end
        self.unfinished = bytes(data[start:])


def encoded(kind: int, payload: bytes, stream: int = 0, flags: int = 0) -> bytes:
    return _HEADER.pack(len(payload) << 8 | kind, flags, stream) + payload


def literals(headers: Mapping[str, str]) -> bytes:
    """Headers of under 127 bytes each, spelt out (RFC 7541, section 6.2.2).

    An encoder would keep a table, which a caller could not tell from the library's encoder's.
    """
    return "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in headers.items()).encode("ascii")


def last_headers(stream: int, block: bytes) -> bytes:
    """Frames that end a call with these headers, and tell the caller to send no more of it."""
    ending = encoded(HEADERS, block, stream, END_STREAM | END_HEADERS)
    return ending + encoded(RST_STREAM, bytes(4), stream)
