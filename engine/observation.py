"""What the identify chain saw in a photo, with the crops that a catalog would keep of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from callosity.engine import pictures
from callosity.engine.bundle import Bundle
from callosity.engine.crops import cut_crop
from callosity.engine.entries import Crop
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.geometry import Size
from callosity.engine.identify import IdentifyChain, Sighting
from callosity.engine.manifest import Manifest, Role
from callosity.engine.reading import PhotoFile
from callosity.engine.request import Request
from callosity.engine.stage import Photo, Stage, on_host

SCENE_PX = 448


@dataclass(frozen=True)
class Observation:
    """What a photo shows, not yet compared with a catalog."""

    request: Request
    size: Size
    sightings: Sequence[Sighting]
    crops: Sequence[Crop] = ()
    """One for each sighting, if the request asked for them."""
    pictures: Sequence[bytes] = ()
    """Likewise, JPEGs of the reduced photo and then of each passport."""

    def only_sighting(self) -> Sighting:
        """Raises `PhotoError` unless there is exactly one animal: it never guesses."""
        if len(self.sightings) != 1:
            cause = Cause.SEVERAL_ANIMALS if self.sightings else Cause.NO_ANIMAL
            shows = f"shows {len(self.sightings)} animals" if self.sightings else "shows no animal"
            raise PhotoError.of(
                self.request.name,
                cause,
                f"{shows}: give a box or key points for the one that is meant",
            )
        return self.sightings[0]


def shown_passport(manifest: Manifest) -> Size:
    """As detailed as the identifier's input. A finer picture could cost a second decode."""
    spec = manifest.networks["identifier"]
    return manifest.anatomy.passport.size(spec.size.width / (spec.window.right - spec.window.left))


class Observer:
    def __init__(self, bundle: Bundle, stages: Mapping[Role, Stage]) -> None:
        self._chain = IdentifyChain(bundle, stages)

    def __call__(self, requests: Mapping[Photo, Request]) -> dict[Photo, Observation]:
        imaging, results = self._chain.identifier.imaging, {}
        for photo, sightings in self._chain(requests).items():
            request = requests[photo]
            passport = self._chain.manifest.anatomy.passport if request.passport else None
            crops = [
                cut_crop(imaging, photo, s.pose, passport) for s in sightings if request.keep_crops
            ]
            shown = self._pictures(photo, sightings) if request.keep_pictures and sightings else ()
            results[photo] = Observation(request, photo.file.size, sightings, crops, shown)
        return results

    def _pictures(self, photo: Photo, sightings: Sequence[Sighting]) -> list[bytes]:
        manifest, imaging = self._chain.manifest, self._chain.identifier.imaging
        window, size = manifest.anatomy.passport, shown_passport(manifest)
        views = [(sighting.from_head @ window.from_crop(size), size) for sighting in sightings]
        return [
            pictures.jpeg(on_host(imaging, photo, *view))
            for view in (pictures.whole(photo.file.size, SCENE_PX), *views)
        ]

    def prepare(self, request: Request, file: PhotoFile) -> PhotoFile:
        request.check_fit(file.size)
        self._chain.check(request)
        return file
