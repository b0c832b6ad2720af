"""Finds the photos that a label file names."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from callosity.engine.files import printable

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")  # as `files.printable` writes one
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before a name


def file_names(cell: str) -> list[str]:
    """The paths that a cell may stand for, the likeliest first."""
    encoded = cell.encode(errors="surrogateescape")
    unescaped = os.fsdecode(_ESCAPED_BYTE.sub(lambda m: bytes.fromhex(m[1].decode()), encoded))
    names = [cell, unescaped, cell.strip(), unescaped.strip()]
    return list(dict.fromkeys([*names, *(name.replace("\\", "/") for name in names)]))


def folders_beside(label_file: Path) -> list[Path]:
    """Where its photos may be. The challenge lists bare names, and keeps the photos in imgs."""
    return [label_file.parent / inner for inner in ("", "imgs", "images")]


class PhotoFinder:
    def __init__(self, cells: Iterable[str], *, from_tool: bool) -> None:
        """A labelling tool may write the path on its own server, where only the end is of use."""
        self._bare_names = Counter(_bare_name(cell) for cell in set(cells) if from_tool)
        self._listing = cache(_listing)

    def find(self, cell: str, folders: Sequence[Path]) -> Path:
        """Raises `ValueError` with a sentence."""
        names = file_names(cell)
        if self._bare_names[bare := _bare_name(cell)] == 1:
            names += [unquote(cell).rpartition("?d=")[2], bare, _UPLOAD_PREFIX.sub("", bare)]
        places = [folder / name for name in names for folder in folders]
        for place in places:
            if os.path.isfile(place):
                return place
        for place in places:
            if len(alike := self._listing(place.parent).get(_folded(place.name), [])) == 1:
                return place.with_name(alike[0])
        raise ValueError(f"{printable(str(folders[0] / cell.strip()))} does not exist")


def _bare_name(cell: str) -> str:
    return re.split(r"[/\\]|\?d=", unquote(cell))[-1].partition("?")[0]


def _listing(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                names[_folded(entry.name)].append(entry.name)
    return names


def _folded(name: str) -> str:
    """Windows and macOS ignore a name's case, macOS decomposes its accents, and sheets trim it."""
    return unicodedata.normalize("NFC", name).strip().casefold()
