"""All that can be asked of a catalog."""

import difflib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from callosity.engine.catalog import queries
from callosity.engine.catalog.database import Connection, Database, Location, Sqlite, Url, locate
from callosity.engine.catalog.entries import Change, Entry, Identity, Individual, Photo
from callosity.engine.catalog.migration import show_as_current
from callosity.engine.catalog.queries import CROP_COLUMNS, photos_where, stored_crop
from callosity.engine.catalog.roster import Member, Roster, identity
from callosity.engine.catalog.schema import FORMAT_VERSION, PAGE_ROWS, checked_version, unpacked
from callosity.engine.errors import CatalogError, MissingExtraError
from callosity.engine.identify.crops import Crop
from callosity.engine.names import individual_name, skeleton, spelling

_NEAR = 0.8  # the share of characters that a mistyped name keeps: one slip in five


def open_database(location: Location, *, read_only: bool = False) -> Database:
    place = locate(location)
    if isinstance(place, Path):
        return Sqlite(place, read_only=read_only)
    if find_spec("psycopg") is None:
        raise MissingExtraError("a catalog in PostgreSQL", "postgres")
    from callosity.engine.catalog.postgres import Postgres

    return Postgres(place)


class CatalogReader:
    """Threads and processes may share a catalog: every call is a transaction of its own."""

    def __init__(self, location: Location, *, read_only: bool = False) -> None:
        self.database = open_database(location, read_only=read_only)
        self.read_only = read_only
        self.revision()  # what is no catalog is refused now, and not at its first use

    def __str__(self) -> str:
        return str(self.path)

    @property
    def path(self) -> Path | Url:
        return self.database.location

    def revision(self) -> int:
        """It grows with every change, an undo included."""
        with self._as_stored() as db:
            return queries.last_id(db, "changes")

    def model(self) -> str:
        """The id of the model that made the vectors. An empty catalog has none."""
        with self._as_stored() as db:
            return queries.live_model(db)

    def has_had(self, model: str) -> bool:
        """Whether it holds vectors of this model, if only from before a `reembed`."""
        with self._as_stored() as db:
            return queries.has_had(db, model)

    def history(self) -> list[Change]:
        """Every change, oldest first."""
        with self._as_stored() as db:
            rows = db.execute(
                "SELECT id, time, action, summary, model, undone FROM changes ORDER BY id"
            )
            return [Change(*fields, bool(undone)) for *fields, undone in rows]  # type: ignore[call-arg]

    def individuals(self) -> list[Individual]:
        """Those that have photos, by name."""
        with self.reading() as db:
            return _individuals(db, Roster(db).members("fate = 'present'"))

    def individual(self, name: str) -> Individual:
        with self.reading() as db:
            member = self._known(Roster(db), name)
            return _individuals(db, [member], "individual = ?", member.name)[0]

    def identities(self) -> dict[str, Identity]:
        """Whom each id that was ever given out stands for, after renames, merges and removals."""
        with self.reading() as db:
            return Roster(db).identities()

    def find(self, name: str) -> Identity | None:
        """Who has this name, in any spelling or as an other name, or else who had it last."""
        with self.reading() as db:
            roster = Roster(db)
            if len(members := roster.called(name)) > 1:
                return None
            member = members[0] if members else roster.last_called(individual_name(name))
            return identity(member) if member else None

    def search(self, text: str, limit: int = 20) -> list[Individual]:
        """Those with this in a name. The shortest names, which match best, come first."""
        part = spelling(text)
        found = [i for i in self.individuals() if any(part in spelling(n) for n in _names(i))]
        return sorted(found, key=lambda individual: len(individual.name))[:limit]

    def near(self, name: str, limit: int = 5) -> list[Individual]:
        """Those that a typed name may mean, likeliest first."""
        by_skeleton: dict[str, list[Individual]] = {}
        for individual in self.individuals():
            for known in _names(individual):
                by_skeleton.setdefault(_compact(known), []).append(individual)
        close = difflib.get_close_matches(_compact(name), by_skeleton, limit, _NEAR)
        # Someone who types 8017 means whale_08017.
        numbered = [key for key in by_skeleton if key.endswith(_compact(name))]
        keys = close + numbered if len(numbered) == 1 else close
        return list(dict.fromkeys(i for key in keys for i in by_skeleton[key]))[:limit]

    def record(self, individual: str | None = None) -> list[Photo]:
        """The photos of one individual, or of all, in the order of their enrolment."""
        with self.reading() as db:
            if individual is None:
                return photos_where(db)
            return photos_where(db, "individual = ?", self._known(Roster(db), individual).name)

    def photos(self, individual: str) -> list[str]:
        """The names of an individual's photos, as `remove`, `move` and `edit` take them."""
        return list(queries.listed_names(self.record(individual)))

    def decided(self) -> dict[str, Photo]:
        """The live entries that review decisions made, by the decisions' keys."""
        # With the subquery, the index of decisions is used and the other entries are not read.
        ever = "SELECT source FROM circumstances WHERE decision <> ''"
        with self.reading() as db:
            photos = photos_where(db, f"decision <> '' AND live.source IN ({ever})")
        return {photo.decision: photo for photo in photos}

    def holding(self, crop: Crop) -> Photo | None:
        """The entry of the same head in the same file."""
        with self.reading() as db:
            return queries.holding(db, crop)

    def removed_heads(self) -> set[tuple[str, tuple[float, ...]]]:
        """The `Crop.sha256` and `Crop.head` of each entry that was taken out, and is still out."""
        query = "SELECT sha256, head FROM {} WHERE sha256 IS NOT NULL"
        with self._as_stored() as db:
            rows = db.execute(f"{query.format('sources')} EXCEPT {query.format('live')}")
            return {(checksum, tuple(json.loads(head))) for checksum, head in rows}

    def crop(self, photo: int) -> Crop | None:
        """By a photo's id. A mean has none."""
        with self._as_stored() as db:
            return queries.crop_of(db, photo)

    def crops(self, individual: str, most: int) -> list[Crop]:
        """An individual's newest stored crops. A bundle's own catalog has none."""
        with self._as_stored() as db:
            rows = db.execute(
                f"SELECT {CROP_COLUMNS} FROM live "
                "WHERE individual = ? AND crop IS NOT NULL ORDER BY source DESC LIMIT ?",
                [individual, most],
            )
            return [crop for row in rows if (crop := stored_crop(*row))]

    def entries(self, *, not_of_model: str = "") -> Iterator[tuple[int, Entry]]:
        """Each photo's id with its vector and crop. No lock is held while the caller works."""
        last = 0
        while True:
            with self._as_stored() as db:
                rows = db.execute(
                    f"SELECT source, individual, name, vector, photos, {CROP_COLUMNS} FROM live "
                    f"WHERE source > ? AND model <> ? ORDER BY source LIMIT {PAGE_ROWS}",
                    [last, not_of_model],
                ).fetchall()
            if not rows:
                return
            last = rows[-1][0]
            for source, individual, name, vector, photos, *crop in rows:
                yield source, Entry(individual, name, unpacked(vector), stored_crop(*crop), photos)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection that sees the catalog as of one moment, in today's format."""
        with self.database.transaction() as db:
            if checked_version(self.database, db) < FORMAT_VERSION:
                show_as_current(db)
            yield db

    @contextmanager
    def _as_stored(self) -> Iterator[Connection]:
        """Quicker than `reading` for an older file, but only for the tables of format 1."""
        with self.database.transaction() as db:
            checked_version(self.database, db)
            yield db

    def _known(self, roster: Roster, text: str) -> Member:
        if len(members := roster.called(text)) == 1:
            return members[0]
        twins = " or ".join(member.name for member in roster.twins(text))
        hint = f"; did you mean {twins}?" if twins else ""
        raise CatalogError(f"{self} has no individual called {individual_name(text)}{hint}")


def _individuals(
    db: Connection, members: list[Member], condition: str = "TRUE", *values: object
) -> list[Individual]:
    rows = db.execute(
        f"""SELECT individual, sum(photos), min(nullif(time, '')), max(time) FROM live
        LEFT JOIN circumstances c ON c.source = live.source AND c.retired_by IS NULL
        WHERE {condition} GROUP BY individual""",
        values,
    )
    by_name = {member.name: member for member in members}
    return [
        Individual(name, photos, by_name[name].id, by_name[name].facts, *map(_date, times))
        for name, photos, *times in sorted(rows)
    ]


def _date(time: str | None) -> str:
    return (time or "")[:10]


def _names(individual: Individual) -> tuple[str, ...]:
    return individual.name, *individual.facts.other_names


def _compact(name: str) -> str:
    return skeleton(name).replace(" ", "")
