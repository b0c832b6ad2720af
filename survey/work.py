"""Turns jobs into results with an engine: the same here and on a cluster's workers."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from callosity.engine import Engine
from callosity.engine.bundles.bundle import CATALOG_FILE, AnyBundle, sha256
from callosity.engine.errors import PhotoError
from callosity.engine.files import printable
from callosity.engine.identify.embedding import EmbeddedPhoto
from callosity.engine.images.metadata import read_metadata
from callosity.engine.images.reading import Upload, load
from callosity.engine.request import Request, SegmentRequest
from callosity.engine.segment.chain import Segmented
from callosity.survey import video
from callosity.survey.results import Job, Result, checksum


@dataclass(frozen=True)
class Method:
    """All that a result depends on, besides the file and the bundle."""

    threshold: float | None = None
    min_area: float | None = None
    all_regions: bool = False
    frames_per_s: float = 1

    def key(self, bundle: AnyBundle, *, for_video: bool) -> str:
        """Changes when results go out of date. A catalog plays no part: ranking comes later."""
        facts = bundle.manifest.model_dump(exclude={"name", "origin", "licence", "calibration"})
        facts["checksums"].pop(CATALOG_FILE, None)
        method = replace(self, frames_per_s=float(self.frames_per_s * for_video))
        if bundle.manifest.chain == "segment" and self.threshold is None:
            method = replace(method, threshold=facts["thresholds"]["heat"])
        return sha256(json.dumps([facts, asdict(method)], sort_keys=True).encode())[:16]


class Item(NamedTuple):
    """A result to be completed from a photo. With no photo, it is complete already."""

    result: Result
    photo: Path | bytes | None = None


@dataclass(frozen=True)
class Worker:
    engine: Engine
    folder: Path
    method: Method

    def in_lanes(self, jobs: Iterable[Job]) -> Iterator[Result]:
        return self.engine.chain.in_lanes(self._complete, self._items(jobs))

    def on_this_thread(self, jobs: Iterable[Job]) -> Iterator[list[Result]]:
        items = self._items(jobs)
        while batch := list(islice(items, self.engine.chain.backend.limits.photos)):
            yield self._complete(batch)

    def _items(self, jobs: Iterable[Job]) -> Iterator[Item]:
        for job in jobs:
            path = self.folder / job.name
            if not video.is_video(job.name):
                yield Item(Result(job), path)
                continue
            frames = video.sample(
                path, printable(job.name), self.method.frames_per_s, job.done_frames
            )
            end = Result(replace(job, done_frames=()), checksum=checksum(path))
            try:
                for frame in frames:
                    facts = {"metadata": frame.metadata, "video_s": frame.seconds}
                    yield Item(replace(end, frame=frame.number, **facts), frame.jpeg)  # type: ignore[arg-type]
            except PhotoError as error:
                end = _failed(end, error)
            yield Item(end)

    def _complete(self, items: Sequence[Item]) -> list[Result]:
        results, uploads = [item.result for item in items], {}
        for index, (result, photo) in enumerate(items):
            if photo is not None:
                upload = PhotoError.caught(load, photo)
                if isinstance(upload, PhotoError):
                    results[index] = _failed(result, upload)
                else:
                    uploads[index] = Upload(printable(result.job.name), upload.data)
        outcomes = self.engine.chain.run([self._request(u) for u in uploads.values()])
        for (index, upload), outcome in zip(uploads.items(), outcomes, strict=True):
            result = _with_outcome(results[index], outcome)
            if result.video_s is None:
                metadata = read_metadata(upload.data)
                result = replace(result, checksum=zlib.crc32(upload.data), metadata=metadata)
            elif result.found:
                result.pictures["frame"] = upload.data
            results[index] = result
        return results

    def _request(self, photo: Upload) -> Any:
        if self.engine.chain.bundle.manifest.chain == "identify":
            return Request(photo, keep_pictures=True)
        limits = self.method.threshold, self.method.min_area, self.method.all_regions
        return SegmentRequest(photo, *limits, keep_pictures=True)


def _failed(result: Result, error: PhotoError) -> Result:
    """The message calls the file by its name in the survey, wherever its folder is mounted."""
    message = printable(result.job.name) + error.message.removeprefix(error.photo)
    return replace(result, status=error.code.value, message=message)


def _with_outcome(result: Result, outcome: EmbeddedPhoto | Segmented | PhotoError) -> Result:
    if isinstance(outcome, PhotoError):
        return _failed(result, outcome)
    found: list[dict[str, Any]]
    if isinstance(outcome, Segmented):
        answer = outcome.answer
        pictures = {"scene": answer.overlay} if answer.overlay else {}
        found = [vars(region) for region in answer.regions]
        return replace(result, size=(answer.width, answer.height), found=found, pictures=pictures)
    found = [
        {
            "from_head": s.from_head.tolist(),
            "score": s.score,
            "clarity": s.clarity,
            "quality": s.quality,
        }
        for s in outcome.heads
    ]
    vectors = np.array([sighting.embedding for sighting in outcome.heads], "<f4").tobytes()
    names = ["scene", *map(str, range(len(found)))]
    pictures = dict(zip(names, outcome.pictures, strict=False))
    return replace(result, size=outcome.size, found=found, vectors=vectors, pictures=pictures)
