"""The changes that the page may send, each as a body to check and one call to the reviewer."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from callosity.engine.errors import CallosityError, Cause, PhotoError, UsageError
from callosity.survey.decisions.acts import Act, ConflictError
from callosity.survey.decisions.reviewer import Reviewer
from callosity.survey.journal.records import Verdict
from callosity.survey.logbook import Logbook

Number = Annotated[int, Field(ge=0, lt=2**63)]
Point = tuple[float, float]


class Change(BaseModel, ABC):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    author: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    overrule: bool = False
    doubts: ClassVar[tuple[type[CallosityError], ...]] = ()
    """The refusals that a reviewer may overrule."""

    @abstractmethod
    def apply(self, reviewer: Reviewer) -> Act: ...

    def made(self, book: Logbook) -> dict[str, object]:
        """The reply names the encounter to look at: the first that the change left standing."""
        act = self.apply(Reviewer(book, self.author))
        standing = (n for n in act.encounters if _stands(book, n))
        return {"act": act.id, "encounter": next(standing, None), "problems": act.problems}

    def can_overrule(self, error: CallosityError) -> bool:
        is_gone = isinstance(error, PhotoError) and error.code is Cause.UNREADABLE
        return isinstance(error, self.doubts) and not (self.overrule or is_gone)


class _OfEncounter(Change):
    encounter: Number
    version: Number
    """The one that the reviewer saw."""


class Decide(_OfEncounter):
    sighting: Number
    kind: Verdict | None
    name: str = ""
    distinct: bool = False
    doubts = (ConflictError, PhotoError)

    def apply(self, reviewer: Reviewer) -> Act:
        return reviewer.decide(
            self.encounter,
            self.version,
            self.sighting,
            self.kind,
            self.name,
            overrule=self.overrule,
            distinct=self.distinct,
        )


class Merge(_OfEncounter):
    other: Number
    other_version: Number

    def apply(self, reviewer: Reviewer) -> Act:
        return reviewer.merge(self.encounter, self.version, self.other, self.other_version)


class Split(_OfEncounter):
    sightings: list[Number]

    def apply(self, reviewer: Reviewer) -> Act:
        return reviewer.split(self.encounter, self.version, self.sightings)


class Realign(Change):
    sighting: Number
    version: Number
    pose: tuple[Point, Point]
    doubts = (PhotoError,)

    def apply(self, reviewer: Reviewer) -> Act:
        pose = np.array(self.pose)
        return reviewer.move_keypoints(self.sighting, self.version, pose, overrule=self.overrule)


class Mark(Change):
    photo: Number
    pose: tuple[Point, Point]
    doubts = (PhotoError,)

    def apply(self, reviewer: Reviewer) -> Act:
        return reviewer.add_head(self.photo, np.array(self.pose), overrule=self.overrule)


class Undo(Change):
    act: Number

    def apply(self, reviewer: Reviewer) -> Act:
        return reviewer.undo(self.act)


CHANGES: dict[str, type[Change]] = {
    "decide": Decide,
    "merge": Merge,
    "split": Split,
    "realign": Realign,
    "mark": Mark,
    "undo": Undo,
}


def _stands(book: Logbook, number: int) -> bool:
    try:
        book.encounter(number)
    except UsageError:
        return False
    return True
