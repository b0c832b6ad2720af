"""Composes training scenes from passports, whole frames and photos of no animal.

Heads and decoys go through the one `paste`, with the same masks and colour matching, so the mark
of pasting says nothing about what was pasted.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from callosity.engine.arrays import Pixels
from callosity.engine.bundles.manifest import Anatomy
from callosity.engine.geometry import (
    UNIT_POSE,
    Matrix,
    Pose,
    Size,
    Window,
    centred,
    head_frame,
    invert,
    similarity,
    span,
    transform,
)
from callosity.training.data.augment import log_uniform, maybe_mirror, pick
from callosity.training.data.decoys import Decoys
from callosity.training.data.pasting import draw_clutter, paste
from callosity.training.data.training_set import Cutout, TrainingSet

BODY = Window(-6.0, -1.4, 0.3, 1.4)  # a right whale, from its flukes to the middle of its head
PASTE_SPAN_PX = 112  # d in the published passports
_DECOY_SCENE_SHARE = 0.15  # scenes with no head, around a boat, another species or a hard negative


class SceneComposer:
    """The parts that scenes are made of."""

    def __init__(self, training_set: TrainingSet, anatomy: Anatomy) -> None:
        self.frames, self.empty = training_set.frames, training_set.empty
        self.decoys = Decoys(training_set)
        self.window = anatomy.passport
        # In their true shape: a squashed passport would alias when it is pasted small.
        self.passports = [
            passport.cutout(passport.window.size(PASTE_SPAN_PX))
            for passport in training_set.passports
        ]

    def scene(self, rng: Generator, size: Size, d: float) -> tuple[Pixels, list[Pose]]:
        """A part of a real frame or some water, with more heads of about that d, and decoys."""
        if self.decoys.others and rng.random() < _DECOY_SCENE_SHARE:
            off_centre = similarity(1, 0, *rng.uniform(-0.3, 0.3, 2) * size)
            view = similarity(1 / d) @ off_centre @ centred(size)
            return self.decoys.draw(rng, other_share=1).crop(view, size), []
        real_share = (0.3 if self.passports else 0.8) if self.empty else 1
        if self.frames and rng.random() < real_share:
            canvas, poses = self._real_scene(rng, size, d)
        else:
            canvas, poses = self.background(rng, size, log_uniform(rng, 192, 1800) / size.width), []
        if self.passports:
            self._populate(rng, canvas, poses, d)
        return canvas, poses

    def background(self, rng: Generator, size: Size, step: float) -> Pixels:
        """Water at `step` photo pixels to the pixel, at times a mosaic with hard seams."""
        canvas = self.water(rng, size, step)
        while rng.random() < 0.3:
            x, y = (int(rng.integers(side)) for side in size)
            part: Any = pick(rng, (np.s_[y:, x:], np.s_[:y], np.s_[:, :x], np.s_[:y, x:]))
            canvas[part] = self.water(rng, size, step)[part]
        return canvas

    def passport(self, rng: Generator) -> Cutout:
        return _mirrored(rng, pick(rng, self.passports))

    def real_head(self, rng: Generator) -> Cutout:
        frame = pick(rng, self.frames)
        return _mirrored(rng, Cutout(frame.photo, head_frame(pick(rng, frame.poses))))

    def paste_head(self, rng: Generator, canvas: Pixels, cutout: Cutout, place: Matrix) -> None:
        """Paste a head or a decoy, with an outline that does not give away its key points."""
        kept = rng.uniform((0.68, 0.7, 0.8, 0.7), 1)
        paste(rng, canvas, cutout, place, Window(*(np.array(self.window) * kept)))

    def paste_body(self, rng: Generator, canvas: Pixels, place: Matrix) -> None:
        """Give a head that is about to be pasted a real whale's body to sit on."""
        paste(rng, canvas, self.real_head(rng), place, BODY)

    def _real_scene(self, rng: Generator, size: Size, d: float) -> tuple[Pixels, list[Pose]]:
        frame = pick(rng, self.frames)
        pose = pick(rng, frame.poses)
        step = span(pose) / d
        reach_px = 0.4 * size.width + 3 * d * (rng.random() >= 0.6)
        x, y = pose.mean(axis=0) + step * reach_px * rng.uniform(-1, 1, 2)
        view = similarity(step, rng.uniform(0, math.tau), x, y) @ maybe_mirror(rng) @ centred(size)
        canvas = frame.photo.warp(view, size)
        poses = [transform(invert(view), pose) for pose in frame.poses]
        if self.passports and rng.random() < 0.5:  # another whale's head on this body
            self.paste_head(rng, canvas, self.passport(rng), head_frame(poses[0]))
        return canvas, poses

    def _populate(self, rng: Generator, canvas: Pixels, poses: list[Pose], d: float) -> None:
        """Paste heads and as many decoys, and add the heads to `poses`."""
        size = Size(*canvas.shape[1::-1])
        heads = free_places(rng, size, poses, d, int(rng.integers(2 if poses else 5)))
        for place in heads:
            if self.frames and not poses and rng.random() < 0.6:  # it would hide a real head
                self.paste_body(rng, canvas, place)
        poses += [transform(place, UNIT_POSE) for place in heads]
        for place in free_places(rng, size, poses, d, int(rng.integers(5))):
            if rng.random() < 0.1:
                draw_clutter(rng, canvas, place)
            else:
                self.paste_head(rng, canvas, self.decoys.draw(rng), place)
        for place in heads:
            self.paste_head(rng, canvas, self.passport(rng), place)

    def water(self, rng: Generator, size: Size, step: float) -> Pixels:
        photo = self.decoys.empty_frame(rng).photo
        x, y = rng.random(2) * photo.file.size
        view = similarity(step, rng.uniform(0, math.tau), x, y) @ centred(size)
        return photo.warp(view, size, border=cv2.BORDER_REFLECT)


def free_places(
    rng: Generator, size: Size, taken: list[Pose], d: float, attempts: int
) -> list[Matrix]:
    """Head frames at random, leaving out those that would cover a head."""
    places: list[Matrix] = []
    centres = [pose.mean(axis=0) for pose in taken]
    for _ in range(attempts):
        centre = rng.random(2) * size
        if all(math.dist(centre, other) > 1.7 * d for other in centres):
            centres.append(centre)
            places.append(
                similarity(d * log_uniform(rng, 0.8, 1.2), rng.uniform(0, math.tau), *centre)
            )
    return places


def _mirrored(rng: Generator, cutout: Cutout) -> Cutout:
    return Cutout(cutout.pixels, cutout.from_head @ maybe_mirror(rng))
