"""A survey: which files still need work, and their results on the way into the journal."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from callosity.engine import Engine
from callosity.engine.errors import UsageError
from callosity.engine.images.folders import PHOTO_SUFFIXES, Listing, list_photos
from callosity.survey import journal, video
from callosity.survey.journal import Journal, Known
from callosity.survey.results import PASSING, Job, Result, Stamp, checksum
from callosity.survey.work import Method, Worker

Work = Callable[[Iterable[Job]], Iterator[Result]]


@dataclass(frozen=True)
class Inventory:
    files: Mapping[str, Stamp]
    skipped: int = 0


class Survey:
    def __init__(self, engine: Engine, folder: Path, out: Path, method: Method) -> None:
        is_new = out.is_dir() and not (out / journal.FILE).exists()
        is_inside = out.resolve().is_relative_to(folder.resolve())
        if folder.resolve() == out.resolve() or (is_new and is_inside and _listing(out).photos):
            raise UsageError(f"{out} holds photos: give the results a folder of their own")
        self.engine, self.folder, self.out = engine, folder.absolute(), out.absolute()
        self.worker = Worker(engine, self.folder, method)
        self._keys = {
            kind: method.key(engine.chain.bundle, for_video=kind) for kind in (False, True)
        }
        self.journal = Journal(out)

    def close(self) -> None:
        self.journal.close()

    def inventory(self) -> Inventory:
        """The photos and videos that are in the folder now, outside any survey's results."""
        if not self.folder.is_dir():
            return Inventory({})
        listing = _listing(self.folder)
        start = len(self.folder.as_posix().rstrip("/")) + 1
        files = {path.as_posix()[start:]: Stamp.of(path) for path in listing.photos}
        return Inventory({name: stamp for name, stamp in files.items() if name}, listing.skipped)

    def pending(self, files: Mapping[str, Stamp]) -> list[Job]:
        jobs = []
        for name, stamp in files.items():
            known = self.journal.known(name)
            if known is None or not self._stands(name, stamp, known):
                jobs.append(Job(name, stamp))
            elif known.status is None or known.status in PASSING:
                jobs.append(Job(name, stamp, self.journal.done_frames(name)))
        return jobs

    def run(self, jobs: Iterable[Job], work: Work | None = None) -> Iterator[Result]:
        """Each result, once it is in the journal. `work` does the jobs somewhere else."""
        for result in (work or self.worker.in_lanes)(jobs):
            self.record(result)
            yield result

    def record(self, result: Result) -> None:
        self.journal.record(result, self._keys[video.is_video(result.job.name)])

    def _stands(self, name: str, stamp: Stamp, known: Known) -> bool:
        if known.method != self._keys[video.is_video(name)] or known.stamp.size != stamp.size:
            return False
        if known.stamp != stamp:
            if known.checksum is None or known.checksum != checksum(self.folder / name):
                return False
            self.journal.restamp(name, stamp)
        return True


def _listing(folder: Path) -> Listing:
    return list_photos(
        [folder],
        lambda inner: os.path.exists(inner / journal.FILE),
        PHOTO_SUFFIXES | video.SUFFIXES,
    )
