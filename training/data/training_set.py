"""The photos that a run learns from, and those it sets aside."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
from cachetools import LRUCache, cached

from callosity.engine.arrays import Pixels
from callosity.engine.bundles.manifest import Anatomy, Role
from callosity.engine.catalog.sheet import occasions_of
from callosity.engine.catalog.store import Catalog
from callosity.engine.errors import LabelError, PhotoError
from callosity.engine.geometry import Matrix, Pose, Size, TurnedBox, Window, invert
from callosity.engine.images.raster import HostPhoto, Raster
from callosity.engine.images.reading import PhotoFile, Upload, name_of
from callosity.engine.labels.label import Label
from callosity.engine.labels.masks import MaskedPhoto, Origin, read_masked
from callosity.engine.labels.reader import read_labels, refuse
from callosity.engine.labels.sheets import column_name
from callosity.engine.runtime.cores import on_every_core, usable_cores
from callosity.engine.segment.heat import for_working_size

# Each core may have a process that makes examples, and a photo with its smaller copies takes up to
# 4 bytes a pixel. Together they keep to half of the memory, and decode other photos as needed.
_KEPT_PIXELS = psutil.virtual_memory().total // 2 // 4 // usable_cores()


@cached(LRUCache(_KEPT_PIXELS, getsizeof=lambda photo: photo.file.pixel_count))
def open_photo(path: Path) -> HostPhoto:
    return HostPhoto(PhotoFile.open(path))


_WORKING: LRUCache[Any, HostPhoto] = LRUCache(
    psutil.virtual_memory().total // 4,
    getsizeof=lambda p: 4 * p.file.pixel_count // p.file.first_reduction**2 + len(p.file.data),
)


@cached(_WORKING, lock=threading.Lock())
def working_photo(path: Path, tile: Size) -> HostPhoto:
    """A photo decoded as the segment chain would decode it."""
    return HostPhoto(for_working_size(PhotoFile.open(path), tile))


def preload(paths: Sequence[Path], tile: Size) -> None:
    """Decode what fits in memory now, so that the processes that make examples share it."""

    def load(path: Path) -> None:
        if _WORKING.currsize < 0.9 * _WORKING.maxsize:
            working_photo(path, tile)

    on_every_core(load, paths)


@dataclass(frozen=True, eq=False)
class Frame:
    """A whole photo with every head in it labelled. With no pose, it shows none."""

    image: Path
    poses: tuple[Pose, ...] = ()
    individuals: tuple[str, ...] = ()
    occasion: str = ""

    @property
    def photo(self) -> HostPhoto:
        return open_photo(self.image)


@dataclass(frozen=True, eq=False)
class Cutout:
    """Pixels around a head, or around something to be passed off as one."""

    pixels: Raster
    from_head: Matrix
    """From the head frame to those pixels."""
    colours: Matrix | None = None
    """(3, 4): mixes the channels, and adds to them."""

    def crop(self, to_head: Matrix, size: Size) -> Pixels:
        crop = self.pixels.warp(self.from_head @ to_head, size)
        if self.colours is None:
            return crop
        return np.asarray(cv2.transform(crop, self.colours), np.uint8)


@dataclass(frozen=True, eq=False)
class Passport:
    """An image that shows exactly one window of a head."""

    source: Path | Upload
    individual: str
    window: Window
    occasion: str = ""
    """Its day or encounter, if known."""
    box: TurnedBox | None = None
    """The whole image, as it must be turned to show that window."""

    @property
    def stem(self) -> str:
        return Path(name_of(self.source)).stem

    def cutout(self, size: Size | None = None) -> Cutout:
        """Its pixels as they are stored, or averaged down where they exceed `size`."""
        file = PhotoFile.open(self.source)
        box = self.box or TurnedBox(0, 0, *file.size)
        pixels = HostPhoto(file).warp(box.view(box.size()), box.size())
        kept = box.size() if size is None else Size(*map(min, size, box.size()))
        pixels = np.asarray(cv2.resize(pixels, kept, interpolation=cv2.INTER_AREA), np.uint8)
        return Cutout(Raster(pixels), invert(self.window.from_crop(kept)))


@dataclass(frozen=True)
class TrainingSet:
    frames: Sequence[Frame] = ()
    passports: Sequence[Passport] = ()
    empty: Sequence[Frame] = ()
    masked: Sequence[MaskedPhoto] = ()
    others: Sequence[Sequence[Frame]] = ()
    """Photos of what is not this species, such as boats, land or other animals: a list a kind."""
    unlabelled: Sequence[Passport] = ()
    """Passports with no name, for the identifier to guess one for."""

    @classmethod
    def read_masks(
        cls, labels: Path, splits: Collection[str], masks: Path | None, drafts: Path | None
    ) -> tuple["TrainingSet", int]:
        """The photos that are outlined or known to be empty, and how many others there are."""
        photos = read_masked(labels, splits, masks, drafts)
        usable = [photo for photo in photos if photo.origin is not Origin.NONE]
        if not any(photo.shapes for photo in usable):
            raise LabelError(f"{labels} outlines no animal: give polygons, --masks or --drafts")
        _check_all(labels, usable, splits)
        return cls(masked=usable), len(photos) - len(usable)

    @classmethod
    def read_photos(cls, labels: Path, splits: Collection[str]) -> "TrainingSet":
        """Photos whose masks do not matter."""
        photos = read_masked(labels, splits)
        _check_all(labels, photos, splits)
        return cls(masked=photos)

    @classmethod
    def read(
        cls,
        anatomy: Anatomy,
        frames: Sequence[Path] = (),
        passports: Path | None = None,
        empty: Path | None = None,
        splits: Collection[str] = (),
        catalog: str | None = None,
        others: Sequence[Path] = (),
        unlabelled: Path | None = None,
    ) -> "TrainingSet":
        """Reads the label files and checks every photo, so a long run does not stop halfway."""

        def labels(*paths: Path | None) -> list[Label]:
            given = [path for path in paths if path]
            if not given:
                return []
            rows = read_labels(given, anatomy.keypoints, () if given[0].is_dir() else splits)
            _check_all(given[0], rows, splits)
            return rows

        whole, rows = _as_frames(labels(*frames)), labels(passports)
        aligned = [
            Passport(row.image, row.individual, anatomy.passport, occasion)
            for row, occasion in zip(rows, occasions_of(rows), strict=True)
        ]
        aligned += stored_passports(Catalog(catalog)) if catalog else []
        return cls(
            frames=[frame for frame in whole if frame.poses],
            passports=aligned,
            empty=[frame for frame in whole if not frame.poses]
            + [Frame(row.image) for row in labels(empty)],
            others=[
                [Frame(image) for image in dict.fromkeys(row.image for row in labels(path))]
                for path in others
            ],
            unlabelled=[Passport(row.image, "", anatomy.passport) for row in labels(unlabelled)],
        )

    def teaches(self) -> list[Role]:
        """The networks of one bundle that this is enough to train."""
        if self.masked:
            return ["segmenter"]
        roles: list[Role] = (
            ["locator", "keypoints"] if self.frames or (self.passports and self.empty) else []
        )
        names = {p.individual for p in self.passports} | {
            name for frame in self.frames for name in frame.individuals
        }
        return [*roles, "identifier"] if len(names - {""}) > 1 else roles

    def set_aside(self, share: float) -> tuple["TrainingSet", "TrainingSet"]:
        """Split the frames and empty photos for training and validation, the same for every seed.

        A passport named like a validation frame was cut from it, so it is not trained on.
        """
        frames, held_frames = split_off(self.frames, share)
        empty, held_empty = split_off(self.empty, share)
        held_names = {frame.image.stem for frame in held_frames}
        passports = [passport for passport in self.passports if passport.stem not in held_names]
        kinds = [split_off(kind, share) for kind in self.others]
        others, held_others = [kept for kept, _ in kinds], [held for _, held in kinds if held]
        return (
            replace(self, frames=frames, passports=passports, empty=empty, others=others),
            TrainingSet(frames=held_frames, empty=held_empty, others=held_others),
        )

    def fingerprint(self) -> str:
        """Changes when the labels do, which makes a saved run unfit to resume."""
        frames = [
            (f.image.name, np.array(f.poses).tolist(), f.individuals)
            for f in chain(self.frames, self.empty, *self.others)
        ]
        passports = [
            (passport.stem, passport.individual)
            for passport in chain(self.passports, self.unlabelled)
        ]
        shapes = [
            (photo.image.name, s.label, s.individual, np.vstack(s.outlines).sum().item())
            for photo in self.masked
            for s in photo.shapes
        ]
        return hashlib.sha256(repr((frames, passports, *shapes)).encode()).hexdigest()


def stored_passports(catalog: Catalog) -> list[Passport]:
    """The crops that it keeps."""
    occasions = {photo.id: photo.circumstances.occasion for photo in catalog.record()}
    return [
        Passport(Upload(e.name, e.crop.jpeg), e.individual, e.crop.window, occasions.get(photo, ""))
        for photo, e in catalog.entries()
        if e.crop
    ]


def _as_frames(labels: Sequence[Label]) -> list[Frame]:
    """Gather the rows of each photo."""
    refuse(
        [
            f"{row.image} shows an animal but has no key points"
            for row in labels
            if row.pose is None and not row.is_empty
        ]
    )
    heads: dict[Path, list[tuple[Pose, str]]] = defaultdict(list)
    for row in labels:
        heads[row.image] += [] if row.pose is None else [(row.pose, row.individual)]
    occasions = dict(zip((row.image for row in labels), occasions_of(labels), strict=True))
    return [
        Frame(image, tuple(p for p, _ in rows), tuple(name for _, name in rows), occasions[image])
        for image, rows in heads.items()
    ]


def _check_all(source: Path, rows: Sequence[Label | MaskedPhoto], splits: Collection[str]) -> None:
    if not splits and any(column_name(row.cells.get("split", "")) == "test" for row in rows):
        raise LabelError(
            f"{source} has a test split, which must not be learnt from: "
            "name the others with --split"
        )
    images = dict.fromkeys(row.image for row in rows)
    errors = on_every_core(lambda image: PhotoError.caught(_check, image), images)
    refuse([str(error) for error in errors if error is not None])


def _check(image: Path) -> None:
    file = PhotoFile.open(image)
    file.decode(file.max_reduction)


def split_off[T](items: Sequence[T], share: float) -> tuple[list[T], list[T]]:
    held = set(np.random.default_rng(0).permutation(len(items))[: int(share * len(items))].tolist())
    return (
        [item for i, item in enumerate(items) if i not in held],
        [item for i, item in enumerate(items) if i in held],
    )
