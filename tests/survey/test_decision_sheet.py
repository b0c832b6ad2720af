"""decisions.csv, as a way in and out."""

import os
import shutil

import pytest

from callosity.engine import Catalog, Engine
from callosity.engine.bundles.bundle import sha256
from callosity.engine.errors import LabelError
from callosity.engine.labels.reader import read_labels
from callosity.survey.decisions.adding import enrol_decisions, is_decisions
from support import pair, photo, rows, saved
from support.surveys import (
    cells,
    confirmed,
    decide,
    enrolled,
    logbook,
    shot,
    survey,
    typed_row,
    variant,
    write_rows,
)


@pytest.fixture
def sheet(keeper, card, out):
    """Encounter 1 is two frames of w0, and 2 is a stranger."""
    shot(card, "a.jpg", photo(0, 3), "10:00:00"), shot(card, "b.jpg", photo(0, 4), "10:00:05")
    shot(card, "c.jpg", photo(7), "11:00:00")
    survey(keeper, card, out)
    return out / "decisions.csv"


def test_only_decisions_become_names(keeper, card, out):
    keeper.catalog.rename("w0", "=w0")
    shot(card, "=a.jpg", pair()), shot(card, "b.jpg", photo(2, 3))
    survey(keeper, card, out)
    guesses = {row["guess"]: row for row in rows(out / "sightings.csv")}
    assert {row["confirmed_individual"] for row in guesses.values()} == {""}
    lines = ["Photo;Image;Decision;Individual;X;Y;Width;Height"] + [
        "{photo};x;{0};{x},5;{y};{width};{height}".format(verdict, **row)
        for row, verdict in ((guesses["w1"], "New;'=1+1"), (guesses["w2"], "unusable;"))
    ]
    (out / "decisions.csv").write_text("\n".join(lines))
    survey(keeper, card, out)
    assert sorted(cells(out / "sightings.csv", "decision", "confirmed_individual")) == [
        ("", ""),
        ("new", "'=1+1"),
        ("unusable", ""),
    ]
    assert enrolled(keeper.catalog) == ["=1+1"]


def test_an_edited_row_corrects_and_a_stale_copy_reverts_nothing(sheet, keeper, card, out):
    keeper.catalog.rename("w1", "0123")
    with logbook(keeper, out) as book:
        decide(book, 1, "match", "w2"), decide(book, 2, "match", "0123")
    survey(keeper, card, out)
    old = rows(sheet)
    excel = old[1] | {"individual": "123", "remark": "calf?"}
    write_rows(sheet, [old[0] | {"individual": "w0"}, excel], delimiter=";")
    assert (survey(keeper, card, out).problems, confirmed(out)) == ([], {1: "w0", 2: "0123"})
    assert cells(sheet, "remark") == [("",), ("calf?",)]

    keeper.catalog.rename("0123", "Ada")
    for stale in (old, old[:1], []):
        write_rows(sheet, stale or [dict.fromkeys(old[0], "")])
        assert (survey(keeper, card, out).problems, confirmed(out)) == ([], {1: "w0", 2: "Ada"})
    current = rows(sheet)
    write_rows(sheet, [old[0] | {"individual": "Cleo"}, current[1] | {"decision": "Undo"}])
    (problem,) = survey(keeper, card, out).problems
    assert "'Cleo' for" in problem
    assert "decided since, and is now w0" in problem
    assert (confirmed(out), enrolled(keeper.catalog)) == ({1: "w0", 2: ""}, ["w0"])
    write_rows(sheet, current)
    survey(keeper, card, out)
    assert confirmed(out) == {1: "w0", 2: ""}


def test_rows_with_no_version_correct_each_other_but_not_a_review(sheet, keeper, card, out):
    stranger = rows(out / "sightings.csv")[-1]

    def typed(name):
        write_rows(sheet, [typed_row(stranger, "new", name)])
        return len(survey(keeper, card, out).problems), confirmed(out)[2], enrolled(keeper.catalog)

    assert typed("Ada") == typed("Ada") == (0, "Ada", ["Ada"])
    assert typed("Bea") == (0, "Bea", ["Bea"])
    assert typed("Ada") == typed("NA") == (1, "Bea", ["Bea"])
    with logbook(keeper, out) as book:
        decide(book, 2, "unusable")
    assert typed("Cleo") == (1, "", [])


