"""The server, over gRPC and HTTP, and its Python client."""

from callosity.server.client import Client

__all__ = ["Client"]
