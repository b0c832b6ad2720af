"""Who is and was in a catalog: each individual's lasting id, name and facts."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import count

from callosity.engine.bundles.bundle import sha256
from callosity.engine.catalog.database import Connection
from callosity.engine.catalog.entries import Facts, Identity
from callosity.engine.names import individual_name, skeleton, spelling

# A member whose photos were all taken away keeps its id, name and facts, but is not listed.
LISTED = """fate = 'present' AND EXISTS (
    SELECT 1 FROM entries WHERE individual = individuals.name AND entries.retired_by IS NULL)"""


class Fate(StrEnum):
    PRESENT = "present"
    MERGED = "merged"
    REMOVED = "removed"


@dataclass(frozen=True)
class Member:
    """One row of the table `individuals`."""

    id: str
    name: str
    fate: Fate = Fate.PRESENT
    merged_into: str | None = None
    facts: Facts = field(default_factory=Facts)

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.facts.other_names

    def row(self) -> list[object]:
        known = {key: value for key, value in vars(self.facts).items() if value}
        return [self.id, self.name, self.fate.value, self.merged_into, json.dumps(known)]


def stored_facts(text: str) -> Facts:
    known = json.loads(text)
    return Facts(**known | {"other_names": tuple(known.get("other_names", ()))})


def lasting_ids(name: str, checksum: str | None) -> Iterator[str]:
    """The ids that a new individual may take, from its name and its first photo's checksum.

    They are not random, so that a read-only file of format 1 has them too. A mean has no checksum,
    which gives a bundle's whale the same id in every bundle and every copy.
    """
    return (sha256(json.dumps([name, checksum, n]).encode())[:16] for n in count())


class Roster:
    """Looks individuals up within one transaction."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def members(self, condition: str = "TRUE", *values: object) -> list[Member]:
        rows = self._db.execute(
            "SELECT lasting_id, name, fate, merged_into, facts FROM individuals "
            f"WHERE retired_by IS NULL AND {condition} ORDER BY id",
            values,
        )
        return [
            Member(lasting_id, name, Fate(fate), into, stored_facts(facts))
            for lasting_id, name, fate, into, facts in rows
        ]

    def named(self, name: str) -> Member | None:
        """The one that is present under exactly this name, with photos or without."""
        return next(iter(self.members("name = ? AND fate = 'present'", name)), None)

    def with_id(self, lasting_id: str) -> Member | None:
        return next(iter(self.members("lasting_id = ?", lasting_id)), None)

    def survivor(self, lasting_id: str) -> Member | None:
        """Whom the id stands for after any merges."""
        member = self.with_id(lasting_id)
        while member and member.merged_into:
            member = self.with_id(member.merged_into)
        return member

    def identities(self) -> dict[str, Identity]:
        members = {member.id: member for member in self.members()}
        identities = {}
        for lasting_id, member in members.items():
            while member.merged_into:
                member = members[member.merged_into]
            identities[lasting_id] = identity(member)
        return identities

    def called(self, text: str) -> list[Member]:
        """The listed ones that have this name: exactly, or else in another spelling or as an
        other name. Only a catalog that began in format 1 can have several."""
        name = individual_name(text)
        return self.members(f"name = ? AND {LISTED}", name) or [
            member for member in self.twins(name) if spelling(name) in map(spelling, member.names)
        ]

    def twins(self, name: str) -> list[Member]:
        """The listed ones that have this name or nearly, as `0123` has `123`."""
        ids = sorted(self._by_skeleton.get(skeleton(name), ()))
        members = [m for i in ids for m in self.members(f"lasting_id = ? AND {LISTED}", i)]
        return [member for member in members if skeleton(name) in map(skeleton, member.names)]

    def last_called(self, name: str) -> Member | None:
        """What became of the last one that had this name."""
        query = "SELECT lasting_id FROM individuals WHERE name = ? ORDER BY id DESC LIMIT 1"
        row = self._db.execute(query, [name]).fetchone()
        return None if row is None else self.survivor(row[0])

    def note(self, member: Member) -> None:
        """Take in a row that was written in this transaction."""
        if "_by_skeleton" in vars(self):
            for name in member.names:
                self._by_skeleton[skeleton(name)].add(member.id)

    @cached_property
    def _by_skeleton(self) -> dict[str, set[str]]:
        ids = defaultdict(set)
        for member in self.members("fate = 'present'"):
            for name in member.names:
                ids[skeleton(name)].add(member.id)
        return ids


def identity(member: Member) -> Identity:
    return Identity(member.id, member.name, member.fate is Fate.REMOVED)
