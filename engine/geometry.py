"""Coordinate frames, and the 3x3 matrices between them.

Pixel centres lie at integers everywhere. Three frames matter:

- *photo*: pixels of the photo as a viewer shows it;
- *head*: the origin is midway between the two key points, x runs towards the front one, and the
  unit is d, the distance between them;
- *crop*: pixels of a network's input.

A *view* is the matrix that takes crop pixels to photo pixels.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Matrix = NDArray[np.float64]
type Points = NDArray[np.float64]
type Pose = NDArray[np.float64]
"""(2, 2): the front key point, then the back one, each as x, y."""


class Size(NamedTuple):
    width: int
    height: int


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Window(NamedTuple):
    """A rectangle of the head frame. Its sides are the outer edges of a crop's pixels."""

    left: float
    top: float
    right: float
    bottom: float

    def from_crop(self, size: Size) -> Matrix:
        """The matrix from the pixels of a crop of this window to the head frame."""
        step_x = (self.right - self.left) / size.width
        step_y = (self.bottom - self.top) / size.height
        return affine(step_x, 0, self.left + step_x / 2, 0, step_y, self.top + step_y / 2)

    def view(self, pose: Pose, size: Size) -> Matrix:
        """The view that shows this window of the head at `pose` in a crop of `size`."""
        return head_frame(pose) @ self.from_crop(size)

    def size(self, span_px: float) -> Size:
        """Of a crop of this window with square pixels, in which d is `span_px` long."""
        return Size(
            round(span_px * (self.right - self.left)), round(span_px * (self.bottom - self.top))
        )

    def corners(self) -> Points:
        return np.array([(x, y) for x in (self.left, self.right) for y in (self.top, self.bottom)])


class TurnedBox(NamedTuple):
    """An upright box from the pixel at x, y, then turned clockwise on screen about its centre."""

    x: float
    y: float
    width: float
    height: float
    theta: float = 0
    """In radians."""

    @classmethod
    def around(
        cls, centre: ArrayLike, width: float, height: float, theta: float = 0
    ) -> "TurnedBox":
        x, y = np.asarray(centre).tolist()
        return cls(x - (width - 1) / 2, y - (height - 1) / 2, width, height, theta)

    @classmethod
    def showing(cls, window: Window, from_head: Matrix) -> "TurnedBox":
        """The box whose `frame` for this window is `from_head`."""
        (a, b, x), (c, d, y), _ = (from_head @ window.from_crop(Size(1, 1))).tolist()
        box = cls.around((x, y), math.hypot(a, c), math.hypot(b, d), math.atan2(c, a))
        return cls(*(round(value, 9) for value in box))  # whole pixels must come back whole

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + (self.width - 1) / 2, self.y + (self.height - 1) / 2

    def lying(self) -> "TurnedBox":
        """The same pixels, with the longer side as the width. The top becomes the right end."""
        if self.height <= self.width:
            return self
        return self.around(self.centre, self.height, self.width, self.theta - math.pi / 2)

    def size(self, longest_px: float = math.inf) -> Size:
        """Of a crop of it with the photo's detail, or less where that would be too long."""
        scale = min(1, longest_px / max(self.width, self.height))
        return Size(max(1, round(scale * self.width)), max(1, round(scale * self.height)))

    def view(self, size: Size) -> Matrix:
        """The view that shows it in a crop of `size`."""
        return self.frame(crop_window(size))

    def frame(self, window: Window) -> Matrix:
        """The matrix from the head frame to the photo, if the box shows this window of a head."""
        to_photo = similarity(1, self.theta, *self.centre)
        from_middle = affine(self.width, 0, 0, 0, self.height, 0)
        return to_photo @ from_middle @ invert(window.from_crop(Size(1, 1)))

    def upright(self) -> list[float]:
        """x, y, width and height of the upright box around it."""
        cos, sin = abs(math.cos(self.theta)), abs(math.sin(self.theta))
        width, height = cos * self.width + sin * self.height, sin * self.width + cos * self.height
        x, y = self.x + (self.width - width) / 2, self.y + (self.height - height) / 2
        return [x, y, width, height]


UNIT_POSE: Pose = np.array([[0.5, 0.0], [-0.5, 0.0]])
"""The key points in the head frame."""


def affine(a: float, b: float, x: float, c: float, d: float, y: float) -> Matrix:
    return np.array([[a, b, x], [c, d, y], [0.0, 0.0, 1.0]])


