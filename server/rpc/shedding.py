"""Refuses a full server's calls before they reach the gRPC library.

The library takes 0.4 ms to refuse one. At ten times the server's capacity, that is a fifth of the
machine. Any call that this is not sure of goes on to the library, which has the same rules.
"""

from typing import cast

import grpc
import hpack

from callosity.engine.errors import BusyError, CallosityError
from callosity.server.core import Core
from callosity.server.messages import CAUSE_KEY, PRIORITY_KEY, REQUEST_ID_KEY
from callosity.server.queue.admission import FULL, Priority
from callosity.server.rpc.frames import END_HEADERS, END_STREAM, Frame, last_headers, literals

_ONE_PHOTO = {
    "/callosity.v1.Identifier/Identify",
    "/callosity.v1.Identifier/Embed",
    "/callosity.v1.Segmenter/Segment",
    "/inference.GRPCInferenceService/ModelInfer",
}
_BUSY = literals(
    {
        ":status": "200",
        "content-type": "application/grpc",
        "grpc-status": str(grpc.StatusCode[BusyError.status.grpc].value[0]),
        "grpc-message": FULL,
        CAUSE_KEY: BusyError.status.cause,
    }
)


class Shedder:
    """For one connection. It must be shown all of the caller's HEADERS frames, in order.

    They refer to a table that earlier ones have filled (RFC 7541). The library keeps that table
    too, so a frame that changes it is never kept from the library.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self._decoder: hpack.Decoder | None = hpack.Decoder()

    def refusal(self, opening: Frame) -> bytes | None:
        """The frames that refuse a call as busy, if there is no space for it."""
        core, headers = self._core, self._headers_if_droppable(opening)
        admission, path = core.queue.admission, headers.get(":path", "")
        if admission.has_space(Priority.BULK) or path not in _ONE_PHOTO:
            return None
        try:
            core.access.caller(headers.get("authorization"))
            if admission.has_space(Priority.named(headers.get(PRIORITY_KEY, Priority.INTERACTIVE))):
                return None
        except CallosityError:
            return None
        with core.calls.call(path.rpartition("/")[2], headers.get(REQUEST_ID_KEY)) as call:
            call.outcome = BusyError.status.cause
        return last_headers(opening.stream, _BUSY + literals({REQUEST_ID_KEY: call.id}))

    def _headers_if_droppable(self, opening: Frame) -> dict[str, str]:
        """After a frame that is padded, continued or malformed, it gives up on the connection."""
        decoder, self._decoder = self._decoder, None
        if decoder is None or opening.flags & ~END_STREAM != END_HEADERS:
            return {}
        entries, size = decoder.header_table.dynamic_entries, decoder.header_table_size
        newest = next(iter(entries), None)
        try:
            headers = cast("list[tuple[str, str]]", decoder.decode(bytes(opening.payload)))
        except hpack.HPACKError:
            return {}
        self._decoder = decoder
        is_unchanged = next(iter(entries), None) is newest and decoder.header_table_size == size
        return dict(headers) if is_unchanged else {}
