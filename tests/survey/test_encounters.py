"""Which sightings are one encounter, and when and where it was: photos, videos, clocks, tracks."""

import json
import os
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from callosity.engine import Upload
from callosity.engine.errors import UsageError
from callosity.survey.clocks import ClockShift, Corrections
from callosity.survey.decisions.reviewer import Reviewer
from callosity.survey.journal.records import Verdict
from callosity.survey.results import same_animals
from callosity.survey.settings import Method, Settings
from callosity.survey.survey import Survey
from support import encoded, pair, photo, rows, saved, whale
from support.surveys import cells, decide, logbook, shot, survey, write_video
from support.videos import subtitles


def timed(scene, time, offset=None):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0x9003: time} | ({0x9011: offset} if offset else {}))
    return Upload("still.jpg", encoded(scene, exif=exif, quality=90))


def test_one_animals_frames_close_in_time_are_one_encounter(keeper, card, out):
    shots = {"10:00:00": photo(0, 3), "10:00:05": pair(), "10:00:10": photo(1, 3)}
    for number, (time, upload) in enumerate((shots | {"10:03:00": photo(0, 4)}).items()):
        shot(card, f"{9 - number}.jpg", upload, time)  # named against the order of time

    def found(**settings):
        survey(keeper, card, out, **settings)
        return cells(out / "encounters.csv", "encounter", "guess", "frames")

    assert found() == [("1", "w0", "2"), ("2", "w1", "2"), ("3", "w0", "1")]
    features = json.loads((out / "encounters.geojson").read_text())["features"]
    assert [feature["geometry"]["coordinates"] for feature in features] == [[-70, 42]] * 3
    shot(card, "earlier.jpg", photo(2, 3), "09:00:00"), shot(card, "1.jpg", photo(1, 4), "10:00:08")
    assert found() == [("1", "w0", "2"), ("2", "w1", "3"), ("3", "w0", "1"), ("4", "w2", "1")]
    assert found(gap_s=300) == [("1", "w0", "3"), ("2", "w1", "3"), ("4", "w2", "1")]


def test_a_calf_is_not_taken_for_its_mother():
    mother, calf = (100, 100, 300, 200), (230, 230, 120, 80)
    assert same_animals([mother, calf], [(235, 228, 120, 80), (90, 110, 300, 200)]) == {0: 1, 1: 0}
    assert same_animals([calf], [mother]) == same_animals([mother], [calf]) == {}


def test_video_is_sampled_with_time_stamps_and_resumed(keeper, scenes, card, out):
    tags = {"creation_time": "2026-07-04T10:00:00Z", "location": "+42.5-070.25/"}
    write_video(card / "dive.MP4", scenes, **tags)
    twice = Method(frames_per_s=2)
    with closing(Survey(keeper, card, out, Settings(twice))) as job:
        results = job.run(job.plan()[1])
        assert [next(results).frame for _ in range(3)] == [0, 1, 2]
    assert [frame for _, frame in survey(keeper, card, out, method=twice).done] == [
        3,
        4,
        5,
        6,
        7,
        -1,
    ]
    assert survey(keeper, card, out, method=twice).done == []
    assert survey(keeper, card, out).counts["in_utc"] == 4
    table = rows(out / "photos.csv")
    assert [(row["video_s"], row["animals"]) for row in table] == [
        (f"{s}.0", f"{min(s, 1)}") for s in range(4)
    ]
    assert (table[2]["time"], table[2]["longitude"]) == ("2026-07-04T10:00:02+00:00", "-70.25")
    assert cells(out / "encounters.csv", "encounter", "guess", "frames") == [("1", "w0", "3")]
    with logbook(keeper, out) as book:
        assert book.original(next(book.photos(empty=True)).id).startswith(b"\xff\xd8")
        decide(book, 1, "match", "w0")
    survey(keeper, card, out, method=Method(frames_per_s=0.01))
    (decision,) = rows(out / "decisions.csv")
    assert (os.path.isfile(decision["image"]), len(rows(out / "sightings.csv"))) == (True, 3)


