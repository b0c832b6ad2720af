"""Surveys of folders of drawn whales: what is read, what is redone and what the journal keeps."""

import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress

import psutil
import pytest
from typer.testing import CliRunner

from callosity.cli.main import app
from callosity.engine import Catalog, Engine, Upload
from callosity.engine.errors import UsageError
from callosity.survey.journal.store import JournalError
from callosity.survey.settings import Method
from callosity.survey.survey import Survey
from support import altered_bundle, cut_short, json_lines, pair, photo, rows, run, saved, sea
from support.surveys import cells, logbook, shot, started, survey, variant, write_video


@pytest.fixture
def card(tmp_path):
    for name, upload in {"a/1.jpg": photo(0), "b/1.jpg": pair(), "sea.JPG": sea()}.items():
        saved(tmp_path / "card", upload, name)
    return tmp_path / "card"


def test_one_row_for_each_photo_and_the_inputs_untouched(card):
    shot(card, "=1+1.jpg", photo(1), "10:11:12")
    saved(card, cut_short())
    saved(card, variant(sea(), 1), os.fsdecode(b"caf\xe9.jpg"))
    for name in ("a/1.NEF", ".DS_Store", "._sea.JPG", "Thumbs.db", "sea.xmp"):
        saved(card, Upload(name, b"junk"))
    (card / "loop").symlink_to(card)
    before = {path: path.stat().st_mtime_ns for path in card.glob("*.*")}
    for to_do in (6, 0):  # the second run meets the first one's results inside the folder
        result = CliRunner().invoke(app, ["survey", str(card), "--out", str(card / "results")])
        assert cells(card / "results" / "photos.csv", "photo", "status", "animals") == [
            ("'=1+1.jpg", "ok", "1"),
            ("a/1.jpg", "ok", "1"),
            ("b/1.jpg", "ok", "2"),
            ("caf\\xe9.jpg", "ok", "0"),
            ("cut.jpg", "truncated", ""),
            ("sea.JPG", "ok", "0"),
        ]
        assert (result.exit_code, f"{to_do} of 6 files to do; skipped 5" in result.stderr) == (
            1,
            True,
        )
    places = cells(card / "results" / "photos.csv", "time", "latitude", "longitude")
    assert places[:2] == [("2026-07-04T10:11:12", "42.0", "-70.0"), ("", "", "")]
    assert before == {path: path.stat().st_mtime_ns for path in before}


@pytest.mark.parametrize("arguments", [["missing"], [".", "--watch", "--ray", "local"]])
def test_wrong_calls(card, arguments):
    result = run("survey", "--out", "../out", *arguments, cwd=card)
    assert (result.returncode, result.stdout) == (2, "")


def test_what_makes_no_sense_is_refused_before_any_work(engine, segmenter, card, out):
    for used, settings, problem in (
        (engine, {"method": Method(threshold=0.5)}, "for the segment chain"),
        (engine, {"where": ("sex",)}, "sex"),
        (segmenter, {"method": Method(passports=True)}, "for the identify chain"),
        (segmenter, {"where": ("sex=female",)}, "for the identify chain"),
    ):
        with pytest.raises(UsageError, match=problem):
            survey(used, card, out, **settings)
    with pytest.raises(UsageError, match="holds photos"):
        survey(engine, card, card / "a")
    assert not out.exists()


