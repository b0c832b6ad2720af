"""Follows a folder while a camera writes to it."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from callosity.engine.errors import CallosityError, Cause
from callosity.survey.results import OK, WHOLE, Job, Result, Stamp
from callosity.survey.survey import Survey

POLL_S = 0.5
PATIENCE_S = 30  # a file that looks broken may be one that the camera has paused in
LOW_BYTES = 200_000_000


class Watcher:
    """It polls, since cards and network drives send no events. Trouble is said once, to `say`."""

    def __init__(self, survey: Survey, say: Callable[[str], None]) -> None:
        self.survey, self._say = survey, say
        self.names: set[str] = set()
        """The files of this run, those on a card that has been pulled out included."""
        self._previous: dict[str, Stamp] = {}
        self._settled: dict[str, Stamp] = {}
        self._doubted: dict[str, tuple[Stamp, float]] = {}
        self._unsaved: dict[str, Stamp] = {}
        self._troubles: set[str] = set()

    def poll(self) -> Iterator[Result]:
        """Results for the files that have stopped changing since the poll before."""
        files = dict(self.survey.inventory().files)
        self._check_disks(is_empty=not files)
        folder, now = self.survey.folder, time.monotonic()
        twins = {name for name in self._previous.keys() - files.keys() if (folder / name).exists()}
        self.names = (self.names | files.keys()) - twins
        due = {
            name: stamp
            for name, stamp in files.items()
            if self._settled.get(name) != stamp
            and self._previous.get(name) == stamp
            and not self._waits(name, stamp, now)
        }
        self._previous = files
        jobs = self.survey.pending(due)
        self._settled |= due
        for result in self.survey.worker.in_lanes(jobs):
            job = result.job
            if result.status != OK and result.frame == WHOLE and self._doubts(job, now):
                del self._settled[job.name]
                continue
            is_new = self._unsaved.get(job.name) != job.stamp
            if not self.attempt("journal", lambda: self.survey.record(result)):  # noqa: B023
                self._unsaved[job.name], self._doubted[job.name] = job.stamp, (job.stamp, now)
                self._settled.pop(job.name, None)
            if is_new and (result.status != Cause.UNREADABLE or folder.is_dir()):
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
        is_gone = is_empty and (bool(self.names) or not folder.is_dir())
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
