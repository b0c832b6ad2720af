"""The Identifier and Segmenter services of `callosity.proto`."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from callosity.engine import Engine
from callosity.engine.errors import PhotoError, UsageError
from callosity.engine.identify.embedding import EmbeddedPhoto
from callosity.engine.images.reading import Upload
from callosity.engine.segment.chain import Segmented
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.server import messages
from callosity.server.queue.work import Work
from callosity.server.rpc.calls import Method, Rpc

MAX_TOGETHER = 1000


async def identify(rpc: Rpc) -> pb.Identification:
    engine = rpc.engine()

    def answer(result: EmbeddedPhoto | PhotoError) -> pb.Identification:
        return messages.identification_to_wire(PhotoError.raised(engine.rank([result])[0]))

    return await rpc.run(_identifying(rpc, engine, answer))


async def identify_stream(rpc: Rpc) -> None:
    engine = rpc.engine()

    def answer(result: EmbeddedPhoto | PhotoError) -> pb.Answer:
        return messages.answer_to_wire(engine.rank([result])[0])

    await rpc.run_each(_identifying(rpc, engine, answer))


async def identify_together(rpc: Rpc) -> pb.Ranking:
    engine = rpc.engine()
    photos = await rpc.run_all(_identifying(rpc, engine, _without_file), MAX_TOGETHER)
    if not photos:
        raise UsageError("a ranking needs at least one photo")
    ranking = await asyncio.to_thread(engine.rank_together, photos, photos[0].request.top)
    return messages.ranking_to_wire(ranking)


async def embed(rpc: Rpc) -> pb.Embeddings:
    engine = rpc.engine()

    def answer(result: EmbeddedPhoto | PhotoError) -> pb.Embeddings:
        return messages.embeddings_to_wire(engine.identifier.embeddings(PhotoError.raised(result)))

    return await rpc.run(_identifying(rpc, engine, answer))


async def list_bundles(rpc: Rpc) -> pb.ListBundlesResponse:
    engines = rpc.engines()
    in_order = sorted(engines.by_name.values(), key=lambda engine: engine is not engines.default)
    return pb.ListBundlesResponse(bundles=[asdict(engine.info()) for engine in in_order])


async def segment(rpc: Rpc) -> pb.Segmentation:
    def answer(result: Segmented | PhotoError) -> pb.Segmentation:
        return messages.segmentation_to_wire(PhotoError.raised(result).answer)

    return await rpc.run(_segmenting(rpc, answer))


async def segment_stream(rpc: Rpc) -> None:
    await rpc.run_each(_segmenting(rpc, messages.segment_answer_to_wire))


METHODS: dict[str, Method] = {
    "Identify": identify,
    "IdentifyStream": identify_stream,
    "IdentifyTogether": identify_together,
    "Embed": embed,
    "ListBundles": list_bundles,
    "Segment": segment,
    "SegmentStream": segment_stream,
}


def _identifying[T](
    rpc: Rpc, engine: Engine, finish: Callable[[Any], T]
) -> Callable[[pb.Photo], Work[T]]:
    chain = engine.identifier

    def work(message: pb.Photo) -> Work[T]:
        request = messages.request_from_wire(message)
        rpc.caller.check_filter(request.where)
        return Work(chain, [request], finish)

    return work


def _segmenting[T](rpc: Rpc, finish: Callable[[Any], T]) -> Callable[[pb.SegmentRequest], Work[T]]:
    chain = rpc.engine("segment").segmenter
    return lambda message: Work(chain, [messages.segment_request_from_wire(message)], finish)


def _without_file(result: EmbeddedPhoto | PhotoError) -> EmbeddedPhoto:
    """So that its bytes do not stay in memory until the stream ends."""
    photo = PhotoError.raised(result)
    return replace(photo, request=replace(photo.request, photo=Upload(photo.request.name, b"")))
