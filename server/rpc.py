"""Turns plain coroutines into gRPC methods, with the checks and the error codes they all share."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from callosity.engine.errors import (
    BusyError,
    CallosityError,
    CatalogError,
    Cause,
    PhotoError,
    UsageError,
)
from callosity.server.access import ForbiddenError, UnauthenticatedError
from callosity.server.admission import Priority
from callosity.server.core import READ_TIMEOUT_S, Core, UnknownBundleError
from callosity.server.messages import BUNDLE_KEY, BUSY, CAUSE_KEY, PRIORITY_KEY, REQUEST_ID_KEY

log = logging.getLogger(__name__)

CHANGES = {"Enrol", "Rename", "Merge", "Remove", "Undo"}
"""The methods that need a curator."""
_BULK = {"IdentifyStream", "SegmentStream", "Enrol"}
_MAX_DETAIL_BYTES = 2000  # a status travels in a header, and clients drop large ones
_STATUS: dict[type[Exception], tuple[StatusCode, str]] = {
    BusyError: (StatusCode.RESOURCE_EXHAUSTED, BUSY),
    UnauthenticatedError: (StatusCode.UNAUTHENTICATED, "unauthenticated"),
    ForbiddenError: (StatusCode.PERMISSION_DENIED, "forbidden"),
    UnknownBundleError: (StatusCode.NOT_FOUND, "unknown_bundle"),
    CatalogError: (StatusCode.FAILED_PRECONDITION, "catalog"),
    UsageError: (StatusCode.INVALID_ARGUMENT, "usage"),
}


class Rpc:
    """One call. Its messages are read on demand, so a refusal does not wait for a photo's bytes."""

    def __init__(self, core: Core, method: MethodDescriptor, context: Any) -> None:
        metadata = dict(context.invocation_metadata())
        core.access.check(metadata.get("authorization"), changes_catalog=method.name in CHANGES)
        chain = "segment" if method.containing_service.name == "Segmenter" else "identify"
        self.engine = core.engine(metadata.get(BUNDLE_KEY), chain)
        default = Priority.BULK if method.name in _BULK else Priority.INTERACTIVE
        try:
            self.priority = Priority(metadata.get(PRIORITY_KEY, default))
        except ValueError as error:
            raise UsageError(f"{PRIORITY_KEY} is interactive or bulk") from error
        self._context, self._message = context, GetMessageClass(method.input_type)

    async def read(self) -> Any:
        """The call's one message."""
        with suppress(TimeoutError):
            async with asyncio.timeout(READ_TIMEOUT_S):
                if (message := await self._next()) is not None:
                    return message
        raise UsageError(f"no whole message came within {READ_TIMEOUT_S} s")

    async def messages(self) -> AsyncIterator[Any]:
        while (message := await self._next()) is not None:
            yield message

    async def _next(self) -> Any:
        data = await self._context.read()
        try:
            return None if data is grpc.aio.EOF else self._message.FromString(data)
        except DecodeError as error:
            raise UsageError(f"the message is not a {self._message.__name__}") from error

    async def require_caller(self) -> None:
        """Raises if the caller has cancelled. To a reader, that may look like the stream's end."""
        await self._context.send_initial_metadata(())

    async def write(self, message: Any) -> None:
        await self._context.write(message)


Method = Callable[[Rpc], Awaitable[Any]]


def service_handler(
    core: Core, service: ServiceDescriptor, methods: dict[str, Method]
) -> grpc.GenericRpcHandler:
    """Every method is registered as taking a stream, which looks the same on the wire."""
    handlers: dict[str, Any] = {}
    for method in service.methods:
        kind = (
            grpc.stream_stream_rpc_method_handler
            if method.server_streaming
            else grpc.stream_unary_rpc_method_handler
        )
        serialise = GetMessageClass(method.output_type).SerializeToString
        handlers[method.name] = kind(_guarded(core, method, methods[method.name]), None, serialise)
    return grpc.method_handlers_generic_handler(service.full_name, handlers)


def _guarded(
    core: Core, method: MethodDescriptor, handle: Method
) -> Callable[[Any, Any], Awaitable[Any]]:
    async def guarded(_: Any, context: Any) -> Any:
        with core.metrics.call(
            method.name, dict(context.invocation_metadata()).get(REQUEST_ID_KEY)
        ) as call:
            try:
                reply = await handle(Rpc(core, method, context))
            except Exception as error:
                if context.done():  # the caller left, and writing to it failed
                    return None
                status, call.outcome, detail = _failure(error)
            else:
                call.outcome = "ok"
                context.set_trailing_metadata([(REQUEST_ID_KEY, call.id)])
                return reply
        detail = detail.encode()[-_MAX_DETAIL_BYTES:].decode(errors="ignore")
        return await context.abort(
            status, detail, ((CAUSE_KEY, call.outcome), (REQUEST_ID_KEY, call.id))
        )

    return guarded


def _failure(error: Exception) -> tuple[StatusCode, str, str]:
    if isinstance(error, PhotoError):
        status = (
            StatusCode.INTERNAL if error.code is Cause.INTERNAL else StatusCode.INVALID_ARGUMENT
        )
        return status, error.code.value, error.message
    if isinstance(error, CallosityError) and type(error) in _STATUS:
        return *_STATUS[type(error)], str(error)
    log.error("a call failed", exc_info=error)
    return StatusCode.INTERNAL, "failed", "the server failed; its log has the cause"
