"""Shows a person which heads were found, and what the identifier saw of them."""

import cv2

from callosity.engine.answers import Identification
from callosity.engine.bundles.manifest import Manifest
from callosity.engine.geometry import Size, invert, transform
from callosity.engine.images.pictures import PINK, boxed, jpeg, whole
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile, Source
from callosity.engine.runtime.stage import Imaging, Photo, on_host

_ANNOTATED_PX = 1536  # enough to check key points on a laptop's screen
_SCENE_PX = 448  # a thumbnail; a survey keeps one for each photo with an animal


def shown_passport(manifest: Manifest) -> Size:
    """As detailed as the identifier's input. A finer picture could cost a second decode."""
    spec = manifest.networks["identifier"]
    return manifest.anatomy.passport.size(spec.size.width / (spec.window.right - spec.window.left))


def thumbnail(imaging: Imaging, photo: Photo) -> bytes:
    """A JPEG of the whole photo."""
    return jpeg(on_host(imaging, photo, *whole(photo.file.size, _SCENE_PX)))


def annotated(source: Source, answer: Identification) -> bytes:
    """A JPEG with each animal's box, likeliest answer and key points. The front one is filled."""
    photo = HostPhoto(PhotoFile.open(source))
    view, size = whole(photo.file.size, _ANNOTATED_PX)
    captions = []
    for animal in answer.animals:
        shares = [(match.probability, match.individual) for match in animal.matches]
        share, name = max([(animal.unknown_probability, "unknown"), *shares])
        captions.append((animal.box, f"{name} {share:.0%}"))
    shown = boxed(photo.warp(view, size), photo.file.size, captions)
    for animal in answer.animals:
        points = transform(invert(view), animal.pose).round().astype(int).tolist()
        for point, thickness in zip(points, (-1, 2), strict=True):
            cv2.circle(shown, point, 5, PINK, thickness, cv2.LINE_AA)
    return jpeg(shown)
