"""What the page reads, as JSON and JPEGs. static/types.d.ts describes the JSON."""

import zlib
from collections.abc import Collection
from typing import Any

from callosity.engine.catalog import entries
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import CatalogError
from callosity.engine.names import skeleton, spelling
from callosity.survey.encounters import checksums_of, guess_of
from callosity.survey.journal.records import Decision, EncounterRow, Photo, Sighting
from callosity.survey.logbook import Logbook
from callosity.survey.report import chart, pictures, wording

Json = dict[str, Any]

_MOST_FOUND = 24
_MOST_RECENT = 4  # with five ranked candidates, the keys 1 to 9


def setup(book: Logbook, reviewer: str) -> Json:
    return {
        "title": wording.title(book),
        "reviewer": reviewer,
        "enrols": book.enrols,
        "window": pictures.window_of(book),
        "passport": pictures.passport_of(book),
        "keypoints": () if book.settings.method.passports else book.keypoints,
    }


def listing(book: Logbook, since: int | None) -> Json | None:
    """None while the journal is as it was at revision `since`."""
    if (revision := book.revision()) == since:
        return None
    rows = book.encounters()
    drawn = chart.Chart(book.track(), rows)
    outline = {"size": chart.SIZE, "track": drawn.track, "across_km": drawn.across_km}
    return {
        "revision": revision,
        "encounters": [_row(book, row, drawn) for row in rows],
        "failed": [{"photo": p.name, "message": p.message} for p in book.photos(failed=True)],
        "chart": outline if drawn else None,
    }


def encounter(book: Logbook, number: int) -> Json:
    found = book.encounter(number)
    ranking, own = found.ranking, checksums_of(found.sightings)
    shares: dict[str, float | None] = {m.individual: m.probability for m in ranking.matches}
    if not book.enrols:  # so no ranking knows the whales that were named in this survey
        shares |= {n: None for n in book.confirmed_names()[:_MOST_RECENT] if n not in shares}
    _, best, unknown = guess_of(ranking)
    return {
        "number": found.number,
        "version": found.version,
        "position": wording.position(found.shown.photo),
        "watched": found.watched,
        "frames": [_frame(sighting) for sighting in found.sightings],
        "shown": found.shown.id,
        "candidates": [
            _whale(book, name, own) | {"probability": share} for name, share in shares.items()
        ],
        "unknown_probability": unknown if ranking.matches else None,
        "likely_new": wording.is_likely_new(book, found.shown.finding.quality, best, unknown),
        "decision": found.decision and _decision(book, found.decision, own),
    }


def whales(book: Logbook, text: str, number: int) -> Json:
    """The whales that a typed name is, may mean, or is part of."""
    catalog, own = book.catalog, checksums_of(book.encounter(number).sightings)
    known = catalog.find(text) if catalog else None
    exact = [known.name] if known and not known.removed else []
    near = [each.name for each in catalog.near(text)] if catalog and text.strip() else []
    containing = [each.name for each in catalog.search(text, _MOST_FOUND)] if catalog else []
    for name in () if book.enrols else book.confirmed_names():
        if spelling(name) == spelling(text):
            exact.append(name)
        elif skeleton(name) == skeleton(text):
            near.append(name)
        elif spelling(text) in spelling(name):
            containing.insert(0, name)
    return {
        "exact": _whale(book, exact[0], own) if exact else None,
        "near": [_whale(book, name, own) for name in near],
        "containing": [_whale(book, name, own) for name in containing[:_MOST_FOUND]],
    }


def empty_photos(book: Logbook) -> list[Json]:
    return [_photo(photo) for photo in book.photos(empty=True)]


def whole_photo(book: Logbook, photo_id: int) -> Json:
    photo, animals = book.photo(photo_id), []
    for sighting in book.sightings_in(photo_id):
        x, y, width, height = sighting.finding.box
        box = x, y, x + width, y + height
        animals.append({"sighting": sighting.id, "encounter": sighting.encounter, "box": box})
    picture = _addresses(f"photos/{photo.id}", f"{photo.checksum!s:.16}", "stored", "original")
    return _photo(photo) | {"size": photo.size, "picture": picture, "animals": animals}


