"""A person's decision is never lost, never lands on another whale, and reaches the catalog."""

import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from callosity.engine import Catalog, Engine, PhotoError
from callosity.engine.bundles.bundle import sha256
from callosity.engine.catalog.reembedding import reembed
from callosity.engine.errors import CatalogError, UsageError
from callosity.survey.decisions import reviewer as reviewing
from callosity.survey.decisions.acts import ConflictError, StaleError
from callosity.survey.decisions.reviewer import Reviewer
from callosity.survey.journal import recording
from callosity.survey.journal.records import Verdict
from callosity.survey.logbook import Logbook
from callosity.survey.report.writing import write_report
from callosity.survey.results import Job
from callosity.survey.survey import Survey
from support import PAIR, pair, photo, whale
from support.surveys import cells, confirmed, decide, enrolled, logbook, shot, survey


@pytest.fixture
def book(keeper, card, out):
    """Encounter 1 is two frames of w0, 2 a stranger, and 3 and 4 are in one photo."""
    shot(card, "a.jpg", photo(0, 3), "10:00:00"), shot(card, "b.jpg", photo(0, 4), "10:00:05")
    shot(card, "c.jpg", photo(7), "11:00:00"), shot(card, "pair.jpg", pair(), "12:00:00")
    survey(keeper, card, out)
    with logbook(keeper, out) as opened:
        assert [row.frames for row in opened.encounters()] == [2, 1, 1, 1]
        yield opened


def test_confirming_enrols_with_the_card_gone_and_undoing_takes_it_back(book, keeper, card):
    checksum = sha256((card / "c.jpg").read_bytes())
    shutil.rmtree(card)
    first = decide(book, 2, "new", "Ada")
    (entry,) = keeper.catalog.record("Ada")
    taken = entry.circumstances
    assert (entry.sha256, taken.time, taken.latitude) == (checksum, "2026-07-04T11:00:00", 42)
    assert keeper.identify(photo(7, 1)).animals[0].matches[0].individual == "Ada"
    assert "Ada" not in [match.individual for match in book.encounter(2).ranking.matches]

    second = decide(book, 2, "match", "W1")
    assert (enrolled(keeper.catalog), book.encounter(2).decision.individual) == (["w1"], "w1")
    with pytest.raises(StaleError):
        Reviewer(book, "ann").undo(first.id)
    Reviewer(book, "ann").undo(second.id)
    assert (enrolled(keeper.catalog), book.encounter(2).decision.author) == (["Ada"], "ann")
    Reviewer(book, "ann").undo(decide(book, 2, None).id)
    assert enrolled(keeper.catalog) == ["Ada"]
    Reviewer(book, "ann").undo(first.id)
    assert (enrolled(keeper.catalog), book.encounter(2).decision) == ([], None)


def test_a_stale_change_is_refused_while_a_survey_runs(book, keeper, card, out):
    seen, revision = book.encounter(1), book.revision()
    with closing(Survey(keeper, card, out)) as job, closing(book.another()) as other:
        decide(other, 1, "match", "w0")
        shot(card, "late.jpg", photo(0, 5), "10:00:09")
        list(job.run(job.plan()[1]))
        with pytest.raises(StaleError, match="changed by someone else"):
            Reviewer(book, "bob").decide(1, seen.version, seen.shown.id, Verdict.UNUSABLE)
        job.finish()
    assert book.revision() != revision
    assert cells(out / "encounters.csv", "confirmed_individual", "frames")[0] == ("w0", "3")


def test_names_are_checked_before_anything_is_decided(book, keeper):
    keeper.catalog.rename("w2", "0123")
    for verdict, name, problem in (
        ("match", "nobody", "no individual"),
        ("new", "W0", "not new"),
        ("new", "NA", "no name"),
        ("new", "123", "the same as 0123"),
    ):
        with pytest.raises(CatalogError, match=problem):
            decide(book, 2, verdict, name)
    assert decide(book, 2, "new", "123", distinct=True).problems == ()
    decide(book, 3, "match", "w0")
    with pytest.raises(ConflictError, match="shows both animals"):
        decide(book, 4, "match", "w0")
    decide(book, 4, "match", "w0", overrule=True)
    assert enrolled(keeper.catalog) == ["123", "w0", "w0"]


