"""Turns plain coroutines into gRPC methods, with the checks and the error codes they all share."""

import asyncio
from collections.abc import Awaitable, Callable, Container
from functools import cached_property
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from callosity.engine import Engine
from callosity.engine.errors import UsageError
from callosity.server.access import Caller
from callosity.server.calls import READ_TIMEOUT_S
from callosity.server.core import Core
from callosity.server.engines import Engines
from callosity.server.errors import ForbiddenError, SlowUploadError
from callosity.server.messages import (
    BUNDLE_KEY,
    CAUSE_KEY,
    PRIORITY_KEY,
    REQUEST_ID_KEY,
    WARNING_KEY,
)
from callosity.server.queue.admission import Priority
from callosity.server.queue.work import Work

_MAX_DETAIL_BYTES = 2000  # a status travels in a header, and clients drop large ones


class Rpc:
    """One call. Its messages are read on demand, so a refusal does not wait for a photo's bytes."""

    def __init__(self, core: Core, message_type: Any, context: Any) -> None:
        self.core, self._message_type, self._context = core, message_type, context
        self.metadata: dict[str, str] = dict(context.invocation_metadata())
        self.warning: str | None = None

    @cached_property
    def caller(self) -> Caller:
        return self.core.access.caller(self.metadata.get("authorization"))

    def engines(self) -> Engines:
        """The caller's. Every call that tells anything gets them here, so none skips its token."""
        engines = self.core.engines[self.caller.catalog]
        self.warning = engines.warning
        return engines

    def engine(self, chain: str = "identify") -> Engine:
        return self.engines().choose(self.metadata.get(BUNDLE_KEY), chain)

    async def message(self) -> Any:
        """The call's one message."""
        try:
            async with asyncio.timeout(READ_TIMEOUT_S):
                message = await self._next()
        except TimeoutError as error:
            raise SlowUploadError(f"no whole message came within {READ_TIMEOUT_S} s") from error
        if message is None:
            raise UsageError("the call ended without its message")
        return message

    async def run[T](self, work: Callable[[Any], Work[T]]) -> T:
        """Answer the call's one message."""
        queue, priority = self.core.queue, self._priority(Priority.INTERACTIVE)
        queue.admission.require_space(priority)
        with queue.admission.expecting():
            arrived = work(await self.message())
        return await queue.run(arrived, priority)

    async def run_each[T](
        self,
        work: Callable[[Any], Work[T]],
        deliver: Callable[[T], Awaitable[None]] | None = None,
    ) -> None:
        """Answer each of the call's messages in order, by default to the caller."""

        async def read() -> Work[T] | None:
            message = await self._next()
            return None if message is None else work(message)

        priority = self._priority(Priority.BULK)
        await self.core.queue.stream(read, priority, deliver or self._context.write)

    async def run_all[T](self, work: Callable[[Any], Work[T]], most: int) -> list[T]:
        results: list[T] = []

        async def keep(result: T) -> None:
            results.append(result)
            if len(results) > most:
                raise UsageError(f"this call takes at most {most} photos")

        await self.run_each(work, keep)
        # To a reader, a cancelled stream may look like a finished one. This raises if it was.
        await self._context.send_initial_metadata(())
        return results

    def _priority(self, default: Priority) -> Priority:
        return Priority.named(self.metadata.get(PRIORITY_KEY, default))

    async def _next(self) -> Any:
        data = await self._context.read()
        try:
            return None if data is grpc.aio.EOF else self._message_type.FromString(data)
        except DecodeError as error:
            raise UsageError(f"the message is not a {self._message_type.__name__}") from error


Method = Callable[[Rpc], Awaitable[Any]]


def service_handler(
    core: Core,
    name: str,
    service: ServiceDescriptor,
    methods: dict[str, Method],
    peers: Container[str],
) -> grpc.GenericRpcHandler:
    """Every method is registered as taking a stream, which looks the same on the wire.

    Only calls from the addresses in `peers` are answered.
    """
    handlers: dict[str, Any] = {}
    for method in service.methods:
        kind = (
            grpc.stream_stream_rpc_method_handler
            if method.server_streaming
            else grpc.stream_unary_rpc_method_handler
        )
        serialise = GetMessageClass(method.output_type).SerializeToString
        guarded = _guarded(core, method, methods[method.name], peers)
        handlers[method.name] = kind(guarded, None, serialise)
    return grpc.method_handlers_generic_handler(name, handlers)


def _guarded(
    core: Core, method: MethodDescriptor, handle: Method, peers: Container[str]
) -> Callable[[Any, Any], Awaitable[Any]]:
    message_type = GetMessageClass(method.input_type)

    async def guarded(_: Any, context: Any) -> Any:
        rpc = Rpc(core, message_type, context)
        with core.calls.call(method.name, rpc.metadata.get(REQUEST_ID_KEY)) as call:
            try:
                if context.peer() not in peers:
                    raise ForbiddenError("this port is for the server's own use")
                reply = await handle(rpc)
            except Exception as error:
                if context.done():  # the caller left, and writing to it failed
                    return None
                told = call.fail(error)
            else:
                call.outcome = "ok"
                warning = [(WARNING_KEY, rpc.warning)] if rpc.warning else []
                context.set_trailing_metadata([(REQUEST_ID_KEY, call.id), *warning])
                return reply
        return await context.abort(
            grpc.StatusCode[told.status.grpc],
            str(told).encode(errors="replace")[-_MAX_DETAIL_BYTES:].decode(errors="ignore"),
            ((CAUSE_KEY, call.outcome), (REQUEST_ID_KEY, call.id)),
        )

    return guarded
