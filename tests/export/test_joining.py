"""A segmenter and an identifier in one bundle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callosity.engine import Catalog, Engine, Request
from callosity.engine.bundles.bundle import Bundle, SegmentBundle
from callosity.engine.errors import UsageError
from callosity.engine.geometry import Box, TurnedBox, Window, keypoint_error
from callosity.engine.images.reading import PhotoFile
from callosity.engine.segment.regions import turned_box
from callosity.export.joining import join_bundles
from callosity.server import Client
from callosity.server.server import serving
from support import PAIR, pair, photo, run, saved, sea, whale
from support.surveys import decide, logbook, shot, survey
from support.training import drawn_whales


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = drawn_whales(tmp_path_factory.mktemp("joining"))
    labels = ["--frames", folder / "frames.csv"]
    result = run("join", "right-whale-heads", "right-whale", *labels, "--out", folder / "joined")
    assert result.returncode == 0, result.stderr
    return Engine(folder / "joined", device="cpu")


@given(st.floats(-1.5, 1.5), st.floats(60, 140), st.floats(15, 40), st.sampled_from([1, 3]))
def test_a_region_gives_the_box_that_it_lies_along(theta, length, width, step):
    ys, xs = np.mgrid[-110:90, -90:110]
    turned = (xs + 1j * ys) * np.exp(-1j * theta)
    inside = np.hypot(turned.real / length, turned.imag / width) < 0.5
    box = turned_box(inside, Box(1000, 50, 200 * step, 200 * step))
    assert box.theta == pytest.approx(theta, abs=0.05)
    assert box.centre == pytest.approx((999.5 + 90.5 * step, 49.5 + 110.5 * step), abs=step)
    assert np.divide(box[2:4], 1.125 * step) == pytest.approx((length, width), abs=1.5)


@given(st.tuples(*[st.integers(2, 900)] * 4), st.floats(-3, 3))
def test_a_box_comes_back_from_its_frame(sides, theta):
    box, window = TurnedBox(*sides, theta), Window(-1.2, -0.4, 0.8, 0.6)
    again = TurnedBox.showing(window, box.frame(window))
    assert (again[:4], again.theta) == (sides, pytest.approx(theta, abs=1e-8))


def test_it_finds_each_head_and_which_way_it_faces(joined):
    assert set(joined.bundle.manifest.networks) == {"segmenter", "identifier"}
    shots = [(identity, 7) for identity in range(8)]
    answers = joined.identify_many(photo(*each) for each in shots)
    errors = [
        keypoint_error(answer.animals[0].pose, whale(*each).pose)
        for answer, each in zip(answers, shots, strict=True)
    ]
    assert sum(error < 0.4 for error in errors) >= 7
    assert [len(joined.identify(each).animals) for each in (pair(), sea())] == [len(PAIR), 0]


def test_it_keeps_the_identifiers_model_and_catalog(joined, engine):
    assert joined.bundle.model_id == engine.bundle.model_id
    assert joined.gallery().names == engine.gallery().names


def test_a_server_and_pytorch_give_the_same_animals(joined):
    expected = joined.identify(pair())
    with serving([joined]) as at, Client(at.grpc) as client:
        assert client.identify(pair()) == expected
    on_torch = Engine(joined.bundle.folder, backend="torch", device="cpu").identify(pair())
    for ours, theirs in zip(expected.animals, on_torch.animals, strict=True):
        assert keypoint_error(ours.pose, theirs.pose) < 0.1


def test_a_confirmed_sighting_is_enrolled_as_it_was_seen(joined, tmp_path):
    keeper = Engine.sharing(joined.chain, Catalog.create(tmp_path / "c.sqlite"))
    path = shot(tmp_path / "card", "a.jpg", photo(5))
    survey(keeper, path.parent, tmp_path / "out")
    with logbook(keeper, tmp_path / "out") as book:
        decide(book, 1, "new", "Ada")
    ((_, entry),) = keeper.catalog.entries()
    assert entry.vector @ keeper.embed(path).animals[0].vector > 0.999
    stored = Request(entry.crop.jpeg, passport=entry.crop.window)
    assert entry.vector @ keeper.embed(stored).animals[0].vector > 0.9


def test_what_cannot_be_joined_is_refused(tmp_path):
    with pytest.raises(UsageError, match="give --frames"):
        join_bundles(SegmentBundle(), Bundle(), tmp_path / "b", name="b")
    assert not (tmp_path / "b").exists()


def test_segmenting_cuts_a_flat_crop_of_each_animal(tmp_path):
    saved(tmp_path / "whales" / "w0", photo()), saved(tmp_path / "whales" / "w1", sea())
    result = run("segment", tmp_path / "whales", "--crops", tmp_path / "crops")
    assert result.returncode == 0, result.stderr
    (crop,) = (tmp_path / "crops").rglob("*.jpg")
    width, height = PhotoFile.open(crop).size
    assert crop.parent.name == "w0"
    assert 3 * np.linalg.norm(np.subtract(*whale().pose)) > width > 1.2 * height
