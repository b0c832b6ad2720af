"""The catalog: known individuals with their embeddings, source crops and sightings."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from callosity.engine.arrays import Vector
from callosity.engine.catalog.admission import add_facts, admit, decided, owner, rival
from callosity.engine.catalog.database import Location, NoCatalogError
from callosity.engine.catalog.edit import Edit
from callosity.engine.catalog.entries import Change, Entry, Outcome, Photo
from callosity.engine.catalog.facts import changed_facts
from callosity.engine.catalog.migration import upgrade
from callosity.engine.catalog.queries import listed_names, live_model, photos_where
from callosity.engine.catalog.reader import CatalogReader, open_database
from callosity.engine.catalog.roster import Fate, Member
from callosity.engine.catalog.schema import checked_version, copy_tables, create_tables, packed
from callosity.engine.errors import CatalogError
from callosity.engine.names import valid_name


class _ExistsError(CatalogError):
    pass


class Catalog(CatalogReader):
    """In a SQLite file, or in PostgreSQL at a `postgresql://` URL."""

    @classmethod
    def create(cls, location: Location, start_from: CatalogReader | None = None) -> "Catalog":
        """A new catalog: empty, or with another's contents. Nothing is ever overwritten."""
        return _create(location, start_from, own_history=False)

    @classmethod
    def exists(cls, location: Location) -> bool:
        try:
            cls(location)
        except NoCatalogError:
            return False
        return True

    @classmethod
    def open_or_create(cls, location: Location) -> "Catalog":
        with suppress(_ExistsError):  # another process may get there first
            if not cls.exists(location):
                return cls.create(location)
        return cls(location)

    def copy_to(self, location: Location) -> "Catalog":
        """A copy as of one moment, with its ids, history and undo."""
        return _create(location, self, own_history=True)

    def add(self, entries: Iterable[Entry], model: str) -> None:
        """Store entries under their names as they are, as a bundle's means. See `enrol`."""
        with self._changing("add", model) as edit:
            members: dict[str, Member] = {}
            count = 0
            for entry in entries:
                if entry.individual not in members:
                    name = valid_name(entry.individual)
                    members[entry.individual] = edit.introduce(name, entry.sha256)
                edit.store(members[entry.individual], entry, model)
                count += 1
            edit.summary = f"{count} entries of {len(edit.touched)} individuals"

    def enrol(
        self,
        entries: Iterable[Entry],
        model: str,
        withdraw: Iterable[str] = (),
        *,
        action: str = "add",
    ) -> list[Outcome]:
        """Add entries as one change, after a look at their names. No head is added twice.

        An entry with a `decision` replaces what that decision enrolled before, and `withdraw` takes
        back the entries of other decisions. `action` names the change in the log.
        """
        entries = list(entries)
        with self._changing(action, model if entries else "") as edit:
            withdrawn = [photo for key in set(withdraw) if (photo := decided(edit, key))]
            for photo in withdrawn:
                edit.drop(photo)
            outcomes = [admit(edit, entry, model) for entry in entries]
            added = sum(outcome.added for outcome in outcomes)
            edit.summary = f"{added} entries of {len(edit.touched)} individuals"
            if withdrawn:
                edit.summary += f", and {len(withdrawn)} taken back"
            if withdrawn or any(entry.decision for entry in entries):
                edit.action = "review"
        return outcomes

    def rename(self, old: str, new: str) -> Change:
        with self._changing("rename") as edit:
            member, new = self._known(edit.roster, old), valid_name(new)
            if other := member if new == member.name else rival(edit, member, new):
                raise CatalogError(
                    f"{self} has {other.name} already; merge them if they are one animal"
                )
            if without_photos := edit.roster.named(new):
                edit.dismiss(without_photos)
            photos = photos_where(edit.db, "individual = ?", member.name)
            renamed = edit.write(replace(member, name=new))
            for photo in photos:
                edit.move(photo, renamed)
            edit.summary = f"{member.name} to {new}{_twins(edit, renamed)}"
        return edit.logged

    def merge(self, individual: str, into: str) -> Change:
        """The one that stays keeps its facts, and takes those that only the other has."""
        with self._changing("merge") as edit:
            member, kept = self._known(edit.roster, individual), self._known(edit.roster, into)
            if member == kept:
                raise CatalogError(f"{kept.name} cannot be merged into itself")
            for photo in photos_where(edit.db, "individual = ?", member.name):
                edit.move(photo, kept)
            edit.write(replace(member, fate=Fate.MERGED, merged_into=kept.id))
            notes = add_facts(edit, kept, member.facts)
            edit.summary = "; ".join([f"{member.name} into {kept.name}", *notes])
        return edit.logged

    def remove(self, individual: str, photo: str | None = None) -> Change:
        """Remove an individual, or only the one entry that `photos` lists as `photo`."""
        with self._changing("remove") as edit:
            member = self._known(edit.roster, individual)
            if photo is None:
                edit.dismiss(member)
            else:
                edit.drop(self._photo(edit, member, photo))
            edit.summary = member.name if photo is None else f"{photo} of {member.name}"
        return edit.logged

    def move(self, individual: str, photo: str, to: str) -> Change:
        """Give one photo to another individual, which may be new."""
        with self._changing("move") as edit:
            member, name = self._known(edit.roster, individual), valid_name(to)
            moved = self._photo(edit, member, photo)
            known = owner(edit, name, distinct=True)
            if known == member:
                raise CatalogError(f"{photo} is a photo of {member.name} already")
            target = known or edit.introduce(name, moved.sha256)
            edit.move(moved, target)
            edit.summary = f"{photo} from {member.name} to {target.name}"
            if not known:
                edit.summary += f", which is new{_twins(edit, target)}"
        return edit.logged

    def edit(self, individual: str, cells: Mapping[str, str], photo: str | None = None) -> Change:
        """Set an individual's facts, or the circumstances of one of its photos, from text.

        The keys are a sheet's headings, and any other is a free attribute. Empty text clears one.
        """
        from callosity.engine.catalog.sheet import changed_circumstances  # slow to import

        with self._changing("edit") as edit:
            member = self._known(edit.roster, individual)
            if photo is None:
                facts = changed_facts(member.facts, cells)
                for name in facts.other_names:
                    if other := rival(edit, member, name):
                        raise CatalogError(f"{name} is a name of {other.name} already")
                edit.write(replace(member, facts=facts))
            else:
                held = self._photo(edit, member, photo)
                edit.describe(held, changed_circumstances(held.circumstances, cells), held.decision)
            edit.touched.add(member.name)
            # Not the values: the log is no place for a position.
            whose = member.name if photo is None else f"{photo} of {member.name}"
            edit.summary = f"{', '.join(cells)} of {whose}"
        return edit.logged

    def undo(self) -> Change:
        """Take back the latest change that still stands. Repeat it to go further back."""
        with self._changing("undo") as edit:
            last = edit.db.execute(
                "SELECT id, action, summary FROM changes "
                "WHERE undone = 0 AND action NOT IN ('undo', 'init') ORDER BY id DESC LIMIT 1"
            ).fetchone()
            if last is None:
                raise CatalogError(f"{self} has no change to undo")
            number, action, summary = last
            edit.take_back(number)
            edit.summary = f"change {number}: {action} {summary}"
        return edit.logged

    def replace_vectors(self, vectors: Mapping[int, Vector | None], model: str) -> bool:
        """Move every photo, by id, to another model as one change. None drops the photo.

        Returns False, and changes nothing, if one that was enrolled meanwhile is not among them.
        """
        with self._changing("reembed") as edit:
            photos = photos_where(edit.db, "model <> ?", model)
            if any(photo.id not in vectors for photo in photos):
                return False
            for photo in photos:
                if (vector := vectors[photo.id]) is None:
                    edit.drop(photo)
                else:
                    edit.embed(photo, model, packed(vector))
            edit.summary = f"{len(edit.touched)} individuals"
        return True

    def require_writable(self) -> None:
        if self.read_only:
            raise CatalogError(
                "a bundle's own catalog is read-only; "
                "callosity catalog init --from-shipped makes a copy to change"
            )

    @contextmanager
    def _changing(self, action: str, model: str = "") -> Iterator[Edit]:
        """`model` is that of the vectors that the change brings, if it brings any."""
        self.require_writable()
        upgrade(self.database)
        with self.database.transaction(write=True) as db:
            checked_version(self.database, db)
            if model and (present := live_model(db)) not in {"", model}:
                raise CatalogError(
                    f"{self} holds vectors of model {present}, so it takes none of model {model}"
                )
            edit = Edit(db, action)
            yield edit
            if edit.touched:
                edit.log()
        self.database.count_commit()

    def _photo(self, edit: Edit, member: Member, text: str) -> Photo:
        photos = photos_where(edit.db, "individual = ?", member.name)
        by_id = {f"{start}#{p.id}": p for p in photos for start in ("", p.name)}
        if (photo := (by_id | listed_names(photos)).get(text)) is None:
            raise CatalogError(f"{member.name} has no photo called {text} in {self}")
        return photo


def _twins(edit: Edit, member: Member) -> str:
    """The end of a summary, which tells of others with nearly this one's new name."""
    others = [twin.name for twin in edit.roster.twins(member.name) if twin.id != member.id]
    return f"; merge it with {' or '.join(others)} if they are one animal" if others else ""


def _create(location: Location, original: CatalogReader | None, *, own_history: bool) -> Catalog:
    """In one transaction, so that of two calls at once one is refused, and a kill leaves none."""
    database = open_database(location)
    with database.transaction(write=True, create=True) as db:
        if database.version(db) is not None:
            raise _ExistsError(f"{database.location} exists already")
        create_tables(database, db)
        if original:
            with original.reading() as source:
                copy_tables(source, db)
        if not own_history:  # so that what it starts with is not undone by accident
            db.execute("UPDATE changes SET action = 'init'")
    return Catalog(location)
