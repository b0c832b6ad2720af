"""Finds the photos in a folder tree."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from callosity.engine.errors import UsageError
from callosity.engine.images import raw

PHOTO_SUFFIXES = raw.SUFFIXES | {
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".mpo",
    ".png",
    ".tif",
    ".tiff",
    ".webp",
    ".bmp",
    ".heic",
    ".heif",
}

# What systems and devices keep beside the photos: thumbnails, previews, old versions and rubbish.
# Hidden names, such as .Trashes and .@__thumb, need no place here.
_SYSTEM_FOLDERS = re.compile(
    r"""
    @eaDir | @tmp | @sharebin | \#recycle | \#snapshot                        # Synology, Asustor
    | @Recycle | @Recently-Snapshot | @__thumb | @Transcode                   # QNAP
    | trashbox | ~snapshot                                                    # Buffalo, NetApp
    | \$RECYCLE\.BIN | RECYCLER | System\ Volume\ Information | DfsrPrivate   # Windows
    | __MACOSX | Network\ Trash\ Folder | Temporary\ Items                    # macOS
    | lost\+found | LOST\.DIR                                                 # Linux, Android
    | THMBNL | AVCHDTN | .*\.lrdata                                 # camcorders, Lightroom
    """,
    re.VERBOSE | re.IGNORECASE,
)
# The same, where the name alone would be too common: Sony's proxy videos, DJI's thumbnails, and
# the previews of Capture One and of Apple's Photos.
_SYSTEM_SUBFOLDERS = re.compile(
    r"(M4ROOT|XDROOT)/SUB|MISC/THM|CaptureOne/Cache"
    r"|.*\.photoslibrary/(resources|private|scopes|Thumbnails|Previews)",
    re.IGNORECASE,
)
# These also turn up outside their folders, after a copy that flattened the tree.
_SYSTEM_FILES = re.compile(r"\.|SYNO(PHOTO|FILE|VIDEO)[_:]|AlbumArt(Small|_\{)", re.IGNORECASE)


@dataclass
class Listing:
    photos: list[Path] = field(default_factory=list)
    skipped: int = 0
    """Files that are hidden, thumbnails, not named like photos, or the RAW twin of a JPEG."""


def list_photos(
    paths: Iterable[str | os.PathLike[str]],
    is_output: Callable[[Path], bool] = lambda _: False,
    suffixes: Collection[str] = PHOTO_SUFFIXES,
) -> Listing:
    """Each path that is not a folder, and the photos under each that is, in name order.

    A folder that cannot be read is listed as if it were a photo, so that it is reported. Folders
    of our own output are passed over, and so are those of devices and systems.
    """
    listing = Listing()
    for path in map(Path, paths):
        if path.is_dir():
            _walk(path, listing, is_output, suffixes)
        else:
            listing.photos.append(path)
    return listing


def mirrored(
    photos: Sequence[Path], given: Sequence[Path], out: Path, suffix: str
) -> dict[Path, Path]:
    """Where a picture of each photo goes under `out`, in a tree like that of the `given` paths.

    Photos whose names differ only in their type keep it: `a.jpg.png` and `a.tif.png`.
    """
    whole = {photo: Path(os.path.abspath(photo)) for photo in photos}
    tops = [os.path.abspath(path if path.is_dir() else path.parent) for path in given]
    root = os.path.commonpath([*tops, *(path.parent for path in whole.values())])
    stems = Counter(str(path.with_suffix("")).casefold() for path in set(whole.values()))
    names = {str(path).casefold() for path in whole.values()}
    places = {}
    for photo, path in whole.items():
        stem = str(path.with_suffix("")).casefold()
        name = path.name if stems[stem] > 1 or stem in names else path.stem
        places[photo] = out / path.parent.relative_to(root) / (name + suffix)
    originals = {os.path.realpath(photo) for photo in photos}
    if taken := [place for place in places.values() if os.path.realpath(place) in originals]:
        raise UsageError(
            f"{taken[0]} is one of the photos and would be replaced: use another folder"
        )
    return places


def _walk(
    root: Path, listing: Listing, is_output: Callable[[Path], bool], suffixes: Collection[str]
) -> None:
    def report(error: OSError) -> None:
        listing.photos.append(Path(error.filename))

    visited: set[str] = set()
    for folder, folders, files in os.walk(root, onerror=report, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(
            name
            for name in folders
            if not (_is_system_folder(real, name) or is_output(Path(folder, name)))
        )
        photos = _photos_among(files, suffixes)
        listing.photos += [Path(folder, name) for name in photos]
        listing.skipped += len(files) - len(photos)


def _is_system_folder(parent: str, name: str) -> bool:
    with_parent = f"{os.path.basename(parent)}/{name}"
    is_known = _SYSTEM_FOLDERS.fullmatch(name) or _SYSTEM_SUBFOLDERS.fullmatch(with_parent)
    return name.startswith(".") or bool(is_known)


def _photos_among(files: list[str], suffixes: Collection[str]) -> list[str]:
    """Where a camera saved one photo as RAW and as JPEG, the JPEG stands for both."""
    parts = {
        name: os.path.splitext(name.lower())
        for name in sorted(files)
        if not _SYSTEM_FILES.match(name)
    }
    developed = {
        stem for stem, suffix in parts.values() if suffix in {".jpg", ".jpeg", ".heic", ".heif"}
    }
    return [
        name
        for name, (stem, suffix) in parts.items()
        if suffix in suffixes and not (suffix in raw.SUFFIXES and stem in developed)
    ]
