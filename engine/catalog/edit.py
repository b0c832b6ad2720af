"""The steps that a change is made of."""

import json
from collections.abc import Sequence
from dataclasses import astuple, replace
from datetime import UTC, datetime
from itertools import chain

from callosity.engine.catalog.database import Connection
from callosity.engine.catalog.entries import Change, Circumstances, Entry, Photo
from callosity.engine.catalog.queries import last_id, live_model
from callosity.engine.catalog.roster import Fate, Member, Roster, lasting_ids
from callosity.engine.catalog.schema import VERSIONED, marks, packed


class Edit:
    """One change in the making. It has the catalog to itself, so it numbers new rows itself."""

    logged: Change

    def __init__(self, db: Connection, action: str) -> None:
        self.db, self.action, self.summary = db, action, ""
        self.roster = Roster(db)
        self.touched: set[str] = set()
        """The names of the individuals that it changed."""
        self._last_ids = {table: last_id(db, table) for table in ("sources", *VERSIONED)}
        self._number = last_id(db, "changes") + 1
        self._model_before = live_model(db)

    def introduce(self, name: str, checksum: str | None, known_as: str = "") -> Member:
        """The individual of this name, which is new unless one is present.

        `checksum` is its first photo's, and `known_as` the id that it has in another catalog.
        """
        if member := self.roster.named(name):
            return member
        ids = filter(None, chain([known_as], lasting_ids(name, checksum)))
        return self.write(Member(next(i for i in ids if not self.roster.with_id(i)), name))

    def write(self, member: Member) -> Member:
        """In place of the row with its id."""
        self._retire("individuals", "lasting_id = ?", member.id)
        self._insert("individuals", [*member.row(), self._number, None])
        self.roster.note(member)
        self.touched.add(member.name)
        return member

    def dismiss(self, member: Member) -> None:
        self.write(replace(member, fate=Fate.REMOVED))
        self._retire("entries", "individual = ?", member.name)

    def store(self, member: Member, entry: Entry, model: str) -> Photo:
        crop = entry.crop
        pixels = (
            [crop.sha256, json.dumps(crop.head), crop.jpeg, json.dumps(crop.window)]
            if crop
            else [None] * 4
        )
        source = self._insert("sources", [entry.name, entry.photos, *pixels])
        self._enter(member.name, source, model, packed(entry.vector))
        photo = Photo(source, entry.name, member.name, member.id, entry.photos, entry.sha256)
        return self.describe(photo, entry.circumstances, entry.decision)

    def describe(self, photo: Photo, circumstances: Circumstances, decision: str) -> Photo:
        described = replace(photo, circumstances=circumstances, decision=decision)
        if described != photo:
            self._retire("circumstances", "source = ?", photo.id)
            row = [photo.id, *astuple(circumstances), decision, self._number, None]
            self._insert("circumstances", row)
            self.touched.add(photo.individual)
        return described

    def drop(self, photo: Photo) -> None:
        self._retire("entries", "source = ?", photo.id)
        self.touched.add(photo.individual)

    def move(self, photo: Photo, to: Member) -> Photo:
        if photo.individual != to.name:
            query = "SELECT model, vector FROM entries WHERE source = ? AND retired_by IS NULL"
            model, vector = self.db.execute(query, [photo.id]).fetchone()
            self.drop(photo)
            self._enter(to.name, photo.id, model, vector)
        return replace(photo, individual=to.name, individual_id=to.id)

    def embed(self, photo: Photo, model: str, vector: bytes) -> None:
        self.drop(photo)
        self._enter(photo.individual, photo.id, model, vector)

    def take_back(self, change: int) -> None:
        """Undo the latest change that stands."""
        for table in VERSIONED:
            self.db.execute(f"DELETE FROM {table} WHERE added_by = ?", [change])
            self.db.execute(f"UPDATE {table} SET retired_by = NULL WHERE retired_by = ?", [change])
        # The emptied row stays, so that no other photo gets its id.
        self.db.execute(
            "UPDATE sources SET name = '', sha256 = NULL, head = NULL, crop = NULL "
            "WHERE name <> '' AND NOT EXISTS (SELECT 1 FROM entries WHERE source = sources.id)"
        )
        self.db.execute("UPDATE changes SET undone = 1 WHERE id = ?", [change])
        names = self.db.execute("SELECT individuals FROM changes WHERE id = ?", [change])
        self.touched.update(json.loads(names.fetchone()[0]))

    def log(self) -> None:
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        model = live_model(self.db) or self._model_before
        row = self._number, now, self.action, self.summary, model
        self.db.execute(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, 0)",
            [*row, json.dumps(sorted(self.touched))],
        )
        self.logged = Change(*row, undone=False)

    def _enter(self, individual: str, source: int, model: str, vector: bytes) -> None:
        self._insert("entries", [individual, source, model, self._number, None, vector])
        self.touched.add(individual)

    def _insert(self, table: str, row: Sequence[object]) -> int:
        self._last_ids[table] += 1
        values = [self._last_ids[table], *row]
        self.db.execute(f"INSERT INTO {table} VALUES ({marks(len(values))})", values)
        return self._last_ids[table]

    def _retire(self, table: str, condition: str, value: object) -> None:
        self.db.execute(
            f"UPDATE {table} SET retired_by = ? WHERE retired_by IS NULL AND {condition}",
            [self._number, value],
        )
