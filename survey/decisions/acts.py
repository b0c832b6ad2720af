"""A person's change to the journal: one transaction, refused if it is stale, and undoable."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from callosity.engine.errors import CallosityError
from callosity.survey.journal.records import Verdict
from callosity.survey.journal.store import Journal


class StaleError(CallosityError):
    """Someone else has changed it since it was read."""


class ConflictError(CallosityError):
    """It would contradict another decision, or the catalog."""


class Act(NamedTuple):
    id: int
    encounters: tuple[int, ...]
    """Those that it changed. A new one comes last."""
    problems: tuple[str, ...] = ()
    """Why the catalog did not follow. The act stands, and the next report tries again."""


class Pointers(NamedTuple):
    """All of a sighting that an act can change."""

    finding: int | None
    encounter: int | None
    decision: int | None


@dataclass(frozen=True)
class NewDecision:
    verdict: Verdict
    name: str = ""
    individual_id: str = ""
    catalog: str = ""
    """The one that the reviewer had open, and checked the name against."""
    unversioned: bool = False
    notes: Mapping[str, str] = field(default_factory=dict)
    author: str = ""
    time: str = ""
    """These two are the act's, unless the decision was made elsewhere."""


class Change:
    """One act in the making."""

    act: Act

    def __init__(self, journal: Journal, author: str) -> None:
        self._journal, self._author = journal, author
        self._time = datetime.now(UTC).isoformat(timespec="seconds")
        self._before: dict[int, Pointers] = {}
        self._versions: dict[int, int] = {}
        self._restored: Mapping[int, int] = {}

    @property
    def sightings(self) -> set[int]:
        """Those that it has changed."""
        return set(self._before)

    def require(self, number: int, version: int) -> None:
        if self._touch(number) != version:
            raise StaleError(f"encounter {number} has been changed by someone else: look again")

    def point(self, sighting: int, **moved: int | None) -> None:
        """Marks a sighting as reviewed, and moves those of its `Pointers` that are given."""
        query = "SELECT finding, encounter, decision FROM sightings WHERE id = ?"
        before = Pointers(*self._journal.row(query, sighting))
        after = before._replace(**moved)
        self._before.setdefault(sighting, before)
        for number in filter(None, (before.encounter, after.encounter)):
            self._touch(number)
        self._journal.db.execute(
            "UPDATE sightings SET finding = ?1, encounter = ?2, decision = ?3, reviewed = 1, "
            "enrolled = iif((finding, decision) IS (?1, ?3), enrolled, NULL), "
            "grouped = grouped OR ?4 WHERE id = ?5",
            [*after, moved.get("encounter") is not None, sighting],
        )

    def decide(self, sighting: int, new: NewDecision) -> None:
        token = f"d{secrets.token_hex(6)}"  # the letter keeps a spreadsheet from making it a number
        decision = self._journal.db.execute(
            "INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                *(sighting, token, new.verdict, new.name, new.individual_id, new.name or None),
                *(new.author or self._author, new.time or self._time),
                *(new.catalog, new.unversioned, json.dumps(new.notes)),
            ],
        ).lastrowid
        self.point(sighting, decision=decision)

    def undo(self, act: int) -> None:
        """Its encounters get their versions back too, so that the act before can be undone next."""
        row = self._journal.row("SELECT pointers, versions FROM acts WHERE id = ?", act)
        if row is None:
            raise StaleError(f"there is no act {act} to undo")
        pointers, versions = map(json.loads, row)
        for number, _, after in versions:
            self.require(number, after)
        for sighting, *before in pointers:
            self.point(sighting, **Pointers(*before)._asdict())
        self._restored = {number: before for number, before, _ in versions}

    def log(self, action: str) -> None:
        db = self._journal.db
        (act,) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM acts").fetchone()
        versions = [(n, old, self._restored.get(n, act)) for n, old in self._versions.items()]
        pointers = [(sighting, *before) for sighting, before in self._before.items()]
        db.execute(
            "INSERT INTO acts VALUES (?, ?, ?, ?, ?, ?)",
            [act, self._time, self._author, action, json.dumps(pointers), json.dumps(versions)],
        )
        db.executemany(
            "UPDATE encounters SET version = ?, summed_up = 0 WHERE number = ?",
            [(after, number) for number, _, after in versions],
        )
        self.act = Act(act, tuple(self._versions))

    def _touch(self, number: int) -> int:
        row = self._journal.row("SELECT version FROM encounters WHERE number = ?", number)
        if row is None:
            raise StaleError(f"there is no encounter {number}")
        return self._versions.setdefault(number, row[0])


@contextmanager
def acting(journal: Journal, author: str, action: str) -> Iterator[Change]:
    with journal.writing(durable=True):
        change = Change(journal, author)
        yield change
        change.log(action)
