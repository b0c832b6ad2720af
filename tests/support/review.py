"""A small surveyed flight of drawn whales, and a review of it served from this process."""

import asyncio
import json
import queue
import shutil
import threading
import urllib.error
import urllib.parse
import urllib.request
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from callosity.engine import Catalog, Engine
from callosity.engine.answers import Quality
from callosity.engine.arrays import unit
from callosity.survey.logbook import Logbook
from callosity.survey.review.server import serving
from callosity.survey.survey import Survey
from support import cut_short, pair, photo, saved, sea, stamped

KNOWN = ("whale_08017", "Bramble", "<u>Comet")
STRANGER = 7
MISSED = 2, 4
"""The whale and the take of missed.jpg, in which the survey is made to find nothing."""


@dataclass(frozen=True)
class Flight:
    """Encounter 1 is whale_08017 in two frames, 2 and 3 are one stranger, 4 and 5 share a photo."""

    card: Path
    out: Path
    catalog: Path

    @classmethod
    def flown(cls, folder, chain):
        flight = cls(folder / "card", folder / "out", folder / "whales.sqlite")
        shots = {
            "a1.jpg": (photo(0, 3), "10:00:00"),
            "a2.jpg": (photo(0, 4), "10:00:05"),
            "<b>.jpg": (photo(STRANGER, 0), "11:00:00"),
            "again.jpg": (photo(STRANGER, 1), "12:00:00"),
            "pair.jpg": (pair(), "13:00:00"),
            "comet.jpg": (photo(2, 3), "14:00:00"),
            "missed.jpg": (photo(*MISSED), "15:00:00"),
            "sea.jpg": (sea(), "16:00:00"),
        }
        for index, (name, (upload, time)) in enumerate(shots.items()):
            place = 42 + index % 3 / 20, index / 20 - 70
            saved(flight.card, stamped(upload, f"2026:07:04 {time}", place), name)
        saved(flight.card, cut_short())
        engine = Engine.sharing(chain, Catalog.create(flight.catalog))
        engine.enrol(
            (name, stamped(photo(identity, take), f"202{take}:05:01 09:00:00", (42, -70)))
            for identity, name in enumerate(KNOWN)
            for take in (1, 2)
        )
        surveyed(engine, flight.card, flight.out)
        return flight

    def copied(self, folder):
        """The results and the catalog. The card is shared."""
        shutil.copytree(self.out, folder / "out")
        catalog = Path(shutil.copy(self.catalog, folder))
        return replace(self, out=folder / "out", catalog=catalog)

    def held(self):
        return {each.name: each.photos for each in Catalog(self.catalog).individuals()}


@cache
def flown(chain, temporary):
    """One for all the tests of a session, which work on copies."""
    return Flight.flown(temporary / "flight", chain)


def surveyed(engine, card, out, settings=None):
    with closing(Survey(engine, card, out, settings)) as survey:
        for result in survey.worker.in_lanes(survey.pending(survey.inventory().files)):
            survey.record(_staged(result, engine))
        survey.finish()


def _staged(result, engine):
    """Whatever the networks make of drawings, a head is missed and the stranger is like nobody."""
    if result.job.name == "missed.jpg":
        return replace(result, findings=(), scene=None)
    if result.job.name not in {"<b>.jpg", "again.jpg"}:
        return result
    (finding,) = result.findings
    known = np.array([own.direction for own in engine.gallery().individuals.values()])[:3]
    embedding = unit(finding.embedding - np.linalg.pinv(known) @ known @ finding.embedding)
    return replace(result, findings=[replace(finding, embedding=embedding, quality=Quality.GOOD)])


class Served:
    """A running review, as its page calls it."""

    def __init__(self, address):
        self.address = address

    def call(self, path, body=None, headers=()):
        """(status, content). `path` may be a whole address."""
        request = urllib.request.Request(
            urllib.parse.urljoin(self.address, path),
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json", **dict(headers)},
        )
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.load(response) if is_json else response.read()

    def get(self, path):
        status, content = self.call(path)
        assert status == 200, content
        return content

    def decision(self, number, kind, name="", author="Ana", **more):
        """The body that decides an encounter as it is now."""
        seen = self.get(f"encounters/{number}")
        fields = {"encounter": number, "version": seen["version"], "sighting": seen["shown"]}
        return {**fields, "kind": kind, "name": name, "author": author, **more}

    def decide(self, *arguments, **options):
        status, done = self.call("decide", self.decision(*arguments, **options))
        assert status == 200, done
        return done

    def verdicts(self):
        """The name, or else the kind, of each decided encounter."""
        rows = self.get("encounters")["encounters"]
        return {row["number"]: row["individual"] or row["kind"] for row in rows if row["kind"]}


@contextmanager
def reviewing(out, catalog=None, port=0):
    started, stop = queue.Queue(), threading.Event()

    async def serve():
        try:
            with closing(Logbook.open(out, catalog, device="cpu")) as book:
                async with serving(book, "Ben", port) as address:
                    started.put(address)
                    await asyncio.to_thread(stop.wait)
        except Exception as error:
            started.put(error)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        if isinstance(address := started.get(), Exception):
            raise address
        yield Served(address)
    finally:
        stop.set()
        thread.join()
    if not started.empty():
        raise started.get()
