"""The identify chain of Bogucki et al. (2019, figure 4): locate, key points, align, embed, rank."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from callosity.engine.answers import (
    Animal,
    BundleInfo,
    Detection,
    Embedding,
    Embeddings,
    Identification,
    Quality,
    Ranking,
)
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.bundles.manifest import JoinedManifest
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Box, bounding_box, transform
from callosity.engine.identify.aligning import AlignedHead, as_requested, at_keypoints, in_box
from callosity.engine.identify.checking import check_head
from callosity.engine.identify.chips import ChipFile, as_chip
from callosity.engine.identify.crops import cut_crops
from callosity.engine.identify.embedding import EmbeddedHead, EmbeddedPhoto, embed
from callosity.engine.identify.gallery import Gallery
from callosity.engine.identify.keypoints import place_keypoints
from callosity.engine.identify.locating import locate
from callosity.engine.identify.outlining import outlined
from callosity.engine.identify.pictures import thumbnail
from callosity.engine.identify.ranking import (
    Probabilities,
    logits,
    ranking_of,
    settle_claims,
    softmax,
    unsure,
)
from callosity.engine.identify.search import Search
from callosity.engine.images.reading import PhotoFile
from callosity.engine.request import Request
from callosity.engine.runtime.chain import Chain
from callosity.engine.runtime.stage import Photo


class IdentifyChain(Chain[Request, EmbeddedPhoto]):
    bundle: Bundle

    def process(self, requests: Mapping[Photo, Request]) -> dict[Photo, EmbeddedPhoto | PhotoError]:
        """The steps that need no catalog."""
        found = self._by_keypoints(requests) or self._by_regions(requests)
        passports = [*found, *as_requested(requests, self.bundle)]
        heads = embed(self.stages["identifier"], passports, self.bundle)
        return {photo: self._result(photo, requests[photo], heads[photo]) for photo in requests}

    def _by_keypoints(self, requests: Mapping[Photo, Request]) -> list[AlignedHead]:
        """Most photos go round the loop once."""
        stages, limits = self.stages, self.bundle.manifest.thresholds
        search = Search(stages, requests if self.bundle.has_keypoints else {})
        while views := search.next_views():
            candidates = search.unsettled(locate(stages["locator"], views, limits))
            search.add(place_keypoints(stages["keypoints"], candidates, limits))
        return at_keypoints(search.heads())

    def _by_regions(self, requests: Mapping[Photo, Request]) -> list[AlignedHead]:
        """In a joined bundle, the segmenter of Konovalov et al. (2018) takes their place."""
        if not isinstance(manifest := self.bundle.manifest, JoinedManifest):
            return []
        photos = [
            p for p, request in requests.items() if request.needs_search and request.box is None
        ]
        return [
            in_box(photo, box, manifest.anatomy.head, self.bundle, score)
            for photo, box, score in outlined(self.stages["segmenter"], photos, manifest)
        ]

    def rank(self, photo: EmbeddedPhoto, gallery: Gallery) -> Identification:
        """The last step. A survey repeats it whenever its catalog changes."""
        with self.stopwatch.timing("rank"):
            probabilities = [self._probabilities([head], gallery) for head in photo.heads]
            contested = settle_claims(probabilities)
            animals = tuple(
                Animal(
                    **vars(self._detection(head, photo)),
                    **vars(ranking_of(gallery.names, own, photo.request.top)),
                    contested=lost,
                )
                for head, own, lost in zip(photo.heads, probabilities, contested, strict=True)
            )
            return Identification(photo.request.name, *photo.size, animals)

    def rank_together(self, heads: Sequence[EmbeddedHead], gallery: Gallery, top: int) -> Ranking:
        """Photos of one encounter err alike, so their evidence is averaged rather than added up."""
        good = [head for head in heads if head.quality is Quality.GOOD]
        return ranking_of(gallery.names, self._probabilities(good or heads, gallery), top)

    def embeddings(self, photo: EmbeddedPhoto) -> Embeddings:
        """In place of `rank`, for a caller that matches vectors itself."""
        animals = tuple(
            Embedding(**vars(self._detection(head, photo)), vector=tuple(head.embedding.tolist()))
            for head in photo.heads
        )
        return Embeddings(photo.request.name, *photo.size, self.bundle.model_id, animals)

    def prepare(self, request: Request, file: PhotoFile) -> PhotoFile:
        request.check_fit(file.size)
        if not self.bundle.finds_animals:
            return as_chip(request, file, self.bundle)
        return replace(file, is_searched=self.bundle.has_keypoints and not request.passport)

    def info(self) -> BundleInfo:
        manifest, backend = self.bundle.manifest, self.backend
        facts = manifest.name, self.bundle.model_id, backend.name, backend.device
        return BundleInfo(*facts, manifest.anatomy.keypoints)

    def _result(
        self, photo: Photo, request: Request, heads: Sequence[EmbeddedHead]
    ) -> EmbeddedPhoto | PhotoError:
        imaging, manifest = self.backend.imaging, self.bundle.manifest
        for head in heads if request.check_head else ():
            if refusal := check_head(self.stages, photo, request, head, manifest):
                return refusal
        if isinstance(photo.file, ChipFile):
            return self._chip_result(photo.file, request, heads)
        crops, pictures = [], []
        if heads and (request.keep_crops or request.keep_pictures):
            window = request.passport_window(manifest.anatomy.passport)
            if window is None and not self.bundle.has_keypoints and request.pose is None:
                window = manifest.anatomy.passport
            frames = [head.from_head for head in heads]
            crops = cut_crops(imaging, photo, frames, window, fine=request.keep_crops)
        if request.keep_pictures and heads:
            pictures = [thumbnail(imaging, photo)]
        return EmbeddedPhoto(request, photo.file.size, heads, crops, pictures)

    def _chip_result(
        self, chip: ChipFile, request: Request, heads: Sequence[EmbeddedHead]
    ) -> EmbeddedPhoto:
        crops, pictures = [], []
        if request.keep_crops or request.keep_pictures:
            crops = [chip.crop(heads[0].pose, fine=request.keep_crops)]
        if request.keep_pictures:
            imaging = self.backend.imaging
            pictures = [thumbnail(imaging, PhotoError.raised(imaging.decode([chip.whole])[0]))]
        return EmbeddedPhoto(request, chip.size, heads, crops, pictures)

    def _probabilities(self, heads: Sequence[EmbeddedHead], gallery: Gallery) -> Probabilities:
        """For heads of one animal, which are all good or all poor."""
        embedding = np.array([head.embedding for head in heads]).mean(axis=0, dtype=np.float32)
        clarity = fmean([head.clarity for head in heads])
        calibration = self.bundle.manifest.calibration
        cosines = gallery.cosines(embedding)
        probabilities = softmax(logits(cosines, clarity, calibration, gallery.days))
        return probabilities if heads[0].quality is Quality.GOOD else unsure(probabilities)

    def box_of(self, head: EmbeddedHead, photo: EmbeddedPhoto) -> Box:
        """Around the head. A given box that no network looked into comes back as it was."""
        corners = transform(head.from_head, self.bundle.manifest.anatomy.head.corners())
        request = photo.request
        if not self.bundle.has_keypoints and request.needs_search and (given := request.turned_box):
            x, y, width, height = given.upright()
            corners = np.array([(x, y), (x + width - 1, y + height - 1)])
        return bounding_box(corners, photo.size)

    def _detection(self, head: EmbeddedHead, photo: EmbeddedPhoto) -> Detection:
        anatomy = self.bundle.manifest.anatomy
        box = self.box_of(head, photo)
        points = [(x, y) for x, y in head.pose.round(2).tolist()]
        keypoints = dict(zip(anatomy.keypoints, points, strict=True))
        return Detection(round(head.score, 4), box, keypoints, head.quality)