def test_turned_cut_and_false_videos(engine, scenes, card, out):
    write_video(card / "turned.mov", [np.rot90(scenes[1], -1).copy()], rotation=90)
    whole = write_video(card / "cut.mkv", scenes).read_bytes()
    (card / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    (card / "list.mp4").write_text("ffconcat version 1.0\nfile turned.mov\n")
    (card / "empty.mov").touch()
    os.mkfifo(card / "pipe.mp4")
    survey(engine, card, out)
    table = cells(out / "photos.csv", "photo", "status")
    *frames, end = (status for name, status in table if name == "cut.mkv")
    assert (set(frames), end in {"truncated", "corrupt"}) == ({"ok"}, True)
    assert table[-4:-1] == [
        ("empty.mov", "empty"),
        ("list.mp4", "corrupt"),
        ("pipe.mp4", "unreadable"),
    ]
    (row,) = (r for r in rows(out / "sightings.csv") if r["photo"] == "turned.mov")
    centre = [int(row["x"]) + int(row["width"]) / 2, int(row["y"]) + int(row["height"]) / 2]
    assert centre == pytest.approx(whale(0, 1).pose.mean(axis=0), abs=40)


def test_a_late_sidecar_gives_the_same_video_its_positions(engine, scenes, card, out):
    write_video(card / "DJI_1.MP4", scenes[1:2])
    survey(engine, card, out)
    (card / "DJI_1.SRT").write_text(subtitles(["[latitude: 41.9] [longitude: -70.2]"]))
    survey(engine, card, out)
    assert cells(out / "encounters.csv", "encounter", "latitude") == [("1", "41.9")]


def test_a_video_in_utc_takes_the_local_time_of_the_photos(keeper, scenes, card, out):
    write_video(card / "dive.mp4", scenes[1:2], creation_time="2026-05-02T00:10:20Z")
    survey(keeper, card, out)
    saved(card, timed(scenes[2], "2026:05:01 20:10:00", "-04:00"))
    saved(card, timed(scenes[3], "2026:05:01 20:10:40"), "no-offset.jpg")
    assert survey(keeper, card, out).counts["in_utc"] == 0
    assert cells(out / "sightings.csv", "encounter", "time") == [
        ("1", "2026-05-01T20:10:00-04:00"),
        ("1", "2026-05-01T20:10:20-04:00"),
        ("1", "2026-05-01T20:10:40"),
    ]


def test_a_wrong_clock_a_zone_and_a_track(keeper, scenes, card, out, tmp_path):
    write_video(card / "dive.mp4", scenes[1:2], creation_time="2026-05-02T00:10:20Z")
    saved(card, timed(scenes[2], "2026:05:01 19:10:00"), "Nikon/1.jpg")
    (track := tmp_path / "track.csv").write_text(
        "time,lat,lon\n2026-05-02T00:09:00Z,41,-70\n2026-05-02T00:11:00Z,42,-70\n"
    )
    assert survey(keeper, card, out, Corrections.read([], None, [track])).counts["off_track"] == 1
    fixed = Corrections.read(["nikon=+1:00"], "America/New_York", [track])
    for corrections in (fixed, None):  # the journal remembers them
        assert survey(keeper, card, out, corrections).done == []
        assert cells(out / "sightings.csv", "encounter", "time", "latitude") == [
            ("1", "2026-05-01T20:10:00-04:00", "41.5"),
            ("1", "2026-05-01T20:10:20-04:00", "41.6666667"),
        ]
    with logbook(keeper, out) as book:
        Reviewer(book, "ann").decide(1, 0, book.encounter(1).sightings[0].id, Verdict.NEW, "Ada")
    survey(keeper, card, out, Corrections.read(["0"], None, []))
    assert cells(out / "photos.csv", "time", "latitude")[0] == ("2026-05-01T19:10:00-04:00", "")
    (entry,) = keeper.catalog.record("Ada")
    assert entry.circumstances.time == "2026-05-01T19:10:00-04:00"
    with pytest.raises(UsageError, match="no file in the folder matches 'canon'"):
        survey(keeper, card, out, Corrections.read(["canon=+1:00"], None, []))


def test_clock_shifts_and_zones_as_they_are_typed():
    typed = ["+1:00", "-0:02:30", "a=b/*=365d", "-1d 2:00", "0"]
    assert [ClockShift.parse(text).seconds for text in typed] == [3600, -150, 31536000, -93600, 0]
    for shifts, zone in ((["90"], None), (["+"], None), ([], "Mars/Olympus"), ([], "+25:00")):
        with pytest.raises(UsageError):
            Corrections.read(shifts, zone, [])
