"""Keeps the searchable form of a catalog in step with its file."""

import json
import sqlite3
import threading

from callosity.engine.bundle import CATALOG_FILE, AnyBundle
from callosity.engine.catalog import Catalog
from callosity.engine.catalog_tables import unpacked
from callosity.engine.ranking import Gallery, Vector


def bundled_catalog(bundle: AnyBundle) -> Catalog:
    """The read-only catalog that a bundle carries: a mean for each individual, and no pictures."""
    bundle.read(CATALOG_FILE)
    return Catalog(bundle.folder / CATALOG_FILE, read_only=True)


class LiveGallery:
    """Sees each change at once, from any process, and rereads only the individuals it touched."""

    def __init__(self, catalog: Catalog, model: str) -> None:
        self.catalog, self._model = catalog, model
        self._lock = threading.Lock()
        self._seen: tuple[int, str] | None = None
        self._sums: dict[str, Vector] = {}
        self._gallery = Gallery()

    def current(self) -> Gallery:
        """Raises `CatalogError` if the catalog is gone, or holds another model's vectors."""
        if self.catalog.read_only and self._seen:
            return self._gallery
        with self._lock, self.catalog.reading() as db:
            latest = db.execute("SELECT id, time FROM changes ORDER BY id DESC").fetchone()
            if latest != self._seen:
                self.catalog.require_model(db, self._model)
                self._catch_up(db)
                self._gallery, self._seen = Gallery.of(self._sums), latest
            return self._gallery

    def _catch_up(self, db: sqlite3.Connection) -> None:
        if (
            self._seen
            and db.execute("SELECT 1 FROM changes WHERE id = ? AND time = ?", self._seen).fetchone()
        ):
            changes = db.execute("SELECT individuals FROM changes WHERE id > ?", self._seen[:1])
            names = {name for (listed,) in changes for name in json.loads(listed)}
        else:  # the first look, or the file was swapped for another
            self._sums = {}
            names = {name for (name,) in db.execute("SELECT DISTINCT individual FROM entries")}
        for name in names:
            self._sums.pop(name, None)
            for vector, photos in db.execute(
                "SELECT vector, photos FROM live WHERE individual = ? ORDER BY source", [name]
            ):
                self._sums[name] = self._sums.get(name, 0) + photos * unpacked(vector)
