"""What a reviewer can do. Each act reaches the journal first, and the catalog straight after."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from callosity.engine.catalog.enrolment import embed_crops
from callosity.engine.errors import CallosityError, CatalogError, Cause, PhotoError, UsageError
from callosity.engine.images.reading import Upload
from callosity.engine.names import skeleton, spelling, valid_name
from callosity.survey.decisions.acts import (
    Act,
    Change,
    ConflictError,
    NewDecision,
    StaleError,
    acting,
)
from callosity.survey.decisions.enrolling import place_of, update_catalog
from callosity.survey.grouping import new_encounter
from callosity.survey.journal import recording
from callosity.survey.journal.records import Photo, Sighting, Verdict
from callosity.survey.logbook import Logbook
from callosity.survey.results import Finding, same_animals
from callosity.survey.settling import embed_anew


class Reviewer:
    """A `version` is the encounter's when it was shown. If it has another now: `StaleError`."""

    def __init__(self, book: Logbook, author: str) -> None:
        self._book, self._author = book, author

    def decide(
        self,
        number: int,
        version: int,
        sighting: int,
        verdict: Verdict | None,
        individual: str = "",
        *,
        overrule: bool = False,
        distinct: bool = False,
    ) -> Act:
        """On one sighting of the encounter. With no `verdict`, the encounter is undecided again.

        `overrule` passes one name for two animals of a photo, and a passport that seems to show
        no head. `distinct` passes a new name that is nearly a known one.
        """
        self._book.follow_catalog()
        with self._acting(verdict or "clear") as change:
            members = self._members(change, number, version, [sighting])
            decision = self._decision(verdict, individual, distinct=distinct) if verdict else None
            name = decision.name if decision else ""
            if name:
                self._check_naming(self._book.sighting(sighting), members, name, overrule=overrule)
            for member in members:
                agreeing = member.decision if member.individual == name else None
                change.point(member.id, decision=agreeing.id if agreeing else None)
            if decision:
                change.decide(sighting, decision)
        return change.act

    def merge(self, number: int, version: int, other: int, other_version: int) -> Act:
        """The other's sightings join this one, and its number is not used again."""
        self._book.follow_catalog()
        with self._acting("merge") as change:
            members = self._members(change, number, version)
            joining = self._members(change, other, other_version)
            both = f"encounters {number} and {other}"
            if {s.photo.id for s in members} & {s.photo.id for s in joining}:
                raise ConflictError(f"{both} are in one photo together, so they are two animals")
            if len(names := {s.individual for s in (*members, *joining) if s.individual}) > 1:
                raise ConflictError(f"{both} are confirmed as {' and '.join(sorted(names))}")
            for sighting in (*members, *joining):
                change.point(sighting.id, encounter=number)
        return change.act

    def split(self, number: int, version: int, sightings: Collection[int]) -> Act:
        """These leave for a new encounter, with their decisions."""
        with self._acting("split") as change:
            members = self._members(change, number, version, sightings)
            if not 0 < len(set(sightings)) < len(members):
                raise UsageError("a split takes some of an encounter's frames, and leaves some")
            new = new_encounter(self._book.journal)
            for member in members:
                change.point(member.id, encounter=new if member.id in sightings else number)
        return change.act

    def move_keypoints(
        self, sighting: int, version: int, pose: ArrayLike, *, overrule: bool = False
    ) -> Act:
        """`pose` is (2, 2), the front point first. The sighting keeps its decision."""
        moved = self._book.sighting(sighting)
        finding, _ = self._head_at(moved.photo, pose, overrule=overrule)
        with self._acting("move key points") as change:
            self._members(change, moved.encounter, version, [sighting])
            self._require_free(moved.photo, finding, sighting)
            change.point(sighting, finding=self._stored(sighting, finding))
        return change.act

    def add_head(self, photo: int, pose: ArrayLike, *, overrule: bool = False) -> Act:
        """One that the networks missed. It is an encounter of its own."""
        shown = self._book.photo(photo)
        finding, (original, scene) = self._head_at(shown, pose, overrule=overrule)
        with self._acting("add head") as change:
            self._require_free(shown, finding, None)
            journal = self._book.journal
            frame = None if shown.video_s is None else original
            recording.add_pictures(journal.db, photo, scene, frame)
            sighting = recording.add_sighting(journal.db, photo)
            change.point(sighting, encounter=new_encounter(journal))
            change.point(sighting, finding=self._stored(sighting, finding))
        return change.act

    def undo(self, act: int) -> Act:
        """Refused if any of its encounters has been changed since."""
        with self._acting(f"undo {act}") as change:
            change.undo(act)
        embed_anew(
            self._book.journal, self._book.finder
        )  # a finding may be back from another model
        return change.act

    @contextmanager
    def _acting(self, action: str) -> Iterator[Change]:
        book = self._book
        with acting(book.journal, self._author, action) as change:
            yield change
        errors: Sequence[CallosityError]
        try:
            only = change.sightings
            errors = update_catalog(book.journal, book.finder, book.catalog, only=only).refused
        except CatalogError as error:
            errors = [error]
        change.act = change.act._replace(problems=tuple(f"not enrolled: {e}" for e in errors))

    def _members(
        self, change: Change, number: int, version: int, among: Collection[int] = ()
    ) -> list[Sighting]:
        change.require(number, version)
        members = self._book.sightings("encounter = ? AND grouped", number)
        if not members or not {member.id for member in members} >= set(among):
            raise StaleError(f"encounter {number} no longer has those frames: look again")
        return members

    def _decision(self, verdict: Verdict, individual: str, *, distinct: bool) -> NewDecision:
        if verdict is Verdict.UNUSABLE:
            return NewDecision(verdict)
        name, catalog = valid_name(individual), self._book.catalog
        writable = place_of(catalog)
        known = catalog.find(name) if catalog else None
        if verdict is Verdict.MATCH:
            if known and not known.removed:
                return NewDecision(verdict, known.name, known.id, writable)
            if name not in self._book.finder.names() and name not in self._book.confirmed_names():
                raise CatalogError(f"there is no individual called {name}")
            return NewDecision(verdict, name, catalog=writable)
        for near in catalog.near(name) if catalog else ():
            names = near.name, *near.facts.other_names
            if spelling(name) in map(spelling, names):
                raise CatalogError(f"{name} is not new: the catalog has {near.name}")
            if not distinct and skeleton(name) in map(skeleton, names):
                raise CatalogError(f"is {name} the same as {near.name}, which the catalog has?")
        return NewDecision(verdict, name, catalog=writable)

    def _check_naming(
        self, sighting: Sighting, members: Sequence[Sighting], name: str, *, overrule: bool
    ) -> None:
        book, crop = self._book, self._book.crop(sighting.id)
        held = book.catalog.holding(crop) if book.catalog and crop else None
        if held and held.individual != name and not held.decision:
            raise ConflictError(
                f"the catalog has this very head as {held.individual}: "
                "correct it there, with callosity catalog move"
            )
        if overrule:
            return
        for member in members:
            for other in book.sightings_in(member.photo.id):
                if other.encounter != sighting.encounter and name in self._names_of(other):
                    raise ConflictError(
                        f"encounter {other.encounter} is {name} already, and {member.photo.name} "
                        "shows both animals"
                    )
        if crop and book.finder.method.passports:  # no network has said that it shows a head
            crops = [(sighting.photo.name, crop)]
            PhotoError.raised(embed_crops(book.engine.identifier, crops, check=True)[0])

    def _names_of(self, sighting: Sighting) -> list[str | None]:
        decided = self._book.sightings("encounter = ? AND decision", sighting.encounter)
        return [each.individual for each in decided]

    def _head_at(
        self, photo: Photo, pose: ArrayLike, *, overrule: bool
    ) -> tuple[Finding, tuple[bytes, bytes]]:
        """With the photo's own bytes, and its scene."""
        if (original := self._book.original(photo.id)) is None:
            problem = f"is no longer at {photo.path}: survey the folder that has it now"
            raise PhotoError.of(photo.name, Cause.UNREADABLE, problem)
        upload, points = Upload(photo.name, original), np.asarray(pose, np.float64)
        finding, scene = self._book.finder.place(upload, points, check=not overrule)
        return finding, (original, scene)

    def _require_free(self, photo: Photo, finding: Finding, but: int | None) -> None:
        """Or a decision would pass to another animal, or one animal be counted twice."""
        others = self._book.sightings("photos.id = ?", photo.id)
        for index in same_animals([s.finding.box for s in others], [finding.box]).values():
            if others[index].id != but:
                number = others[index].encounter
                raise ConflictError(f"those key points lie on the animal of encounter {number}")

    def _stored(self, sighting: int, finding: Finding) -> int:
        book = self._book
        return recording.add_finding(book.journal.db, sighting, finding, book.finder.model)