def test_only_what_is_out_of_date_is_redone(engine, keeper, segmenter, card, out, tmp_path):
    assert len(survey(engine, card, out).done) == 3
    os.utime(card / "a" / "1.jpg")
    copied = shutil.copytree(card, tmp_path / "copied")
    assert survey(engine, copied, out).done == survey(engine, card, out).done == []

    status, data = (card / "sea.JPG").stat(), bytearray(sea().data)
    data[15] ^= 1  # in the header's pixel density
    (card / "sea.JPG").write_bytes(data)
    os.utime(card / "sea.JPG", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert survey(engine, card, out).names == ["sea.JPG"]

    assert survey(keeper, card, out, method=Method(frames_per_s=5)).done == []
    assert cells(out / "sightings.csv", "guess")[0] == ("w0",)
    (card / "sea.JPG").unlink()
    assert survey(segmenter, card, out, forget=True).names == ["a/1.jpg", "b/1.jpg"]
    usual = segmenter.chain.bundle.manifest.thresholds.heat
    assert survey(segmenter, card, out, method=Method(usual)).done == []
    assert len(survey(segmenter, card, out, method=Method(0.5, all_regions=True)).done) == 2
    assert cells(out / "photos.csv", "animals") == [("1",), ("2",)]


def test_the_next_card_repeats_names_and_loses_nothing(keeper, card, out):
    survey(keeper, card, out)
    first = cells(out / "sightings.csv", "encounter", "sha256", "guess")
    shutil.rmtree(card)
    saved(card, photo(2), "a/1.jpg")
    assert survey(keeper, card, out).counts["absent"] == 3
    assert cells(out / "sightings.csv", "encounter", "sha256", "guess")[:3] == first
    assert cells(out / "photos.csv", "photo", "in_folder")[:2] == [
        ("a/1.jpg", "no"),
        ("a/1.jpg", "yes"),
    ]

    survey(keeper, card, out, forget=True)
    assert cells(out / "encounters.csv", "encounter", "guess") == [("4", "w2")]
    saved(card, photo(0), "back.jpg")
    assert survey(keeper, card, out).done == []
    assert cells(out / "encounters.csv", "encounter", "photo") == [
        ("1", "back.jpg"),
        ("4", "a/1.jpg"),
    ]


def test_moved_and_copied_files_are_the_same_photos(engine, card, out, tmp_path):
    survey(engine, card, out)
    (card / "a" / "1.jpg").rename(card / "renamed.jpg")
    shutil.copy(card / "b" / "1.jpg", card / "copy.jpg")
    flight = card.rename((tmp_path / "season").mkdir() or tmp_path / "season" / "may")
    assert survey(engine, flight.parent, out).done == []
    assert cells(out / "photos.csv", "photo", "copy_of") == [
        ("may/b/1.jpg", ""),
        ("may/copy.jpg", "may/b/1.jpg"),
        ("may/renamed.jpg", ""),
        ("may/sea.JPG", ""),
    ]
    assert cells(out / "sightings.csv", "photo") == [("may/renamed.jpg",), *[("may/b/1.jpg",)] * 2]


def test_an_original_is_found_after_a_move_and_never_taken_for_another(engine, card, tmp_path):
    survey(engine, card, card / "results")
    moved = card.rename(tmp_path / "mounted-elsewhere")
    with logbook(engine, moved / "results") as book:
        whale, two, _ = book.photos()
        saved(moved, photo(2), "b/1.jpg")
        assert (book.original(whale.id), book.original(two.id)) == (photo(0).data, None)


def test_a_mended_file_and_a_failure_that_is_gone_fail_the_run_no_more(engine, card, out):
    saved(card, cut_short(), "mended.jpg"), saved(card, variant(cut_short(), 1), "gone.jpg")
    assert survey(engine, card, out).counts["failures"] == 2
    saved(card, photo(1), "mended.jpg"), (card / "gone.jpg").unlink()
    assert survey(engine, card, out).counts["failures"] == 0
    assert cells(out / "photos.csv", "photo", "status")[2:4] == [
        ("gone.jpg", "truncated"),
        ("mended.jpg", "ok"),
    ]


def test_a_photo_that_meets_a_lack_of_memory_is_redone(engine, card, out, monkeypatch):
    def starve(_):
        raise MemoryError

    with monkeypatch.context() as patched:
        patched.setattr(type(card), "read_bytes", starve)
        assert survey(engine, card, out).counts["failures"] == 3
    assert set(cells(out / "photos.csv", "status")) == {("internal",)}
    assert len(survey(engine, card, out).done) == 3
    assert cells(out / "photos.csv", "status") == [("ok",)] * 3


def test_crops_are_surveyed_as_passports(keeper, card, out, tmp_path):
    survey(keeper, card, out)
    with logbook(keeper, out) as book:
        crop = book.crop(1)

    def identifier_alone(manifest):
        manifest["networks"] = {"identifier": manifest["networks"]["identifier"]}
        manifest["anatomy"]["passport"] = crop.window

    folder = saved(tmp_path / "crops", Upload("w0.jpg", crop.jpeg)).parent
    bundle = altered_bundle(tmp_path / "bundle", identifier_alone)
    survey(Engine(bundle, keeper.catalog.path, device="cpu"), folder, tmp_path / "alone")
    assert cells(tmp_path / "alone" / "sightings.csv", "guess") == [("w0",)]
    survey(keeper, card, out, method=Method(passports=True))
    assert cells(out / "photos.csv", "animals") == [("1",)] * 3


def test_candidates_can_be_filtered(keeper, card, out):
    keeper.catalog.edit("w0", {"sex": "male"}), keeper.catalog.edit("w1", {"sex": "female"})
    survey(keeper, card, out, where=("sex!=male",))
    guesses = {guess for (guess,) in cells(out / "sightings.csv", "guess")}
    assert "w1" in guesses
    assert "w0" not in guesses


def test_a_kill_loses_nothing_and_repeats_nothing(card, out):
    shutil.rmtree(card)
    names = [saved(card, variant(photo(i % 3), i), f"{i:03}.jpg").name for i in range(60)]
    with started(card, "--out", out, "--json") as process:
        lines = [process.stdout.readline() for _ in range(10)]
        process.kill()
        reported = [json.loads(line)["photo"] for line in [*lines, *process.stdout]]
    left = out / f".{'0' * 32}-by-{process.pid}.csv"  # as if it had been writing the report
    left.touch()
    reported += [line["photo"] for line in json_lines(run("survey", card, "--out", out, "--json"))]
    assert len(set(reported)) == len(reported) >= 59  # one may be saved, but killed unprinted
    assert [row["photo"] for row in rows(out / "photos.csv")] == names
    assert list(out.glob(".*")) == []


def test_a_journal_in_use_or_too_new_is_refused(engine, card, out):
    with closing(Survey(engine, card, out)):
        with pytest.raises(JournalError, match="in use by another survey"):
            survey(engine, card, out)
    with closing(sqlite3.connect(out / "journal.sqlite")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(JournalError, match="format version 3: upgrade"):
        survey(engine, card, out)


def test_unknown_animals_that_look_alike_are_linked(out, tmp_path):
    """Drawings of two whales have a cosine of about 0.5, far above real ones, and of one 0.85."""
    for_drawings = {"scale": 30, "unknown_logit": 24, "clarity_weight": 0, "individuals": 1}
    bundle = altered_bundle(tmp_path / "b", lambda m: m.update(calibration=for_drawings))
    empty = Engine(bundle, Catalog.create(tmp_path / "c.sqlite").path, device="cpu")
    for time, upload in {
        "10:00:00": photo(2),
        "10:00:01": photo(6),
        "12:00:00": photo(2, 1),
    }.items():
        shot(tmp_path / "in", f"{time.replace(':', '')}.jpg", upload, time)
    survey(empty, tmp_path / "in", out)
    assert cells(out / "encounters.csv", "unknown_group") == [("1",), ("2",), ("1",)]
    empty.enrol([("known", photo(2, 2)), ("too", photo(6, 2))])
    survey(empty, tmp_path / "in", out)
    assert cells(out / "encounters.csv", "unknown_group") == [("",)] * 3


# Each Python process runs this as it starts. In a worker, it makes one file as deadly as a
# decoder's crash would.
POISON = """
import os, sys
def hook(event, arguments):
    if event == "open" and str(arguments[0]).endswith("poison.jpg"):
        os._exit(1)
if "default_worker.py" in " ".join(sys.orig_argv):
    sys.addaudithook(hook)
"""


def test_ray_gives_the_same_results_though_a_file_kills_its_workers(
    engine, scenes, card, out, tmp_path, monkeypatch
):
    for number in range(40):
        upload = [photo(0), pair(), sea(), cut_short()][number % 4]
        saved(card, variant(upload, 100 + number), f"{number}.jpg")
    write_video(card / "dive.mp4", scenes)
    survey(engine, card, tmp_path / "here")
    saved(card, variant(sea(), 1), "poison.jpg")
    (tmp_path / "sitecustomize.py").write_text(POISON)
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    )
    with started(card, "--device", "cpu", "--json", "--out", out, "--ray", "local") as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            driver, ports = psutil.Process(process.pid), []
            for member in [driver, *driver.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):  # some of Ray's processes are short-lived
                    ports += [each for each in member.net_connections() if each.status == "LISTEN"]
            _, said = process.communicate(timeout=200)
        finally:
            process.terminate()
    assert {port.laddr.ip.removeprefix("::ffff:") for port in ports} <= {"127.0.0.1", "::1"}
    *others, poison, last = rows(out / "photos.csv")
    assert (poison["status"], "killed its worker" in poison["message"]) == ("internal", True), said
    assert [*others, last] == rows(tmp_path / "here" / "photos.csv")
    for name in ("sightings.csv", "encounters.csv"):
        assert rows(out / name) == rows(tmp_path / "here" / name)
    assert survey(engine, card, out).names == ["poison.jpg"]