def test_what_a_curator_enrolled_is_neither_overruled_nor_taken_back(book, keeper, card):
    keeper.enrol([("w2", card / "c.jpg")])
    with pytest.raises(ConflictError, match="this very head as w2"):
        decide(book, 2, "new", "Ada")
    decide(book, 2, "match", "w2"), decide(book, 2, None)
    assert keeper.catalog.individual("w2").photos == 3


def test_exports_follow_the_catalog_and_need_none(book, keeper, engine, card, out, tmp_path):
    catalog = keeper.catalog
    decide(book, 1, "match", "w0"), decide(book, 2, "new", "Ada")

    def names(used=keeper):
        survey(used, card, out)
        assert [name for (name,) in cells(out / "decisions.csv", "individual")] == [
            confirmed(out)[number] for number in (1, 2)
        ]
        return confirmed(out)[1], confirmed(out)[2]

    catalog.rename("Ada", "Bea"), catalog.rename("w0", "Ada")
    assert names() == ("Ada", "Bea")
    stranger = Engine.sharing(engine.chain, Catalog.create(tmp_path / "other.sqlite"))
    assert names(stranger) == names(engine) == ("Ada", "Bea")
    assert stranger.catalog.individuals() == []
    catalog.merge("Bea", "w1"), catalog.remove("Ada")
    assert names() == ("", "w1")
    assert cells(out / "encounters.csv", "decision")[0] == ("removed",)
    catalog.undo(), catalog.undo()
    assert names() == ("Ada", "Bea")
    catalog.move("Bea", catalog.photos("Bea")[0], "w2")
    assert names() == ("Ada", "w2")
    catalog.remove("w2", catalog.photos("w2")[-1])
    assert (names(), enrolled(catalog)) == (("Ada", "w2"), ["Ada"])


def test_the_shipped_catalog_does_not_bring_back_a_name_that_was_changed(
    engine, card, out, tmp_path
):
    own = Engine.sharing(engine.chain, engine.catalog.copy_to(tmp_path / "own.sqlite"))
    shot(card, "a.jpg", photo())
    survey(engine, card, out)
    with logbook(engine, out) as book:
        decide(book, 1, "match", name := engine.gallery().names[0])
    own.catalog.rename(name, "Ada")
    for used in (own, engine):
        survey(used, card, out)
        assert confirmed(out) == {1: "Ada"}


