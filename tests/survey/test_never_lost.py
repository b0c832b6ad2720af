"""Whatever happens to cards, files, catalogs and processes, a decision stays with its animal."""

import random
import shutil
from contextlib import closing, suppress
from itertools import count, islice

import pytest

from callosity.benchmarks.drawing import Whale, draw_photo
from callosity.engine import Upload
from callosity.engine.bundles.bundle import sha256
from callosity.engine.geometry import Size
from callosity.survey.decisions import reviewer
from callosity.survey.survey import Survey
from support import rows
from support.surveys import decide, logbook, shot, survey, variant, write_rows

NAMES = ["IMG_1.jpg", "IMG_2.jpg", "day/IMG_1.jpg", "day/IMG_3.jpg"]


@pytest.fixture(scope="module")
def drawings():
    """Three whales at one place in the frame, so that only the content tells their photos apart."""
    whales = [Whale(identity, 400, 200, 130, 0.2) for identity in range(3)]
    return [Upload("", draw_photo([each], 0, Size(640, 432))) for each in whales]


class Season:
    """Does things at random, and knows what the outputs must say afterwards."""

    def __init__(self, seed, drawings, keeper, card, out):
        self.random, self.drawings, self.serial = random.Random(seed), drawings, count(1)
        self.keeper, self.card, self.out = keeper, card, out
        self.decided = {}
        """By a photo's checksum: the individual's name, or "" if it is unusable."""
        self.numbers, self.copies = {}, []

    def swap_cards(self):
        shutil.rmtree(self.card, ignore_errors=True)
        for name in self.random.sample(NAMES, 2):
            number = next(self.serial)
            upload = variant(self.random.choice(self.drawings), number)
            shot(self.card, name, upload, f"{number // 6:02}:{number % 6}0:00")

    def move_a_file(self):
        source = self.random.choice(sorted(self.card.rglob("*.jpg")))
        (target := self.card / self.random.choice(NAMES)).parent.mkdir(exist_ok=True)
        with suppress(shutil.SameFileError):
            self.random.choice([shutil.move, shutil.copy])(source, target)

    def kill_a_survey(self):
        self.swap_cards()
        with closing(Survey(self.keeper, self.card, self.out)) as job:
            list(islice(job.run(job.plan()[1]), 1))

    def review(self):
        with logbook(self.keeper, self.out) as book, pytest.MonkeyPatch.context() as patch:
            row = self.random.choice(book.encounters())
            known = self.random.choice(self.keeper.gallery().names)
            new = f"calf {next(self.serial)}"
            verdict, name = self.random.choice(
                [("match", known), ("new", new), ("unusable", ""), (None, "")]
            )
            if self.random.random() < 0.3:  # killed before it reaches the catalog
                patch.setattr(reviewer, "update_catalog", killed)
            with suppress(KeyboardInterrupt):
                decide(book, row.number, verdict, name)
        self.decided[row.photo.checksum] = name if verdict else None

    def edit_the_sheet(self):
        self.check()
        if table := rows(self.sheet) if self.sheet.exists() else None:
            row = self.random.choice(table)
            self.decided[row["sha256"]] = name = f"calf {next(self.serial)}"
            row.update(decision="new", individual=name)
            write_rows(self.sheet, table)
            self.check()

    def bring_back_an_old_sheet(self):
        if self.copies:
            self.sheet.write_bytes(self.random.choice(self.copies))

    def rename_a_whale(self):
        self.check()
        old, new = self.random.choice(self.keeper.gallery().names), f"whale {next(self.serial)}"
        self.keeper.catalog.rename(old, new)
        self.decided = {key: new if name == old else name for key, name in self.decided.items()}

    @property
    def sheet(self):
        return self.out / "decisions.csv"

    def check(self):
        assert survey(self.keeper, self.card, self.out).problems == []
        table = {row["sha256"]: row for row in rows(self.out / "sightings.csv")}
        decided = {key: name for key, name in self.decided.items() if name is not None}
        assert {
            k: row["confirmed_individual"] for k, row in table.items() if row["decision"]
        } == decided
        held = [
            (entry.sha256, entry.individual) for entry in self.keeper.catalog.decided().values()
        ]
        assert sorted(held) == sorted((key, name) for key, name in decided.items() if name)
        numbers = {key: row["encounter"] for key, row in table.items()}
        assert self.numbers.items() <= numbers.items()
        assert {sha256(path.read_bytes()) for path in self.card.rglob("*.jpg")} <= numbers.keys()
        self.numbers = numbers
        if self.sheet.exists():
            self.copies.append(self.sheet.read_bytes())


def killed(*_, **__):
    raise KeyboardInterrupt


@pytest.mark.parametrize("seed", range(3))
def test_no_decision_is_lost_or_changes_animal(seed, drawings, keeper, card, out):
    season = Season(seed, drawings, keeper, card, out)
    season.swap_cards(), season.check()
    steps = [
        *(season.swap_cards, season.move_a_file, season.kill_a_survey, season.check),
        *(season.edit_the_sheet, season.bring_back_an_old_sheet, season.rename_a_whale),
        *[season.review] * 3,
    ]
    for step in season.random.sample(steps * 3, 3 * len(steps)):
        step()
    season.check()
    assert any(season.decided.values())
