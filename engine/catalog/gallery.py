"""Keeps the searchable form of a catalog in memory, and in step with its database."""

import json
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from callosity.engine.bundles.bundle import CATALOG_FILE, AnyBundle
from callosity.engine.catalog.database import Connection
from callosity.engine.catalog.entries import Circumstances, Facts
from callosity.engine.catalog.filters import Profile, narrowed
from callosity.engine.catalog.queries import has_had, live_model
from callosity.engine.catalog.roster import stored_facts
from callosity.engine.catalog.schema import checked_version, marks
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import CatalogError
from callosity.engine.identify.gallery import Enrolled, Gallery

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 0.25
_STALE_S = 0.75  # a caller waits for a look only if the last is older: well within a second
_PATIENCE_S = 0.5  # for the database's first answer to a look
_CATCHING_UP_S = 5.0  # for all of a look, once the database has answered it
_LOST_S = 3.0  # without an answer, before the database counts as lost
_MOST_NAMES = 500  # in one query; past that, all are read again
_FILTERS_KEPT = 8  # each holds a copy of its individuals' mean vectors

_VECTORS = "SELECT individual, vector, photos, sha256 FROM live WHERE {} ORDER BY source"
# After `reembed`, each photo's vector of the earlier model is in one of its retired entries.
_RETIRED_VECTORS = """SELECT * FROM (
    SELECT individual, (SELECT old.vector FROM entries old
        WHERE old.source = live.source AND old.model = ? LIMIT 1) AS vector, photos, sha256
    FROM live WHERE {} ORDER BY source) AS kept WHERE vector IS NOT NULL"""
_FACTS = """SELECT * FROM (SELECT name AS individual, facts FROM individuals
    WHERE retired_by IS NULL AND fate = 'present' AND facts <> '{{}}') AS known WHERE {}"""
_SIGHTINGS = """SELECT DISTINCT individual,
        substr(time, 1, 10), latitude, longitude, place, encounter
    FROM entries e JOIN circumstances c ON c.source = e.source
    WHERE e.retired_by IS NULL AND c.retired_by IS NULL AND {}"""


def bundled_catalog(bundle: AnyBundle) -> Catalog:
    """The read-only catalog that a bundle carries: a mean for each individual, and no pictures."""
    bundle.read(CATALOG_FILE)
    return Catalog(bundle.folder / CATALOG_FILE, read_only=True)


@dataclass(frozen=True)
class CatalogState:
    reachable: bool
    model: str
    """Of the catalog's vectors when it was last read. An empty catalog has none."""
    problem: str
    """Why answers may be behind the catalog, if they may. It never holds a password."""


@dataclass
class _Look:
    """One visit to the database, and what could be told without it just before."""

    commits: int
    stamp: object
    started: float
    answered: threading.Event = field(default_factory=threading.Event)
    done: threading.Event = field(default_factory=threading.Event)


