from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Photo(_message.Message):
    __slots__ = ("data", "name", "top", "passport", "keypoints", "box", "window", "where", "check_head", "theta")
    DATA_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    PASSPORT_FIELD_NUMBER: _ClassVar[int]
    KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    CHECK_HEAD_FIELD_NUMBER: _ClassVar[int]
    THETA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    name: str
    top: int
    passport: bool
    keypoints: _containers.RepeatedCompositeFieldContainer[Point]
    box: Box
    window: Window
    where: _containers.RepeatedScalarFieldContainer[str]
    check_head: bool
    theta: float
    def __init__(self, data: _Optional[bytes] = ..., name: _Optional[str] = ..., top: _Optional[int] = ..., passport: bool = ..., keypoints: _Optional[_Iterable[_Union[Point, _Mapping]]] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., window: _Optional[_Union[Window, _Mapping]] = ..., where: _Optional[_Iterable[str]] = ..., check_head: bool = ..., theta: _Optional[float] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ("left", "top", "right", "bottom")
    LEFT_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    BOTTOM_FIELD_NUMBER: _ClassVar[int]
    left: float
    top: float
    right: float
    bottom: float
    def __init__(self, left: _Optional[float] = ..., top: _Optional[float] = ..., right: _Optional[float] = ..., bottom: _Optional[float] = ...) -> None: ...

class Point(_message.Message):
    __slots__ = ("x", "y")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...

class Box(_message.Message):
    __slots__ = ("x", "y", "width", "height")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    width: float
    height: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ..., width: _Optional[float] = ..., height: _Optional[float] = ...) -> None: ...

