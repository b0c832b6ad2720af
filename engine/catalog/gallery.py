"""Keeps the searchable form of a catalog in step with its file."""

import json
import sqlite3
import threading

import numpy as np

from callosity.engine.bundles.bundle import CATALOG_FILE, AnyBundle
from callosity.engine.catalog.store import Catalog
from callosity.engine.identify.gallery import Enrolled, Gallery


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
        self._enrolled: dict[str, Enrolled] = {}
        self._gallery = Gallery({})

    def current(self) -> Gallery:
        """Raises `CatalogError` if the catalog is gone, or holds another model's vectors."""
        if self.catalog.read_only and self._seen:
            return self._gallery
        with self._lock, self.catalog.reading() as db:
            latest = db.execute("SELECT id, time FROM changes ORDER BY id DESC").fetchone()
            if latest != self._seen:
                self.catalog.require_model(db, self._model)
                self._catch_up(db)
                self._gallery, self._seen = Gallery(self._enrolled), latest
            return self._gallery

    def _catch_up(self, db: sqlite3.Connection) -> None:
        if (
            self._seen
            and db.execute("SELECT 1 FROM changes WHERE id = ? AND time = ?", self._seen).fetchone()
        ):
            changes = db.execute("SELECT individuals FROM changes WHERE id > ?", self._seen[:1])
            names = {name for (listed,) in changes for name in json.loads(listed)}
        else:  # the first look, or the file was swapped for another
            self._enrolled = {}
            names = {name for (name,) in db.execute("SELECT DISTINCT individual FROM entries")}
        for name in names:
            rows = db.execute(
                "SELECT vector, photos, sha256 FROM live WHERE individual = ? ORDER BY source",
                [name],
            ).fetchall()
            self._enrolled.pop(name, None)
            if rows:
                vectors, photos, checksums = zip(*rows, strict=True)
                matrix = np.frombuffer(b"".join(vectors), "<f2").reshape(len(rows), -1)
                self._enrolled[name] = Enrolled(matrix, photos, checksums)
