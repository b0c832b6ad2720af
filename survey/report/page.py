"""Writes the review page: one HTML file with its script and data, and a folder of pictures."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from callosity.engine import Engine
from callosity.engine.bundles.bundle import sha256
from callosity.engine.files import replacing
from callosity.engine.geometry import invert
from callosity.engine.identify.pictures import shown_passport
from callosity.engine.images import pictures
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile

FILE = "review.html"
_PICTURES = "pictures"
_OURS = re.compile(r"[0-9a-f]{20}\.jpg")
_PER_CANDIDATE = 3


class Pictures:
    """Files named after their content, so that a second run writes only those that are new."""

    def __init__(self, out: Path, engine: Engine) -> None:
        self._folder, self._engine = out / _PICTURES, engine
        self._folder.mkdir(exist_ok=True)
        self._stale = {path.name for path in self._folder.iterdir() if _OURS.fullmatch(path.name)}
        self.of_candidates: dict[str, list[str]] = {}

    def add(self, jpeg: bytes) -> str:
        """Its address from the page."""
        name = f"{sha256(jpeg)[:20]}.jpg"
        path = self._folder / name
        if not path.exists() or path.stat().st_size != len(jpeg):
            path.write_bytes(jpeg)
        self._stale.discard(name)
        return f"{_PICTURES}/{name}"

    def add_candidate(self, individual: str) -> None:
        """The catalog's newest passports of an individual, cut as the survey's own are."""
        if individual in self.of_candidates or self._engine.info().chain != "identify":
            return
        manifest = self._engine.bundle.manifest
        window, size = manifest.anatomy.passport, shown_passport(manifest)
        self.of_candidates[individual] = []
        for crop in self._engine.catalog.crops(individual, _PER_CANDIDATE):
            photo = HostPhoto(PhotoFile.open(crop.jpeg))
            view = invert(crop.window.from_crop(photo.file.size)) @ window.from_crop(size)
            self.of_candidates[individual].append(self.add(pictures.jpeg(photo.warp(view, size))))

    def remove_unused(self) -> None:
        for name in self._stale:
            (self._folder / name).unlink()


@contextmanager
def review_page(out: Path, summary: dict[str, Any]) -> Iterator[Callable[[dict[str, Any]], object]]:
    """Gives the function that adds an encounter. `summary` is read when the block ends.

    Names reach the page only as JSON, and its policy runs no script but its own.
    """
    html, style, script = (
        files(__package__).joinpath(f"review.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    head, tail = html.replace("{digest}", digest).replace("/* style */", style).split("{data}")
    with (
        replacing(out / FILE) as temporary,
        temporary.open("w", encoding="utf-8", newline="\n") as file,
    ):
        file.write(head + "[\n")
        yield lambda encounter: file.write(_as_data(encounter) + ",\n")
        file.write(_as_data(summary) + "\n]" + tail.replace("/* script */", script))


def _as_data(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("<", r"\u003c")
