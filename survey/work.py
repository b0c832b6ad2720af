"""Turns jobs into results with an engine: the same here and on a cluster's workers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from callosity.engine.bundles.bundle import sha256
from callosity.engine.errors import Cause, PhotoError
from callosity.engine.files import printable
from callosity.engine.images.metadata import read_metadata
from callosity.engine.images.reading import PhotoFile, Upload, load
from callosity.survey import video
from callosity.survey.finders import Finder
from callosity.survey.results import Job, Result, checksums, failed, tail_of


class Item(NamedTuple):
    """A result to be completed from a photo. With no photo, it is complete already."""

    result: Result
    photo: Path | bytes | None = None


@dataclass(frozen=True)
class Worker:
    finder: Finder
    folder: Path

    def in_lanes(self, jobs: Iterable[Job]) -> Iterator[Result]:
        return self.finder.engine.chain.in_lanes(self._complete, self._items(jobs))

    def on_this_thread(self, jobs: Iterable[Job]) -> Iterator[list[Result]]:
        items = self._items(jobs)
        while batch := list(islice(items, self.finder.engine.chain.backend.limits.photos)):
            yield self._complete(batch)

    def _items(self, jobs: Iterable[Job]) -> Iterator[Item]:
        for job in jobs:
            if video.is_video(job.name):
                yield from self._frames(job)
            else:
                yield Item(Result(job), self.folder / job.name)

    def _frames(self, job: Job) -> Iterator[Item]:
        """A video's frames, and then the result that closes it."""
        path, name = self.folder / job.name, printable(job.name)
        sums = checksums(path)
        checksum, tail = sums.sha256 if sums else None, tail_of(path, job.stamp.size)
        end = Result(replace(job, done_frames=()), checksum=checksum, tail=tail)
        try:
            for frame in video.sample(path, name, self.finder.method.frames_per_s, job.done_frames):
                if sums is None:
                    raise PhotoError.of(name, Cause.UNREADABLE, "cannot be read to its end")
                result = replace(
                    end, frame=frame.number, metadata=frame.metadata, video_s=frame.seconds
                )
                yield Item(result, frame.jpeg)
        except PhotoError as error:
            end = failed(end, error)
        yield Item(end)

    def _complete(self, items: Sequence[Item]) -> list[Result]:
        opened = [_opened(item) for item in items]
        ready = [(result, file) for result, file in opened if file]
        done = iter(self.finder.complete([r for r, _ in ready], [file for _, file in ready]))
        results = [next(done) if file else result for result, file in opened]
        return [r if r.findings else replace(r, frame_jpeg=None) for r in results]


def _opened(item: Item) -> tuple[Result, PhotoFile | None]:
    """The result with what the file's bytes and header tell, and the file if it can be decoded."""
    result, photo = item
    if photo is None:
        return result, None
    upload = PhotoError.caught(load, photo)
    if isinstance(upload, PhotoError):
        return failed(result, upload), None
    file = PhotoError.caught(PhotoFile.open, Upload(printable(result.job.name), upload.data))
    checksum = sha256(upload.data) if isinstance(file, PhotoError) else file.sha256
    if result.video_s is None:
        result = replace(result, checksum=checksum)
    else:
        result = replace(result, frame_checksum=checksum, frame_jpeg=upload.data)
    if isinstance(file, PhotoError):
        return failed(result, file), None
    if result.video_s is None:
        result = replace(result, metadata=read_metadata(file), orientation=file.orientation)
    return result, file
