"""Opens and closes the gRPC port."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import grpc
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from callosity.proto.v1 import callosity_pb2 as pb
from callosity.server.core import Core
from callosity.server.messages import MAX_MESSAGE_BYTES
from callosity.server.rpc import catalog, inference, photos
from callosity.server.rpc.calls import service_handler
from callosity.server.rpc.relay import LOOPBACK, Library, Relay

_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A caller may send only this much unasked, so a refused photo never crosses the wire.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 16_384),
    # Callers and proxies may ping as often as they like. By default they would be dropped for it.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_ping_strikes", 0),
    # Our own pings end the calls of a caller that has vanished.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.so_reuseport", 0),  # or two servers could be given one port
]
SERVICES = {
    **{service.full_name: service for service in pb.DESCRIPTOR.services_by_name.values()},
    inference.SERVICE_NAME: inference.SERVICE,
}
_CATALOG = pb.DESCRIPTOR.services_by_name["Catalog"].full_name
_LAST_ANSWERS_S = 1  # for them to leave, once no call is under way


@asynccontextmanager
async def grpc_port(
    core: Core, sockets: Sequence[socket.socket], grace_s: float
) -> AsyncIterator[None]:
    methods = photos.METHODS | catalog.METHODS | inference.METHODS
    library = Library()
    handlers = [
        service_handler(core, *service, methods, library.relays) for service in SERVICES.items()
    ]
    server = grpc.aio.server(handlers=handlers, options=_OPTIONS)
    status = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    _reflect(server)

    async def report_health() -> None:
        """Photos are answered whatever becomes of a catalog, so only its service goes down."""
        states = health_pb2.HealthCheckResponse
        state = states.NOT_SERVING if core.warnings else states.SERVING
        if state != reported.get(_CATALOG):
            reported[_CATALOG] = state
            await status.set(_CATALOG, state)

    reported = dict.fromkeys(SERVICES, health_pb2.HealthCheckResponse.SERVING)
    for name, state in reported.items():
        await status.set(name, state)
    library.port = server.add_insecure_port(f"{LOOPBACK}:0")
    await server.start()
    listeners = [
        await asyncio.get_running_loop().create_server(
            lambda: Relay(core, library),
            sock=sock,
            ssl=core.access.grpc_tls,
            backlog=socket.SOMAXCONN,
        )
        for sock in sockets
    ]
    watching = asyncio.create_task(core.watch_catalogs(report_health))
    try:
        yield
    finally:
        watching.cancel()
        for listener in listeners:
            listener.close()
        await status.enter_graceful_shutdown()
        await _drain(core, server, library, grace_s)


def _reflect(server: grpc.aio.Server) -> None:
    pool = DescriptorPool()
    for module in (pb, health_pb2, reflection_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    pool.Add(inference.file_for_reflection())
    names = [*SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server, pool)


async def _drain(core: Core, server: grpc.aio.Server, library: Library, grace_s: float) -> None:
    stopped = asyncio.create_task(server.stop(grace_s))
    with suppress(TimeoutError):  # our own calls only: a health watch never ends by itself
        await asyncio.wait_for(core.calls.all_ended.wait(), grace_s)
    await asyncio.wait([stopped], timeout=_LAST_ANSWERS_S)
    await server.stop(0)
    await stopped
    with suppress(TimeoutError):
        async with asyncio.timeout(_LAST_ANSWERS_S):
            for relay in list(library.relays.values()):
                await relay.closed.wait()
    for relay in list(library.relays.values()):
        relay.transport.abort()
