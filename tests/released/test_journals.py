"""Files as released versions wrote them, from drawn whales. They must open for ever."""

import shutil
from contextlib import closing

import pytest

from callosity.engine import Catalog, Engine, Request
from callosity.engine.bundles.bundle import sha256
from callosity.survey.decisions.adding import enrol_decisions, is_decisions
from callosity.survey.journal import migration
from callosity.survey.logbook import Logbook
from support import RELEASED, photo, rows, saved
from support.surveys import cells, confirmed, decide, enrolled, logbook, survey, write_rows

REVIEWED = RELEASED / "journal-1-reviewed"
"""A card, and its results: Ada in two photos, an unusable one, and w1 in a video."""
NAMES = {1: "Ada", 2: "", 3: "w1"}


@pytest.fixture
def card(tmp_path):
    return shutil.copytree(REVIEWED / "card", tmp_path / "card")


@pytest.fixture
def out(tmp_path):
    results = shutil.copytree(REVIEWED / "results", tmp_path / "results")
    sheet = results / "decisions.csv"
    sheet.write_bytes(sheet.read_bytes().replace(b"/media", bytes(tmp_path)))
    return results


@pytest.fixture
def keeper(engine, tmp_path):
    return Engine.sharing(engine.chain, Catalog.create(tmp_path / "whales.sqlite"))


def test_a_journal_of_format_1_opens_whole_and_is_kept(tmp_path):
    shutil.copy(RELEASED / "journal-1.sqlite", tmp_path / "journal.sqlite")
    with closing(Logbook.open(tmp_path, device="cpu")) as book:
        whale, broken = book.photos()
        (sighting,) = book.encounter(1).sightings
        assert (whale.name, whale.latitude, sighting.finding.quality) == ("a.jpg", 42, "good")
        assert (broken.status, len(book.encounter(1).ranking.matches)) == ("truncated", 5)
        assert book.scene(whale.id)[:2] == book.crop(sighting.id).jpeg[:2] == b"\xff\xd8"
    assert (tmp_path / "journal-1.sqlite").read_bytes() == (
        RELEASED / "journal-1.sqlite"
    ).read_bytes()


def test_its_encounters_keep_their_numbers_and_decisions_when_the_card_is_tidied(keeper, card, out):
    before = sorted(cells(out / "encounters.csv", "encounter", "frames", "time"))
    sheet = (out / "decisions.csv").read_bytes()
    (card / "day").mkdir()
    for path in list(card.glob("*.*")):
        path.rename(card / "day" / path.name.lower())
    assert survey(keeper, card, out).problems == []
    assert (cells(out / "encounters.csv", "encounter", "frames", "time"), confirmed(out)) == (
        before,
        NAMES,
    )
    assert dict(cells(out / "photos.csv", "photo", "sha256"))["day/img_1.jpg"] == sha256(
        (card / "day" / "img_1.jpg").read_bytes()
    )
    assert set(cells(out / "photos.csv", "in_folder")) == {("yes",)}
    assert (enrolled(keeper.catalog), (out / "decisions-1.csv").read_bytes()) == (
        ["Ada", "w1"],
        sheet,
    )


def test_its_decisions_enrol_the_photos_that_were_reviewed_and_not_the_next_cards(
    keeper, card, out
):
    sheet = (out / "decisions.csv").read_bytes()
    for number in (1, 2, 3):
        saved(card, photo(4, number), f"IMG_{number}.jpg")
    assert is_decisions(out / "decisions.csv")
    report = enrol_decisions(out / "decisions.csv", keeper)
    assert (len(report.added), report.refused) == (2, ())
    ada = keeper.identify(photo(7)).animals[0].matches[0]
    assert (ada.individual, ada.probability > 0.5) == ("Ada", True)

    (out / "decisions.csv").write_bytes(sheet)
    assert survey(keeper, card, out).problems == []
    assert {number: name for number, name in confirmed(out).items() if name} == {1: "Ada", 3: "w1"}
    assert enrolled(keeper.catalog) == ["Ada", "w1"]


@pytest.mark.parametrize("card_is_gone", [False, True])
def test_a_decision_that_was_fed_back_can_be_corrected(keeper, card, out, card_is_gone):
    row = rows(out / "decisions.csv")[0]
    points = [[float(row[f"{name}_{axis}"]) for axis in "xy"] for name in ("bonnet", "blowhead")]
    keeper.enrol([("Ada", Request(row["image"], keypoints=points))])
    keeper.catalog.rename("Ada", "Bea")
    if card_is_gone:
        shutil.rmtree(card), card.mkdir()
    survey(keeper, card, out)
    assert (confirmed(out)[1], keeper.catalog.individual("Bea").photos) == ("Bea", 1)
    with logbook(keeper, out) as book:
        assert "Bea" not in [match.individual for match in book.encounter(1).ranking.matches]
        decide(book, 1, "unusable")
    assert [individual.name for individual in keeper.catalog.individuals()] == ["w1"]


def test_a_row_for_a_photo_that_the_journal_never_had_is_reported(keeper, card, out):
    table = rows(out / "decisions.csv")
    write_rows(out / "decisions.csv", [*table, table[0] | {"photo": "x.jpg", "image": "x.jpg"}])
    (refusal,) = enrol_decisions(out / "decisions.csv", keeper).refused
    assert "'Ada' for x.jpg was not taken" in refusal.message
    assert cells(out / "decisions.csv", "photo")[-1] == ("x.jpg",)


def test_a_row_whose_photo_that_release_had_replaced_names_no_other_whale(keeper, card, out):
    ada, *others = rows(out / "decisions.csv")
    turned = {"bonnet_x": 390, "bonnet_y": 270, "blowhead_x": 388, "blowhead_y": 128}
    write_rows(out / "decisions.csv", [ada | turned, *others])
    (problem,) = survey(keeper, card, out).problems
    assert ("no animal was found at that place" in problem, confirmed(out)[1]) == (True, "")


def test_a_review_starts_from_its_decisions_and_finds_its_photos(keeper, card, out):
    with closing(Logbook.open(out, keeper.catalog.path, device="cpu")) as book:
        ada, unusable, dive = book.encounters()
        assert (ada.decision.individual, unusable.decision.verdict) == ("Ada", "unusable")
        assert book.original(ada.photo.id) == (card / ada.photo.name).read_bytes()
        assert sha256(book.original(dive.photo.id)).startswith("7de72df0")
    assert enrolled(keeper.catalog) == ["Ada", "w1"]


def test_a_kill_during_the_migration_leaves_the_old_journal(keeper, card, out, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(migration, "_findings", killed)
        survey(keeper, card, out)
    assert (out / "journal.sqlite").read_bytes() == (
        REVIEWED / "results/journal.sqlite"
    ).read_bytes()
    survey(keeper, card, out)
    assert (confirmed(out), list(out.glob(".*"))) == (NAMES, [])
