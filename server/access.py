"""Who may call the server, which catalog is theirs, and who may also change that."""

import hashlib
import ipaddress
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass

from callosity.engine.catalog.filters import uses_position
from callosity.engine.errors import ServerError, UsageError
from callosity.server.errors import ForbiddenError, UnauthenticatedError
from callosity.server.settings import Settings

MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class Caller:
    catalog: str = ""
    """The name of the only one that it can reach."""
    is_curator: bool = False

    def require_curator(self, action: str) -> None:
        if not self.is_curator:
            raise ForbiddenError(f"{action} needs a curator's token")

    def check_filter(self, where: Sequence[str]) -> None:
        """A few answers to "near here?" would tell where a whale was seen."""
        if where and uses_position(where):
            self.require_curator("a condition on positions")


class Access:
    """Raises `UsageError` for settings that would let in anyone, or the wrong one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._callers = _callers_by_token(settings)
        if bool(settings.tls_cert) != bool(settings.tls_key) or (
            settings.tls_client_ca and not settings.tls_cert
        ):
            raise UsageError("TLS needs both --tls-cert and --tls-key")
        try:
            self._http_clients = [
                ipaddress.ip_network(text, strict=False) for text in settings.http_clients
            ]
        except ValueError as error:
            raise UsageError(f"--http-client: {error}") from error
        if any(network.prefixlen == 0 for network in self._http_clients):
            raise UsageError("--http-client cannot be every address")
        self._is_open = not (self._callers or settings.tls_client_ca)
        if self._is_open and not is_loopback(settings.host):
            raise UsageError(
                f"listening on {settings.host} needs authentication: "
                "give --token-file, or --tls-client-ca for mutual TLS"
            )
        self.grpc_tls, self.http_tls = self._tls_context("h2"), self._tls_context("http/1.1")

    def caller(self, authorization: str | None) -> Caller:
        """For one that has passed any mutual TLS, which stands in for a reader's token."""
        if self._is_open:
            return Caller(is_curator=True)
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() == "bearer" and (caller := self._callers.get(_digest(token.strip()))):
            return caller
        if self._settings.tls_client_ca and all(c.is_curator for c in self._callers.values()):
            return Caller()
        raise UnauthenticatedError("this server needs a valid bearer token")

    def is_listed(self, peer: str | None) -> bool:
        """Whether an address is among those of `--http-client`."""
        return peer is not None and any(
            ipaddress.ip_address(peer) in network for network in self._http_clients
        )

    def _tls_context(self, protocol: str) -> ssl.SSLContext | None:
        settings = self._settings
        if settings.tls_cert is None:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols([protocol])
        try:
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
            if settings.tls_client_ca:
                context.load_verify_locations(settings.tls_client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            files = filter(None, (settings.tls_cert, settings.tls_key, settings.tls_client_ca))
            raise UsageError(
                f"cannot set up TLS from {', '.join(map(str, files))}: {error}"
            ) from error
        return context


def is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except OSError as error:
        raise ServerError(f"cannot listen on {host}: {error.strerror}") from error
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


def _callers_by_token(settings: Settings) -> dict[bytes, Caller]:
    callers: dict[bytes, Caller] = {}
    for name, tokens in settings.tokens.items():
        if name and name not in settings.catalogs:
            raise UsageError(f"there are tokens for {name}, but no --catalog {name}=FILE")
        for token in (*tokens.readers, *tokens.curators):
            if len(token) < MIN_TOKEN_LENGTH or not token.isascii():
                raise UsageError(f"a token must be at least {MIN_TOKEN_LENGTH} ASCII characters")
            caller = Caller(name, token in tokens.curators)
            if callers.setdefault(_digest(token), caller) != caller:
                raise UsageError("one token is listed for two catalogs: give each its own")
    reachable = {caller.catalog for caller in callers.values()}
    for name in settings.catalogs.keys() - reachable - {""}:
        raise UsageError(f"nobody could reach the catalog {name}: give --token-file {name}=FILE")
    return callers


def _digest(token: str) -> bytes:
    """Tokens are looked up by this, so that the time taken tells nothing of them."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
