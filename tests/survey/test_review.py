"""The review's server: who gets in, what it shows, and what it writes."""

import shutil
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from PIL import Image

from callosity.engine import Catalog, Engine, Upload
from callosity.engine.errors import ServerError
from callosity.engine.geometry import Size, Window
from callosity.engine.images.raster import Raster
from callosity.engine.images.reading import PhotoFile
from callosity.survey.report import page
from callosity.survey.settings import Method, Settings
from support import encoded, photo, pixels, rows, run, saved
from support.review import KNOWN, Served, flown, reviewing, surveyed
from support.surveys import typed_row, write_rows
from support.videos import write_clip

AS_ENROLLED = dict.fromkeys(KNOWN, 2)


@pytest.fixture
def flight(engine, tmp_path_factory, tmp_path):
    return flown(engine.chain, tmp_path_factory.getbasetemp()).copied(tmp_path)


@pytest.fixture
def review(flight):
    with reviewing(flight.out, flight.catalog) as served:
        yield served


def picture(review, address):
    return PhotoFile.open(review.get(address)).decode()


def likeness(one, other):
    other = cv2.resize(other, one.shape[1::-1], interpolation=cv2.INTER_AREA)
    return np.corrcoef(one[..., 1].ravel(), other[..., 1].ravel())[0, 1]


def test_no_other_user_or_site_gets_in(review):
    address = urlsplit(review.address)
    assert address.hostname == "127.0.0.1"
    body = review.decision(1, "unusable")
    for root in ("/", "//", f"{address.path[:-2]}/", "/%C3%A9/"):
        for path in ("", "encounters", "heads/1/stored", "static/main.js"):
            assert review.call(f"http://{address.netloc}{root}{path}")[0] == 403
        assert review.call(f"http://{address.netloc}{root}decide", body)[0] == 403
    for headers in (
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": f"rebound.example:{address.port}"},
    ):
        assert review.call("encounters", headers=headers)[0] == 403
        assert review.call("decide", body, headers)[0] == 403
    assert review.call("decide", body, {"Content-Type": "text/plain"})[0] == 403
    assert review.call("static/..%2Fserver.py")[0] == 404
    assert review.verdicts() == {}
    assert b"<title>" in review.get(review.address.rstrip("/"))
    tunnelled = {"Host": "localhost:8000", "Origin": "http://localhost:8000"}
    assert review.call("decide", body, tunnelled)[0] == 200


def test_a_wrong_call_is_refused_in_words(review):
    body = review.decision(1, "new", "Ada")
    for path, wrong in [
        ("encounters/99", None),
        ("encounters/one", None),
        (f"heads/{2**70}/stored", None),
        ("photos/99", None),
        ("decide", body | {"kind": "maybe"}),
        ("decide", body | {"name": "NA"}),
        ("decide", body | {"name": "bramble"}),
        ("decide", body | {"author": " "}),
        ("decide", body | {"sighting": review.get("encounters/2")["shown"]}),
        ("mark", {"author": "Ana", "photo": 1, "pose": [[1, 2], [float("nan"), 4]]}),
        ("mark", {"author": "Ana", "photo": 1, "pose": [[1, 2], [1, 2]], "overrule": True}),
        ("undo", {"author": "Ana", "act": 99}),
    ]:
        status, reply = review.call(path, wrong)
        assert (400 <= status < 500, reply["kind"] != "question") == (True, True), (path, wrong)
        assert reply["message"]
    assert review.verdicts() == {}


def test_two_reviews_see_each_other_and_a_stale_change_is_refused(review, flight):
    with reviewing(flight.out, flight.catalog) as colleague:
        assert colleague.address.split("/")[3] != review.address.split("/")[3]
        revision = review.get("encounters")["revision"]
        assert review.get(f"encounters?since={revision}") is None
        mine = review.decide(1, "match", "Bramble")
        stale = review.decision(1, "unusable")
        colleague.decide(1, "match", "whale_08017", author="Cy")
    for path, body in (("decide", stale), ("undo", {"act": mine["act"], "author": "Ana"})):
        status, reply = review.call(path, body)
        assert (status, reply["kind"]) == (409, "stale")
    assert review.get("encounters/1")["decision"]["author"] == "Cy"
    assert flight.held() == AS_ENROLLED | {"whale_08017": 3}


