"""All that a survey does differently for each chain: one finder of heads, and one of regions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from typing import Any

from callosity.engine import Engine
from callosity.engine.answers import Match, Ranking, Region
from callosity.engine.bundles.bundle import SHIPPED
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import PhotoError, UsageError
from callosity.engine.geometry import Pose, Size
from callosity.engine.identify.embedding import EmbeddedHead, EmbeddedPhoto
from callosity.engine.identify.gallery import Gallery
from callosity.engine.images.reading import PhotoFile, Source, Upload
from callosity.engine.request import DEFAULT_TOP, Request, SegmentRequest
from callosity.engine.segment.chain import Segmented
from callosity.survey.boxes import box_requests
from callosity.survey.results import Finding, Result, failed
from callosity.survey.settings import Method

NO_GUESS = Ranking((), 1)
type Ranker = Callable[[Collection[str]], "Candidates"]
"""From the checksums of an encounter's own photos, which must not count as evidence."""


class Candidates(ABC):
    """The individuals that a finding may show."""

    @abstractmethod
    def in_photo(self, findings: Sequence[Finding], size: Size) -> Sequence[Ranking]:
        """One ranking for each of a photo's animals."""

    @abstractmethod
    def together(self, findings: Sequence[Finding]) -> Ranking:
        """One ranking for several findings of one animal. The best comes first."""


class Finder(ABC):
    match_cosine = 1.0
    """At which a match with the catalog would outweigh "unknown"."""
    catalog: Catalog | None = None

    def __init__(self, engine: Engine, method: Method) -> None:
        self.engine, self.method = engine, method
        self.model = engine.chain.bundle.model_id

    @staticmethod
    def of(engine: Engine, method: Method) -> "Finder":
        return {"identify": HeadFinder, "segment": RegionFinder}[engine.info().chain](
            engine, method
        )

    @property
    def models(self) -> str:
        """The bundle's folder. A shipped one goes by its name, as installs lie in other places."""
        folder = self.engine.chain.bundle.folder.absolute()
        return folder.name if folder.parent == SHIPPED.parent else str(folder)

    @abstractmethod
    def complete(self, results: Sequence[Result], photos: Sequence[Source]) -> list[Result]:
        """Each result, with what its photo shows. One batch, on the calling thread."""

    @abstractmethod
    def ranker(self, where: Sequence[str]) -> Ranker:
        """Against the catalog as it is now, with the candidates that meet the conditions."""

    @abstractmethod
    def names(self) -> Sequence[str]:
        """Of all that a ranking can hold."""

    @abstractmethod
    def as_json(self, finding: Finding, ranking: Ranking) -> dict[str, Any]:
        """As `identify` or `segment` would print it."""

    def place(self, photo: Upload, pose: Pose, *, check: bool) -> tuple[Finding, bytes]:
        """The head at a person's key points, and the photo's scene. Raises `PhotoError`."""
        raise self.engine.chain.bundle.other_chain()

    def embed(self, crops: Sequence[Request]) -> list[EmbeddedHead | None]:
        """For stored crops. None for each that this finder cannot embed."""
        return [None] * len(crops)


