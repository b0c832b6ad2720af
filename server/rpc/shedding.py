"""Refuses a full server's calls before they reach the gRPC library.

The library takes 0.4 ms to refuse one. At ten times the server's capacity, that is a fifth of the
machine. Any call that this is not sure of goes on to the library, which has the same rules.
"""

from functools import lru_cache
from typing import cast

import grpc
import hpack

from callosity.engine.errors import BusyError, CallosityError
from callosity.server.core import Core
from callosity.server.messages import CAUSE_KEY, PRIORITY_KEY, REQUEST_ID_KEY
from callosity.server.queue.admission import FULL, Priority
from callosity.server.rpc.frames import END_HEADERS, Frame, last_headers, literals

LIBRARY_OPTION = "grpc.http2.hpack_table_size.decoder", 0
"""Callers then spell out each call's headers, so that the library need not see all of them."""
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
_TABLE_SIZE_UPDATES = range(0x20, 0x40)  # as a block's first byte; the library must see these


def refusal(core: Core, opening: Frame) -> bytes | None:
    """The frames that refuse a call as busy, if there is no space for it."""
    admission, block = core.queue.admission, opening.payload
    if admission.has_space(Priority.BULK):
        return None
    if opening.flags != END_HEADERS or not block or block[0] in _TABLE_SIZE_UPDATES:
        return None
    headers = _decoded(bytes(block))
    if (path := headers.get(":path", "")) not in _ONE_PHOTO:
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


@lru_cache(64)  # a flood's calls repeat their headers
def _decoded(block: bytes) -> dict[str, str]:
    try:
        return dict(cast("list[tuple[str, str]]", hpack.Decoder().decode(block)))
    except hpack.HPACKError:
        return {}
