"""A survey: which files still need work, and their results on the way into the journal."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from callosity.engine import Engine
from callosity.engine.errors import UsageError
from callosity.engine.files import printable
from callosity.engine.images.folders import PHOTO_SUFFIXES, Listing, list_photos
from callosity.survey import video
from callosity.survey.boxes import Boxes, boxes_key
from callosity.survey.clocks import Corrections
from callosity.survey.decisions.enrolling import place_of
from callosity.survey.finders import Finder
from callosity.survey.journal import places, recording, schema
from callosity.survey.journal.opening import open_journal
from callosity.survey.journal.store import locked
from callosity.survey.logbook import Logbook
from callosity.survey.report.writing import Summary, write_report
from callosity.survey.results import Job, Result, Stamp, checksums
from callosity.survey.settings import Settings
from callosity.survey.settling import settle
from callosity.survey.work import Worker

Work = Callable[[Iterable[Job]], Iterator[Result]]
_LOCK = "survey.lock"


@dataclass(frozen=True)
class Inventory:
    files: Mapping[str, Stamp]
    skipped: int = 0


class Survey:
    """One at a time in a results folder, beside any number of reviews."""

    def __init__(
        self,
        engine: Engine,
        folder: Path,
        out: Path,
        settings: Settings | None = None,
        corrections: Corrections | None = None,
        boxes: Boxes | None = None,
    ) -> None:
        is_new = out.is_dir() and not (out / schema.FILE).exists()
        is_inside = out.resolve().is_relative_to(folder.resolve())
        if folder.resolve() == out.resolve() or (is_new and is_inside and _listing(out).photos):
            raise UsageError(f"{out} holds photos: give the results a folder of their own")
        self.folder, self.out = Path(os.path.abspath(folder)), Path(os.path.abspath(out))
        self.corrections, self.boxes = corrections or Corrections(), boxes
        settings = settings or Settings()
        self.finder = finder = Finder.of(engine, settings.method)
        finder.ranker(settings.where)  # a faulty condition is named now, not after the work
        self.settings = replace(
            settings,
            method=finder.method,
            folder=str(self.folder),
            out=str(self.out),
            models=finder.models,
            catalog=place_of(finder.catalog),
        )
        self.worker = Worker(finder, self.folder)
        self._photo_key = finder.method.key(engine.chain.bundle, for_video=False)
        self._video_key = finder.method.key(engine.chain.bundle, for_video=True)
        self._sidecar_keys: dict[str, str] = {}
        out.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.enter_context(locked(self.out / _LOCK, wait_s=1))
            self.book = Logbook(open_journal(self.out, finder, self.settings), finder)
            stack.callback(self.book.close)
            self.book.journal.save(self.settings)
            self.book.exchange_decisions()  # while its rows' paths still mean what they meant
            self.close = stack.pop_all().close

    def inventory(self) -> Inventory:
        """The photos and videos that are in the folder now, outside any survey's results."""
        if not self.folder.is_dir():
            return Inventory({})
        listing = _listing(self.folder)
        start = len(self.folder.as_posix().rstrip("/")) + 1
        files = {path.as_posix()[start:]: _stamp(path) for path in listing.photos}
        return Inventory({name: stamp for name, stamp in files.items() if name}, listing.skipped)

    def plan(self) -> tuple[Inventory, list[Job]]:
        """What is in the folder, and the work that it needs."""
        inventory = self.inventory()
        if not (inventory.files or self.book.journal.row("SELECT 1 FROM files")):
            raise UsageError(f"there are no photos or videos in {self.folder}")
        if self.boxes and (videos := list(filter(video.is_video, inventory.files))):
            raise UsageError(f"boxes can mark only photos, and {printable(videos[0])} is a video")
        self.corrections.check(inventory.files)
        self.note_absences(inventory.files)
        return inventory, self.pending(inventory.files)

    def note_absences(self, names: Iterable[str]) -> None:
        """All but these files are out of sight. They stay in the tables."""
        places.unlist_others(self.book.journal, self.folder, set(names))

    def forget_absent(self) -> None:
        if not self.book.journal.row("SELECT 1 FROM places WHERE listed"):
            raise UsageError(f"{self.folder} is empty, so all would be forgotten: is it mounted?")
        places.forget_unlisted(self.book.journal)

    def pending(self, files: Mapping[str, Stamp]) -> list[Job]:
        """The work that these need. Content that the journal has, under any name, needs none."""
        jobs = (self._remaining(Job(name, stamp)) for name, stamp in files.items())
        return [job for job in jobs if job]

    def run(self, jobs: Iterable[Job], work: Work | None = None) -> Iterator[Result]:
        """Each result, once it is in the journal. `work` does the jobs somewhere else."""
        for result in (work or self.worker.in_lanes)(jobs):
            self.record(result)
            yield result

    def record(self, result: Result) -> None:
        key = self._key(result.job)
        recording.record(self.book.journal, result, self.folder, key, self.finder.model)

    def finish(self) -> Summary:
        """Groups the new sightings, and writes the outputs."""
        counts = settle(self.book.journal, self.finder, self.corrections)
        summary = write_report(self.book)
        summary.counts.update(counts)
        return summary

    def _remaining(self, job: Job) -> Job | None:
        journal, path = self.book.journal, self.folder / job.name
        if video.is_video(job.name):
            sums = filter(None, map(checksums, video.sidecars(path)))
            self._sidecar_keys[job.name] = "".join(f"+{each.crc32:08x}" for each in sums)
        elif self.boxes:
            job = replace(job, boxes=self.boxes.of(path))
        file, is_listed = places.at(journal, path, job) or (None, False)
        file = file or places.by_content(journal, path, job.stamp.size)
        if file is None:
            return job
        if not is_listed:
            with journal.writing() as db:
                places.add(db, file, path, job)
        done = places.done_frames(journal, file, self._key(job))
        return None if done is None else replace(job, done_frames=done)

    def _key(self, job: Job) -> str:
        if video.is_video(job.name):
            return self._video_key + self._sidecar_keys.get(job.name, "")
        return self._photo_key + ("" if job.boxes is None else boxes_key(job.boxes))


def _stamp(path: Path) -> Stamp:
    """A video's changes with its sidecar too."""
    stamp = Stamp.of(path)
    for sidecar in video.sidecars(path) if video.is_video(path.name) else ():
        stamp = stamp._replace(changed_ns=max(stamp.changed_ns, Stamp.of(sidecar).changed_ns))
    return stamp


def _listing(folder: Path) -> Listing:
    return list_photos(
        [folder],
        lambda inner: os.path.exists(inner / schema.FILE),
        PHOTO_SUFFIXES | video.SUFFIXES,
    )
