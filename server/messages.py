"""The engine's types to and from the wire's. Each pair of functions loses nothing."""

from typing import Any

from callosity.engine.answers import (
    Animal,
    Answer,
    BundleInfo,
    Detection,
    Embedding,
    Embeddings,
    Identification,
    Match,
    Quality,
    Ranking,
    Region,
    Segmentation,
)
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import Box, Window
from callosity.engine.images.reading import MAX_FILE_BYTES, Upload, load
from callosity.engine.request import DEFAULT_TOP, Request, SegmentRequest
from callosity.engine.segment.chain import Segmented
from callosity.proto.v1 import callosity_pb2 as pb

# gRPC metadata, and HTTP headers.
BUNDLE_KEY = "callosity-bundle"
PRIORITY_KEY = "callosity-priority"
CAUSE_KEY = "callosity-cause"
WARNING_KEY = "callosity-warning"
REQUEST_ID_KEY = "x-request-id"
MAX_MESSAGE_BYTES = MAX_FILE_BYTES + 1_000_000
MAX_NAME_LENGTH = 4096
_LOCAL_FIELDS = {"photo", "keep_pictures"}
_MAX_TOP = 2**31 - 1


def request_to_wire(request: Request) -> pb.Photo:
    """Reads the photo if it is a path. Raises `PhotoError`."""
    request.check_form()
    name, data = load(request.photo)
    return pb.Photo(
        data=data,
        name=name,
        top=min(request.top, _MAX_TOP),
        passport=bool(request.passport),
        keypoints=[
            pb.Point(x=x, y=y) for x, y in (() if request.keypoints is None else request.keypoints)
        ],
        box=None
        if request.box is None
        else pb.Box(**dict(zip(Box._fields, request.box, strict=True))),
        window=request.passport._asdict() if isinstance(request.passport, Window) else None,
        where=request.where,
        check_head=request.check_head,
        theta=request.theta,
    )


def request_from_wire(photo: pb.Photo) -> Request:
    box, window = photo.box, photo.window
    passport: bool | Window = photo.passport
    if photo.HasField("window"):
        passport = Window(window.left, window.top, window.right, window.bottom)
    return Request(
        _upload(photo),
        photo.top if photo.HasField("top") else DEFAULT_TOP,
        passport,
        [(point.x, point.y) for point in photo.keypoints[:3]] or None,
        (box.x, box.y, box.width, box.height) if photo.HasField("box") else None,
        check_head=photo.check_head,
        theta=photo.theta,
        where=tuple(photo.where),
    )


def ranking_to_wire(ranking: Ranking) -> pb.Ranking:
    matches = [pb.Match(**vars(match)) for match in ranking.matches]
    return pb.Ranking(matches=matches, unknown_probability=ranking.unknown_probability)


def ranking_from_wire(ranking: pb.Ranking) -> Ranking:
    return Ranking(
        tuple(Match(m.individual, m.probability) for m in ranking.matches),
        ranking.unknown_probability,
    )


def identification_to_wire(answer: Identification) -> pb.Identification:
    animals = [
        pb.Animal(head=_head_to_wire(a), ranking=ranking_to_wire(a), contested=a.contested)
        for a in answer.animals
    ]
    return pb.Identification(
        photo=answer.photo, width=answer.width, height=answer.height, animals=animals
    )


def identification_from_wire(answer: pb.Identification) -> Identification:
    animals = tuple(
        Animal(
            **_head_from_wire(a.head), **vars(ranking_from_wire(a.ranking)), contested=a.contested
        )
        for a in answer.animals
    )
    return Identification(answer.photo, answer.width, answer.height, animals)


def answer_to_wire(answer: Answer) -> pb.Answer:
    if isinstance(answer, PhotoError):
        return pb.Answer(error=error_to_wire(answer))
    return pb.Answer(identification=identification_to_wire(answer))


def answer_from_wire(answer: pb.Answer) -> Answer:
    if answer.HasField("error"):
        return error_from_wire(answer.error)
    return identification_from_wire(answer.identification)


