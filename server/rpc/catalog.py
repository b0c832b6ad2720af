"""The Catalog service of `callosity.proto`."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from callosity.engine import Catalog
from callosity.engine.catalog.enrolment import as_entry, record
from callosity.engine.catalog.entries import Change, Entry
from callosity.engine.errors import PhotoError
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.server import catalog_messages
from callosity.server.queue.work import Work
from callosity.server.rpc.calls import Method, Rpc

MAX_ENROLLED = 20_000  # their crops wait in memory for the one transaction
_CHANGING = "changing the catalog"


async def enrol(rpc: Rpc) -> pb.EnrolResponse:
    rpc.caller.require_curator(_CHANGING)
    engine = rpc.engine()
    engine.catalog.require_writable()

    def work(message: pb.EnrolRequest) -> Work[Entry | PhotoError]:
        enrolment = catalog_messages.enrolment_from_wire(message)
        return Work(engine.identifier, [enrolment.request], partial(as_entry, enrolment))

    entries = await rpc.run_all(work, MAX_ENROLLED)
    report = await asyncio.to_thread(record, engine.catalog, engine.bundle.model_id, entries)
    return catalog_messages.report_to_wire(report)


def _reading(act: Callable[[Catalog, Any], Any], curators_only: str | None = None) -> Method:
    """`curators_only` says what the caller is about to do, if that needs a curator."""

    async def method(rpc: Rpc) -> Any:
        if curators_only:
            rpc.caller.require_curator(curators_only)
        return await asyncio.to_thread(act, rpc.engine().catalog, await rpc.message())

    return method


def _changing(act: Callable[[Catalog, Any], Change]) -> Method:
    return _reading(lambda catalog, message: pb.Change(**asdict(act(catalog, message))), _CHANGING)


def _if_set(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


# In each, `c` is the caller's catalog and `m` the call's message.
METHODS: dict[str, Method] = {
    "Enrol": enrol,
    "ListIndividuals": _reading(
        lambda c, _: pb.ListIndividualsResponse(individuals=map(asdict, c.individuals()))
    ),
    "GetIndividual": _reading(lambda c, m: pb.Individual(**asdict(c.individual(m.individual)))),
    "GetRecord": _reading(
        lambda c, m: pb.Record(photos=map(asdict, c.record(_if_set(m, "individual")))),
        "reading where whales were seen",
    ),
    "ListPhotos": _reading(lambda c, m: pb.ListPhotosResponse(photos=c.photos(m.individual))),
    "ListChanges": _reading(lambda c, _: pb.ListChangesResponse(changes=map(asdict, c.history()))),
    "Rename": _changing(lambda c, m: c.rename(m.individual, m.to)),
    "Merge": _changing(lambda c, m: c.merge(m.individual, m.into)),
    "Remove": _changing(lambda c, m: c.remove(m.individual, _if_set(m, "photo"))),
    "Move": _changing(lambda c, m: c.move(m.individual, m.photo, m.to)),
    "Edit": _changing(
        lambda c, m: c.edit(
            m.individual, {cell.column: cell.value for cell in m.cells}, _if_set(m, "photo")
        )
    ),
    "Undo": _changing(lambda c, _: c.undo()),
}
