"""The catalog: known individuals' embeddings and source crops, in one SQLite file."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from callosity.engine.arrays import Vector
from callosity.engine.catalog.entries import Change, Entry, Individual
from callosity.engine.catalog.schema import (
    APPLICATION_ID,
    FORMAT_VERSION,
    SCHEMA,
    Edit,
    has_individual,
    holder_of,
    live_model,
    packed,
    store_source,
    unpacked,
)
from callosity.engine.errors import CatalogError
from callosity.engine.files import replacing
from callosity.engine.geometry import Window
from callosity.engine.identify.crops import Crop
from callosity.engine.names import individual_name, valid_name

_LOCK_WAIT_S = 120


class Catalog:
    """Threads and processes may share a catalog: every call is a transaction of its own."""

    def __init__(self, path: str | os.PathLike[str], *, read_only: bool = False) -> None:
        self.path = Path(path)
        self.read_only = read_only
        if not self.path.is_file():
            raise CatalogError(f"there is no catalog at {self.path}")
        with self.reading() as db:
            application, version = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
        if application != APPLICATION_ID:
            raise CatalogError(f"{self.path} is not a Callosity catalog")
        if version != FORMAT_VERSION:
            raise CatalogError(
                f"{self.path} has format version {version}, and this Callosity reads "
                f"version {FORMAT_VERSION}: upgrade it"
            )

    @classmethod
    def create(cls, path: str | os.PathLike[str], start_from: "Catalog | None" = None) -> "Catalog":
        """A new catalog: empty, or a copy of another. An existing file is never overwritten."""
        if Path(path).exists():
            raise CatalogError(f"{path} exists already")
        try:
            with replacing(Path(path)) as temporary, closing(sqlite3.connect(temporary)) as db:
                if start_from is None:
                    db.executescript(";\n".join(SCHEMA))
                else:
                    with start_from.reading() as original:
                        original.backup(db)
                    # What it starts with is not its own history, to be undone by accident.
                    db.executescript("UPDATE changes SET action = 'init'")
        except (OSError, sqlite3.Error) as error:
            raise CatalogError(f"{path} cannot be created: {error}") from error
        return cls(path)

    def individuals(self) -> list[Individual]:
        with self.reading() as db:
            rows = db.execute("SELECT individual, sum(photos) FROM live GROUP BY 1 ORDER BY 1")
            return [Individual(*row) for row in rows]

    def photos(self, individual: str) -> list[str]:
        """The names of an individual's entries."""
        with self.reading() as db:
            rows = db.execute(
                "SELECT name FROM live WHERE individual = ? ORDER BY source",
                [self._known(db, individual)],
            )
            return [name for (name,) in rows]

    def history(self) -> list[Change]:
        """Every change, oldest first."""
        with self.reading() as db:
            rows = db.execute(
                "SELECT id, time, action, summary, model, undone FROM changes ORDER BY id"
            )
            return [Change(*fields, bool(undone)) for *fields, undone in rows]  # type: ignore[call-arg]

    def add(self, entries: Sequence[Entry], model: str) -> list[str | None]:
        """Add entries as one change. A head that is in the catalog already is not added again.

        Returns, for each entry, None if it was added, or else the individual that holds its head.
        """
        with self._changing("add") as edit:
            self.require_model(edit.db, model)
            holders = []
            for entry in entries:
                holders.append(holder_of(edit.db, entry.crop))
                if holders[-1] is None:
                    edit.insert(
                        valid_name(entry.individual),
                        store_source(edit.db, entry),
                        model,
                        packed(entry.vector),
                    )
            edit.summary = f"{holders.count(None)} entries of {len(edit.touched)} individuals"
            return holders

    def rename(self, old: str, new: str) -> Change:
        with self._changing("rename") as edit:
            old, new = self._known(edit.db, old), valid_name(new)
            if has_individual(edit.db, new):
                raise CatalogError(
                    f"{self.path} has {new} already; merge them if they are one animal"
                )
            edit.move(old, new)
            edit.summary = f"{old} to {new}"
        return edit.logged

    def merge(self, individual: str, into: str) -> Change:
        with self._changing("merge") as edit:
            individual, into = self._known(edit.db, individual), self._known(edit.db, into)
            if individual == into:
                raise CatalogError(f"{into} cannot be merged into itself")
            edit.move(individual, into)
            edit.summary = f"{individual} into {into}"
        return edit.logged

    def remove(self, individual: str, photo: str | None = None) -> Change:
        """Remove an individual, or only its entries that `photos` lists as `photo`."""
        with self._changing("remove") as edit:
            individual = self._known(edit.db, individual)
            if not edit.retire("individual = ? AND name = coalesce(?, name)", individual, photo):
                raise CatalogError(f"{individual} has no photo called {photo} in {self.path}")
            edit.summary = individual if photo is None else f"{photo} of {individual}"
        return edit.logged

    def undo(self) -> Change:
        """Take back the latest change that still stands. Repeat it to go further back."""
        with self._changing("undo") as edit:
            db = edit.db
            last = db.execute(
                "SELECT id, action, summary, individuals FROM changes "
                "WHERE NOT undone AND action NOT IN ('undo', 'init') ORDER BY id DESC"
            ).fetchone()
            if last is None:
                raise CatalogError(f"{self.path} has no change to undo")
            number, action, summary, individuals = last
            db.execute("DELETE FROM entries WHERE added_by = ?", [number])
            db.execute("DELETE FROM sources WHERE id NOT IN (SELECT source FROM entries)")
            db.execute("UPDATE entries SET retired_by = NULL WHERE retired_by = ?", [number])
            db.execute("UPDATE changes SET undone = 1 WHERE id = ?", [number])
            edit.touched.update(json.loads(individuals))
            edit.summary = f"change {number}: {action} {summary}"
        return edit.logged

    def entries(self, *, not_of_model: str | None = None) -> Iterator[tuple[int, Entry]]:
        """Each entry with its id, read one at a time so that no lock is held in between."""
        with self.reading() as db:
            ids = db.execute(
                "SELECT id FROM live WHERE model IS NOT ? ORDER BY id", [not_of_model]
            ).fetchall()
        for (number,) in ids:
            with self.reading() as db:
                row = db.execute(
                    "SELECT individual, name, vector, photos, sha256, head, crop, crop_window "
                    "FROM live WHERE id = ?",
                    [number],
                ).fetchone()
            if row is not None:
                individual, name, vector, photos, *crop = row
                yield number, Entry(individual, name, unpacked(vector), _crop(*crop), photos)

    def crops(self, individual: str, most: int) -> list[Crop]:
        """An individual's newest stored crops. A bundle's own catalog has none."""
        with self.reading() as db:
            rows = db.execute(
                "SELECT sha256, head, crop, crop_window FROM live "
                "WHERE individual = ? AND crop IS NOT NULL ORDER BY source DESC LIMIT ?",
                [individual, most],
            )
            return [crop for row in rows if (crop := _crop(*row))]

    def replace_vectors(self, vectors: Iterable[tuple[int, Vector | None]], model: str) -> None:
        """Move entries, by id, to another model as one change. None drops the entry."""
        with self._changing("reembed") as edit:
            for number, vector in vectors:
                for individual, source, _, _ in edit.retire("id = ?", number):
                    if vector is not None:
                        edit.insert(individual, source, model, packed(vector))
            if live_model(edit.db, other_than=model):
                raise CatalogError(f"{self.path} changed meanwhile: run reembed again")
            edit.summary = f"{len(edit.touched)} individuals"

    def require_writable(self) -> None:
        if self.read_only:
            raise CatalogError(
                "a bundle's own catalog is read-only; "
                "callosity catalog init --from-shipped makes a copy to change"
            )

    def require_model(self, db: sqlite3.Connection, model: str) -> None:
        if (present := live_model(db)) not in {"", model}:
            raise CatalogError(
                f"{self.path} holds vectors of model {present}, and this bundle is model {model}: "
                f"run callosity catalog reembed --catalog {self.path}"
            )

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection that sees the catalog as of one moment."""
        with self._transaction("DEFERRED") as db:
            yield db

    @contextmanager
    def _changing(self, action: str) -> Iterator[Edit]:
        self.require_writable()
        with self._transaction("IMMEDIATE") as db:
            edit = Edit(db, action)
            yield edit
            if edit.touched:
                edit.log()

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        # Even a reader opens it writable if it can, to roll back what a killed writer left.
        uri = f"{self.path.absolute().as_uri()}?mode={'ro' if self.read_only else 'rw'}"
        try:
            with closing(sqlite3.connect(uri, _LOCK_WAIT_S, isolation_level=None, uri=True)) as db:
                db.execute(f"BEGIN {kind}")
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise CatalogError(f"{self.path} cannot be used: {error}") from error

    def _known(self, db: sqlite3.Connection, text: str) -> str:
        if not has_individual(db, name := individual_name(text)):
            raise CatalogError(f"{self.path} has no individual called {name}")
        return name


def _crop(digest: str, head: str, jpeg: bytes | None, window: str) -> Crop | None:
    return (
        Crop(digest, tuple(json.loads(head)), jpeg, Window(*json.loads(window))) if jpeg else None
    )
