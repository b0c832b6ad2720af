"""Decides, within a change, whose each new entry is and whether it may join the catalog."""

from dataclasses import replace

from callosity.engine.catalog.edit import Edit
from callosity.engine.catalog.entries import Entry, Facts, Outcome, Photo
from callosity.engine.catalog.facts import completed_circumstances, completed_facts
from callosity.engine.catalog.queries import crop_of, holding, photos_where
from callosity.engine.catalog.roster import Fate, Member
from callosity.engine.errors import CatalogError, Cause, PhotoError
from callosity.engine.names import individual_name, valid_name


def admit(edit: Edit, entry: Entry, model: str) -> Outcome:
    """What the entry's decision enrolled before is taken back, even if the entry is refused."""
    earlier = decided(edit, entry.decision)
    outcome = _admit(edit, entry, model, earlier)
    if earlier and (outcome.photo is None or outcome.photo.id != earlier.id):
        edit.drop(earlier)
    return outcome


def decided(edit: Edit, decision: str) -> Photo | None:
    """The live entry that a review decision made."""
    found = photos_where(edit.db, "decision = ? AND decision <> ''", decision) if decision else []
    return next(iter(found), None)


def add_facts(edit: Edit, member: Member, facts: Facts) -> list[str]:
    """Fill the gaps in what is known of an individual. Returns what could not be taken."""
    if facts == Facts():
        return []
    taken = {name: other for name in facts.other_names if (other := rival(edit, member, name))}
    free = tuple(name for name in facts.other_names if name not in taken and name != member.name)
    known, differences = completed_facts(member.facts, replace(facts, other_names=free))
    if known != member.facts:
        edit.write(replace(member, facts=known))
    return [f"{member.name} keeps its {difference}" for difference in differences] + [
        f"{member.name} cannot also be called {name}, which is a name of {other.name}"
        for name, other in taken.items()
    ]


def rival(edit: Edit, member: Member, name: str) -> Member | None:
    """Another individual that has this name, in any spelling."""
    return next((other for other in edit.roster.called(name) if other.id != member.id), None)


def owner(edit: Edit, name: str, *, distinct: bool) -> Member | None:
    """The listed individual that a name means, or None for a new one. It asks if it cannot tell."""
    members = edit.roster.called(name)
    if len(members) == 1:
        return members[0]
    if members:
        raise CatalogError(f"{name} may be {_either(members)}: spell it as one of them is")
    if not distinct and (twins := edit.roster.twins(name)):
        raise CatalogError(
            f"is {name} the same as {_either(twins)}? If so, spell it that way; "
            "if not, say that it is distinct (--distinct)"
        )
    return None


def _admit(edit: Edit, entry: Entry, model: str, earlier: Photo | None) -> Outcome:
    held = _held(edit, entry)
    try:
        member, name = _whose(edit, entry)
    except CatalogError as error:
        return Outcome(refusal=PhotoError(entry.name, Cause.BAD_REQUEST, f"{entry.name}: {error}"))
    is_own = held is not None and held == earlier
    if held and not is_own and held.individual != name:
        problem = f"is in the catalog as {held.individual}, so it cannot be {name} too"
        return Outcome(held, refusal=PhotoError.of(entry.name, Cause.CONFLICT, problem))
    notes = _remarks(edit, entry, member, name)
    member = member or edit.introduce(name, entry.sha256, entry.individual_id)
    notes += add_facts(edit, member, entry.facts)
    if held and not is_own:
        known, differing = completed_circumstances(held.circumstances, entry.circumstances)
        notes += [f"{entry.name} keeps the {what} that the catalog has" for what in differing]
        decision = entry.decision if entry.adopt and not held.decision else held.decision
        return Outcome(edit.describe(held, known, decision), notes=tuple(notes))
    if held and crop_of(edit.db, held.id) == entry.crop:
        photo = edit.describe(edit.move(held, member), entry.circumstances, entry.decision)
        return Outcome(photo, added=held.individual != name, notes=tuple(notes))
    return Outcome(edit.store(member, entry, model), added=True, notes=tuple(notes))


def _held(edit: Edit, entry: Entry) -> Photo | None:
    """The live entry of the same head, or of the same mean."""
    if entry.crop is None:  # two catalogs that began as one bundle's hold its means, by its names
        return next(
            iter(photos_where(edit.db, "sha256 IS NULL AND live.name = ?", entry.name)), None
        )
    held = holding(edit.db, entry.crop)
    if held is None and entry.former_sha256 not in {"", entry.sha256}:
        return holding(edit.db, replace(entry.crop, sha256=entry.former_sha256))
    return held


def _whose(edit: Edit, entry: Entry) -> tuple[Member | None, str]:
    member = edit.roster.survivor(entry.individual_id) if entry.individual_id else None
    if member and member.fate is Fate.REMOVED:
        raise CatalogError(f"{member.name} has been removed from the catalog")
    if member:
        return member, member.name
    name = valid_name(entry.individual)
    member = owner(edit, name, distinct=entry.distinct)
    return member, member.name if member else name


def _remarks(edit: Edit, entry: Entry, member: Member | None, name: str) -> list[str]:
    """Where a name was not taken at its face value, or perhaps should not have been."""
    if member:
        given = individual_name(entry.individual)
        return [] if given in {name, ""} else [f"{given} is taken to be {name}"]
    former = edit.roster.last_called(name)
    if former and former.fate is Fate.PRESENT and former.name != name:
        return [f"{name} is a new individual; the one that had that name is now {former.name}"]
    return []


def _either(members: list[Member]) -> str:
    return " or ".join(sorted(member.name for member in members))