class LiveGallery:
    """Follows a catalog's changes, and rereads only the individuals that they touched.

    A change by this process shows in the next call, as does one to a SQLite file, and any other
    within a second. Looks run on a thread, so a database that is lost or hangs holds nobody up:
    the last gallery stands. If the catalog moves to another model, this keeps to its own.
    """

    def __init__(self, catalog: Catalog, model: str) -> None:
        self.catalog, self._model = catalog, model
        self._lock = threading.Lock()
        self._latest_change: tuple[int, str] | None = None
        self._enrolled: dict[str, Enrolled] = {}
        self._profiles: dict[str, Profile] = {}
        self._stored_model = self._failure = ""
        self._publish()
        self._look = self._finished = self._new_look()
        self._catch_up(self._look)
        self._look.done.set()

    def current(self, where: Sequence[str] = ()) -> Gallery:
        """With the individuals that meet every condition. Raises `UsageError` for a bad one."""
        self._refresh()
        return self._narrowed(tuple(where))

    def state(self) -> CatalogState:
        self._refresh()
        look, failure = self._look, self._failure
        if not look.answered.is_set() and time.monotonic() - look.started > _LOST_S:
            failure = f"{self.catalog} does not answer"
        stored, problem = self._stored_model, failure
        if not failure and stored not in {"", self._model}:
            problem = f"{self.catalog} has moved from model {self._model} to {stored}"
        return CatalogState(not failure, stored, problem)

    def _refresh(self) -> None:
        if self.catalog.read_only:
            return
        asked, database = time.monotonic(), self.catalog.database
        signs = database.commits, database.stamp()
        while True:
            with self._lock:
                last = self._finished
                is_changed = signs != (last.commits, last.stamp)
                if self._look is last and (is_changed or asked - last.started > _LOOK_EVERY_S):
                    self._look = self._new_look()
                    threading.Thread(target=self._visit, args=[self._look], daemon=True).start()
                look = self._look
            if not is_changed and (self._failure or asked - last.started < _STALE_S):
                return
            patience = _PATIENCE_S if signs[0] == last.commits else _CATCHING_UP_S
            has_finished = look.answered.wait(
                look.started + patience - time.monotonic()
            ) and look.done.wait(look.started + _CATCHING_UP_S - time.monotonic())
            if not has_finished or look.started >= asked:  # an earlier look may have missed it
                return

    def _new_look(self) -> _Look:
        database = self.catalog.database
        return _Look(database.commits, database.stamp(), time.monotonic())

    def _visit(self, look: _Look) -> None:
        try:
            self._catch_up(look)
        except Exception as error:  # whatever a damaged row raises, the last gallery stands
            if not self._failure:
                log.warning("%s; answering from the catalog as it was last read", error)
            self._failure = str(error)
        else:
            if self._failure:
                log.warning("%s can be read again", self.catalog)
            self._failure = ""
        finally:
            self._finished = look
            look.answered.set()
            look.done.set()

    def _catch_up(self, look: _Look) -> None:
        with self.catalog.database.transaction() as db:
            version = checked_version(self.catalog.database, db)
            latest = db.execute("SELECT id, time FROM changes ORDER BY id DESC LIMIT 1").fetchone()
            look.answered.set()
            if latest == self._latest_change:
                return
            names, self._stored_model = self._changed_names(db), live_model(db)
            profiles = _read_profiles(db, names) if version > 1 else {}
            enrolled = self._read_vectors(db, names, profiles)
        if names is not None:
            enrolled |= {n: own for n, own in self._enrolled.items() if n not in names}
            profiles |= {n: own for n, own in self._profiles.items() if n not in names}
        self._enrolled, self._profiles = enrolled, profiles
        self._publish()
        self._latest_change = latest

    def _publish(self) -> None:
        narrow = partial(narrowed, Gallery(self._enrolled), self._profiles)
        self._narrowed = lru_cache(_FILTERS_KEPT)(narrow)

    def _changed_names(self, db: Connection) -> set[str] | None:
        """None stands for all: at the first look, or when the catalog was swapped for another."""
        seen = self._latest_change
        query = "SELECT 1 FROM changes WHERE id = ? AND time = ?"
        if seen is None or db.execute(query, seen).fetchone() is None:
            return None
        changes = db.execute("SELECT individuals FROM changes WHERE id > ?", seen[:1])
        names = {name for (listed,) in changes for name in json.loads(listed)}
        return names if len(names) <= _MOST_NAMES else None

    def _read_vectors(
        self, db: Connection, names: set[str] | None, profiles: Mapping[str, Profile]
    ) -> dict[str, Enrolled]:
        if self._stored_model in {"", self._model}:
            found = _by_name(db, _VECTORS, names)
        elif has_had(db, self._model):
            found = _by_name(db, _RETIRED_VECTORS, names, self._model)
        else:
            raise CatalogError(f"{self.catalog} holds no vectors of model {self._model}")
        enrolled = {}
        for name, rows in found.items():
            vectors, photos, checksums = zip(*rows, strict=True)
            matrix = np.frombuffer(b"".join(vectors), "<f2").reshape(len(rows), -1)
            sightings = profiles[name].sightings if name in profiles else ()
            days = {sighting.date for sighting in sightings} - {""}
            enrolled[name] = Enrolled(matrix, photos, checksums, max(1, len(days)))
        return enrolled


def _read_profiles(db: Connection, names: set[str] | None) -> dict[str, Profile]:
    facts, sightings = _by_name(db, _FACTS, names), _by_name(db, _SIGHTINGS, names)
    return {
        name: Profile(
            stored_facts(facts[name][0][0]) if name in facts else Facts(),
            [Circumstances(*row) for row in sightings.get(name, ())],
        )
        for name in facts.keys() | sightings.keys()
    }


def _by_name(
    db: Connection, query: str, names: Collection[str] | None, *values: object
) -> dict[str, list[Any]]:
    """The rest of each row, under its first column."""
    condition = "TRUE" if names is None else f"individual IN ({marks(len(names))})"
    found = defaultdict(list)
    for name, *rest in db.execute(query.format(condition), [*values, *(names or ())]):
        found[name].append(rest)
    return found