def test_a_row_never_lands_on_the_next_cards_whale(sheet, keeper, card, out):
    stranger = rows(out / "sightings.csv")[-1]
    early = typed_row(stranger, "new", "Early") | {"photo": "next.jpg", "x": int(stranger["x"]) + 5}
    write_rows(sheet, [typed_row(stranger, "new", "Ada"), early])
    assert "no such photo" in survey(keeper, card, out).problems[0]
    shutil.rmtree(card)
    for number, name in enumerate(("c.jpg", "next.jpg"), 1):  # at the very same place
        shot(card, name, variant(photo(7), number), f"1{2 * number}:00:00")
    (problem,) = survey(keeper, card, out).problems
    assert ("'Early' for next.jpg" in problem, confirmed(out)) == (
        True,
        {1: "", 2: "Ada", 3: "", 4: ""},
    )
    assert cells(sheet, "individual", "sha256") == [("Ada", stranger["sha256"]), ("Early", "")]

    write_rows(sheet, [typed_row(stranger, "new", "Bea")])
    assert "another photo of that name" in survey(keeper, card, out).problems[0]
    assert [entry.sha256 for entry in keeper.catalog.decided().values()] == [stranger["sha256"]]


def test_two_names_in_one_encounter_make_two(sheet, keeper, card, out):
    first, second, _ = rows(out / "sightings.csv")
    write_rows(sheet, [typed_row(first, "match", "w0"), typed_row(second, "match", "w1")])
    survey(keeper, card, out)
    assert confirmed(out) == {1: "w0", 2: "", 3: "w1"}


def test_a_faulty_sheet_is_named_before_any_work_and_left_alone(sheet, keeper, card, out):
    write_rows(sheet, [typed_row(rows(out / "sightings.csv")[0], "match")])
    before = sheet.read_bytes()
    with pytest.raises(LabelError, match="row 2: the decision is"):
        survey(keeper, card, out)
    assert sheet.read_bytes() == before


@pytest.mark.parametrize("name", [" space.jpg", os.fsdecode(b"caf\xe9, 1.jpg")])
def test_odd_file_names_survive_the_round_trip(keeper, card, out, name):
    path = saved(card, photo(7), name)
    survey(keeper, card, out)
    sheet = out / "decisions.csv"
    write_rows(sheet, [typed_row(rows(out / "sightings.csv")[0], "new", "Ada")], quoting=1)
    assert (survey(keeper, card, out).problems, confirmed(out)) == ([], {1: "Ada"})
    assert [(label.image, label.individual) for label in read_labels([sheet])] == [(path, "Ada")]


def test_the_sheet_fills_another_catalog_and_another_journal(sheet, keeper, card, out, tmp_path):
    with logbook(keeper, out) as book:
        decide(book, 2, "new", "Ada")
    survey(keeper, card, out)
    again = tmp_path / "again"
    again.mkdir(), shutil.copy(sheet, again)
    assert (survey(keeper, card, again).problems, confirmed(again)) == ([], {1: "", 2: "Ada"})
    assert cells(again / "decisions.csv", "author") == [("ann",)]

    checksum = sha256((card / "c.jpg").read_bytes())
    saved(card, photo(1), "c.jpg")
    other = Engine.sharing(keeper.chain, Catalog.create(tmp_path / "other.sqlite"))
    reports = [enrol_decisions(sheet, other) for _ in range(2)]
    assert [(len(report.added), len(report.present)) for report in reports] == [(1, 0), (0, 1)]
    assert [entry.sha256 for entry in other.catalog.record("Ada")] == [checksum]
    assert (is_decisions(sheet), is_decisions(out / "sightings.csv")) == (True, False)


def test_a_segment_surveys_decisions_are_enrolled_by_their_boxes(segmenter, keeper, card, out):
    saved(card, photo(7))
    survey(segmenter, card, out)
    with logbook(segmenter, out) as book:
        decide(book, 1, "new", "Ada")
    survey(segmenter, card, out)
    assert len(enrol_decisions(out / "decisions.csv", keeper).added) == 1
    assert keeper.identify(photo(7, 1)).animals[0].matches[0].individual == "Ada"
    survey(keeper, card, out)
    assert cells(out / "sightings.csv", "confirmed_individual", "quality") == [("Ada", "good")]
