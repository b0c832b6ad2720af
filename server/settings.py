"""How a server is set up. The defaults listen on loopback only."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from callosity.engine.errors import UsageError

DEFAULT_PORT = 50051
_NAMED = re.compile(r"([\w-]+)=(.+)", re.ASCII | re.DOTALL)


@dataclass(frozen=True)
class Tokens:
    """The bearer tokens of one catalog."""

    readers: Sequence[str] = field(default=(), repr=False)
    curators: Sequence[str] = field(default=(), repr=False)
    """These may also change it, and read its positions."""


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    """0 takes any free port, here and below."""
    http_port: int | None = None
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"

    max_photos: int | None = None
    """How many photos may be in the server at once. By default, eight batches for each lane."""
    max_megabytes: int = 512

    catalogs: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Files or URLs, by name. The one whose name is empty is the default."""
    tokens: Mapping[str, Tokens] = field(default_factory=dict)
    """By their catalog's name."""

    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    """Callers must show a certificate that this authority signed."""

    http_clients: Sequence[str] = ()
    """Addresses or networks that may make Wildbook's calls with no credentials."""
    image_hosts: Sequence[str] = ()
    """The only places that Wildbook's photos are fetched from, each as HOST or HOST:PORT."""
    ia_class: str = "right_whale_head"
    vector_length: int = 2152


def read_catalogs(options: Iterable[str]) -> dict[str, str]:
    """From options of the form [NAME=]LOCATION."""
    catalogs: dict[str, str] = {}
    for name, location in map(_name_and_value, options):
        if name in catalogs:
            which = f"are called {name}" if name else "have no name"
            raise UsageError(f"two catalogs {which}: give each its own, as --catalog NAME=FILE")
        catalogs[name] = location
    return catalogs


def read_tokens(reader_files: Sequence[str], curator_files: Sequence[str]) -> dict[str, Tokens]:
    """From options of the form [NAME=]FILE, and the default catalog's from the environment."""
    readers = _tokens_by_catalog(reader_files, "CALLOSITY_TOKEN")
    curators = _tokens_by_catalog(curator_files, "CALLOSITY_CURATOR_TOKEN")
    return {n: Tokens(readers.get(n, ()), curators.get(n, ())) for n in readers | curators}


def read_secret(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}") from error


def _tokens_by_catalog(options: Sequence[str], variable: str) -> dict[str, list[str]]:
    tokens = {"": os.environ.get(variable, "").split()}
    for name, path in map(_name_and_value, options):
        listed = read_secret(Path(path)).decode("utf-8-sig", "replace").split()
        if not listed:
            raise UsageError(f"{path} holds no token")
        tokens.setdefault(name, []).extend(listed)
    return tokens


def _name_and_value(option: str) -> tuple[str, str]:
    """A file that has an equals sign in its own name is taken as it is."""
    named = _NAMED.fullmatch(option)
    return (named[1], named[2]) if named and not os.path.exists(option) else ("", option)