def test_a_doubt_can_be_overruled(review):
    review.decide(4, "match", "Bramble")
    status, reply = review.call("decide", review.decision(5, "match", "Bramble"))
    assert (status, reply["kind"], review.verdicts()) == (409, "question", {4: "Bramble"})
    review.decide(5, "match", "Bramble", overrule=True)
    review.decide(2, "new", "whale_8017", distinct=True)
    assert review.verdicts() == {2: "whale_8017", 4: "Bramble", 5: "Bramble"}


def test_an_encounter_is_not_scored_against_its_own_photo(review):
    before = review.get("encounters/6")["candidates"][0]
    review.decide(6, "match", before["name"])
    after = review.get("encounters/6")["candidates"][0]
    assert after["probability"] == pytest.approx(before["probability"])
    assert len(after["photos"]) == 2
    assert len(review.get("whales?text=Comet&encounter=1")["containing"][0]["photos"]) == 3


def test_the_next_flight_in_the_same_folder_starts_clean(flight, tmp_path):
    with reviewing(flight.out, flight.catalog) as review:
        review.decide(1, "match", "Bramble")
    shutil.move(flight.out, tmp_path / "archive")
    card = saved(tmp_path / "card", photo(2, 5), "a1.jpg").parent
    surveyed(Engine(catalog=flight.catalog), card, flight.out)
    with reviewing(flight.out, flight.catalog) as review:
        assert review.verdicts() == {}
        review.decide(1, "match", "<u>Comet")
    assert [row["individual"] for row in rows(flight.out / "decisions.csv")] == ["<u>Comet"]
    assert flight.held() == AS_ENROLLED | {"Bramble": 3, "<u>Comet": 3}


def test_decisions_in_the_folders_sheet_are_there_from_the_start(flight):
    seen = next(row for row in rows(flight.out / "sightings.csv") if row["photo"] == "comet.jpg")
    write_rows(flight.out / "decisions.csv", [typed_row(seen, "match", "<u>Comet")])
    with reviewing(flight.out, flight.catalog) as review:
        assert review.verdicts() == {6: "<u>Comet"}


def test_a_head_has_the_originals_detail_and_never_another_photos(engine, tmp_path):
    """The photo is large and stored on its side, and its grain is lost in any reduced copy."""
    large = cv2.resize(pixels(), None, fx=3, fy=3)
    grain = np.random.default_rng(0).integers(0, 30, large.shape[:2], np.uint8)
    large = cv2.add(large, np.dstack([grain] * 3))
    turned = encoded(np.rot90(large), quality=95, exif=_orientation(6))
    path = saved(tmp_path / "card", Upload("a.jpg", turned))
    surveyed(engine, path.parent, tmp_path / "out")
    with reviewing(tmp_path / "out") as review:
        window = Window(*review.get("setup")["window"])
        (frame,) = review.get("encounters/1")["frames"]
        whole = review.get(f"photos/{frame['photo']['id']}")["picture"]
        head, points = picture(review, frame["picture"]["original"]), np.array(frame["pose"])
        size = Size(*head.shape[1::-1])
        expected = Raster(large).warp(window.view(points, size), size)
        assert size.width >= window.size(np.linalg.norm(points[0] - points[1])).width
        halved = cv2.resize(cv2.pyrDown(head), size)
        assert (
            likeness(_grain(head), _grain(expected)) > 0.8 > likeness(_grain(halved), _grain(head))
        )
        assert picture(review, whole["original"]).shape == large.shape

        for lose in (lambda: path.write_bytes(photo(1).data), path.unlink):
            lose()
            assert review.call(frame["picture"]["original"]) == (204, b"")
            assert review.call(whole["original"]) == (204, b"")
        stored = picture(review, frame["picture"]["stored"])
        assert likeness(_middle(stored), _middle(expected)) > 0.9