def head_picture(book: Logbook, sighting_id: int, kind: str) -> bytes | None:
    read = pictures.original if kind == "original" else pictures.stored
    return _cut(book, read(book, book.sighting(sighting_id)), kind)


def photo_picture(book: Logbook, photo_id: int, kind: str) -> bytes | None:
    if kind != "original":
        return book.scene(photo_id)
    data = book.original(photo_id)
    return data and pictures.whole_photo(data)


def catalog_picture(book: Logbook, photo_id: int, kind: str, checksum: str) -> bytes | None:
    """The checksum is that of the photo which had this id when the page was told of it."""
    crop = book.catalog.crop(photo_id) if book.catalog else None
    if crop is None or not checksum.startswith(crop.sha256[:16]):
        return None
    return _cut(book, pictures.Source.of_crop(crop), kind)


def _cut(book: Logbook, source: pictures.Source | None, kind: str) -> bytes | None:
    if source is None:
        return None
    if kind == "thumbnail":
        return source.thumbnail(pictures.passport_of(book))
    return source.cut(pictures.window_of(book))


def _row(book: Logbook, row: EncounterRow, drawn: chart.Chart) -> Json:
    return {
        "number": row.number,
        "version": row.version,
        "time": wording.time(row.photo),
        "photos": row.names,
        "kind": row.decision and row.decision.verdict,
        "individual": row.decision and row.decision.individual,
        "guess": row.guess,
        "likely_new": wording.row_is_likely_new(book, row),
        "watched": bool(row.watched),
        "spot": drawn.spots.get(row.number),
        "thumbnail": f"heads/{row.sighting}/thumbnail",
    }


def _frame(sighting: Sighting) -> Json:
    photo, finding = sighting.photo, sighting.finding
    stamp = f"{photo.checksum!s:.16}-{zlib.crc32(pictures.from_head(sighting).tobytes())}"
    return {
        "id": sighting.id,
        "photo": _photo(photo),
        "picture": _addresses(f"heads/{sighting.id}", stamp, "stored", "original", "thumbnail"),
        "quality": finding.quality,
        "pose": [] if finding.pose is None else finding.pose.tolist(),
    }


def _photo(photo: Photo) -> Json:
    return {"id": photo.id, "name": wording.name(photo), "time": wording.time(photo)}


def _decision(book: Logbook, decision: Decision, own: Collection[str]) -> Json:
    return {
        "kind": decision.verdict,
        "whale": decision.individual and _whale(book, decision.individual, own),
        "author": decision.author,
        "time": decision.time,
    }


def _whale(book: Logbook, name: str, own: Collection[str]) -> Json:
    """Newest photo first, and without `own`: a head always looks like itself."""
    individual, photos = _individual(book.catalog, name), []
    if not book.enrols:
        photos += [
            {"picture": _frame(seen)["picture"], "date": wording.time(seen.photo), "place": ""}
            for seen in book.confirmed_as(name)
            if seen.photo.checksum not in own
        ]
    if book.catalog and individual:
        record = book.catalog.record(name)
        photos += [_enrolled(p) for p in record if p.sha256 and p.sha256 not in own]
    photos.sort(key=lambda photo: photo["date"])
    facts = wording.facts(individual.facts) if individual else ""
    return {"name": name, "facts": facts, "photos": photos[::-1]}


def _enrolled(photo: entries.Photo) -> Json:
    # Its id may be used again after an undo, and its decision's key changes with the key points.
    stamp = f"{photo.sha256:.16}-{zlib.crc32(f'{photo.individual_id} {photo.decision}'.encode())}"
    return {
        "picture": _addresses(f"catalog/{photo.id}", stamp, "stored", "thumbnail"),
        "date": photo.circumstances.time,
        "place": photo.circumstances.place,
    }


def _individual(catalog: Catalog | None, name: str) -> entries.Individual | None:
    """A recogniser's class, or a name that only the journal holds, is in no catalog."""
    try:
        return catalog.individual(name) if catalog else None
    except CatalogError:
        return None


def _addresses(path: str, stamp: str, *kinds: str) -> Json:
    """The stamp changes whenever the pixels would, so that a browser may keep them."""
    return {kind: f"{path}/{kind}?stamp={stamp}" for kind in kinds}
