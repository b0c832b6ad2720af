"""A server's catalog, as the Python client offers it."""

from collections.abc import Callable, Mapping
from typing import Any

from callosity.engine.catalog.entries import Change, Individual, Photo
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.server.catalog_messages import (
    change_from_wire,
    individual_from_wire,
    photo_from_wire,
)


class RemoteCatalog:
    """With the verbs of `callosity.engine.Catalog`."""

    def __init__(self, call: Callable[[Any, Any], Any], stub: Any) -> None:
        self._call, self._stub = call, stub

    def individuals(self) -> list[Individual]:
        reply = self._call(self._stub.ListIndividuals, pb.ListIndividualsRequest())
        return list(map(individual_from_wire, reply.individuals))

    def individual(self, name: str) -> Individual:
        request = pb.GetIndividualRequest(individual=name)
        return individual_from_wire(self._call(self._stub.GetIndividual, request))

    def photos(self, individual: str) -> list[str]:
        request = pb.ListPhotosRequest(individual=individual)
        return list(self._call(self._stub.ListPhotos, request).photos)

    def record(self, individual: str | None = None) -> list[Photo]:
        reply = self._call(self._stub.GetRecord, pb.GetRecordRequest(individual=individual))
        return list(map(photo_from_wire, reply.photos))

    def history(self) -> list[Change]:
        reply = self._call(self._stub.ListChanges, pb.ListChangesRequest())
        return list(map(change_from_wire, reply.changes))

    def rename(self, old: str, new: str) -> Change:
        return self._change(self._stub.Rename, pb.RenameRequest(individual=old, to=new))

    def merge(self, individual: str, into: str) -> Change:
        return self._change(self._stub.Merge, pb.MergeRequest(individual=individual, into=into))

    def remove(self, individual: str, photo: str | None = None) -> Change:
        return self._change(self._stub.Remove, pb.RemoveRequest(individual=individual, photo=photo))

    def move(self, individual: str, photo: str, to: str) -> Change:
        request = pb.MoveRequest(individual=individual, photo=photo, to=to)
        return self._change(self._stub.Move, request)

    def edit(self, individual: str, cells: Mapping[str, str], photo: str | None = None) -> Change:
        listed = [pb.Cell(column=column, value=value) for column, value in cells.items()]
        request = pb.EditRequest(individual=individual, cells=listed, photo=photo)
        return self._change(self._stub.Edit, request)

    def undo(self) -> Change:
        return self._change(self._stub.Undo, pb.UndoRequest())

    def _change(self, method: Any, request: Any) -> Change:
        return change_from_wire(self._call(method, request))
