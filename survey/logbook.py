"""A survey's results, as reports and reviews read them: the journal, with an engine to rank by."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

from callosity.engine import Catalog, Engine
from callosity.engine.bundles.bundle import SHIPPED, open_bundle
from callosity.engine.catalog.database import Location
from callosity.engine.errors import UsageError
from callosity.engine.identify.crops import Crop
from callosity.survey.clocks import Corrections
from callosity.survey.decisions.enrolling import follow_catalog, update_catalog
from callosity.survey.decisions.intake import exchange_decisions
from callosity.survey.encounters import NO_SUMMARY, SUMMARY, Encounter
from callosity.survey.finders import Finder, Ranker
from callosity.survey.journal import pixels, records
from callosity.survey.journal.opening import open_journal, stored_settings
from callosity.survey.journal.records import BY_TIME, LIVE, PHOTOS, EncounterRow, Photo, Sighting
from callosity.survey.journal.store import Journal
from callosity.survey.results import OK
from callosity.survey.settings import Settings
from callosity.survey.settling import settle

IN_TABLES = f"NOT forgotten AND (photos.width IS NOT NULL OR status != '{OK}')"
"""The condition on the photos that tables show. A video that was whole has no row of its own."""
_IS_EMPTY = "NOT EXISTS (SELECT 1 FROM sightings WHERE photo = photos.id AND finding)"


class Logbook:
    """For one thread. Any number of them, and one survey, may share a results folder."""

    def __init__(self, journal: Journal, finder: Finder, catalog: Catalog | None = None) -> None:
        self.journal, self.finder, self.engine = journal, finder, finder.engine
        self.catalog = catalog or finder.catalog
        self.out = journal.path.parent
        self.keypoints = finder.engine.info().keypoints
        self._followed: object = None

    @classmethod
    def open(
        cls,
        out: Path,
        catalog: Location | None = None,
        *,
        models: Path | None = None,
        backend: str = "auto",
        device: str = "auto",
    ) -> "Logbook":
        """With the catalog and the bundle of the last survey, unless others are given."""
        settings = stored_settings(out)
        if catalog is None and settings.catalog:
            if not Path(settings.catalog).is_file():
                raise UsageError(f"{out} was surveyed with {settings.catalog}: give --catalog")
            catalog = settings.catalog
        bundle = open_bundle(models or SHIPPED.parent / settings.models)
        identifies = bundle.manifest.chain == "identify"
        engine = Engine(
            bundle.folder,
            catalog if identifies else None,
            backend=backend,
            device=device,
            quick_start=True,
        )
        finder = Finder.of(engine, settings.method)
        journal = open_journal(out.absolute(), finder, replace(settings, models=finder.models))
        book = cls(journal, finder, None if identifies or catalog is None else Catalog(catalog))
        settle(journal, finder, Corrections())
        book.exchange_decisions()
        update_catalog(journal, finder, book.catalog)
        return book

    def another(self) -> "Logbook":
        """The same, for the calling thread."""
        return Logbook(Journal(self.journal.path), self.finder, self.catalog)

    def close(self) -> None:
        self.journal.close()

    @property
    def settings(self) -> Settings:
        return self.journal.settings()

    def revision(self) -> int:
        """Changes with every write, by anyone."""
        self.follow_catalog()
        return self.journal.revision()

    def follow_catalog(self) -> None:
        """Takes over its renames, merges and removals."""
        if self.catalog:
            state = self.catalog.revision(), self.journal.row("SELECT max(id) FROM decisions")
            if state != self._followed:
                follow_catalog(self.journal, self.catalog)
                self._followed = state

    @property
    def enrols(self) -> bool:
        """Whether a confirmed head reaches the catalog."""
        return bool(self.finder.catalog and not self.finder.catalog.read_only)

    def confirmed_names(self) -> list[str]:
        """The latest first."""
        query = (
            "SELECT name FROM sightings JOIN decisions ON decisions.id = decision "
            "WHERE name IS NOT NULL GROUP BY name ORDER BY max(decisions.id) DESC"
        )
        return [name for (name,) in self.journal.rows(query)]

    def confirmed_as(self, name: str) -> list[Sighting]:
        return self.sightings("decisions.name = ?", name)

    def exchange_decisions(self, path: Path | None = None) -> list[str]:
        """Takes in decisions.csv and rewrites it. Returns a line for each row not taken."""
        return exchange_decisions(self.journal, self.catalog, self.keypoints, path)

    def encounters(self) -> list[EncounterRow]:
        self.follow_catalog()
        if self.journal.row("SELECT 1 FROM encounters WHERE NOT summed_up"):
            self.sum_up()
        with self.journal.reading():
            return list(records.encounter_rows(self.journal))

    def encounter(self, number: int) -> Encounter:
        self.follow_catalog()
        settings = self.settings
        ranker = self.finder.ranker(settings.where)
        with self.journal.reading():
            if encounter := self.assembled(number, ranker, settings.watch_list):
                return encounter
        raise UsageError(f"there is no encounter {number}")

    def assembled(self, number: int, ranker: Ranker, watch_list: Iterable[str]) -> Encounter | None:
        """None if it has no sightings, as after a merge."""
        animals = self.sightings(
            "photos.id IN (SELECT photo FROM sightings WHERE encounter = ? AND grouped "
            "AND finding) AND NOT forgotten",
            number,
        )
        if not animals:
            return None
        (version,) = self.journal.row("SELECT version FROM encounters WHERE number = ?", number)
        photos = [list(own) for _, own in groupby(animals, lambda sighting: sighting.photo.id)]
        return Encounter.of(number, version, photos, ranker, tuple(watch_list))

    def sum_up(self) -> None:
        """Brings the rows of the encounters that have changed up to date."""
        settings = self.settings
        ranker = self.finder.ranker(settings.where)
        with self.journal.writing() as db:
            for (number,) in db.execute(
                "SELECT number FROM encounters WHERE NOT summed_up"
            ).fetchall():
                encounter = self.assembled(number, ranker, settings.watch_list)
                db.execute(
                    f"UPDATE encounters SET ({SUMMARY}, summed_up) = (?, ?, ?, ?, ?, ?, 1) "
                    "WHERE number = ?",
                    [*(encounter.summary() if encounter else NO_SUMMARY), number],
                )

    def sightings(self, condition: str, *values: object) -> list[Sighting]:
        return records.sightings(self.journal, self.finder.model, condition, *values)

    def sighting(self, number: int) -> Sighting:
        return records.sighting(self.journal, self.finder.model, number)

    def sightings_in(self, photo: int) -> list[Sighting]:
        return self.sightings(f"photos.id = ? AND {LIVE}", photo)

    def photos(
        self,
        *,
        failed: bool = False,
        empty: bool = False,
        search: str = "",
        limit: int | None = None,
    ) -> Iterator[Photo]:
        """By name. With `failed`, `empty` or part of a name to `search` for, only those."""
        conditions = [IN_TABLES, "instr(lower(CAST(places.name AS TEXT)), lower(?))"]
        if failed:
            conditions.append(f"status != '{OK}'")
        if empty:
            conditions.append(f"status = '{OK}' AND {_IS_EMPTY}")
        order = "ORDER BY places.name, files.id, video_ms < 0, video_ms LIMIT ?"
        condition = f"{' AND '.join(conditions)} {order}"
        return records.photos(self.journal, condition, search, -1 if limit is None else limit)

    def photo(self, number: int) -> Photo:
        for photo in list(records.photos(self.journal, "photos.id = ?", number)):
            return photo
        raise UsageError(f"there is no photo {number}")

    def track(self, most: int = 4000) -> list[tuple[float, float]]:
        """Longitudes and latitudes of evenly spaced photos, in order of time."""
        placed = f"FROM {PHOTOS} WHERE NOT forgotten AND latitude IS NOT NULL"
        step = 1 + self.journal.row(f"SELECT count(*) {placed}")[0] // most
        rows = self.journal.rows(f"SELECT longitude, latitude {placed} ORDER BY {BY_TIME}")
        return list(islice(rows, 0, None, step))

    def counts(self) -> dict[str, int]:
        rows = self.encounters()
        photos, failed = self.journal.row(
            f"SELECT count(*), total(status != '{OK}') FROM {PHOTOS} WHERE {IN_TABLES}"
        )
        return {
            "photos": photos,
            "failed": int(failed),
            "sightings": sum(row.frames for row in rows),
            "encounters": len(rows),
            "watched": sum(bool(row.watched) for row in rows),
            "decided": sum(row.decision is not None for row in rows),
        }

    def original(self, photo: int) -> bytes | None:
        return pixels.original(self.journal, self.photo(photo))

    def scene(self, photo: int) -> bytes | None:
        return pixels.picture(self.journal, photo, "scene")

    def crop(self, sighting: int) -> Crop | None:
        return pixels.crop(self.journal, self.sighting(sighting))
