"""Makes the catalog's entry for a confirmed sighting: from its photo, or else from its crop."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from callosity.engine import Engine
from callosity.engine.arrays import Vector
from callosity.engine.catalog.enrolment import embed_crops
from callosity.engine.catalog.entries import Circumstances, Entry
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.files import printable
from callosity.engine.geometry import UNIT_POSE, TurnedBox, transform
from callosity.engine.identify.crops import Crop
from callosity.engine.images.reading import PhotoFile, Upload
from callosity.engine.request import Request
from callosity.survey.journal import pixels
from callosity.survey.journal.records import Decision, Sighting
from callosity.survey.journal.schema import STAND_IN
from callosity.survey.journal.store import Journal


class Confirmed(NamedTuple):
    sighting: Sighting
    decision: Decision

    @property
    def key(self) -> str:
        """Marks its entry in a catalog. It changes with the decision, and with the key points."""
        return f"{self.decision.token}/{self.sighting.finding_id}"


def token_of(key: str) -> str:
    return key.partition("/")[0]


class _Loaded(NamedTuple):
    confirmed: Confirmed
    name: str
    pixels: Upload | Crop | None
    needs_check: bool


@dataclass(frozen=True)
class EntryMaker:
    journal: Journal
    engine: Engine
    overrule: Collection[str] = ()
    """The photos that are enrolled even if they seem to show no head."""

    def __call__(self, confirmed: Iterable[Confirmed]) -> list[Entry | PhotoError]:
        passports = self.journal.settings().method.passports
        loaded = (self._loaded(each, passports=passports) for each in confirmed)
        return list(self.engine.identifier.in_lanes(self._entries, loaded))

    def _loaded(self, confirmed: Confirmed, *, passports: bool) -> _Loaded:
        """The original has more detail than the stored crop, unless it is a passport."""
        sighting, photo = confirmed.sighting, confirmed.sighting.photo
        name = printable(pixels.image_path(self.journal, photo))
        # Nothing has said yet that a passport or a region shows a head, unless a review did.
        is_unchecked = (
            passports or sighting.finding.pose is None
        ) and not confirmed.decision.catalog
        names = {name, photo.name, PurePosixPath(photo.name).name}
        needs_check = is_unchecked and names.isdisjoint(self.overrule)
        original = pixels.original(self.journal, photo)
        crop = pixels.crop(self.journal, sighting)
        if original and not (passports and crop and self.engine.bundle.has_keypoints):
            return _Loaded(confirmed, name, Upload(name, original), needs_check)
        if crop and crop.sha256.startswith(STAND_IN):
            crop = self._as_enrolled(crop, name, sighting.individual or "")
        return _Loaded(confirmed, name, crop, needs_check)

    def _as_enrolled(self, crop: Crop, name: str, individual: str) -> Crop:
        """A photo of format 1 may be in the catalog already, under its real checksum."""
        catalog = self.engine.catalog
        known = catalog.find(individual)
        record = catalog.record(known.name) if known and not known.removed else []
        twins = (replace(crop, sha256=p.sha256) for p in record if p.sha256 and p.name == name)
        return next(filter(catalog.holding, twins), crop)

    def _entries(self, batch: Sequence[_Loaded]) -> list[Entry | PhotoError]:
        return [PhotoError.caught(self._entry, loaded) for loaded in batch]

    def _entry(self, loaded: _Loaded) -> Entry:
        sighting, decision = loaded.confirmed
        photo, encounter = sighting.photo, str(sighting.encounter or "")
        file = PhotoFile.open(loaded.pixels) if isinstance(loaded.pixels, Upload) else None
        time = photo.time.isoformat() if photo.time else ""
        return Entry(
            *(decision.individual or "", loaded.name, *self._embedded(loaded)),
            former_sha256=file.sha256_in_catalog_1 if file else "",
            circumstances=Circumstances(time, photo.latitude, photo.longitude, encounter=encounter),
            decision=loaded.confirmed.key,
            # A review has checked its name against the catalog. Any other decision may have been
            # fed back already, as a row of a label sheet.
            distinct=bool(decision.catalog),
            adopt=not decision.catalog,
            individual_id=decision.individual_id,
        )

    def _embedded(self, loaded: _Loaded) -> tuple[Vector, Crop]:
        confirmed, name, source, check = loaded
        chain, finding = self.engine.identifier, confirmed.sighting.finding
        if source is None:
            raise PhotoError.of(
                name, Cause.UNREADABLE, "is gone, and the journal has no crop of it"
            )
        if isinstance(source, Crop):
            return PhotoError.raised(embed_crops(chain, [(name, source)], check=check)[0]), source
        request = Request(source, keep_crops=True, check_head=check)
        if (from_head := finding.from_head) is None:
            request = replace(request, box=finding.box)
        elif chain.bundle.has_keypoints:
            request = replace(request, keypoints=transform(from_head, UNIT_POSE).tolist())
        else:  # key points would not say how wide its box was
            box = TurnedBox.showing(chain.bundle.boxed_window, from_head)
            request = replace(request, box=box[:4], theta=box.theta)
        embedded = PhotoError.raised(chain.run([request])[0])
        return embedded.only_head().embedding, embedded.crops[0]
