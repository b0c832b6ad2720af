"""Gets the photo that an `image_uri` names: from the URI itself, or from a listed host."""

import asyncio
import base64
from collections.abc import Callable, Sequence
from http import HTTPStatus
from urllib.parse import unquote

import aiohttp
from yarl import URL

from callosity.engine.errors import CallosityError, UsageError
from callosity.engine.images.reading import MAX_FILE_BYTES
from callosity.server.core import READ_TIMEOUT_S

MAX_REDIRECTS = 5
_REDIRECTS = {301, 302, 303, 307, 308}


class RefusalError(CallosityError):
    """An HTTP request gets this status. Wildbook retries 408, 429 and 5xx, and no other."""

    def __init__(self, status: HTTPStatus, cause: str, message: str) -> None:
        super().__init__(message)
        self.status, self.cause = status, cause


class Fetcher:
    """A host listed without a port is trusted on the standard port of http and https only."""

    def __init__(self, session: aiohttp.ClientSession, hosts: Sequence[str]) -> None:
        self._session = session
        self._allowed: set[tuple[str | None, int | None]] = set()
        for host in hosts:
            try:
                url = URL(host if "://" in host else f"//{host}")
                self._allowed |= {
                    (url.host, port) for port in ([url.port] if url.port else [80, 443])
                }
            except ValueError as error:
                raise UsageError(f"--image-host {host}: {error}") from error

    async def fetch(self, uri: str, count: Callable[[int], None]) -> bytes:
        """`count` is told of bytes as they are downloaded, and may raise to stop that."""
        if uri[:5].lower() == "data:":
            return _from_data_uri(uri)
        try:
            async with asyncio.timeout(READ_TIMEOUT_S):
                return await self._download(URL(uri), count)
        except ValueError as error:
            raise RefusalError(
                HTTPStatus.BAD_REQUEST, "bad_uri", "image_uri is not a valid URL"
            ) from error
        except TimeoutError as error:
            raise RefusalError(
                HTTPStatus.GATEWAY_TIMEOUT,
                "fetch",
                f"the photo took over {READ_TIMEOUT_S} s to fetch",
            ) from error
        except aiohttp.ClientError as error:
            raise RefusalError(
                HTTPStatus.BAD_GATEWAY,
                "fetch",
                "the photo's host could not be reached, or broke off",
            ) from error

    async def _download(self, url: URL, count: Callable[[int], None]) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            if url.scheme not in {"http", "https"}:
                raise RefusalError(
                    HTTPStatus.BAD_REQUEST,
                    "bad_uri",
                    "image_uri must be a data:, http: or https: URI",
                )
            if (url.host, url.port) not in self._allowed:
                problem = f"{url.host}:{url.port} is not among this server's --image-host entries"
                raise RefusalError(HTTPStatus.FORBIDDEN, "unlisted_host", problem)
            async with self._session.get(url, allow_redirects=False) as response:
                if response.status in _REDIRECTS and "Location" in response.headers:
                    url = url.join(URL(response.headers["Location"]))
                else:
                    return await _body(response, count)
        raise RefusalError(
            HTTPStatus.UNPROCESSABLE_ENTITY,
            "fetch",
            f"image_uri redirects over {MAX_REDIRECTS} times",
        )


async def read_bounded(
    stream: aiohttp.StreamReader, declared: int | None, most: int, count: Callable[[int], None]
) -> bytes:
    """A whole body, refused as soon as its declared or its real length passes `most`."""
    chunks: list[bytes] = []
    length = 0
    while max(length, declared or 0) <= most:
        if not (chunk := await stream.readany()):
            return b"".join(chunks)
        count(len(chunk))
        chunks.append(chunk)
        length += len(chunk)
    problem = f"the photo is over the limit of {MAX_FILE_BYTES // 10**6} MB"
    raise RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large", problem)


async def _body(response: aiohttp.ClientResponse, count: Callable[[int], None]) -> bytes:
    if response.status != HTTPStatus.OK:
        passing = response.status >= 500 or response.status in {408, 429}
        status = HTTPStatus.BAD_GATEWAY if passing else HTTPStatus.UNPROCESSABLE_ENTITY
        raise RefusalError(status, "fetch", f"the photo's host answered {response.status}")
    return await read_bounded(response.content, response.content_length, MAX_FILE_BYTES, count)


def _from_data_uri(uri: str) -> bytes:
    header, _, content = uri.partition(",")
    try:
        if header.lower().endswith(";base64"):
            return base64.b64decode(unquote(content))
    except ValueError:
        pass
    raise RefusalError(HTTPStatus.BAD_REQUEST, "bad_uri", "a data: URI must hold base64")
