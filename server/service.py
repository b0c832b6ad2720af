"""The methods of `callosity.proto`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar

import grpc

from callosity.engine.catalog.enrolment import as_entry, record
from callosity.engine.catalog.entries import Change, Entry
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import BusyError, PhotoError, UsageError
from callosity.engine.identify.embedding import EmbeddedPhoto
from callosity.engine.images.reading import Upload
from callosity.engine.request import PhotoRequest
from callosity.engine.runtime.chain import Chain
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.server import messages
from callosity.server.core import Core
from callosity.server.rpc import Method, Rpc, service_handler

_T = TypeVar("_T")
Seen = EmbeddedPhoto | PhotoError
Work = tuple[PhotoRequest, Callable[[Any], _T]]
"""A photo, and what to make of it on the lane that observed it."""

MAX_STREAMS = 32
MAX_TOGETHER = 1000
MAX_ENROLLED = 20_000  # their crops wait in memory for the one transaction


class Service:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._streams = 0

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        methods: dict[str, Method] = {
            "Identify": self.identify,
            "IdentifyStream": self.identify_stream,
            "IdentifyTogether": self.identify_together,
            "Segment": self.segment,
            "SegmentStream": self.segment_stream,
            "Embed": self.embed,
            "ListBundles": self.list_bundles,
            "Enrol": self.enrol,
            "ListIndividuals": _on_catalog(
                lambda c, _: pb.ListIndividualsResponse(individuals=map(asdict, c.individuals()))
            ),
            "ListPhotos": _on_catalog(
                lambda c, m: pb.ListPhotosResponse(photos=c.photos(m.individual))
            ),
            "ListChanges": _on_catalog(
                lambda c, _: pb.ListChangesResponse(changes=map(asdict, c.history()))
            ),
            "Rename": _on_catalog(lambda c, m: _wire(c.rename(m.individual, m.to))),
            "Merge": _on_catalog(lambda c, m: _wire(c.merge(m.individual, m.into))),
            "Remove": _on_catalog(
                lambda c, m: _wire(c.remove(m.individual, m.photo if m.HasField("photo") else None))
            ),
            "Undo": _on_catalog(lambda c, _: _wire(c.undo())),
        }
        return [
            service_handler(self._core, service, methods)
            for service in pb.DESCRIPTOR.services_by_name.values()
        ]

    async def identify(self, rpc: Rpc) -> pb.Identification:
        def answer(seen: Seen) -> pb.Identification:
            return messages.identification_to_wire(PhotoError.raised(rpc.engine.rank([seen])[0]))

        return await self._one(rpc, rpc.engine.identifier, messages.request_from_wire, answer)

    async def embed(self, rpc: Rpc) -> pb.Embeddings:
        def answer(seen: Seen) -> pb.Embeddings:
            return messages.embeddings_to_wire(
                rpc.engine.identifier.embeddings(PhotoError.raised(seen))
            )

        return await self._one(rpc, rpc.engine.identifier, messages.request_from_wire, answer)

    async def identify_stream(self, rpc: Rpc) -> None:
        def answer(seen: Seen) -> pb.Answer:
            return messages.answer_to_wire(rpc.engine.rank([seen])[0])

        work = ((messages.request_from_wire(m), answer) async for m in rpc.messages())
        await self._each(rpc, rpc.engine.identifier, work, rpc.write)

    async def identify_together(self, rpc: Rpc) -> pb.Ranking:
        work = ((messages.request_from_wire(m), _without_photo) async for m in rpc.messages())
        seen = await self._all(rpc, work, MAX_TOGETHER)
        if not seen:
            raise UsageError("a ranking needs at least one photo")
        ranking = await asyncio.to_thread(rpc.engine.rank_together, seen, seen[0].request.top)
        return messages.ranking_to_wire(ranking)

    async def segment(self, rpc: Rpc) -> pb.Segmentation:
        return await self._one(
            rpc,
            rpc.engine.segmenter,
            messages.segment_request_from_wire,
            lambda result: messages.segmentation_to_wire(PhotoError.raised(result).answer),
        )

    async def segment_stream(self, rpc: Rpc) -> None:
        work = (
            (messages.segment_request_from_wire(m), messages.segment_answer_to_wire)
            async for m in rpc.messages()
        )
        await self._each(rpc, rpc.engine.segmenter, work, rpc.write)

    async def enrol(self, rpc: Rpc) -> pb.EnrolResponse:
        engine = rpc.engine
        engine.catalog.require_writable()
        work = (
            (
                replace(messages.request_from_wire(m.photo), keep_crops=True),
                partial(as_entry, m.individual),
            )
            async for m in rpc.messages()
        )
        entries: list[Entry | PhotoError] = await self._all(rpc, work, MAX_ENROLLED)
        await rpc.require_caller()
        return messages.report_to_wire(
            await asyncio.to_thread(record, engine.catalog, engine.bundle.model_id, entries)
        )

    async def list_bundles(self, _: Rpc) -> pb.ListBundlesResponse:
        return pb.ListBundlesResponse(
            bundles=[asdict(engine.info()) for engine in self._core.engines.values()]
        )

    async def _one(
        self,
        rpc: Rpc,
        chain: Chain[Any, Any],
        parse: Callable[[Any], PhotoRequest],
        finish: Callable[[Any], _T],
    ) -> _T:
        with self._core.admission.admit(rpc.priority) as place:
            request = parse(await rpc.read())
            place.grow(_size(request))
            return await self._core.batcher.run(chain, request, rpc.priority, finish)

    async def _all(self, rpc: Rpc, work: AsyncIterator[Work[_T]], most: int) -> list[_T]:
        results: list[_T] = []

        async def keep(result: _T) -> None:
            results.append(result)
            if len(results) > most:
                raise UsageError(f"this call takes at most {most} photos")

        await self._each(rpc, rpc.engine.identifier, work, keep)
        return results

    async def _each(
        self,
        rpc: Rpc,
        chain: Chain[Any, Any],
        work: AsyncIterator[Work[_T]],
        deliver: Callable[[_T], Awaitable[None]],
    ) -> None:
        """Run a stream's photos, several at a time, and deliver their results in order."""
        core = self._core
        under_way: asyncio.Queue[asyncio.Task[_T] | None] = asyncio.Queue(core.stream_depth)

        def counted(finish: Callable[[Any], _T], seen: object) -> _T:
            if isinstance(seen, PhotoError):
                core.metrics.errors.labels(seen.code.value).inc()
            return finish(seen)

        async def feed() -> None:
            async for request, finish in work:
                with ExitStack() as held:
                    held.enter_context(await core.admission.wait(rpc.priority, _size(request)))
                    task = tasks.create_task(
                        core.batcher.run(chain, request, rpc.priority, partial(counted, finish))
                    )
                    task.add_done_callback(partial(_release, held.pop_all()))
                await under_way.put(task)
            await under_way.put(None)

        if self._streams >= MAX_STREAMS:
            raise BusyError(f"the server has {MAX_STREAMS} streams open: try again shortly")
        self._streams += 1
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(feed())
                while task := await under_way.get():
                    await deliver(await task)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            self._streams -= 1


def _on_catalog(act: Callable[[Catalog, Any], Any]) -> Method:
    async def method(rpc: Rpc) -> Any:
        return await asyncio.to_thread(act, rpc.engine.catalog, await rpc.read())

    return method


def _release(held: ExitStack, _: object) -> None:
    held.close()


def _wire(change: Change) -> pb.Change:
    return pb.Change(**asdict(change))


def _size(request: PhotoRequest) -> int:
    return len(request.photo.data) if isinstance(request.photo, Upload) else 0


def _without_photo(seen: Seen) -> EmbeddedPhoto:
    """An observation that does not keep its photo's bytes in memory."""
    observation = PhotoError.raised(seen)
    return replace(
        observation,
        request=replace(observation.request, photo=Upload(observation.request.name, b"")),
    )