def _orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


def _grain(image):
    return image - cv2.GaussianBlur(image.astype(np.float32), None, 1.5)


def _middle(image):
    height, width, _ = image.shape
    return image[height // 3 : -height // 3, width // 3 : -width // 3]


def test_a_video_is_reviewed_and_enrolled_without_its_file(flight, tmp_path):
    (tmp_path / "card").mkdir()
    write_clip(tmp_path / "card" / "clip.mp4", 3)
    surveyed(Engine(catalog=flight.catalog), tmp_path / "card", tmp_path / "video")
    shutil.rmtree(tmp_path / "card")
    with reviewing(tmp_path / "video", flight.catalog) as review:
        frames = review.get("encounters/1")["frames"]
        assert [frame["photo"]["name"] for frame in frames[:2]] == [
            "clip.mp4 at 0 s",
            "clip.mp4 at 1 s",
        ]
        assert picture(review, frames[1]["picture"]["original"]).shape[1] > 500
        review.decide(1, "match", "whale_08017")
    assert flight.held() == AS_ENROLLED | {"whale_08017": 3}


def test_a_survey_of_crops(review, tmp_path):
    crop = picture(review, review.get("encounters/1")["frames"][0]["picture"]["thumbnail"])
    squashed = Upload("crop.png", encoded(cv2.resize(crop, (224, 224)), "PNG"))
    catalog = Catalog.create(tmp_path / "crops.sqlite")
    card, settings = saved(tmp_path / "card", squashed).parent, Settings(Method(passports=True))
    surveyed(Engine(catalog=catalog.path), card, tmp_path / "crops", settings)
    with reviewing(tmp_path / "crops", catalog.path) as crops:
        assert crops.get("setup")["keypoints"] == []
        shown = picture(crops, crops.get("encounters/1")["frames"][0]["picture"]["thumbnail"])
        assert likeness(shown, crop) > 0.95
        crops.decide(1, "new", "Ada")
    assert [individual.name for individual in catalog.individuals()] == ["Ada"]


def test_the_report_pictures_the_most_urgent(flight, monkeypatch):
    monkeypatch.setattr(page, "MOST_PICTURED", 2)
    with reviewing(flight.out, flight.catalog) as review:
        review.decide(2, "new", "<i>Ada")
    articles = (flight.out / "review.html").read_text("utf-8").split("<article")[1:]
    assert ["<img" in article for article in articles].count(True) == 2
    assert "<img" in articles[1]
    assert "&lt;i&gt;Ada, a new whale" in articles[1]


def test_a_busy_port_is_named(review, flight):
    port = urlsplit(review.address).port
    with (
        pytest.raises(ServerError, match=f"port {port}"),
        reviewing(flight.out, flight.catalog, port),
    ):
        pass


def test_the_command_serves_until_it_is_stopped(flight, tmp_path):
    command = [sys.executable, "-m", "callosity.cli", "review", flight.out]
    options = ["--catalog", flight.catalog, "--reviewer", "Di"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            review = Served(process.stdout.readline().strip())
            assert review.get("setup")["reviewer"] == "Di"
            review.decide(6, "match", "<u>Comet")
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert rows(flight.out / "encounters.csv")[5]["confirmed_individual"] == "<u>Comet"

    refused = run("review", tmp_path / "nothing")
    assert (refused.returncode, refused.stdout, "nothing" in refused.stderr) == (2, "", True)
    assert not (tmp_path / "nothing").exists()


def test_a_lack_of_memory_is_one_line():
    program = (
        "from callosity.cli import main\n"
        "main.app.command('fill')(lambda: bytearray(2**62))\n"
        "main.main()"
    )
    ended = subprocess.run([sys.executable, "-c", program, "fill"], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (
        2,
        "callosity: there is not enough memory for this\n",
    )
