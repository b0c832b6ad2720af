"""The Python client: the engine's verbs and types, answered by a server."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import grpc

from callosity.engine.answers import (
    Answer,
    BundleInfo,
    Embeddings,
    EnrolReport,
    Identification,
    Ranking,
    Segmentation,
)
from callosity.engine.api import Identifying, Segmenting
from callosity.engine.catalog.enrolment import Enrollable, as_enrolment
from callosity.engine.errors import (
    BusyError,
    CatalogError,
    CatalogUnavailableError,
    Cause,
    PhotoError,
    ServerError,
    UsageError,
)
from callosity.engine.request import Request, SegmentRequest
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.proto.v1 import callosity_pb2_grpc as stubs
from callosity.server import catalog_messages, messages
from callosity.server.remote_catalog import RemoteCatalog
from callosity.server.settings import DEFAULT_PORT, read_secret

log = logging.getLogger(__name__)
TOKEN_VARIABLE = "CALLOSITY_TOKEN"  # noqa: S105
_LOCAL_HOSTS = ("127.", "localhost:", "[::1]")
_OPTIONS = [
    ("grpc.max_receive_message_length", messages.MAX_MESSAGE_BYTES),
    # A link that has died ends its calls within 30 s, streams too.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_reconnect_backoff_ms", 1000),  # by default it grows to two minutes
    ("grpc.use_local_subchannel_pool", 1),  # a connection of its own, perhaps to another worker
]
_ERRORS = {
    kind.status.cause: kind
    for kind in (BusyError, CatalogError, CatalogUnavailableError, UsageError)
}


class Client(Identifying, Segmenting):
    """Threads may share one. Besides the engine's errors, calls raise `ServerError` or `BusyError`.

    `tls` trusts the system's authorities, and `tls_ca` the one given. `tls_cert` and `tls_key`
    are for mutual TLS. `token` defaults to the environment's CALLOSITY_TOKEN. `timeout_s` bounds
    each call but the streams.
    """

    def __init__(
        self,
        address: str = f"127.0.0.1:{DEFAULT_PORT}",
        *,
        bundle: str | None = None,
        token: str | None = None,
        bulk: bool = False,
        timeout_s: float | None = 120,
        tls: bool = False,
        tls_ca: Path | None = None,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
    ) -> None:
        if bool(tls_cert) != bool(tls_key):
            raise UsageError("mutual TLS needs both a certificate and its key")
        self.address, self._timeout_s = address, timeout_s
        self._warning: str | None = None
        options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not address.startswith(_LOCAL_HOSTS)))]
        if tls or tls_ca or tls_cert:
            files = (
                read_secret(Path(file)) if file else None for file in (tls_ca, tls_key, tls_cert)
            )
            self._channel = grpc.secure_channel(
                address, grpc.ssl_channel_credentials(*files), options
            )
        else:
            self._channel = grpc.insecure_channel(address, options)
        token = token or next(iter(os.environ.get(TOKEN_VARIABLE, "").split()), None)
        metadata = {
            "authorization": token and f"Bearer {token}",
            messages.BUNDLE_KEY: bundle,
            messages.PRIORITY_KEY: "bulk" if bulk else None,
        }
        self._metadata = [(key, value) for key, value in metadata.items() if value]
        if not all(value.isascii() and value.isprintable() for _, value in self._metadata):
            raise UsageError("a token and a bundle's name must be printable ASCII")
        self._identifier: Any = stubs.IdentifierStub(self._channel)
        self._segmenter: Any = stubs.SegmenterStub(self._channel)
        self._catalog: Any = stubs.CatalogStub(self._channel)
        self.catalog = RemoteCatalog(self._call, self._catalog)

    def bundles(self) -> list[BundleInfo]:
        """What the server has loaded, its default first."""
        return [
            messages.bundle_from_wire(b)
            for b in self._call(self._identifier.ListBundles, pb.ListBundlesRequest()).bundles
        ]

    def info(self, chain: str = "identify") -> BundleInfo:
        """The bundle that this client chose, or else the server's default for a chain."""
        bundles, chosen = self.bundles(), dict(self._metadata).get(messages.BUNDLE_KEY)
        return max(bundles, key=lambda bundle: (bundle.name == chosen, bundle.chain == chain))

    def enrol(self, photos: Iterable[Enrollable]) -> EnrolReport:
        unsent: list[PhotoError] = []

        def requests() -> Iterator[pb.EnrolRequest]:
            for photo in photos:
                message = PhotoError.caught(catalog_messages.enrolment_to_wire, as_enrolment(photo))
                if isinstance(message, PhotoError):
                    unsent.append(message)
                else:
                    yield message

        with self._streaming(requests()) as stream:
            report = catalog_messages.report_from_wire(
                self._catalog.Enrol(stream, metadata=self._metadata)
            )
        return replace(report, refused=(*unsent, *report.refused))

    def close(self) -> None:
        self._channel.close()

    def _call(self, method: Any, message: Any) -> Any:
        """One call of a generated stub's method, with this client's metadata and errors."""
        with self._errors(
            message.name if isinstance(message, pb.Photo | pb.SegmentRequest) else ""
        ):
            reply, call = method.with_call(message, self._timeout_s, self._metadata)
        self._note_warning(call)
        return reply

    def _note_warning(self, call: Any) -> None:
        """Logs once that a server's answers may be out of date."""
        warning = dict(call.trailing_metadata()).get(messages.WARNING_KEY)
        if warning and warning != self._warning:
            log.warning("the server at %s says: %s", self.address, warning)
        self._warning = warning

    def _identify(self, request: Request) -> Identification:
        return messages.identification_from_wire(
            self._call(self._identifier.Identify, messages.request_to_wire(request))
        )

    def _embed(self, request: Request) -> Embeddings:
        return messages.embeddings_from_wire(
            self._call(self._identifier.Embed, messages.request_to_wire(request))
        )

    def _identify_many(self, requests: Iterable[Request]) -> Iterator[Answer]:
        return self._in_order(
            self._identifier.IdentifyStream,
            (PhotoError.caught(messages.request_to_wire, request) for request in requests),
            messages.answer_from_wire,
        )

    def _segment(self, request: SegmentRequest) -> Segmentation:
        return messages.segmentation_from_wire(
            self._call(self._segmenter.Segment, messages.segment_request_to_wire(request))
        )

    def _segment_many(
        self, requests: Iterable[SegmentRequest]
    ) -> Iterator[Segmentation | PhotoError]:
        return self._in_order(
            self._segmenter.SegmentStream,
            (PhotoError.caught(messages.segment_request_to_wire, request) for request in requests),
            messages.segment_answer_from_wire,
        )

    def _in_order[T](
        self, method: Any, photos: Iterable[Any], answer: Callable[[Any], T]
    ) -> Iterator[T | PhotoError]:
        """Stream the photos. One that could not be read stays here, and keeps its place."""
        order: deque[PhotoError | None] = deque()  # None stands for a photo that was sent

        def readable() -> Iterator[Any]:
            for message in photos:
                order.append(message if isinstance(message, PhotoError) else None)
                if not isinstance(message, PhotoError):
                    yield message

        with self._streaming(readable()) as stream:
            replies = method(stream, metadata=self._metadata)
            try:
                for reply in replies:
                    yield from iter(order.popleft, None)
                    yield answer(reply)
                self._note_warning(replies)
            finally:
                replies.cancel()
        yield from filter(None, order)

    def _identify_together(self, requests: Sequence[Request], top: int) -> Ranking:
        photos = (messages.request_to_wire(replace(request, top=top)) for request in requests)
        with self._streaming(photos) as stream:
            return messages.ranking_from_wire(
                self._identifier.IdentifyTogether(stream, metadata=self._metadata)
            )

    @contextmanager
    def _streaming[T](self, source: Iterator[T]) -> Iterator[Iterator[T]]:
        """gRPC reads a stream on a thread of its own, and would hide what the source raises."""
        raised: list[Exception] = []

        def watched() -> Iterator[T]:
            try:
                yield from source
            except Exception as error:
                raised.append(error)
                raise

        try:
            with self._errors(""):
                yield watched()
        except ServerError:
            if raised:
                raise raised[0] from None
            raise

    @contextmanager
    def _errors(self, photo: str) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            metadata: Any = error.trailing_metadata() or ()
            cause = dict(metadata).get(messages.CAUSE_KEY, "")
            detail = error.details() or ""
            if cause in set(Cause):
                raise PhotoError(photo, Cause(cause), detail) from None
            if cause in _ERRORS:
                raise _ERRORS[cause](detail) from None
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                raise ServerError(f"no server answers at {self.address}: {detail}") from None
            raise ServerError(f"the server at {self.address} says: {detail}") from None
