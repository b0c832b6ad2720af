"""Surveys of boxes from the user's own detector."""

import numpy as np
import pytest

from callosity.engine import Catalog, Engine, Request, Upload
from callosity.engine.errors import LabelError, UsageError
from support import PAIR, encoded, pair, photo, rows, run, saved, sea
from support.surveys import cells, decide, logbook, survey, write_rows, write_video
from support.training import swimmer

BOXES = [(20, 30, 96, 32), (200, 10, 32, 96)]


def pod():
    pixels = np.full((160, 300, 3), 25, np.uint8)
    pixels[30:62, 20:116], pixels[10:106, 200:232] = swimmer(0, 0), np.rot90(swimmer(1, 0))
    return Upload("pod.png", encoded(pixels, "PNG"))


def sheet(path, name, boxes):
    columns = ("image", "x", "y", "width", "height")
    write_rows(path, [dict(zip(columns, (f"card/{name}", *box), strict=True)) for box in boxes])
    return path


@pytest.fixture(scope="module")
def beluga():
    return Engine("beluga", device="cpu")


@pytest.fixture
def boxes(card, tmp_path):
    saved(card, pod()), saved(card, sea())
    return sheet(tmp_path / "boxes.csv", "pod.png", BOXES)


def places(out):
    found = cells(out / "sightings.csv", "x", "y", "width", "height")
    return np.array(sorted(tuple(map(int, box)) for box in found))


def test_each_box_is_a_sighting_and_other_photos_are_empty(boxes, card, out):
    result = run("survey", card, "--out", out, "--models", "beluga", "--boxes", boxes)
    assert "2 photos, 2 sightings" in result.stderr, result.stderr
    assert np.array_equal(places(out), BOXES)


def test_only_photos_whose_boxes_changed_are_looked_at_again(beluga, boxes, card, out):
    survey(beluga, card, out, boxes=boxes)
    saved(card, pod(), "copy.png")
    assert survey(beluga, card, out, boxes=sheet(boxes, "pod.png", BOXES[::-1])).names == []
    assert len(places(out)) == 2
    assert (
        "sea.jpg" not in survey(beluga, card, out, boxes=sheet(boxes, "pod.png", BOXES[:1])).names
    )
    assert len(places(out)) == 1


def test_a_review_enrols_just_what_the_box_showed(beluga, boxes, card, out, tmp_path):
    keeper = Engine.sharing(beluga.chain, Catalog.create(tmp_path / "c.sqlite"))
    survey(keeper, card, out, boxes=boxes)
    with logbook(keeper, out) as book:
        decide(book, 1, "new", "Ada"), decide(book, 2, "new", "Bo")
    seen = np.array([keeper.embed(Request(pod(), box=box)).animals[0].vector for box in BOXES])
    enrolled = np.array([entry.vector for _, entry in keeper.catalog.entries()])
    assert (enrolled @ seen.T).max(axis=0) == pytest.approx([1, 1], abs=1e-3)


def test_a_bundle_with_a_locator_looks_for_the_head_in_each_box(engine, card, out, tmp_path):
    saved(card, pair()), saved(card, photo())
    x, y = PAIR[1].pose.mean(axis=0)
    survey(
        engine, card, out, boxes=sheet(tmp_path / "b.csv", "pair.jpg", [(x - 99, y - 99, 198, 198)])
    )
    ((left, top, width, height),) = places(out)
    assert (left < x < left + width, top < y < top + height) == (True, True)


def test_a_box_off_its_photo_is_that_photos_error(beluga, boxes, card, out):
    surveyed = survey(beluga, card, out, boxes=sheet(boxes, "pod.png", [(900, 0, 50, 50)]))
    assert surveyed.counts["failed"] == 1
    assert "the box must have a size, and lie on" in str(rows(out / "photos.csv"))


def test_boxes_that_cannot_be_meant_are_refused(beluga, boxes, card, out, tmp_path, scenes):
    other = saved(tmp_path / "other", photo()).parent
    with pytest.raises(LabelError, match="no box for any photo"):
        survey(beluga, other, out, boxes=boxes)
    write_video(card / "a.mp4", scenes[:1])
    with pytest.raises(UsageError, match=r"a\.mp4 is a video"):
        survey(beluga, card, out, boxes=boxes)
