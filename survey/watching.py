"""Follows a folder while a camera writes to it."""

import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from callosity.engine.errors import CallosityError, Cause
from callosity.survey.journal.opening import DECISIONS_FILE
from callosity.survey.journal.store import JournalError
from callosity.survey.results import OK, WHOLE, Job, Result, Stamp
from callosity.survey.survey import Survey

POLL_S = 0.5  # a camera takes less to write the next part of a file
PATIENCE_S = 30  # a file that looks broken may be one that the camera has paused in
LOW_BYTES = 200_000_000  # a few more photos from a large camera
REPORT_SHARE = 1 / 20  # of the time, so that the outputs never hold back the sightings
_LOCK_WAIT_S = 2  # a review's changes take less, and the crew must not wait for a stuck one


class Watcher:
    """It polls, since cards and network drives send no events. Trouble is said once, to `say`."""

    def __init__(self, survey: Survey, say: Callable[[str], None]) -> None:
        self.survey, self._say = survey, say
        self._has_seen_files = False
        self._previous: dict[str, Stamp] = {}
        self._listed: set[str] | None = None
        self._settled: dict[str, Stamp] = {}
        self._doubted: dict[str, tuple[Stamp, float]] = {}
        self._unsaved: dict[tuple[str, Stamp], set[int]] = {}
        """For a file that the journal lacks part of: the frames that have been given already."""
        self._troubles: set[str] = set()

    def follow(self, stop: threading.Event) -> Iterator[Result]:
        """Each result until `stop` is set. The outputs are kept current meanwhile."""
        written, due, said = None, 0.0, set[str]()

        def write() -> None:
            nonlocal written
            for problem in self.survey.finish().problems:
                if problem not in said:
                    said.add(problem)
                    self._say(problem)
            written = self._state()

        with self.survey.book.journal.waiting(_LOCK_WAIT_S):
            while not stop.is_set():
                for result in self.poll():
                    yield result
                    if stop.is_set():
                        return
                start = time.monotonic()
                if self._settled and start > due and self._state() != written:
                    self.attempt("report", write)
                    due = start + (time.monotonic() - start) / REPORT_SHARE
                time.sleep(POLL_S)

    def poll(self) -> Iterator[Result]:
        """Results for the files that have stopped changing since the poll before."""
        files, now = dict(self.survey.inventory().files), time.monotonic()
        self._check_disks(is_empty=not files)
        self._has_seen_files |= bool(files)
        self._settled = {name: stamp for name, stamp in self._settled.items() if name in files}
        due = {
            name: stamp
            for name, stamp in files.items()
            if self._settled.get(name) != stamp
            and self._previous.get(name) == stamp
            and not self._waits(name, stamp, now)
        }
        self._previous = files
        jobs = self._jobs(files, due)
        self._settled |= due
        broken: set[str] = set()  # a video with a frame missing must not be recorded as done
        for result in self.survey.worker.in_lanes(jobs):
            job, file = result.job, (result.job.name, result.job.stamp)
            if result.status != OK and result.frame == WHOLE and self._doubts(job, now):
                self._settled.pop(job.name, None)
                continue
            is_new = result.frame not in self._unsaved.get(file, ())
            record = partial(self.survey.record, result)
            if job.name in broken or not self.attempt("journal", record):
                broken.add(job.name)
                self._unsaved.setdefault(file, set()).add(result.frame)
                self._doubted[job.name] = job.stamp, now
                self._settled.pop(job.name, None)
            elif result.frame == WHOLE:
                self._unsaved.pop(file, None)
            if is_new and (result.status != Cause.UNREADABLE or self.survey.folder.is_dir()):
                yield result

    def attempt(self, kind: str, write: Callable[[], object]) -> bool:
        """A full disk must not end the watch: the crew still needs to hear of whales."""
        try:
            write()
        except (CallosityError, OSError) as error:
            self._report(kind, f"{error}. Still watching, and trying again.", "")
            return False
        self._report(kind, None, f"the {kind} can be written again")
        return True

    def _jobs(self, files: Mapping[str, Stamp], due: Mapping[str, Stamp]) -> list[Job]:
        """If the journal cannot even note where a file lies, the file is simply worked through."""
        jobs = []
        with suppress(JournalError):
            if self._listed != set(files):
                self.survey.note_absences(files)
                self._listed = set(files)
        for name, stamp in due.items():
            try:
                jobs += self.survey.pending({name: stamp})
            except JournalError:
                jobs.append(Job(name, stamp))
        return jobs

    def _state(self) -> object:
        """Changes when the outputs are out of date."""
        return self.survey.book.journal.revision(), Stamp.of(self.survey.out / DECISIONS_FILE)

    def _waits(self, name: str, stamp: Stamp, now: float) -> bool:
        doubted, since = self._doubted.get(name, (None, 0.0))
        return doubted == stamp and now < since + PATIENCE_S

    def _doubts(self, job: Job, now: float) -> bool:
        """Whether this is the first time that this version of the file has failed."""
        if self._doubted.get(job.name, (None,))[0] == job.stamp:
            return False
        self._doubted[job.name] = job.stamp, now
        return True

    def _check_disks(self, *, is_empty: bool) -> None:
        folder = self.survey.folder
        is_gone = is_empty and (self._has_seen_files or not folder.is_dir())
        problem = f"{folder} is gone or empty: was the card pulled out? Waiting for it."
        self._report("card", problem if is_gone else None, f"{folder} is back")
        for place in (folder, self.survey.out):
            with suppress(OSError):
                self._check_space(place)

    def _check_space(self, place: Path) -> None:
        free = shutil.disk_usage(place).free
        problem = f"the disk of {place} is nearly full: {free // 10**6} MB left"
        self._report(str(place), problem if free < LOW_BYTES else None, f"{place} has room again")

    def _report(self, kind: str, problem: str | None, relief: str) -> None:
        if (problem is not None) != (kind in self._troubles):
            self._troubles ^= {kind}
            self._say(problem or relief)