def similarity(scale: float = 1, radians: float = 0, x: float = 0, y: float = 0) -> Matrix:
    """Scale, turn clockwise on screen, then shift."""
    cos, sin = scale * math.cos(radians), scale * math.sin(radians)
    return affine(cos, -sin, x, sin, cos, y)


def transform(matrix: Matrix, points: ArrayLike) -> Points:
    """Apply `matrix` to points of shape (..., 2)."""
    moved: Points = np.asarray(points, np.float64) @ matrix[:2, :2].T + matrix[:2, 2]
    return moved


def transform_each(matrices: Matrix, points: ArrayLike) -> Points:
    """Apply matrices (count, 3, 3), each to its own points: (count, points, 2)."""
    linear = matrices[:, :2, :2].swapaxes(1, 2)
    moved: Points = np.asarray(points) @ linear + matrices[:, None, :2, 2]
    return moved


def invert(matrix: Matrix) -> Matrix:
    return np.linalg.inv(matrix).astype(np.float64, copy=False)


def head_frame(pose: Pose) -> Matrix:
    """The matrix from the head frame to the frame that `pose` is given in."""
    (front_x, front_y), (back_x, back_y) = pose.tolist()
    dx, dy = front_x - back_x, front_y - back_y
    return affine(dx, -dy, back_x + dx / 2, dy, dx, back_y + dy / 2)


def span(pose: Pose) -> float:
    """d: the distance between the key points."""
    return math.dist(*pose.tolist())


def keypoint_error(found: Pose, labelled: Pose) -> float:
    """How far the worse key point is from its label, in units of the labelled d."""
    return max(map(math.dist, found.tolist(), labelled.tolist())) / span(labelled)


def inside(points: Points, size: Size, margin_px: float = 0) -> list[bool]:
    """Which of a few points lie on an image of `size`, grown by a margin."""
    reach = 0.5 + margin_px
    right, bottom = size.width - 1 + reach, size.height - 1 + reach
    return [-reach <= x <= right and -reach <= y <= bottom for x, y in points.tolist()]


def bounding_box(points: Points, size: Size) -> Box:
    """The pixels of an image of `size` that the points' bounding rectangle covers."""
    (x, right), (y, bottom) = (
        [min(max(round(end(values)), 0), side - 1) for end in (min, max)]
        for values, side in zip(points.T.tolist(), size, strict=True)
    )
    return Box(x, y, right - x + 1, bottom - y + 1)


def centred(size: Size) -> Matrix:
    """Moves an image's middle to the origin."""
    return similarity(1, 0, (1 - size.width) / 2, (1 - size.height) / 2)


def crop_window(size: Size) -> Window:
    """The outer edges of an image, in its own pixels."""
    return Window(-0.5, -0.5, size.width - 0.5, size.height - 0.5)


def stored_from_shown(orientation: int, stored: Size) -> Matrix:
    """The matrix from the photo frame to the pixels as the file stores them (EXIF values 1-8)."""
    right, bottom = stored.width - 1, stored.height - 1
    return affine(
        *{
            1: (1, 0, 0, 0, 1, 0),
            2: (-1, 0, right, 0, 1, 0),
            3: (-1, 0, right, 0, -1, bottom),
            4: (1, 0, 0, 0, -1, bottom),
            5: (0, 1, 0, 1, 0, 0),
            6: (0, 1, 0, -1, 0, bottom),
            7: (0, -1, right, -1, 0, bottom),
            8: (0, -1, right, 1, 0, 0),
        }[orientation]
    )


def step_of(view: Matrix) -> float:
    """Image pixels for each crop pixel, along the crop's finer axis."""
    (a, b, _), (c, d, _), _ = view.tolist()
    return min(math.hypot(a, c), math.hypot(b, d))


def reduction_for(view: Matrix, image: Size, at_hand: int = 1, *, coarse: bool = False) -> int:
    """The power of two to shrink an image by, before sampling `view` from it bilinearly.

    It leaves between 0.7 and 1.4 source pixels per crop pixel along the crop's finer axis: enough
    detail, and little aliasing. A copy that is `at_hand` serves down to 0.55, as a finer one
    would take a second decode, and the networks look closer than their passports had detail.
    For a `coarse` look it always serves.
    """
    step = step_of(view)
    wanted = 1 << min(round(math.log2(max(step, 1))), min(image).bit_length() - 1)
    return max(wanted, at_hand) if coarse or step >= 0.55 * at_hand else wanted


def reduced_from_full(reduction: int) -> Matrix:
    """The matrix from an image's pixels to those of a copy averaged over square blocks."""
    shift = 0.5 / reduction - 0.5
    return similarity(1 / reduction, 0, shift, shift)
