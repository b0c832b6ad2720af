"""Composes training scenes from passports, whole frames and photos of no animal.

Heads and decoys go through the one `paste`, with the same masks and colour matching, so the mark
of pasting says nothing about what was pasted.
"""

import math
from functools import cache, lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from callosity.engine.arrays import Pixels
from callosity.engine.bundles.manifest import Anatomy
from callosity.engine.geometry import (
    UNIT_POSE,
    Matrix,
    Points,
    Pose,
    Size,
    Window,
    bounding_box,
    crop_window,
    head_frame,
    invert,
    similarity,
    span,
    transform,
)
from callosity.training.data.augment import log_uniform, maybe_mirror, pick
from callosity.training.data.training_set import Cutout, Frame, TrainingSet

BODY = Window(-6.0, -1.4, 0.3, 1.4)
PASTE_SPAN_PX = 112
# How often photos of other things make a scene, and a decoy. Most false alarms are still foam.
OTHER_SCENE_SHARE, OTHER_SPOT_SHARE = 0.12, 0.35
_MASK = Size(64, 32)
_SPOT_MAP = Size(192, 128)


class SceneComposer:
    """The parts that scenes are made of."""

    def __init__(self, training_set: TrainingSet, anatomy: Anatomy) -> None:
        self.frames, self.empty = training_set.frames, training_set.empty
        self.others = training_set.others
        self.window = anatomy.passport
        # In their true shape: a squashed passport would alias when it is pasted small.
        self.passports = [
            passport.cutout(passport.window.size(PASTE_SPAN_PX))
            for passport in training_set.passports
        ]
        # Calm water teaches little, so rough water is drawn more often.
        roughness = np.array([_spots(frame)[2] for frame in self.empty]) ** 0.7
        self._empty_odds = roughness / roughness.sum()

    def scene(self, rng: Generator, size: Size, d: float) -> tuple[Pixels, list[Pose]]:
        """A part of a real frame or some water, with more heads of about that d, and decoys."""
        if self.others and rng.random() < OTHER_SCENE_SHARE:
            return self._other_scene(rng, size, d), []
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

    def spot(self, rng: Generator) -> tuple[Frame, Matrix]:
        """A striking place that is no head, as a head frame: foam, glitter, a back, a tail."""
        if self.others and rng.random() < OTHER_SPOT_SHARE:
            return self._other_spot(rng)
        from_frames = self.frames and (not self.empty or rng.random() < 0.5)
        frame = pick(rng, self.frames) if from_frames else self._empty_frame(rng)
        typical = span(frame.poses[0]) if frame.poses else max(frame.photo.file.size) / 6
        return frame, _striking_place(rng, frame, typical * log_uniform(rng, 0.2, 1.3))

    def decoy(self, rng: Generator) -> Cutout:
        frame, place = self.spot(rng)
        return _mirrored(rng, Cutout(frame.photo, place))

    def paste_head(self, rng: Generator, canvas: Pixels, cutout: Cutout, place: Matrix) -> None:
        """Paste a head or a decoy, with an outline that does not give away its key points."""
        kept = rng.uniform((0.68, 0.7, 0.8, 0.7), 1)
        paste(rng, canvas, cutout, place, Window(*(np.array(self.window) * kept)))

    def paste_body(self, rng: Generator, canvas: Pixels, place: Matrix) -> None:
        """Give a head that is about to be pasted a real whale's body to sit on."""
        paste(rng, canvas, self.real_head(rng), place, BODY)

    def _other_spot(self, rng: Generator) -> tuple[Frame, Matrix]:
        """Of any size that the search could take for a head: from a swimmer to a whole turtle."""
        frame = pick(rng, pick(rng, self.others))
        longest = max(frame.photo.file.size)
        smallest = min(longest / 8, 40)
        return frame, _striking_place(rng, frame, log_uniform(rng, smallest, longest / 2))

    def _other_scene(self, rng: Generator, size: Size, d: float) -> Pixels:
        frame, place = self._other_spot(rng)
        off_centre = similarity(1, 0, *rng.uniform(-0.3, 0.3, 2) * size)
        return frame.photo.warp(place @ similarity(1 / d) @ off_centre @ centred(size), size)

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
                self.paste_head(rng, canvas, self.decoy(rng), place)
        for place in heads:
            self.paste_head(rng, canvas, self.passport(rng), place)

    def _empty_frame(self, rng: Generator) -> Frame:
        return self.empty[rng.choice(len(self.empty), p=self._empty_odds)]

    def water(self, rng: Generator, size: Size, step: float) -> Pixels:
        photo = self._empty_frame(rng).photo
        x, y = rng.random(2) * photo.file.size
        view = similarity(step, rng.uniform(0, math.tau), x, y) @ centred(size)
        return photo.warp(view, size, border=cv2.BORDER_REFLECT)