def test_a_kill_between_journal_and_catalog_heals(book, keeper, out, monkeypatch):
    decide(book, 1, "match", "w1")

    def killed(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(reviewing, "update_catalog", killed)
    for number, verdict, name in ((1, "match", "w0"), (2, "new", "Ada")):
        with pytest.raises(KeyboardInterrupt):
            decide(book, number, verdict, name)
    assert enrolled(keeper.catalog) == ["w1"]
    Logbook.open(out, device="cpu").close()
    assert enrolled(keeper.catalog) == ["Ada", "w0"]


def test_a_late_frame_never_takes_a_name_away(book, keeper, card, out):
    shot(card, "early.jpg", photo(0, 5), "09:57:00")
    survey(keeper, card, out)
    decide(book, 5, "unusable"), decide(book, 1, "match", "w0")
    shot(card, "between.jpg", photo(0, 6), "09:58:30")
    for gap_s, frames in ((120, "3"), (600, "3"), (0, "2")):
        survey(keeper, card, out, gap_s=gap_s)
        table = cells(out / "encounters.csv", "encounter", "decision", "frames")
        assert (table[0], table[4]) == (("1", "match", frames), ("5", "unusable", "1"))


def test_merges_and_splits_last_and_can_be_undone(book, keeper, card, out):
    ann = Reviewer(book, "ann")

    def version(number):
        return book.encounter(number).version

    def frames():
        survey(keeper, card, out, gap_s=60 + book.revision())
        return {row.number: row.frames for row in book.encounters()}

    with pytest.raises(ConflictError, match="two animals"):
        ann.merge(3, version(3), 4, version(4))
    decide(book, 1, "match", "w0"), decide(book, 2, "new", "Ada")
    with pytest.raises(ConflictError, match="confirmed as Ada and w0"):
        ann.merge(1, version(1), 2, version(2))
    shown = book.encounter(1).shown.id
    split = ann.split(1, version(1), [shown])
    assert (split.encounters[-1], frames()) == (5, {1: 1, 2: 1, 3: 1, 4: 1, 5: 1})
    merge = ann.merge(3, version(3), 5, version(5))
    assert (frames(), confirmed(out)[3]) == ({1: 1, 2: 1, 3: 2, 4: 1}, "w0")
    with pytest.raises(UsageError, match="no encounter 5"):
        book.encounter(5)
    ann.undo(merge.id), ann.undo(split.id)
    assert (frames(), confirmed(out)[1]) == ({1: 2, 2: 1, 3: 1, 4: 1}, "w0")


def test_key_points_can_be_moved_but_not_swapped_or_onto_another_whale(book, keeper):
    decide(book, 3, "match", "w0")
    ann, encounter = Reviewer(book, "ann"), book.encounter(3)
    sighting, before = encounter.shown.id, encounter.shown.finding.pose
    with pytest.raises(PhotoError, match="swapped"):
        ann.move_keypoints(sighting, encounter.version, before[::-1])
    other = max(PAIR, key=lambda each: np.abs(each.pose - before).sum())
    with pytest.raises(ConflictError, match="animal of encounter 4"):
        ann.move_keypoints(sighting, encounter.version, other.pose)
    act = ann.move_keypoints(sighting, encounter.version, before + 6)

    def enrolled_at():
        (entry,) = keeper.catalog.decided().values()
        return keeper.catalog.crop(entry.id).head[:2]

    assert enrolled_at() == pytest.approx(before.mean(axis=0) + 6)
    ann.undo(act.id)
    assert enrolled_at() == pytest.approx(before.mean(axis=0))


def test_a_missed_head_can_be_added(other_model, card, out, tmp_path):
    blind = Engine.sharing(other_model, Catalog.create(tmp_path / "c.sqlite"))
    shot(card, "a.jpg", photo(0))
    survey(blind, card, out)
    with logbook(blind, out) as book:
        (missed,) = book.photos(empty=True)
        Reviewer(book, "ann").undo(Reviewer(book, "ann").add_head(missed.id, whale(0).pose).id)
        assert book.encounters() == []
        (number,) = Reviewer(book, "ann").add_head(missed.id, whale(0).pose).encounters
        decide(book, number, "new", "Ada")
        assert book.scene(missed.id).startswith(b"\xff\xd8")
        write_report(book)
    assert (confirmed(out), enrolled(blind.catalog)) == ({number: "Ada"}, ["Ada"])
    assert cells(out / "photos.csv", "animals") == [("1",)]


def test_another_model_loses_no_decision_and_no_sighting_of_a_card_that_is_gone(
    book, keeper, other_model, card, out
):
    decide(book, 2, "new", "Ada")
    (card / "a.jpg").unlink(), (card / "b.jpg").unlink()
    reembed(keeper.catalog, other_model)
    survey(Engine.sharing(other_model, keeper.catalog), card, out)
    table = cells(out / "encounters.csv", "encounter", "frames", "confirmed_individual", "guess")
    assert (table[0], table[1][:3], len(table)) == (("1", "2", "", "w0"), ("2", "1", "Ada"), 2)
    assert {s.finding.embedding for s in book.sightings("finding")} == {None}  # not this model's


def test_a_head_that_is_found_a_little_elsewhere_is_the_same_sighting(book, keeper, card, out):
    decide(book, 3, "match", "w0")
    before = {row.number: (row.sighting, row.box) for row in book.encounters()}
    with closing(Survey(keeper, card, out)) as job:
        (result,) = job.worker.in_lanes([Job("pair.jpg", job.inventory().files["pair.jpg"])])
        moved = [replace(f, box=f.box._replace(x=f.box.x + 20)) for f in result.findings[::-1]]
        recording.record(job.book.journal, replace(result, findings=moved), card, "next", "next")
        job.finish()
    after = {row.number: (row.sighting, row.box) for row in book.encounters()}
    assert (after[3], after[4][0], after[4][1].x) == (before[3], before[4][0], before[4][1].x + 20)
    assert confirmed(out) == {1: "", 2: "", 3: "w0", 4: ""}