class Keypoint(_message.Message):
    __slots__ = ("name", "x", "y")
    NAME_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    name: str
    x: float
    y: float
    def __init__(self, name: _Optional[str] = ..., x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...

class Match(_message.Message):
    __slots__ = ("individual", "probability")
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    individual: str
    probability: float
    def __init__(self, individual: _Optional[str] = ..., probability: _Optional[float] = ...) -> None: ...

class Ranking(_message.Message):
    __slots__ = ("matches", "unknown_probability")
    MATCHES_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    matches: _containers.RepeatedCompositeFieldContainer[Match]
    unknown_probability: float
    def __init__(self, matches: _Optional[_Iterable[_Union[Match, _Mapping]]] = ..., unknown_probability: _Optional[float] = ...) -> None: ...

class Head(_message.Message):
    __slots__ = ("score", "box", "keypoints", "quality")
    SCORE_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    QUALITY_FIELD_NUMBER: _ClassVar[int]
    score: float
    box: Box
    keypoints: _containers.RepeatedCompositeFieldContainer[Keypoint]
    quality: str
    def __init__(self, score: _Optional[float] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., keypoints: _Optional[_Iterable[_Union[Keypoint, _Mapping]]] = ..., quality: _Optional[str] = ...) -> None: ...

class Animal(_message.Message):
    __slots__ = ("head", "ranking", "contested")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    RANKING_FIELD_NUMBER: _ClassVar[int]
    CONTESTED_FIELD_NUMBER: _ClassVar[int]
    head: Head
    ranking: Ranking
    contested: bool
    def __init__(self, head: _Optional[_Union[Head, _Mapping]] = ..., ranking: _Optional[_Union[Ranking, _Mapping]] = ..., contested: bool = ...) -> None: ...

class Identification(_message.Message):
    __slots__ = ("photo", "width", "height", "animals")
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    ANIMALS_FIELD_NUMBER: _ClassVar[int]
    photo: str
    width: int
    height: int
    animals: _containers.RepeatedCompositeFieldContainer[Animal]
    def __init__(self, photo: _Optional[str] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., animals: _Optional[_Iterable[_Union[Animal, _Mapping]]] = ...) -> None: ...

class PhotoError(_message.Message):
    __slots__ = ("photo", "code", "message")
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    photo: str
    code: str
    message: str
    def __init__(self, photo: _Optional[str] = ..., code: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("identification", "error")
    IDENTIFICATION_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    identification: Identification
    error: PhotoError
    def __init__(self, identification: _Optional[_Union[Identification, _Mapping]] = ..., error: _Optional[_Union[PhotoError, _Mapping]] = ...) -> None: ...

class Embedding(_message.Message):
    __slots__ = ("head", "vector")
    HEAD_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    head: Head
    vector: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, head: _Optional[_Union[Head, _Mapping]] = ..., vector: _Optional[_Iterable[float]] = ...) -> None: ...

class Embeddings(_message.Message):
    __slots__ = ("photo", "width", "height", "model", "animals")
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ANIMALS_FIELD_NUMBER: _ClassVar[int]
    photo: str
    width: int
    height: int
    model: str
    animals: _containers.RepeatedCompositeFieldContainer[Embedding]
    def __init__(self, photo: _Optional[str] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., model: _Optional[str] = ..., animals: _Optional[_Iterable[_Union[Embedding, _Mapping]]] = ...) -> None: ...

class SegmentRequest(_message.Message):
    __slots__ = ("data", "name", "threshold", "min_area", "all_regions", "mask", "overlay")
    DATA_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    MIN_AREA_FIELD_NUMBER: _ClassVar[int]
    ALL_REGIONS_FIELD_NUMBER: _ClassVar[int]
    MASK_FIELD_NUMBER: _ClassVar[int]
    OVERLAY_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    name: str
    threshold: float
    min_area: float
    all_regions: bool
    mask: bool
    overlay: bool
    def __init__(self, data: _Optional[bytes] = ..., name: _Optional[str] = ..., threshold: _Optional[float] = ..., min_area: _Optional[float] = ..., all_regions: bool = ..., mask: bool = ..., overlay: bool = ...) -> None: ...

class Region(_message.Message):
    __slots__ = ("label", "score", "box", "area")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    AREA_FIELD_NUMBER: _ClassVar[int]
    label: str
    score: float
    box: Box
    area: int
    def __init__(self, label: _Optional[str] = ..., score: _Optional[float] = ..., box: _Optional[_Union[Box, _Mapping]] = ..., area: _Optional[int] = ...) -> None: ...

class Segmentation(_message.Message):
    __slots__ = ("photo", "width", "height", "regions", "mask", "overlay")
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    MASK_FIELD_NUMBER: _ClassVar[int]
    OVERLAY_FIELD_NUMBER: _ClassVar[int]
    photo: str
    width: int
    height: int
    regions: _containers.RepeatedCompositeFieldContainer[Region]
    mask: bytes
    overlay: bytes
    def __init__(self, photo: _Optional[str] = ..., width: _Optional[int] = ..., height: _Optional[int] = ..., regions: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., mask: _Optional[bytes] = ..., overlay: _Optional[bytes] = ...) -> None: ...

class SegmentAnswer(_message.Message):
    __slots__ = ("segmentation", "error")
    SEGMENTATION_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    segmentation: Segmentation
    error: PhotoError
    def __init__(self, segmentation: _Optional[_Union[Segmentation, _Mapping]] = ..., error: _Optional[_Union[PhotoError, _Mapping]] = ...) -> None: ...

class ListBundlesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Bundle(_message.Message):
    __slots__ = ("name", "model", "backend", "device", "keypoints", "chain", "classes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    BACKEND_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    CHAIN_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    name: str
    model: str
    backend: str
    device: str
    keypoints: _containers.RepeatedScalarFieldContainer[str]
    chain: str
    classes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., model: _Optional[str] = ..., backend: _Optional[str] = ..., device: _Optional[str] = ..., keypoints: _Optional[_Iterable[str]] = ..., chain: _Optional[str] = ..., classes: _Optional[_Iterable[str]] = ...) -> None: ...

class ListBundlesResponse(_message.Message):
    __slots__ = ("bundles",)
    BUNDLES_FIELD_NUMBER: _ClassVar[int]
    bundles: _containers.RepeatedCompositeFieldContainer[Bundle]
    def __init__(self, bundles: _Optional[_Iterable[_Union[Bundle, _Mapping]]] = ...) -> None: ...

class EnrolRequest(_message.Message):
    __slots__ = ("individual", "photo", "circumstances", "facts", "sha256", "overrule", "distinct")
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    CIRCUMSTANCES_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    OVERRULE_FIELD_NUMBER: _ClassVar[int]
    DISTINCT_FIELD_NUMBER: _ClassVar[int]
    individual: str
    photo: Photo
    circumstances: Circumstances
    facts: Facts
    sha256: str
    overrule: bool
    distinct: bool
    def __init__(self, individual: _Optional[str] = ..., photo: _Optional[_Union[Photo, _Mapping]] = ..., circumstances: _Optional[_Union[Circumstances, _Mapping]] = ..., facts: _Optional[_Union[Facts, _Mapping]] = ..., sha256: _Optional[str] = ..., overrule: bool = ..., distinct: bool = ...) -> None: ...

class Circumstances(_message.Message):
    __slots__ = ("time", "latitude", "longitude", "place", "encounter")
    TIME_FIELD_NUMBER: _ClassVar[int]
    LATITUDE_FIELD_NUMBER: _ClassVar[int]
    LONGITUDE_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    ENCOUNTER_FIELD_NUMBER: _ClassVar[int]
    time: str
    latitude: float
    longitude: float
    place: str
    encounter: str
    def __init__(self, time: _Optional[str] = ..., latitude: _Optional[float] = ..., longitude: _Optional[float] = ..., place: _Optional[str] = ..., encounter: _Optional[str] = ...) -> None: ...

class Facts(_message.Message):
    __slots__ = ("sex", "birth_year", "death", "other_names", "attributes")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SEX_FIELD_NUMBER: _ClassVar[int]
    BIRTH_YEAR_FIELD_NUMBER: _ClassVar[int]
    DEATH_FIELD_NUMBER: _ClassVar[int]
    OTHER_NAMES_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    sex: str
    birth_year: int
    death: str
    other_names: _containers.RepeatedScalarFieldContainer[str]
    attributes: _containers.ScalarMap[str, str]
    def __init__(self, sex: _Optional[str] = ..., birth_year: _Optional[int] = ..., death: _Optional[str] = ..., other_names: _Optional[_Iterable[str]] = ..., attributes: _Optional[_Mapping[str, str]] = ...) -> None: ...

class EnrolResponse(_message.Message):
    __slots__ = ("added", "present", "refused", "notes")
    ADDED_FIELD_NUMBER: _ClassVar[int]
    PRESENT_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    added: _containers.RepeatedScalarFieldContainer[str]
    present: _containers.RepeatedScalarFieldContainer[str]
    refused: _containers.RepeatedCompositeFieldContainer[PhotoError]
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, added: _Optional[_Iterable[str]] = ..., present: _Optional[_Iterable[str]] = ..., refused: _Optional[_Iterable[_Union[PhotoError, _Mapping]]] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class Individual(_message.Message):
    __slots__ = ("name", "photos", "id", "facts", "first_seen", "last_seen")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PHOTOS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    FIRST_SEEN_FIELD_NUMBER: _ClassVar[int]
    LAST_SEEN_FIELD_NUMBER: _ClassVar[int]
    name: str
    photos: int
    id: str
    facts: Facts
    first_seen: str
    last_seen: str
    def __init__(self, name: _Optional[str] = ..., photos: _Optional[int] = ..., id: _Optional[str] = ..., facts: _Optional[_Union[Facts, _Mapping]] = ..., first_seen: _Optional[str] = ..., last_seen: _Optional[str] = ...) -> None: ...

class GetIndividualRequest(_message.Message):
    __slots__ = ("individual",)
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    individual: str
    def __init__(self, individual: _Optional[str] = ...) -> None: ...

class GetRecordRequest(_message.Message):
    __slots__ = ("individual",)
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    individual: str
    def __init__(self, individual: _Optional[str] = ...) -> None: ...

class RecordedPhoto(_message.Message):
    __slots__ = ("id", "name", "individual", "individual_id", "photos", "sha256", "circumstances", "decision")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    INDIVIDUAL_ID_FIELD_NUMBER: _ClassVar[int]
    PHOTOS_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    CIRCUMSTANCES_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    individual: str
    individual_id: str
    photos: int
    sha256: str
    circumstances: Circumstances
    decision: str
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., individual: _Optional[str] = ..., individual_id: _Optional[str] = ..., photos: _Optional[int] = ..., sha256: _Optional[str] = ..., circumstances: _Optional[_Union[Circumstances, _Mapping]] = ..., decision: _Optional[str] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("photos",)
    PHOTOS_FIELD_NUMBER: _ClassVar[int]
    photos: _containers.RepeatedCompositeFieldContainer[RecordedPhoto]
    def __init__(self, photos: _Optional[_Iterable[_Union[RecordedPhoto, _Mapping]]] = ...) -> None: ...

class ListIndividualsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListIndividualsResponse(_message.Message):
    __slots__ = ("individuals",)
    INDIVIDUALS_FIELD_NUMBER: _ClassVar[int]
    individuals: _containers.RepeatedCompositeFieldContainer[Individual]
    def __init__(self, individuals: _Optional[_Iterable[_Union[Individual, _Mapping]]] = ...) -> None: ...

class ListPhotosRequest(_message.Message):
    __slots__ = ("individual",)
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    individual: str
    def __init__(self, individual: _Optional[str] = ...) -> None: ...

class ListPhotosResponse(_message.Message):
    __slots__ = ("photos",)
    PHOTOS_FIELD_NUMBER: _ClassVar[int]
    photos: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, photos: _Optional[_Iterable[str]] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("number", "time", "action", "summary", "model", "undone")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    UNDONE_FIELD_NUMBER: _ClassVar[int]
    number: int
    time: str
    action: str
    summary: str
    model: str
    undone: bool
    def __init__(self, number: _Optional[int] = ..., time: _Optional[str] = ..., action: _Optional[str] = ..., summary: _Optional[str] = ..., model: _Optional[str] = ..., undone: bool = ...) -> None: ...

class ListChangesRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListChangesResponse(_message.Message):
    __slots__ = ("changes",)
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    changes: _containers.RepeatedCompositeFieldContainer[Change]
    def __init__(self, changes: _Optional[_Iterable[_Union[Change, _Mapping]]] = ...) -> None: ...

class RenameRequest(_message.Message):
    __slots__ = ("individual", "to")
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    individual: str
    to: str
    def __init__(self, individual: _Optional[str] = ..., to: _Optional[str] = ...) -> None: ...

class MergeRequest(_message.Message):
    __slots__ = ("individual", "into")
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    INTO_FIELD_NUMBER: _ClassVar[int]
    individual: str
    into: str
    def __init__(self, individual: _Optional[str] = ..., into: _Optional[str] = ...) -> None: ...

class RemoveRequest(_message.Message):
    __slots__ = ("individual", "photo")
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    individual: str
    photo: str
    def __init__(self, individual: _Optional[str] = ..., photo: _Optional[str] = ...) -> None: ...

class MoveRequest(_message.Message):
    __slots__ = ("individual", "photo", "to")
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    individual: str
    photo: str
    to: str
    def __init__(self, individual: _Optional[str] = ..., photo: _Optional[str] = ..., to: _Optional[str] = ...) -> None: ...

class Cell(_message.Message):
    __slots__ = ("column", "value")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    column: str
    value: str
    def __init__(self, column: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...

class EditRequest(_message.Message):
    __slots__ = ("individual", "cells", "photo")
    INDIVIDUAL_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    PHOTO_FIELD_NUMBER: _ClassVar[int]
    individual: str
    cells: _containers.RepeatedCompositeFieldContainer[Cell]
    photo: str
    def __init__(self, individual: _Optional[str] = ..., cells: _Optional[_Iterable[_Union[Cell, _Mapping]]] = ..., photo: _Optional[str] = ...) -> None: ...

class UndoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
