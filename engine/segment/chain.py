"""The segment chain of Konovalov et al. (2018): shrink, heat maps, threshold, largest area."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from callosity.engine.answers import BundleInfo, Segmentation
from callosity.engine.bundles.bundle import SegmentBundle
from callosity.engine.errors import PhotoError
from callosity.engine.geometry import crop_window
from callosity.engine.images import pictures
from callosity.engine.images.reading import PhotoFile
from callosity.engine.request import SegmentRequest
from callosity.engine.runtime.chain import Chain
from callosity.engine.runtime.stage import Photo, on_host
from callosity.engine.segment.heat import Heat, for_working_size, heat_maps
from callosity.engine.segment.overlay import overlaid
from callosity.engine.segment.regions import find_patches, photo_mask


@dataclass(frozen=True, eq=False)
class Segmented:
    answer: Segmentation
    heat: Heat
    """What the answer was cut from, to try other thresholds on."""


class SegmentChain(Chain[SegmentRequest, Segmented]):
    bundle: SegmentBundle

    def process(self, requests: Mapping[Photo, SegmentRequest]) -> dict[Photo, Segmented]:
        heats = heat_maps(self.stages["segmenter"], list(requests), self.bundle.manifest.classes)
        return {
            photo: Segmented(self._answer(photo, request, heat), heat)
            for (photo, request), heat in zip(requests.items(), heats, strict=True)
        }

    def segment(self, requests: Sequence[SegmentRequest]) -> list[Segmentation | PhotoError]:
        """One batch, on the calling thread."""
        return [r if isinstance(r, PhotoError) else r.answer for r in self.run(requests)]

    def info(self) -> BundleInfo:
        manifest, backend = self.bundle.manifest, self.backend
        facts = manifest.name, self.bundle.model_id, backend.name, backend.device
        return BundleInfo(*facts, (), manifest.chain, manifest.classes)

    def prepare(self, request: SegmentRequest, file: PhotoFile) -> PhotoFile:
        return for_working_size(file, self.stages["segmenter"].size)

    def _answer(self, photo: Photo, request: SegmentRequest, heat: Heat) -> Segmentation:
        size, limits = photo.file.size, self.bundle.manifest.thresholds
        threshold = limits.heat if request.threshold is None else request.threshold
        min_area = limits.min_area(size) if request.min_area is None else request.min_area
        patches = find_patches(heat, threshold, min_area, every=request.all_regions)
        mask = pictures.png(photo_mask(heat, patches)) if request.mask else None
        overlay = None
        if request.overlay or (request.keep_pictures and patches):
            view = crop_window(size).from_crop(heat.size)
            shown = on_host(self.backend.imaging, photo, view, heat.size)
            overlay = pictures.jpeg(overlaid(shown, heat, patches))
        regions = tuple(patch.region for patch in patches)
        return Segmentation(request.name, *size, regions, mask, overlay)