def centred(size: Size) -> Matrix:
    """Moves an image's middle to the origin."""
    return similarity(1, 0, (1 - size.width) / 2, (1 - size.height) / 2)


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


def paste(rng: Generator, canvas: Pixels, cutout: Cutout, place: Matrix, extent: Window) -> None:
    """Blend `extent` of a cutout into the canvas. `place` takes the head frame to the canvas."""
    box = bounding_box(transform(place, 1.15 * extent.corners()), Size(*canvas.shape[1::-1]))
    size = Size(box.width, box.height)
    to_head = invert(place) @ similarity(1, 0, box.x, box.y)
    patch = cutout.crop(to_head, size).astype(np.float32)
    to_mask = invert(extent.from_crop(_MASK)) @ similarity(1, rng.uniform(-0.12, 0.12)) @ to_head
    alpha = cv2.warpAffine(
        pick(rng, _masks()), to_mask[:2], size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    under = canvas[box.y : box.y + box.height, box.x : box.x + box.width]
    rim = (alpha > 0.02) & (alpha < 0.5)
    if rim.any():
        differences = (under - patch)[rim]
        patch += rng.uniform(0.4, 1) * np.median(
            differences[:: 1 + len(differences) // 200], axis=0
        )
    under[:] = np.clip(under + (patch - under) * alpha[..., None], 0, 255)


def draw_clutter(rng: Generator, canvas: Pixels, place: Matrix) -> None:
    """Draw something afloat that is no whale, shaped and sized like a hull, a dolphin or a buoy."""
    along = np.linspace(-1, 1, 12)
    half_width = rng.uniform(0.1, 0.5) * (1 - np.abs(along) ** rng.uniform(1.5, 6))
    half_width[along < 0] = np.maximum(half_width[along < 0], pick(rng, (0, 1)) * half_width.max())
    outline = np.vstack([np.c_[along, half_width], np.c_[along, -half_width][::-1]])
    shapes = [outline * rng.uniform(0.5, 1.5)]
    for _ in range(rng.integers(4)):
        corners = Window(-1, -1, 1, 1).corners()[[0, 1, 3, 2]]
        shapes.append(corners * rng.uniform(0.04, (0.3, 0.18)) + (rng.uniform(-0.6, 0.4), 0))
    for shape in shapes:
        colour = pick(rng, (rng.uniform(15, 110), rng.uniform(190, 255))) + rng.normal(
            0, pick(rng, (4, 50)), 3
        )
        sixteenths = (transform(place, shape) * 16).astype(np.int32)
        cv2.fillPoly(canvas, [sixteenths], colour.clip(0, 255).tolist(), cv2.LINE_AA, 4)


def _striking_place(rng: Generator, frame: Frame, d: float) -> Matrix:
    """A head frame at any heading, more likely where the photo has contrast."""
    spots, odds, _ = _spots(frame)
    return similarity(d, rng.uniform(0, math.tau), *spots[np.searchsorted(odds, rng.random())])


def _mirrored(rng: Generator, cutout: Cutout) -> Cutout:
    return Cutout(cutout.pixels, cutout.from_head @ maybe_mirror(rng))


@cache
def _masks() -> list[NDArray[np.float32]]:
    """Rounded, ragged masks that fade to nothing before their edges."""
    rng = np.random.default_rng(0)
    x, y = np.meshgrid(np.linspace(-1, 1, _MASK.width), np.linspace(-1, 1, _MASK.height))
    masks = []
    for _ in range(200):
        power = rng.uniform(3, 8)
        radius = (np.abs(x) ** power + np.abs(y) ** power) ** (1 / power)
        ragged = radius * (1 + 0.15 * cv2.resize(rng.random((4, 7)), _MASK))
        masks.append(np.clip((1 - ragged) / rng.uniform(0.08, 0.25), 0, 1).astype(np.float32))
    return masks


@lru_cache(maxsize=20_000)
def _spots(frame: Frame) -> tuple[Points, NDArray[np.float64], float]:
    """Points away from any head, their cumulative odds by local contrast, and the mean contrast."""
    view = crop_window(frame.photo.file.size).from_crop(_SPOT_MAP)
    grey = frame.photo.warp(view, _SPOT_MAP).mean(axis=2, dtype=np.float32)
    detail = np.abs(grey - cv2.GaussianBlur(grey, (0, 0), 6))
    contrast = cv2.GaussianBlur(detail, (0, 0), 1.5)[2::4, 2::4].ravel().astype(np.float64) + 0.1
    points = transform(view, np.indices(grey.shape)[::-1, 2::4, 2::4].reshape(2, -1).T)
    odds = contrast**3
    for pose in frame.poses:
        odds[np.linalg.norm(points - pose.mean(axis=0), axis=1) < 1.1 * span(pose)] = 1e-12
    return points, odds.cumsum() / odds.sum(), float(contrast.mean())
