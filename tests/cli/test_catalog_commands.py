import json
import shutil

import pytest
from typer.testing import CliRunner

from callosity.cli.main import app
from callosity.engine import Catalog, Engine
from callosity.engine.bundles.bundle import sha256
from callosity.engine.errors import UsageError
from callosity.server.server import serving
from support import photo, saved, sea, stamped, whale
from support.catalogs import contents
from support.postgres import running_postgres
from support.surveys import decide, logbook, shot, survey


def call(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def sheet(tmp_path):
    saved(tmp_path, stamped(photo(0, 1), "2023:03:04 09:00:00", (41.5, -70.25)), "a.jpg")
    for name, upload in {"b.jpg": photo(0, 2), "c.jpg": photo(1, 1), "d.jpg": photo(2)}.items():
        saved(tmp_path, upload, name)
    (tmp_path / "sheet.csv").write_text(
        "image,individual,date,place,sex,pod,observer\n"
        "a.jpg,Snow Cone,,Bay,F,J,Ann\n"
        "b.jpg,snow cone,2024-05-01,Fundy,,,Ann\n"
        "c.jpg,0123,2024-05-02,Fundy,M,K,Bo\n"
        "d.jpg,NA,2024-05-02,Fundy,,,Bo\n"
    )
    return tmp_path / "sheet.csv"


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        yield tmp_path / "whales.sqlite"
    else:
        with running_postgres() as server:
            yield server.new_database()


def test_from_a_sheet_to_a_capture_history(sheet, location, tmp_path):
    catalog = ["--catalog", location]
    added = call("catalog", "add", sheet, "--attribute", "pod", *catalog, status=1)
    assert added.stdout == "3 added, 0 there already, 1 not added\n"
    for remark in ("not used: observer;", "snow cone is taken to be Snow Cone", "d.jpg: 'NA'"):
        assert remark in added.stderr

    call("catalog", "edit", "snow cone", "born=2001", "other_names=3560", *catalog)
    shown = json.loads(call("catalog", "show", "3560", "--json", *catalog).stdout)
    assert (shown["sex"], shown["birth_year"], shown["attributes"]) == (
        "female",
        2001,
        {"pod": "J"},
    )
    assert [(s["time"], s["latitude"], s["place"]) for s in shown["sightings"]] == [
        ("2023-03-04T09:00:00", 41.5, "Bay"),
        ("2024-05-01", None, "Fundy"),
    ]
    assert "41.5      -70.25     Bay" in call("catalog", "show", "3560", *catalog).stdout

    asked = ["identify", saved(tmp_path, photo()), "--json", *catalog, "--where"]
    (animal,) = json.loads(call(*asked, "pod=K").stdout)["animals"]
    assert [match["individual"] for match in animal["matches"]] == ["0123"]
    with pytest.raises(UsageError, match="no 'colour' to filter by"):
        call(*asked, "colour=red")

    copy = ["--catalog", tmp_path / "copy.sqlite"]
    call("catalog", "backup", copy[1], *catalog)
    call("catalog", "move", "Snow Cone", "0123", "--photo", tmp_path / "b.jpg", *catalog)
    histories = call("catalog", "export", "--format", "mark", *catalog).stdout
    assert histories.endswith("/* 0123 */ 01 1;\n/* Snow Cone */ 10 1;\n")
    worst = json.loads(call("catalog", "audit", "--json", *catalog).stdout.splitlines()[0])
    assert (worst["photo"], worst["looks_like"]) == (str(tmp_path / "b.jpg"), "Snow Cone")
    merged = call("catalog", "import", copy[1], *catalog, status=1)
    assert "b.jpg is in the catalog as 0123" in merged.stderr

    call("catalog", "export", tmp_path / "record.csv", *copy)
    again = ["--catalog", tmp_path / "again.sqlite"]
    call("catalog", "add", tmp_path / "record.csv", *again)
    assert call("catalog", "export", *again).stdout == (tmp_path / "record.csv").read_text()
    assert "70.25" not in call("catalog", "log", *catalog).stdout


def test_a_doubtful_photo_and_a_twin_name_go_in_on_the_users_word(tmp_path):
    points = ",".join(map(str, whale().pose.ravel()))
    for upload in (photo(), photo(1), sea()):
        saved(tmp_path, upload)
    (tmp_path / "l.csv").write_text(
        "image,individual,bonnet_x,bonnet_y,blowhead_x,blowhead_y\n"
        f"0-0.jpg,0123,{points}\nsea.jpg,0123,{points}\n1-0.jpg,123,,,,\n"
    )
    add = ["catalog", "add", tmp_path / "l.csv", "--catalog", tmp_path / "c"]
    first = call(*add, status=1)
    assert first.stdout.startswith("1 added")
    assert ("--overrule" in first.stderr, "--distinct" in first.stderr) == (True, True)
    assert "not used" not in first.stderr
    assert call(*add, "--overrule", "sea.jpg", "--distinct", "123").stdout.startswith("2 added")


def test_decisions_enrol_the_reviewed_photo_and_not_the_next_cards(engine, tmp_path):
    card, out, path = tmp_path / "card", tmp_path / "out", tmp_path / "c"
    reviewed = shot(card, "IMG_1.jpg", photo()).read_bytes()
    survey(engine, card, out)
    with logbook(engine, out) as book:
        decide(book, 1, "new", "Alba")
    survey(engine, card, out)
    shot(card, "IMG_1.jpg", photo(1))

    elsewhere = shutil.copytree(out, tmp_path / "mailed", ignore=shutil.ignore_patterns("journal*"))
    refused = call("catalog", "add", elsewhere / "decisions.csv", "--catalog", path, status=1)
    assert "another checksum" in refused.stderr

    call("catalog", "add", out / "decisions.csv", "--catalog", path)
    assert contents(Catalog(path)) == {"Alba": 1}
    assert Catalog(path).record()[0].sha256 == sha256(reviewed)


def test_a_server_keeps_the_record_as_a_file_does(engine, sheet, tmp_path):
    served = Engine.sharing(engine.chain, Catalog.create(tmp_path / "served"))
    commands = [
        ["edit", "0123", "death=2025"],
        ["edit", "0123", "--photo", tmp_path / "c.jpg", "position=44.6,-66.5"],
        ["move", "Snow Cone", "Calf", "--photo", tmp_path / "b.jpg"],
        ["show", "0123"],
        ["export"],
    ]
    with serving([served]) as addresses:
        said = []
        for place in (["--catalog", tmp_path / "local"], ["--server", addresses.grpc]):
            said.append([call("catalog", "add", sheet, "--attribute", "pod", *place, status=1)])
            said[-1] += [call("catalog", *command, *place) for command in commands]
            asked = ["identify", tmp_path / "a.jpg", *place, "--where"]
            with pytest.raises(UsageError, match="no 'colour' to filter by"):
                call(*asked, "colour=red")
            said[-1].insert(0, call(*asked, "sex=male"))
    local, remote = ([result.stdout for result in results] for results in said)
    assert remote == local
    assert "44.6" in remote[-1]


def test_an_export_never_takes_the_catalogs_place(tmp_path):
    path = Catalog.create(tmp_path / "c").path
    call("catalog", "export", path, "--catalog", path, status=2)
    assert Catalog(path).individuals() == []
