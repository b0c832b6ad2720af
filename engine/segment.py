"""The segment chain of Konovalov et al. (2018): shrink, heat maps, threshold, largest area."""

from collections.abc import Mapping
from dataclasses import dataclass

from callosity.engine import pictures
from callosity.engine.answers import Segmentation
from callosity.engine.bundle import SegmentBundle
from callosity.engine.geometry import crop_window
from callosity.engine.heat import Heat, for_working_size, heat_maps
from callosity.engine.manifest import Role
from callosity.engine.reading import PhotoFile
from callosity.engine.regions import find_patches, photo_mask
from callosity.engine.request import SegmentRequest
from callosity.engine.stage import Photo, Stage, on_host


@dataclass(frozen=True, eq=False)
class Segmented:
    answer: Segmentation
    heat: Heat
    """What the answer was cut from, to try other thresholds on."""


class SegmentChain:
    def __init__(self, bundle: SegmentBundle, stages: Mapping[Role, Stage]) -> None:
        self.manifest = bundle.manifest
        self.segmenter = stages["segmenter"]

    def __call__(self, requests: Mapping[Photo, SegmentRequest]) -> dict[Photo, Segmented]:
        heats = heat_maps(self.segmenter, list(requests), self.manifest.classes)
        return {
            photo: Segmented(self._answer(photo, request, heat), heat)
            for (photo, request), heat in zip(requests.items(), heats, strict=True)
        }

    def prepare(self, request: SegmentRequest, file: PhotoFile) -> PhotoFile:
        return for_working_size(file, self.segmenter.size)

    def _answer(self, photo: Photo, request: SegmentRequest, heat: Heat) -> Segmentation:
        size, limits = photo.file.size, self.manifest.thresholds
        threshold = limits.heat if request.threshold is None else request.threshold
        min_area = limits.min_area(size) if request.min_area is None else request.min_area
        patches = find_patches(heat, threshold, min_area, every=request.all_regions)
        mask = pictures.png(photo_mask(heat, patches)) if request.mask else None
        overlay = None
        if request.overlay or (request.keep_pictures and patches):
            view = crop_window(size).from_crop(heat.size)
            shown = on_host(self.segmenter.imaging, photo, view, heat.size)
            overlay = pictures.jpeg(pictures.overlaid(shown, heat, patches))
        regions = tuple(patch.region for patch in patches)
        return Segmentation(request.name, *size, regions, mask, overlay)
