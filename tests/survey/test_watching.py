"""Following a folder while a camera writes to it."""

import signal
from contextlib import closing

import pytest

from callosity.engine.errors import LabelError
from callosity.survey import watching
from callosity.survey.results import WHOLE
from callosity.survey.survey import Survey
from callosity.survey.watch_list import read_watch_list
from support import cut_short, photo, rows, saved, sea
from support.surveys import cells, started, variant, write_video


@pytest.fixture
def watcher(keeper, card, out):
    saved(card, sea())
    with closing(Survey(keeper, card, out)) as job:
        said = []
        made = watching.Watcher(job, said.append)
        made.said = said
        made.results = lambda: [result for _ in range(3) for result in made.poll()]
        made.settle = lambda: [(result.job.name, result.status) for result in made.results()]
        assert len(made.settle()) == 1
        yield made


def test_it_waits_for_a_half_written_file(watcher, card, monkeypatch):
    saved(card, cut_short(), "new.jpg"), saved(card, variant(cut_short(), 1), "broken.jpg")
    assert watcher.settle() == []
    saved(card, photo(), "new.jpg")
    assert watcher.settle() == [("new.jpg", "ok")]
    monkeypatch.setattr(watching, "PATIENCE_S", 0)
    assert (watcher.settle(), watcher.settle()) == ([("broken.jpg", "truncated")], [])


def test_it_survives_a_card_that_is_pulled_out(watcher, card, tmp_path):
    card.rename(tmp_path / "pocket")
    assert (watcher.settle(), watcher.survey.finish().counts["absent"]) == ([], 1)
    saved((tmp_path / "pocket").rename(card), photo(), "new.jpg")
    assert (watcher.settle(), watcher.survey.finish().counts["absent"]) == ([("new.jpg", "ok")], 0)
    assert ["pulled out" in watcher.said[0], watcher.said[1:]] == [True, [f"{card} is back"]]


def test_it_goes_on_when_the_disk_fills_and_redoes_a_video(watcher, scenes, card, out, monkeypatch):
    db = watcher.survey.book.journal.db
    db.execute("PRAGMA max_page_count = 1")
    monkeypatch.setattr(watching, "PATIENCE_S", 0)
    write_video(card / "dive.mp4", scenes)
    assert [result.frame for result in watcher.results()] == [0, 1, 2, 3, WHOLE]
    assert ["the disk is full" in line for line in watcher.said] == [True]
    db.execute("PRAGMA max_page_count = 1000000")
    assert watcher.settle() == []  # the crew has heard of them all
    watcher.survey.finish()
    assert cells(out / "photos.csv", "animals")[:4] == [("0",), ("1",), ("1",), ("1",)]
    monkeypatch.setattr(watching, "LOW_BYTES", 10**18)
    watcher.settle()
    assert "nearly full" in watcher.said[-1]


def test_a_video_that_pauses_while_it_is_written_is_one_video(watcher, scenes, card, out):
    whole = write_video(card / "dive.mkv", scenes).read_bytes()
    unfinished = whole.replace(b"Lavf", b"Rec.", 1)  # its header is rewritten at the end
    (card / "dive.mkv").write_bytes(unfinished[: len(whole) // 2])
    first = [result.frame for result in watcher.results()]
    (card / "dive.mkv").write_bytes(whole)
    assert 1 in first
    assert first + [result.frame for result in watcher.results()] == [0, 1, 2, 3, WHOLE]
    assert watcher.survey.finish().counts["photos"] == 5


def test_a_watched_whale_stands_out_as_it_comes(keeper, card, out, tmp_path):
    card.mkdir()
    (tmp_path / "list.txt").write_text("\ufeffW1\r\n\r\n")
    call = [card, "--out", out, "--catalog", keeper.catalog.path]
    with started(*call, "--watch", "--watch-list", tmp_path / "list.txt") as process:
        try:
            lines = []
            for identity in range(2):
                saved(card, photo(identity, 3))
                lines.append(process.stdout.readline())
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert lines[0].startswith("0-3.jpg  w0 ")
    assert lines[1].startswith("*** WATCH LIST: w1 ***  1-3.jpg")
    assert (process.returncode, len(rows(out / "photos.csv"))) == (0, 2)


def test_a_misspelt_name_on_the_watch_list_is_refused(tmp_path):
    (tmp_path / "list.txt").write_text("w11")
    with pytest.raises(LabelError, match="no individual 'w11'"):
        read_watch_list(tmp_path / "list.txt", ["w1"])