def segment_request_to_wire(request: SegmentRequest) -> pb.SegmentRequest:
    """Reads the photo if it is a path. Raises `PhotoError`."""
    request.check_form()
    options = {key: value for key, value in vars(request).items() if key not in _LOCAL_FIELDS}
    return pb.SegmentRequest(**load(request.photo)._asdict(), **options)


def segment_request_from_wire(request: pb.SegmentRequest) -> SegmentRequest:
    return SegmentRequest(
        _upload(request),
        request.threshold if request.HasField("threshold") else None,
        request.min_area if request.HasField("min_area") else None,
        request.all_regions,
        request.mask,
        request.overlay,
    )


def segmentation_to_wire(answer: Segmentation) -> pb.Segmentation:
    regions = [vars(region) | {"box": region.box._asdict()} for region in answer.regions]
    fields: dict[str, Any] = vars(answer) | {"regions": regions}
    return pb.Segmentation(**fields)


def segmentation_from_wire(answer: pb.Segmentation) -> Segmentation:
    regions = tuple(Region(r.label, r.score, _box(r.box), r.area) for r in answer.regions)
    pictures = answer.mask or None, answer.overlay or None
    return Segmentation(answer.photo, answer.width, answer.height, regions, *pictures)


def segment_answer_to_wire(result: Segmented | PhotoError) -> pb.SegmentAnswer:
    if isinstance(result, PhotoError):
        return pb.SegmentAnswer(error=error_to_wire(result))
    return pb.SegmentAnswer(segmentation=segmentation_to_wire(result.answer))


def segment_answer_from_wire(answer: pb.SegmentAnswer) -> Segmentation | PhotoError:
    if answer.HasField("error"):
        return error_from_wire(answer.error)
    return segmentation_from_wire(answer.segmentation)


def embeddings_to_wire(answer: Embeddings) -> pb.Embeddings:
    animals = [pb.Embedding(head=_head_to_wire(a), vector=a.vector) for a in answer.animals]
    return pb.Embeddings(
        photo=answer.photo,
        width=answer.width,
        height=answer.height,
        model=answer.model,
        animals=animals,
    )


def embeddings_from_wire(answer: pb.Embeddings) -> Embeddings:
    animals = tuple(
        Embedding(**_head_from_wire(a.head), vector=tuple(a.vector)) for a in answer.animals
    )
    return Embeddings(answer.photo, answer.width, answer.height, answer.model, animals)


def bundle_from_wire(bundle: pb.Bundle) -> BundleInfo:
    return BundleInfo(
        bundle.name,
        bundle.model,
        bundle.backend,
        bundle.device,
        tuple(bundle.keypoints),
        bundle.chain,
        tuple(bundle.classes),
    )


def _upload(message: pb.Photo | pb.SegmentRequest) -> Upload:
    return Upload(message.name[:MAX_NAME_LENGTH] or "photo", message.data)


def _box(box: pb.Box) -> Box:
    return Box(*(int(getattr(box, side)) for side in Box._fields))


def _head_to_wire(found: Detection) -> pb.Head:
    keypoints = [pb.Keypoint(name=name, x=x, y=y) for name, (x, y) in found.keypoints.items()]
    return pb.Head(
        score=found.score,
        box=pb.Box(**found.box._asdict()),
        keypoints=keypoints,
        quality=found.quality,
    )


def _head_from_wire(head: pb.Head) -> dict[str, Any]:
    keypoints = {point.name: (point.x, point.y) for point in head.keypoints}
    return vars(Detection(head.score, _box(head.box), keypoints, Quality(head.quality)))


def error_to_wire(error: PhotoError) -> pb.PhotoError:
    return pb.PhotoError(photo=error.photo, code=error.code, message=error.message)


def error_from_wire(error: pb.PhotoError) -> PhotoError:
    return PhotoError(error.photo, Cause(error.code), error.message)
