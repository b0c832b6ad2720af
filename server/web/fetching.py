"""Gets the photo that an `image_uri` names: from the URI itself, or from a listed host."""

import asyncio
import binascii
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import unquote

import aiohttp
from yarl import URL

from callosity.engine.errors import UsageError
from callosity.engine.images.reading import MAX_FILE_BYTES
from callosity.server.errors import (
    BadUriError,
    HostDownError,
    NoPhotoAtUriError,
    SlowHostError,
    UnlistedHostError,
)
from callosity.server.queue.room import Room
from callosity.server.web.calls import receive

FETCH_TIMEOUT_S = 60
MAX_REDIRECTS = 5
MAX_BASE64_BYTES = MAX_FILE_BYTES * 3 // 2  # with room for line breaks
_REDIRECTS = {301, 302, 303, 307, 308}


class Fetcher:
    """A host listed without a port is trusted on the standard port of http and https only."""

    def __init__(self, session: aiohttp.ClientSession, hosts: Sequence[str], room: Room) -> None:
        self._session, self._room = session, room
        self._allowed: set[tuple[str | None, int | None]] = set()
        for host in hosts:
            try:
                url = URL(host if "://" in host else f"//{host}")
                self._allowed |= {
                    (url.host, port) for port in ([url.port] if url.port else [80, 443])
                }
            except ValueError as error:
                raise UsageError(f"--image-host {host}: {error}") from error

    async def fetch(self, uri: str) -> bytes:
        if uri[:5].lower() == "data:":
            return _from_data_uri(uri)
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_S):
                return await self._download(URL(uri))
        except ValueError as error:
            raise BadUriError("image_uri is not a valid URL") from error
        except TimeoutError as error:
            raise SlowHostError("the photo's host was too slow") from error
        except aiohttp.ClientError as error:
            raise HostDownError("the photo's host could not be reached, or broke off") from error

    async def _download(self, url: URL) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            if url.scheme not in {"http", "https"}:
                raise BadUriError("image_uri must be a data:, http: or https: URI")
            if (url.host, url.port) not in self._allowed:
                raise UnlistedHostError(
                    f"{url.host}:{url.port} is not among this server's --image-host entries"
                )
            async with self._session.get(url, allow_redirects=False) as response:
                if response.status in _REDIRECTS and "Location" in response.headers:
                    url = url.join(URL(response.headers["Location"]))
                    continue
                if response.status == HTTPStatus.OK:
                    return await receive(self._room, response, MAX_FILE_BYTES, "the photo")
                may_pass = response.status >= 500 or response.status in {408, 429}
                kind = HostDownError if may_pass else NoPhotoAtUriError
                raise kind(f"the photo's host answered {response.status}")
        raise NoPhotoAtUriError(f"image_uri redirects over {MAX_REDIRECTS} times")


def _from_data_uri(uri: str) -> bytes:
    header, _, content = uri.partition(",")
    try:
        if header.lower().endswith(";base64"):
            return binascii.a2b_base64(unquote(content))
    except ValueError:
        pass
    raise BadUriError("a data: URI must hold base64")
