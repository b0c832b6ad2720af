"""Takes a server's ports, and offers its metrics on one of them."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, start_http_server

from callosity.engine.errors import ServerError
from callosity.server.settings import Settings


@dataclass(frozen=True)
class Addresses:
    """Where a server listens, each as HOST:PORT."""

    grpc: str
    http: str | None
    metrics: str | None


@dataclass(frozen=True)
class Sockets:
    """One for each of the host's addresses. They refuse callers until a server listens on them."""

    grpc: Sequence[socket.socket]
    http: Sequence[socket.socket]


@contextmanager
def taking_ports(
    settings: Settings, registry: CollectorRegistry
) -> Iterator[tuple[Sockets, Addresses]]:
    """Raises `ServerError` if one is in use."""
    host, http, metrics = settings.host, None, None
    with ExitStack() as stack:
        grpc_sockets, grpc = _bound(stack, host, settings.port)
        http_sockets: list[socket.socket] = []
        if settings.http_port is not None:
            http_sockets, http = _bound(stack, host, settings.http_port)
            if http == grpc:
                raise ServerError(f"cannot listen on {http} for both gRPC and HTTP")
        if settings.metrics_port is not None:
            with _binding(settings.metrics_host, settings.metrics_port):
                exporter, _ = start_http_server(
                    settings.metrics_port, settings.metrics_host, registry
                )
            stack.callback(exporter.server_close)
            stack.callback(exporter.shutdown)
            metrics = _address(settings.metrics_host, exporter.server_port)
        yield Sockets(grpc_sockets, http_sockets), Addresses(grpc, http, metrics)


def _bound(stack: ExitStack, host: str, port: int) -> tuple[list[socket.socket], str]:
    sockets = []
    with _binding(host, port):
        found = socket.getaddrinfo(host or None, 0, 0, socket.SOCK_STREAM, 0, socket.AI_PASSIVE)
        for family, kind, protocol, _, address in dict.fromkeys(found):
            sock = stack.enter_context(socket.socket(family, kind, protocol))
            # For a quick restart. On Windows it would let a second server take a busy port.
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            if family == socket.AF_INET6:  # "::" alone takes IPv4 too
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, len(found) > 1)
            sock.bind((address[0], port, *address[2:]))
            port = sock.getsockname()[1]
            sockets.append(sock)
    return sockets, _address(host, port)


@contextmanager
def _binding(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ServerError(f"cannot listen on {_address(host, port)}: {error.strerror}") from error


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