class HeadFinder(Finder):
    def __init__(self, engine: Engine, method: Method) -> None:
        if method.threshold is not None or method.min_area is not None or method.all_regions:
            raise UsageError("--threshold, --min-area and --all are for the segment chain")
        self._chain, self.catalog = engine.identifier, engine.catalog
        manifest = self._chain.bundle.manifest
        passports = method.passports or not self._chain.bundle.finds_animals
        super().__init__(engine, replace(method, passports=passports))
        self.match_cosine = manifest.calibration.unknown_logit / manifest.calibration.scale

    def complete(self, results: Sequence[Result], photos: Sequence[Source]) -> list[Result]:
        if results and results[0].job.boxes is not None:  # then all of a survey's jobs have some
            return list(map(self._in_boxes, results, photos))
        passport = self.method.passports
        requests = [Request(photo, passport=passport, keep_pictures=True) for photo in photos]
        return list(map(self._completed, results, self._chain.run(requests)))

    def ranker(self, where: Sequence[str]) -> Ranker:
        gallery = self.engine.gallery(where)
        enrolled = {checksum for own in gallery.individuals.values() for checksum in own.checksums}
        return lambda own: _Individuals(
            self.engine, gallery if enrolled.isdisjoint(own) else gallery.without(own)
        )

    def names(self) -> Sequence[str]:
        return self.engine.gallery().names

    def as_json(self, finding: Finding, ranking: Ranking) -> dict[str, Any]:
        return asdict(ranking)  # a fresh head's ranking is its whole `Animal`

    def place(self, photo: Upload, pose: Pose, *, check: bool) -> tuple[Finding, bytes]:
        request = Request(photo, keypoints=pose.tolist(), keep_pictures=True, check_head=check)
        embedded = PhotoError.raised(self._chain.run([request])[0])
        return self._findings(embedded)[0], embedded.pictures[0]

    def embed(self, crops: Sequence[Request]) -> list[EmbeddedHead | None]:
        photos = self._chain.in_lanes(self._chain.run, crops)
        return [None if isinstance(photo, PhotoError) else photo.heads[0] for photo in photos]

    def _completed(self, result: Result, photo: EmbeddedPhoto | PhotoError) -> Result:
        if isinstance(photo, PhotoError):
            return failed(result, photo)
        scene = next(iter(photo.pictures), None)
        return replace(result, size=photo.size, findings=self._findings(photo), scene=scene)

    def _in_boxes(self, result: Result, photo: Source) -> Result:
        file, parts = PhotoFile.open(photo), []
        for seen in self._chain.run(box_requests(file, result.job.boxes or ())):
            if isinstance(seen, PhotoError):
                return failed(result, seen)
            parts.append(seen)
        findings = [finding for seen in parts for finding in self._findings(seen)]
        scene = parts[0].pictures[0] if parts else None
        return replace(result, size=file.size, findings=findings, scene=scene)

    def _findings(self, photo: EmbeddedPhoto) -> list[Finding]:
        return [
            Finding.of_head(head, crop, self._chain.box_of(head, photo))
            for head, crop in zip(photo.heads, photo.crops, strict=True)
        ]


class _Individuals(Candidates):
    def __init__(self, engine: Engine, gallery: Gallery) -> None:
        self._chain, self._gallery = engine.identifier, gallery

    def in_photo(self, findings: Sequence[Finding], size: Size) -> Sequence[Ranking]:
        heads = [finding.head for finding in findings]
        photo = EmbeddedPhoto(Request(""), size, list(filter(None, heads)))
        animals = iter(self._chain.rank(photo, self._gallery).animals)
        return [next(animals) if head else NO_GUESS for head in heads]

    def together(self, findings: Sequence[Finding]) -> Ranking:
        heads = [head for finding in findings if (head := finding.head)]
        return self._chain.rank_together(heads, self._gallery, DEFAULT_TOP) if heads else NO_GUESS


class RegionFinder(Finder, Candidates):
    """Its candidates are its own classes, where those are individuals."""

    def __init__(self, engine: Engine, method: Method) -> None:
        if method.passports:
            raise UsageError("--passports is for the identify chain")
        super().__init__(engine, method)
        self._chain = engine.segmenter

    def complete(self, results: Sequence[Result], photos: Sequence[Source]) -> list[Result]:
        limits = self.method.threshold, self.method.min_area, self.method.all_regions
        requests = [SegmentRequest(photo, *limits, keep_pictures=True) for photo in photos]
        return list(map(self._completed, results, self._chain.run(requests)))

    def ranker(self, where: Sequence[str]) -> Ranker:
        if where:
            raise UsageError("--where is for the identify chain")
        return lambda _: self

    def names(self) -> Sequence[str]:
        return self._chain.bundle.manifest.classes

    def as_json(self, finding: Finding, ranking: Ranking) -> dict[str, Any]:
        return asdict(Region(finding.label, finding.score, finding.box, finding.area))

    def in_photo(self, findings: Sequence[Finding], size: Size) -> Sequence[Ranking]:
        return [self.together([finding]) for finding in findings]

    def together(self, findings: Sequence[Finding]) -> Ranking:
        best = findings[0]
        if not (best.label and self._chain.bundle.manifest.individuals):
            return NO_GUESS
        return Ranking((Match(best.label, best.score),), 1 - best.score)

    def _completed(self, result: Result, photo: Segmented | PhotoError) -> Result:
        if isinstance(photo, PhotoError):
            return failed(result, photo)
        answer = photo.answer
        findings = [Finding(r.box, r.score, label=r.label, area=r.area) for r in answer.regions]
        size = Size(answer.width, answer.height)
        return replace(result, size=size, findings=findings, scene=answer.overlay)
