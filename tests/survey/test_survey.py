"""Surveys of folders of drawn whales: the journal, watching, video, encounters and the tables."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from fractions import Fraction

import av
import numpy as np
import openpyxl
import psutil
import pytest

from callosity.benchmarks.drawing import draw_scene
from callosity.engine import Catalog, Engine, Upload
from callosity.engine.bundles.bundle import SHIPPED_SEGMENTER
from callosity.survey import watching
from callosity.survey.journal import JournalError
from callosity.survey.report.writing import Reporting, write_report
from callosity.survey.survey import Survey
from callosity.survey.work import Method
from support import (
    SIZE,
    altered_bundle,
    cut_short,
    json_lines,
    pair,
    photo,
    rows,
    run,
    saved,
    sea,
    stamped,
    whale,
)


@pytest.fixture
def folder(tmp_path):
    for name, upload in {"a/1.jpg": photo(0), "b/1.jpg": pair(), "sea.JPG": sea()}.items():
        saved(tmp_path / "in", upload, name)
    return tmp_path / "in"


def survey(engine, folder, **method):
    """Returns the (name, frame) of each result that had to be made."""
    with closing(Survey(engine, folder, folder.parent / "out", Method(**method))) as job:
        files = job.inventory().files
        done = [(r.job.name, r.frame) for r in job.run(job.pending(files))]
        write_report(job, files, Reporting())
    return done


def redone(*arguments, **method):
    return [name for name, _ in survey(*arguments, **method)]


def started(*arguments):
    command = [sys.executable, "-m", "callosity.cli", "survey", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def write_video(path, scenes, rotation=0, **tags):
    """Each scene for one second, at four frames a second."""
    with av.open(str(path), "w", options={"movflags": "faststart"}) as video:
        video.metadata.update(tags)
        stream = video.add_stream("mpeg4", 4, bit_rate=20_000_000, time_base=Fraction(1, 4))
        stream.height, stream.width = scenes[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for scene in np.repeat(scenes, 4, axis=0):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(scene, "rgb24")))
        video.mux(stream.encode())
    return path


def test_one_row_for_each_photo_and_the_inputs_untouched(folder):
    saved(folder, stamped(photo(1), "2026:07:04 10:11:12", (42.5, -70.25)), "=1+1.jpg")
    saved(folder, cut_short())
    saved(folder, Upload(os.fsdecode(b"caf\xe9.jpg"), sea().data))
    for name in ("a/1.NEF", ".DS_Store", "._sea.JPG", "Thumbs.db", "sea.xmp"):
        saved(folder, Upload(name, b"junk"))
    (folder / "loop").symlink_to(folder)
    before = {path: path.stat().st_mtime_ns for path in folder.glob("*.*")}
    for _ in range(2):  # the second run meets the first one's pictures inside the folder
        result = run("survey", folder, "--out", folder / "results")
        table = rows(folder / "results" / "photos.csv")
        assert [(row["photo"], row["status"], row["animals"]) for row in table] == [
            ("'=1+1.jpg", "ok", "1"),
            ("a/1.jpg", "ok", "1"),
            ("b/1.jpg", "ok", "2"),
            ("caf\\xe9.jpg", "ok", "0"),
            ("cut.jpg", "truncated", ""),
            ("sea.JPG", "ok", "0"),
        ]
        assert (result.returncode, "skipped 5" in result.stderr) == (1, True)
    places = [[row[name] for name in ("time", "latitude", "longitude")] for row in table[:2]]
    assert places == [["2026-07-04T10:11:12", "42.5", "-70.25"], ["", "", ""]]
    assert before == {path: path.stat().st_mtime_ns for path in before}


@pytest.mark.parametrize(
    "arguments",
    [
        ["missing"],
        [".", "--threshold", 0.5],
        [".", "--watch", "--ray", "local"],
        [".", "--out", "a"],
    ],
)
def test_wrong_calls(folder, arguments):
    result = run("survey", "--out", "../out", *arguments, cwd=folder)
    assert (result.returncode, result.stdout) == (2, "")


def test_only_what_is_out_of_date_is_redone(engine, curated, folder, tmp_path):
    assert len(redone(engine, folder)) == 3
    os.utime(folder / "a" / "1.jpg")
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert redone(engine, moved) == redone(engine, folder) == []

    status, data = (folder / "a" / "1.jpg").stat(), bytearray(photo(0).data)
    data[15] ^= 1  # in the header's pixel density
    (folder / "a" / "1.jpg").write_bytes(data)
    os.utime(folder / "a" / "1.jpg", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert redone(engine, folder) == ["a/1.jpg"]

    assert redone(curated, folder, frames_per_s=5) == []
    assert rows(tmp_path / "out" / "sightings.csv")[0]["guess"] == "w0"
    stricter = altered_bundle(tmp_path / "b", lambda m: m["thresholds"].update(head=0.7))
    assert len(redone(Engine(stricter, device="cpu"), folder)) == 3

    (folder / "sea.JPG").rename(tmp_path / "sea.JPG")
    segmenter = Engine(SHIPPED_SEGMENTER, device="cpu")
    assert redone(segmenter, folder) == ["a/1.jpg", "b/1.jpg"]
    assert redone(segmenter, folder, threshold=0.8) == []
    assert len(redone(segmenter, folder, threshold=0.5, all_regions=True)) == 2
    assert [row["animals"] for row in rows(tmp_path / "out" / "photos.csv")] == ["1", "2"]


def test_a_kill_loses_nothing_and_repeats_nothing(tmp_path):
    names = [saved(tmp_path / "in", photo(i % 3), f"{i:03}.jpg").name for i in range(90)]
    reported = []
    for _ in range(2):
        with started(tmp_path / "in", "--out", tmp_path / "out", "--json") as process:
            lines = [process.stdout.readline() for _ in range(10)]
            process.kill()
            reported += [json.loads(line)["photo"] for line in [*lines, *process.stdout]]
    last = run("survey", tmp_path / "in", "--out", tmp_path / "out", "--json")
    reported += [line["photo"] for line in json_lines(last)]
    assert len(set(reported)) == len(reported) >= 88  # one may be saved, but killed unprinted
    assert [row["photo"] for row in rows(tmp_path / "out" / "photos.csv")] == names


def test_a_journal_in_use_or_too_new_is_refused(engine, folder, tmp_path):
    with closing(Survey(engine, folder, tmp_path / "out", Method())):
        assert "in use by another survey" in run("survey", folder, "--out", tmp_path / "out").stderr
    with closing(sqlite3.connect(tmp_path / "out" / "journal.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(JournalError, match="format version 2: upgrade"):
        survey(engine, folder)


def encounters(engine, folder, shots):
    """The files are named against the order of time."""
    for number, (time, upload) in enumerate(shots.items()):
        saved(folder, stamped(upload, f"2026:07:04 {time}", (42, -70)), f"{9 - number}.jpg")
    survey(engine, folder)
    return sorted(rows(folder.parent / "out" / "encounters.csv"), key=lambda row: row["encounter"])


def test_one_animals_frames_close_in_time_are_one_encounter(curated, tmp_path):
    shots = {"10:00:00": photo(0, 3), "10:00:05": pair(), "10:00:10": photo(1, 3)}
    found = encounters(curated, tmp_path / "in", shots | {"10:03:00": photo(0, 4)})
    assert [(row["guess"], row["frames"]) for row in found] == [
        ("w0", "2"),
        ("w1", "2"),
        ("w0", "1"),
    ]
    features = json.loads((tmp_path / "out" / "encounters.geojson").read_text())["features"]
    assert [feature["geometry"]["coordinates"] for feature in features] == [[-70, 42]] * 3


def test_unknown_animals_that_look_alike_are_linked(tmp_path):
    engine = Engine(catalog=Catalog.create(tmp_path / "c.sqlite").path, device="cpu")
    shots = {"10:00:00": photo(2), "10:00:01": photo(6), "12:00:00": photo(2, 1)}
    assert [row["unknown_group"] for row in encounters(engine, tmp_path / "in", shots)] == list(
        "121"
    )
    engine.enrol([("known", photo(2, 2)), ("too", photo(6, 2))])
    assert [row["unknown_group"] for row in encounters(engine, tmp_path / "in", shots)] == [""] * 3


def test_only_decisions_become_names(curated, tmp_path):
    curated.catalog.rename("w0", "=w0")
    for name, upload in {"=a.jpg": pair(), "b.jpg": photo(2, 3)}.items():
        saved(tmp_path / "in", stamped(upload, "2026:07:04 10:00:00", (42, -70)), name)
    survey(curated, tmp_path / "in")
    guesses = {row["guess"]: row for row in rows(tmp_path / "out" / "sightings.csv")}
    assert {row["confirmed_individual"] for row in guesses.values()} == {""}
    lines = ["Photo;Image;Decision;Individual;X;Y;Width;Height"] + [
        "{photo};x;{0};{x},5;{y};{width};{height}".format(verdict, **row)
        for row, verdict in ((guesses["w1"], "New;'=1+1"), (guesses["w2"], "unusable;"))
    ]
    (tmp_path / "out" / "decisions.csv").write_text("\n".join(lines))
    survey(curated, tmp_path / "in")
    names = {
        r["guess"]: r["confirmed_individual"] for r in rows(tmp_path / "out" / "sightings.csv")
    }
    assert names == {"'=w0": "", "w1": "'=1+1", "w2": ""}
    header, *cells = openpyxl.load_workbook(tmp_path / "out" / "wildbook.xlsx").active.rows
    assert "f" not in {cell.data_type for row in cells for cell in row}
    sheet = [{h.value: c.value for h, c in zip(header, row, strict=False)} for row in cells]
    assert {row["MarkedIndividual.individualID"] for row in sheet} == {None, "=1+1"}
    wanted = {"mediaAsset0": "=a.jpg", "year": 2026, "decimalLongitude": -70, "state": "unapproved"}
    assert [{key: row[f"Encounter.{key}"] for key in wanted} for row in sheet] == [wanted] * 2


@pytest.fixture
def watcher(engine, folder, tmp_path):
    with closing(Survey(engine, folder, tmp_path / "out", Method())) as job:
        said = []
        made = watching.Watcher(job, said.append)
        made.said = said
        made.settle = lambda: [(r.job.name, r.status) for _ in range(3) for r in made.poll()]
        assert len(made.settle()) == 3
        yield made


def test_watching_waits_for_a_half_written_file(watcher, folder, monkeypatch):
    saved(folder, cut_short(), "new.jpg"), saved(folder, cut_short(), "broken.jpg")
    assert watcher.settle() == []
    saved(folder, photo(), "new.jpg")
    assert watcher.settle() == [("new.jpg", "ok")]
    monkeypatch.setattr(watching, "PATIENCE_S", 0)
    assert (watcher.settle(), watcher.settle()) == ([("broken.jpg", "truncated")], [])


def test_watching_survives_a_card_that_is_pulled_out(watcher, folder, tmp_path):
    folder.rename(tmp_path / "pocket")
    assert (watcher.settle(), len(watcher.names)) == ([], 3)
    saved((tmp_path / "pocket").rename(folder), photo(), "new.jpg")
    assert watcher.settle() == [("new.jpg", "ok")]
    assert ["pulled out" in watcher.said[0], watcher.said[1:]] == [True, [f"{folder} is back"]]


def test_watching_goes_on_when_the_disk_fills(watcher, folder, monkeypatch):
    db = watcher.survey.journal._db
    db.execute("PRAGMA max_page_count = 1")
    monkeypatch.setattr(watching, "PATIENCE_S", 0)
    saved(folder, photo(), "new.jpg")
    assert watcher.settle() == [("new.jpg", "ok")]
    assert ["the disk is full" in line for line in watcher.said] == [True]
    db.execute("PRAGMA max_page_count = 1000000")
    assert (watcher.settle(), watcher.survey.journal.known("new.jpg").status) == ([], "ok")
    monkeypatch.setattr(watching, "LOW_BYTES", 10**18)
    watcher.settle()
    assert "nearly full" in watcher.said[-1]


def test_a_watched_whale_stands_out_as_it_comes(curated, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "list.txt").write_text("\ufeffW1\r\n\r\n")
    call = [tmp_path / "in", "--out", tmp_path / "out", "--catalog", curated.catalog.path]
    with started(*call, "--watch", "--watch-list", tmp_path / "list.txt") as process:
        try:
            lines = []
            for identity in range(2):
                saved(tmp_path / "in", photo(identity, 3))
                lines.append(process.stdout.readline())
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert lines[0].startswith("0-3.jpg  w0 ")
    assert lines[1].startswith("*** WATCH LIST: w1 ***  1-3.jpg")
    assert (process.returncode, len(rows(tmp_path / "out" / "photos.csv"))) == (0, 2)
    (tmp_path / "list.txt").write_text("w11")
    assert (
        "no individual 'w11'" in run("survey", *call, "--watch-list", tmp_path / "list.txt").stderr
    )


@pytest.fixture(scope="module")
def scenes():
    return [draw_scene([whale(0, take)] * (take > 0), take, SIZE) for take in range(4)]


def test_video_is_sampled_with_time_stamps_and_resumed(curated, scenes, tmp_path):
    folder, tags = (
        tmp_path / "in",
        {"creation_time": "2026-07-04T10:00:00Z", "location": "+42.5-070.25/"},
    )
    folder.mkdir()
    write_video(folder / "dive.MP4", scenes, **tags)
    with closing(Survey(curated, folder, tmp_path / "out", Method(frames_per_s=2))) as job:
        results = job.run(job.pending(job.inventory().files))
        assert [next(results).frame for _ in range(3)] == [0, 1, 2]
    assert [frame for _, frame in survey(curated, folder, frames_per_s=2)] == [3, 4, 5, 6, 7, -1]
    assert survey(curated, folder, frames_per_s=2) == []
    survey(curated, folder)
    table = rows(tmp_path / "out" / "photos.csv")
    assert [(row["video_s"], row["animals"]) for row in table] == [
        (f"{s}.0", f"{min(s, 1)}") for s in range(4)
    ]
    assert (table[2]["time"], table[2]["longitude"]) == ("2026-07-04T10:00:02+00:00", "-70.25")
    assert [(r["guess"], r["frames"]) for r in rows(tmp_path / "out" / "encounters.csv")] == [
        ("w0", "3")
    ]


def test_turned_cut_and_false_videos(engine, scenes, folder, tmp_path):
    write_video(folder / "turned.mov", [np.rot90(scenes[1], -1).copy()], rotation=90)
    whole = write_video(folder / "cut.mp4", scenes).read_bytes()
    (folder / "cut.mp4").write_bytes(whole[: len(whole) // 3])
    (folder / "list.mp4").write_text("ffconcat version 1.0\nfile turned.mov\n")
    (folder / "empty.mov").touch()
    os.mkfifo(folder / "pipe.mp4")
    survey(engine, folder)
    status = {row["photo"]: row["status"] for row in rows(tmp_path / "out" / "photos.csv")}
    assert (status["cut.mp4"] in {"truncated", "corrupt"}, status["list.mp4"]) == (True, "corrupt")
    assert (status["empty.mov"], status["pipe.mp4"]) == ("empty", "unreadable")
    (row,) = (r for r in rows(tmp_path / "out" / "sightings.csv") if r["photo"] == "turned.mov")
    centre = [
        int(row[start]) + int(row[side]) / 2 for start, side in (("x", "width"), ("y", "height"))
    ]
    assert centre == pytest.approx(whale(0, 1).pose.mean(axis=0), abs=40)


def test_ray_gives_the_same_results_though_a_worker_is_killed(scenes, tmp_path):
    for number in range(150):
        saved(tmp_path / "in", [photo(0), pair(), sea(), cut_short()][number % 4], f"{number}.jpg")
    write_video(tmp_path / "in" / "dive.mp4", scenes)
    call = [tmp_path / "in", "--device", "cpu", "--json", "--out"]
    run("survey", *call, tmp_path / "here")
    with started(*call, tmp_path / "there", "--ray", "local") as process:
        assert process.stdout.readline(), process.stderr.read()
        driver, ports, workers = psutil.Process(process.pid), [], []
        for member in [driver, *driver.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):  # some of Ray's processes are short-lived
                ports += [each for each in member.net_connections() if each.status == "LISTEN"]
                workers += [member] * ("MapWorker" in " ".join(member.cmdline()))
        workers[0].kill()
        _, said = process.communicate(timeout=300)
    assert {port.laddr.ip.removeprefix("::ffff:") for port in ports} <= {"127.0.0.1", "::1"}
    for name in ("photos.csv", "sightings.csv", "encounters.csv"):
        assert rows(tmp_path / "there" / name) == rows(tmp_path / "here" / name), said
    assert "0 of 151 files to do" in run("survey", *call, tmp_path / "there").stderr
