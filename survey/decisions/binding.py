"""Finds the one animal that a row of a sheet means, or says why it cannot."""

import os
from collections.abc import Sequence

import numpy as np

from callosity.engine.geometry import UNIT_POSE, Pose, keypoint_error, transform
from callosity.engine.labels.places import file_names
from callosity.survey.decisions.acts import ConflictError
from callosity.survey.decisions.sheet import Row
from callosity.survey.journal.store import Journal
from callosity.survey.results import same_animals, video_ms

_EXACT_PX = 1  # a box that was copied from our tables is off by no more, whatever rounded it
_SAME_POINTS = 0.25  # in d. Two models' key points on one head differ by about a fifth of this.


def sighting_of(journal: Journal, row: Row, keypoints: Sequence[str]) -> int:
    """Raises `ConflictError` unless the row can only mean one animal of one photo.

    Cameras repeat their file names. So a row with no checksum must fit exactly if several photos
    have had its name, or if it once fitted nothing and a later card has brought that name.
    """
    photos = _photos_of(journal, row)
    if not photos:
        raise ConflictError("the journal has no such photo")
    # The first release let a new card replace a decided photo. Its whale will lie another way.
    pose = None if row.cells.get("sha256") else row.pose(keypoints)
    fits = [fit for photo in photos if (fit := _fit(journal, photo, row.box, pose))]
    if not fits:
        raise ConflictError("no animal was found at that place in the photo")
    is_sure = row.cells.get("sha256") or (len(photos) == 1 and not row.cells.get("problem"))
    sightings = [sighting for sighting, is_exact in fits if is_sure or is_exact]
    if len(sightings) != 1:
        raise ConflictError("it may mean another photo of that name: give its sha256")
    return sightings[0]


def _fit(
    journal: Journal, photo: int, box: Sequence[float], pose: Pose | None
) -> tuple[int, bool] | None:
    """The sighting at that place, now or before a review moved it, and whether exactly."""
    query = (
        "SELECT sighting, from_head, x, y, width, height FROM sightings "
        "JOIN findings ON sighting = sightings.id WHERE photo = ? AND finding"
    )
    findings = list(journal.rows(query, photo))
    index = same_animals([each[2:] for each in findings], [box]).get(0)
    if index is None:
        return None
    sighting, from_head, *own_box = findings[index]
    if from_head and pose is not None:
        own_pose = transform(np.frombuffer(from_head, "<f8").reshape(3, 3), UNIT_POSE)
        if keypoint_error(pose, own_pose) > _SAME_POINTS:
            return None
    return sighting, all(abs(a - b) <= _EXACT_PX for a, b in zip(box, own_box, strict=True))


def _photos_of(journal: Journal, row: Row) -> list[int]:
    """Those with the row's checksum, or else all that have ever had its name."""
    moment = video_ms(row.numbers.get("video_s"))
    if checksum := row.cells.get("sha256", "").lower():
        query = (
            "SELECT id FROM photos WHERE video_ms = ?2 AND (frame_checksum = ?1 OR file IN "
            "(SELECT id FROM files WHERE checksum = ?1 OR stand_in = ?1))"
        )
        keys: list[str | bytes] = [checksum]
    else:
        query = (
            "SELECT id FROM photos WHERE video_ms = ?2 AND width AND file IN "
            "(SELECT file FROM places WHERE name = ?1 OR path = ?1)"
        )
        cells = (row.cells.get(column, "") for column in ("photo", "image"))
        keys = [os.fsencode(name) for cell in cells for name in file_names(cell)]
    found = ([photo for (photo,) in journal.rows(query, key, moment)] for key in keys)
    return next(filter(None, found), [])
