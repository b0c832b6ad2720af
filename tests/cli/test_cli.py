import csv
import socket

import pytest
from PIL import Image

from callosity.engine import Upload
from callosity.engine.images.pictures import PINK
from support import PAIR, altered_bundle, cut_short, json_lines, pair, photo, run, saved, sea, whale


@pytest.fixture
def folder(tmp_path):
    for name, upload in {
        "a [b].jpg": photo(),
        "b.jpg": cut_short(),
        "sub/ü.JPG": sea(),
        "notes.txt": sea(),
    }.items():
        saved(tmp_path / "photos", upload, name)
    return tmp_path / "photos"


@pytest.fixture
def labels(tmp_path):
    rows = [
        [
            saved(tmp_path, photo(i, take)).name,
            f"w{i}",
            "train" if take else "test",
            f"2024-05-0{3 - take}",
            *whale(i, take).pose.ravel(),
        ]
        for i in range(3)
        for take in range(3)
    ]
    rows.append([saved(tmp_path, sea()).name, "", "test", "2024-05-01"])
    with (tmp_path / "labels.csv").open("w", newline="") as file:
        header = [
            "image",
            "individual",
            "split",
            "date",
            "bonnet_x",
            "bonnet_y",
            "blowhead_x",
            "blowhead_y",
        ]
        csv.writer(file).writerows([header, *rows])
    return tmp_path / "labels.csv"


def test_identify_json(folder):
    result = run("identify", folder, folder / "gone.jpg", "--json", "--top", 2)
    found, cut, empty, gone = json_lines(result)
    assert result.returncode == 1
    assert (found["photo"], found["width"], found["height"]) == (
        str(folder / "a [b].jpg"),
        1536,
        1024,
    )
    (animal,) = found["animals"]
    assert {"score", "box", "keypoints", "matches", "unknown_probability"} <= animal.keys()
    assert (list(animal["keypoints"]), len(animal["box"]), list(animal["matches"][1])) == (
        ["bonnet", "blowhead"],
        4,
        ["individual", "probability"],
    )
    assert cut["error"] == {
        "code": "truncated",
        "message": f"{folder / 'b.jpg'} ends before its last row of pixels",
    }
    assert (empty["animals"], gone["error"]["code"]) == ([], "unreadable")
    assert "skipped 1 files" in result.stderr


@pytest.mark.parametrize("options", [["--json"], [], ["--passports", "--top", 1]])
def test_a_server_gives_the_same_output(folder, address, options):
    local, remote = (
        run("identify", folder, "--device", "cpu", *options),
        run("identify", folder, "--server", address, *options),
    )
    assert (remote.returncode, remote.stdout) == (local.returncode, local.stdout)
    assert "a [b].jpg" in remote.stdout


def test_odd_file_names_are_printed_harmlessly(tmp_path, address):
    for name in ("\x1b[31mred.jpg", "latin-\udce9.jpg"):
        saved(tmp_path, Upload(name, sea().data))
    result = run("identify", tmp_path, "--server", address)
    assert (result.returncode, result.stdout.count("no animal"), "\x1b" in result.stdout) == (
        0,
        2,
        False,
    )


def test_a_call_that_cannot_start_exits_2_with_nothing_on_stdout(folder, address, tmp_path):
    (tmp_path / "empty").mkdir()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for arguments, cause in [
            (
                ["identify", folder, "--server", f"127.0.0.1:{closed.getsockname()[1]}"],
                "no server answers",
            ),
            (["identify", folder, "--server", address, "--catalog", "x"], "has its own"),
            (["identify", folder, "--models", tmp_path], "not a bundle"),
            (["identify", folder, "--catalog", tmp_path / "c"], "no catalog"),
            (["identify", folder, "--backend", "tensorrt", "--device", "cpu"], "NVIDIA GPU"),
            (["identify", folder, "--box", "1,2,3,4"], "for one whole photo"),
            (["identify", tmp_path / "empty"], "no photos"),
            (["serve", "--port", address.split(":")[1]], "cannot listen"),
            (
                [
                    "serve",
                    "--port",
                    0,
                    "--models",
                    altered_bundle(tmp_path / "b", lambda m: m.pop("name")),
                ],
                "damaged",
            ),
            (
                ["catalog", "add", tmp_path / "gone.csv", "--catalog", tmp_path / "c"],
                "cannot be read",
            ),
        ]:
            result = run(*arguments)
            assert (result.returncode, result.stdout) == (2, "")
            assert cause in result.stderr
    assert not (tmp_path / "c").exists()


