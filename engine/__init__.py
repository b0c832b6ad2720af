"""Photos in, answers out."""

from callosity.engine.answers import (
    Animal,
    Identification,
    Match,
    Quality,
    Ranking,
    Region,
    Segmentation,
)
from callosity.engine.catalog.entries import Circumstances, Enrolment, Facts
from callosity.engine.catalog.store import Catalog
from callosity.engine.engine import Engine
from callosity.engine.errors import CallosityError, Cause, PhotoError
from callosity.engine.images.reading import Upload
from callosity.engine.request import Request, SegmentRequest

__all__ = [
    "Animal",
    "CallosityError",
    "Catalog",
    "Cause",
    "Circumstances",
    "Engine",
    "Enrolment",
    "Facts",
    "Identification",
    "Match",
    "PhotoError",
    "Quality",
    "Ranking",
    "Region",
    "Request",
    "SegmentRequest",
    "Segmentation",
    "Upload",
]
