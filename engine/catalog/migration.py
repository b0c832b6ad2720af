"""Reads and upgrades catalogs of format 1, which lack only the tables that format 2 added.

Reading leaves the file alone: those tables are made in memory. The first change makes them in it.
"""

import logging
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

from callosity.engine.catalog.database import Connection, Database, Sqlite
from callosity.engine.catalog.roster import Fate, Member, lasting_ids
from callosity.engine.catalog.schema import FORMAT_VERSION, SINCE_2, checked_version
from callosity.engine.files import replacing

log = logging.getLogger(__name__)


def show_as_current(db: Connection) -> None:
    """For this connection alone."""
    for statement in SINCE_2:
        db.execute(statement.replace("CREATE TABLE", "CREATE TEMP TABLE"))
    _fill_individuals(db)


def upgrade(database: Database) -> None:
    """Keep a copy of an older file beside it, and bring it to today's format."""
    if not isinstance(database, Sqlite):  # PostgreSQL has only ever had format 2
        return
    with database.transaction(write=True) as db:
        if checked_version(database, db) == FORMAT_VERSION:
            return
        copy = _keep_copy(database)
        for statement in SINCE_2:
            db.execute(statement)
        _fill_individuals(db)
        database.set_version(db, FORMAT_VERSION)
    log.warning("%s now has format 2; the old file is kept as %s", database.location, copy)


def _keep_copy(database: Sqlite) -> Path:
    path = database.location
    endings = (".format-1" if number == 1 else f".format-1.{number}" for number in count(1))
    copy = next(c for ending in endings if not (c := Path(f"{path}{ending}")).exists())
    # Through SQLite, since closing the file by other means would drop this process's lock on it.
    with replacing(copy) as temporary, closing(sqlite3.connect(temporary)) as kept:
        shutil.copymode(path, temporary)
        with database.transaction() as original:
            original.backup(kept)
    return copy


def _fill_individuals(db: Connection) -> None:
    """Replay the history, so that ids follow its renames and merges, and undo still works.

    The rows tell what each change did. Its action cannot: a copy calls them all `init`.
    """
    added: dict[int, list[tuple[int, str, str | None]]] = defaultdict(list)
    retired: dict[int, dict[int, str]] = defaultdict(dict)
    for source, name, checksum, added_by, retired_by in db.execute(
        "SELECT source, individual, sha256, added_by, retired_by "
        "FROM entries JOIN sources ON sources.id = source ORDER BY entries.id"
    ):
        added[added_by].append((source, name, checksum))
        if retired_by is not None:
            retired[retired_by][source] = name
    replay = _Replay()
    for change in sorted(added.keys() | retired.keys()):
        replay.apply(change, added[change], retired[change])
    db.executemany("INSERT INTO individuals VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", replay.rows)


class _Replay:
    def __init__(self) -> None:
        self.rows: list[list[object]] = []
        self._latest: dict[str, list[object]] = {}  # by lasting id
        self._present: dict[str, Member] = {}  # by name
        self._entries: dict[str, int] = defaultdict(int)

    def apply(
        self, change: int, added: list[tuple[int, str, str | None]], retired: dict[int, str]
    ) -> None:
        for name in retired.values():
            self._entries[name] -= 1
        for source, name, checksum in added:
            self._entries[name] += 1
            old = retired.get(source, name)
            if old != name and old in self._present:
                moved = self._present.pop(old)
                if into := self._present.get(name):
                    self._write(change, replace(moved, fate=Fate.MERGED, merged_into=into.id))
                else:
                    self._write(change, replace(moved, name=name))
            elif name not in self._present:
                free = next(i for i in lasting_ids(name, checksum) if i not in self._latest)
                self._write(change, Member(free, name))
        for name in sorted(set(retired.values())):
            if name in self._present and not self._entries[name]:
                self._write(change, replace(self._present.pop(name), fate=Fate.REMOVED))

    def _write(self, change: int, member: Member) -> None:
        if before := self._latest.get(member.id):
            before[-1] = change  # its retired_by
        self._latest[member.id] = [*member.row(), change, None]
        self.rows.append(self._latest[member.id])
        if member.fate is Fate.PRESENT:
            self._present[member.name] = member
