"""The pixels of a photo or a sighting: from the journal, or from the file if it can be found."""

import json
import os
import re
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath
from typing import cast

from callosity.engine.bundles.bundle import sha256
from callosity.engine.errors import PhotoError
from callosity.engine.files import save
from callosity.engine.geometry import Window, span
from callosity.engine.identify.crops import Crop
from callosity.engine.images.reading import load
from callosity.survey import video
from callosity.survey.journal import places
from callosity.survey.journal.records import Photo, Sighting
from callosity.survey.journal.schema import STAND_IN
from callosity.survey.journal.store import Journal

FRAMES = "frames"
_STEM_LENGTH = 50  # leaves room in the 128 characters that Wildbook allows a file's name


def plain_stem(photo: Photo) -> str:
    """For a copy: like the photo's name, but safe anywhere, and no other photo's."""
    stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", PurePosixPath(photo.name).stem).lstrip("_.-") or "photo"
    moment = "" if photo.video_s is None else f"-{photo.video_s:.3f}"
    checksum = (photo.checksum or "").removeprefix(STAND_IN)
    return f"{stem[:_STEM_LENGTH]}{moment}-{checksum[:8]}"


def image_path(journal: Journal, photo: Photo) -> str:
    """The file that stands for it in label sheets and catalogs."""
    if photo.video_s is None:
        return photo.path
    return str(journal.path.parent / FRAMES / f"{plain_stem(photo)}.jpg")


def saved_image(journal: Journal, photo: Photo) -> str:
    """As `image_path`. A video's frame is saved there, and never removed."""
    path = image_path(journal, photo)
    is_missing = photo.video_s is not None and not os.path.exists(path)
    if is_missing and (jpeg := picture(journal, photo.id, "frame")):
        save(Path(path), jpeg)
    return path


def picture(journal: Journal, photo: int, kind: str) -> bytes | None:
    row = journal.row("SELECT jpeg FROM pictures WHERE photo = ? AND kind = ?", photo, kind)
    return row and bytes(row[0])


def crop(journal: Journal, sighting: Sighting) -> Crop | None:
    """A region has none."""
    row = journal.row("SELECT jpeg, crop_window FROM crops WHERE finding = ?", sighting.finding_id)
    if row is None or (pose := sighting.finding.pose) is None:
        return None
    x, y = pose.mean(axis=0).tolist()
    checksum = sighting.photo.checksum or ""
    return Crop(checksum, (x, y, span(pose)), row[0], Window(*json.loads(row[1])))


def original(journal: Journal, photo: Photo) -> bytes | None:
    """The very bytes that were surveyed, or None if they are nowhere to be found."""
    if stored := picture(journal, photo.id, "frame"):
        return stored
    if (path := places.find(journal, photo.id, journal.path.parent)) is None:
        return None
    frame, checksum = journal.row(
        "SELECT frame, coalesce(frame_checksum, checksum) FROM photos "
        "JOIN files ON files.id = file WHERE photos.id = ?",
        photo.id,
    )
    with suppress(PhotoError, StopIteration):
        if photo.video_s is None:
            data = load(path).data
            return data if sha256(data) == checksum else None
        per_second = journal.settings().method.frames_per_s
        frames = video.sample(path, photo.name, per_second, range(frame))
        with closing(cast("Generator[video.Frame]", frames)):
            first = next(frames)
        return first.jpeg if first.seconds == photo.video_s else None
    return None