def test_a_curators_day(labels, tmp_path):
    catalog = ["--catalog", tmp_path / "whales.sqlite"]
    assert run("catalog", "add", labels, "--split", "train", *catalog).stdout.startswith(
        "6 added, 0 there"
    )
    assert run("catalog", "add", labels, "--split", "train", *catalog).stdout.startswith(
        "0 added, 6 there"
    )
    for change in (
        ["rename", "w0", "=Anchor"],
        ["merge", "w1", "w2"],
        ["undo"],
        ["remove", "w2"],
        ["reembed"],
    ):
        assert run("catalog", *change, *catalog).returncode == 0
    assert json_lines(run("catalog", "list", *catalog, "--json")) == [
        {"individual": n, "photos": 2} for n in ("=Anchor", "w1")
    ]
    assert len(json_lines(run("catalog", "log", *catalog, "--json"))) == 5

    points = ",".join(map(str, PAIR[1].pose.ravel()))
    (answer,) = json_lines(
        run("identify", saved(tmp_path, pair()), "--keypoints", points, *catalog, "--json")
    )
    assert answer["animals"][0]["matches"][0]["individual"] == "w1"
    (ranking,) = json_lines(
        run(
            "identify", tmp_path / "0-0.jpg", tmp_path / "0-1.jpg", "--together", *catalog, "--json"
        )
    )
    assert ranking["matches"][0]["individual"] == "=Anchor"

    assert (
        run(
            "evaluate", labels, "--split", "test", *catalog, "--submission", tmp_path / "s.csv"
        ).returncode
        == 0
    )
    header, *rows = csv.reader((tmp_path / "s.csv").read_text().splitlines())
    assert header == ["Image", "'=Anchor", "w1"]
    assert [sum(map(float, row[1:])) for row in rows] == pytest.approx([1] * 4, abs=1e-4)


def test_conflicting_labels_are_listed_before_anything_is_enrolled(tmp_path):
    saved(tmp_path, photo(), "a.jpg")
    (tmp_path / "l.csv").write_text("image,individual\na.jpg,x\na.jpg,y\na.jpg,\n")
    result = run("catalog", "add", tmp_path / "l.csv", "--catalog", tmp_path / "c")
    assert (
        result.returncode,
        "has no individual" in result.stderr,
        "labelled x and y" in result.stderr,
    ) == (2, True, True)


def test_evaluate(labels, tmp_path):
    catalog = ["--catalog", tmp_path / "c"]
    run("catalog", "add", labels, "--split", "train", *catalog)
    (figures,) = json_lines(
        run("evaluate", labels, "--split", "test", *catalog, "--json", "--plot", tmp_path / "p.png")
    )
    expected = {
        "labels": 4,
        "in_catalog": 3,
        "top_1": 1,
        "keypoints_within_0.2_d": 1,
        "empty_answered_empty": 1,
        "false_animals": 0,
    }
    assert expected.items() <= figures.items()
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    (by_date,) = json_lines(
        run("evaluate", labels, "--split", "train", "--split-by", "date", "--json")
    )
    assert (by_date["labels"], by_date["top_1"]) == (3, 1)


def test_demo():
    result = run("demo")
    assert result.returncode == 0
    assert "these whales are drawn" in result.stdout
    for name in ("Anchor", "Bramble", "Comet"):
        assert (
            result.stdout.split(f"{name.lower()}-again.jpg: 1 animal\n")[1]
            .splitlines()[1]
            .split()[0]
            == name
        )
    assert "anchor-and-comet.jpg: 2 animals" in result.stdout
    assert "open-sea.jpg: no animal" in result.stdout


def test_demo_with_a_folder(folder):
    result = run("demo", folder)
    assert (result.returncode, "whale_" in result.stdout, "drawn" in result.stdout) == (
        0,
        True,
        False,
    )


def test_doctor():
    (report,) = json_lines(run("doctor", "--json"))
    assert {"backend": "onnxruntime", "device": "cpu", "problem": None} in report["backends"]
    assert report["auto"] == next(trial for trial in report["backends"] if trial["problem"] is None)


def test_bench_reports_every_interface_and_stage(tmp_path):
    rows = json_lines(run("bench", saved(tmp_path, photo()), "--seconds", 0.2, "--json"))
    lone = [row for row in rows if row["load"] == "lone photo"]
    assert [row["interface"] for row in lone] == [
        "in process",
        "gRPC",
        "Open Inference, gRPC",
        "HTTP",
        "Open Inference, REST",
        "Wildbook",
    ]
    for row in lone:
        assert 0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"]
        assert row["peak_mb"] > 0
        assert {"decode", "locator", "keypoints", "identifier"} <= row["stage_ms"].keys()


def test_bench_overload_accounts_for_every_call(tmp_path):
    (row,) = json_lines(
        run("bench", saved(tmp_path, photo()), "--overload", "--seconds", 1, "--json")
    )
    assert (row["wrong"], row["failed"]) == (0, 0)
    assert row["answered"] > 0


def test_bench_offers_a_fixed_rate_to_a_server_and_plots_it(tmp_path, address):
    load = ["--segment", "--server", address, "--rate", 10, "--callers", 2, "--seconds", 0.5]
    result = run("bench", saved(tmp_path, photo()), *load, "--json", "--plot", tmp_path / "a.png")
    rows = json_lines(result)
    assert [row["load"] for row in rows] == ["lone photo", "stream", "2 callers", "10 a second"]
    assert (rows[-1]["photos"], rows[-1]["refused"]) == (5, 0)
    assert Image.open(tmp_path / "a.png").width > 500


def test_identify_saves_annotated_pictures(tmp_path):
    saved(tmp_path / "in" / "day", photo())
    (answer,) = json_lines(
        run("identify", tmp_path / "in", "--pictures", tmp_path / "out", "--json")
    )
    picture = Image.open(tmp_path / "out" / "day" / "0-0.jpg")
    x, y = map(round, answer["animals"][0]["keypoints"]["bonnet"])
    assert picture.getpixel((x, y)) == pytest.approx(PINK, abs=30)
