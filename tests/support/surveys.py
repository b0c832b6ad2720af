"""Surveys and reviews, in process."""

import csv
import subprocess
import sys
from contextlib import closing, contextmanager
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from callosity.engine import Upload
from callosity.survey.boxes import Boxes
from callosity.survey.decisions.reviewer import Reviewer
from callosity.survey.finders import Finder
from callosity.survey.journal.records import Verdict
from callosity.survey.journal.store import Journal
from callosity.survey.logbook import Logbook
from callosity.survey.settings import Method, Settings
from callosity.survey.survey import Survey
from support import rows, saved, stamped


class Surveyed(NamedTuple):
    done: list
    """The (name, frame) of each result that had to be made."""
    counts: dict
    problems: list

    @property
    def names(self):
        return [name for name, _ in self.done]


def survey(engine, folder, out, corrections=None, *, forget=False, boxes=None, **settings):
    given = boxes and Boxes(boxes, folder)
    with closing(Survey(engine, folder, out, Settings(**settings), corrections, given)) as job:
        done = [(result.job.name, result.frame) for result in job.run(job.plan()[1])]
        if forget:
            job.forget_absent()
        return Surveyed(done, *job.finish())


def started(*arguments):
    command = [sys.executable, "-m", "callosity.cli", "survey", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def shot(folder, name, upload, time="10:00:00"):
    return saved(folder, stamped(upload, f"2026:07:04 {time}", (42, -70)), name)


def variant(upload, number):
    """Another file, with the same pixels."""
    return Upload(upload.name, upload.data + bytes(number))


@contextmanager
def logbook(engine, out):
    """On an engine that is loaded already."""
    with closing(Logbook(Journal(out / "journal.sqlite"), Finder.of(engine, Method()))) as book:
        yield book


def decide(book, number, verdict, name="", **options):
    encounter = book.encounter(number)
    verdict = verdict and Verdict(verdict)
    reviewer = Reviewer(book, "ann")
    return reviewer.decide(number, encounter.version, encounter.shown.id, verdict, name, **options)


def cells(path, *columns):
    return [tuple(row[column] for column in columns) for row in rows(path)]


def confirmed(out):
    """Each encounter's name, by its number."""
    pairs = cells(out / "encounters.csv", "encounter", "confirmed_individual")
    return {int(number): name for number, name in pairs}


def enrolled(catalog):
    """The individual of each entry that a decision made."""
    return sorted(photo.individual for photo in catalog.decided().values())


def write_rows(path, table, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        sheet = csv.DictWriter(
            file, list(dict.fromkeys(c for row in table for c in row)), **options
        )
        sheet.writeheader()
        sheet.writerows(table)


def typed_row(sighting, decision, individual=""):
    """A decision as the first release saved it: with a path and a place, and no checksum."""
    place = {
        column: sighting[column] for column in ("photo", "video_s", "x", "y", "width", "height")
    }
    return {"image": "", "individual": individual, "decision": decision, **place}


def write_video(path, scenes, rotation=0, **tags):
    """Each scene for one second, at four frames a second."""
    flags = {"movflags": "faststart"} if path.suffix.lower() in {".mov", ".mp4"} else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=flags) as video:
        video.metadata.update(tags)
        stream = video.add_stream("mpeg4", 4, bit_rate=20_000_000, time_base=Fraction(1, 4))
        stream.cctx.height, stream.cctx.width = scenes[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for scene in np.repeat(scenes, 4, axis=0):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(scene, "rgb24")))
        video.mux(stream.encode())
    return path
