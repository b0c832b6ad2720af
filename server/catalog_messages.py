"""A catalog's types from the wire's. They go the other way as `asdict` gives them."""

from dataclasses import asdict, replace
from typing import Any

from callosity.engine.answers import EnrolReport
from callosity.engine.catalog.entries import (
    Change,
    Circumstances,
    Enrolment,
    Facts,
    Individual,
    Photo,
)
from callosity.engine.request import as_request
from callosity.proto.v1 import callosity_pb2 as pb
from callosity.server.messages import (
    error_from_wire,
    error_to_wire,
    request_from_wire,
    request_to_wire,
)


def enrolment_to_wire(enrolment: Enrolment) -> pb.EnrolRequest:
    """Reads the photo if it is a path. Raises `PhotoError`."""
    values = asdict(replace(enrolment, photo=""))
    values["photo"] = request_to_wire(as_request(enrolment.photo))
    return pb.EnrolRequest(**values)


def enrolment_from_wire(message: pb.EnrolRequest) -> Enrolment:
    return _read(
        Enrolment,
        message,
        photo=request_from_wire(message.photo),
        circumstances=_read(Circumstances, message.circumstances),
        facts=_facts(message.facts),
    )


def report_to_wire(report: EnrolReport) -> pb.EnrolResponse:
    refused = map(error_to_wire, report.refused)
    return pb.EnrolResponse(
        added=report.added, present=report.present, refused=refused, notes=report.notes
    )


def report_from_wire(report: pb.EnrolResponse) -> EnrolReport:
    refused = tuple(map(error_from_wire, report.refused))
    return EnrolReport(tuple(report.added), tuple(report.present), refused, tuple(report.notes))


def individual_from_wire(message: pb.Individual) -> Individual:
    return _read(Individual, message, facts=_facts(message.facts))


def photo_from_wire(message: pb.RecordedPhoto) -> Photo:
    return _read(Photo, message, circumstances=_read(Circumstances, message.circumstances))


def change_from_wire(message: pb.Change) -> Change:
    return _read(Change, message)


def _facts(message: pb.Facts) -> Facts:
    attributes = dict(sorted(message.attributes.items()))  # a map comes in any order
    return _read(Facts, message, other_names=tuple(message.other_names), attributes=attributes)


def _read[T](kind: type[T], message: Any, **converted: object) -> T:
    """A dataclass from the message's fields of the same names. One that is not set is None."""

    def value(name: str) -> object:
        may_be_unset = message.DESCRIPTOR.fields_by_name[name].has_presence
        return None if may_be_unset and not message.HasField(name) else getattr(message, name)

    return kind(**{name: value(name) for name in kind.__annotations__} | converted)
