"""The store's contract. Every test that takes `place` runs on SQLite and on PostgreSQL."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callosity.engine import Catalog, Circumstances, Facts
from callosity.engine.catalog import gallery
from callosity.engine.catalog.entries import Entry, Identity
from callosity.engine.catalog.gallery import LiveGallery
from callosity.engine.catalog.importing import import_catalog
from callosity.engine.errors import CatalogError, CatalogUnavailableError
from support.catalogs import contents, entry, everything
from support.postgres import running_postgres


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def place(request, tmp_path_factory):
    """Gives a new place for a catalog at each call."""
    if request.param == "sqlite":
        return lambda: str(tmp_path_factory.mktemp("catalog") / "a b?#%.sqlite")
    server, numbers = request.getfixturevalue("postgres"), count()

    def new_schema():
        server.execute(f"CREATE SCHEMA {(name := f'whales{next(numbers)}')}")
        return f"{server.url('postgres')}?options=-csearch_path%3D{name}"

    return new_schema


@pytest.fixture
def catalog(place):
    created = Catalog.create(place())
    created.enrol([entry("a", 1, sex="female"), entry("a", 2), entry("Snow Cone", 3)], "m")
    return created


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def script(catalog, body):
    """Another process, in which `catalog` is this one."""
    location = getattr(catalog.path, "secret", str(catalog.path))
    start = f"from callosity.engine import Catalog\ncatalog = Catalog({location!r})\n"
    return subprocess.run([sys.executable, "-c", start + body], check=False).returncode


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.rename("nobody", "x"), "no individual called nobody"),
        (lambda c: c.remove("SnowCone"), "did you mean Snow Cone"),
        (lambda c: c.rename("a", "snow cone"), "has Snow Cone already"),
        (lambda c: c.rename("a", "x\ny"), "cannot name an individual"),
        (lambda c: c.rename("a", "Unknown"), "there is no name"),
        (lambda c: c.merge("a", "A"), "into itself"),
        (lambda c: c.remove("a", "3.jpg"), "no photo called"),
        (lambda c: c.move("a", "1.jpg", "A"), "a photo of a already"),
        (lambda c: c.edit("a", {"pod": "J", "sex": "both"}), "not female, male or unknown"),
        (lambda c: c.edit("a", {"alias": "snow cone"}), "a name of Snow Cone"),
        (lambda c: c.edit("a", {"latitude": "41"}), "belongs to a photo"),
        (lambda c: c.edit("a", {"sex": "F"}, "1.jpg"), "no sex"),
        (lambda c: c.enrol([entry("c", 4)], "other"), "takes none of model other"),
        (lambda c: c.add([entry("c", 4), entry("", 5)], "m"), "cannot name an individual"),
        (lambda c: Catalog.create(c.path), "exists already"),
        (lambda c: c.copy_to(c.path), "exists already"),
    ],
)
def test_a_refused_change_changes_nothing(catalog, change, message):
    before = everything(catalog)
    with pytest.raises(CatalogError, match=message):
        change(catalog)
    assert (everything(catalog), catalog.revision()) == (before, 1)


def test_an_id_follows_its_individual_and_tells_of_its_removal(catalog):
    a, snow = catalog.individual("a").id, catalog.individual("Snow Cone").id
    catalog.rename("a", "Zoë'; -- 100%?")
    catalog.enrol([entry("a", 4)], "m")
    assert catalog.identities()[a] == Identity(a, "Zoë'; -- 100%?")
    assert catalog.individual("a").id != a
    catalog.merge("Zoë'; -- 100%?", "Snow Cone")
    assert catalog.identities()[a] == catalog.find("Zoë'; -- 100%?") == Identity(snow, "Snow Cone")
    assert catalog.individual("Snow Cone").facts.sex == "female"
    catalog.remove("Snow Cone")
    assert catalog.identities()[a] == Identity(snow, "Snow Cone", removed=True)
    (refused,) = catalog.enrol([entry("a", 5, individual_id=a)], "m")
    assert "has been removed" in refused.refusal.message
    catalog.undo()
    catalog.undo()
    assert catalog.identities()[a] == Identity(a, "Zoë'; -- 100%?")


def test_the_catalog_follows_a_decision_that_is_corrected_or_undone(catalog):
    (first,) = catalog.enrol([entry("calf", 7, decision="k", time="2024-05-01")], "m")
    catalog.enrol([entry("calf", 7, decision="k", time="2024-05-01")], "m")
    assert (catalog.decided(), catalog.revision()) == ({"k": first.photo}, 2)

    catalog.enrol([entry("a", 7, decision="k")], "m")
    assert contents(catalog) == {"a": 3, "Snow Cone": 1}
    assert not catalog.identities()[first.photo.individual_id].removed

    recut = entry("calf", 7, x=52.0, decision="k")
    (again,) = catalog.enrol([recut], "m")
    assert again.photo.individual_id == first.photo.individual_id
    assert catalog.crop(again.photo.id) == recut.crop
    assert contents(catalog) == {"a": 2, "calf": 1, "Snow Cone": 1}

    catalog.enrol([], "m", withdraw=["k", "never given"])
    assert (catalog.decided(), catalog.holding(recut.crop)) == ({}, None)
    catalog.undo()
    assert catalog.decided() == {"k": again.photo}


def test_a_decision_takes_back_only_what_it_enrolled_or_adopted(catalog):
    catalog.enrol([entry("a", 1, decision="k"), entry("a", 2, decision="l", adopt=True)], "m")
    (conflict,) = catalog.enrol([entry("a", 3, decision="n")], "m")
    assert (conflict.refusal.code, conflict.photo.individual) == ("conflict", "Snow Cone")
    catalog.enrol([], "m", withdraw="kln")
    assert [photo.name for photo in catalog.record()] == ["1.jpg", "3.jpg"]


def test_a_refused_correction_still_takes_the_wrong_photo_back(catalog):
    catalog.enrol([entry("a", 7, decision="k")], "m")
    catalog.enrol([entry("NA", 7, decision="k"), entry("b", 8)], "m")
    assert contents(catalog) == {"a": 2, "b": 1, "Snow Cone": 1}


def test_twin_names_give_one_individual_or_a_question(catalog):
    names = ["snow  cone", "1204", "1204.0", "0123", "123", "SnowCone", "NA", "1-23", "12-3"]
    outcomes = catalog.enrol([entry(name, 10 + i) for i, name in enumerate(names)], "m")
    assert contents(catalog) == {"a": 2, "Snow Cone": 2, "1204": 2, "0123": 1, "1-23": 1, "12-3": 1}
    assert outcomes[0].notes == ("snow  cone is taken to be Snow Cone",)
    assert "is 123 the same as 0123?" in outcomes[4].refusal.message

    catalog.edit("Snow Cone", {"other names": "SnowCone|3560"})
    catalog.enrol([entry("123", 14, distinct=True), entry("snowcone", 15), entry("3560", 16)], "m")
    assert (contents(catalog)["123"], contents(catalog)["Snow Cone"]) == (1, 4)


def test_a_twin_name_that_a_curator_gives_is_pointed_out(catalog):
    assert "new; merge it with Snow Cone if" in catalog.move("a", "1.jpg", "snow-cone").summary
    catalog.undo()
    assert "merge it with Snow Cone if" in catalog.rename("a", "SnowCone").summary


def test_a_name_that_was_merged_away_is_not_reused_in_silence(catalog):
    catalog.merge("a", "Snow Cone")
    (outcome,) = catalog.enrol([entry("a", 9)], "m")
    assert outcome.notes == ("a is a new individual; the one that had that name is now Snow Cone",)


def test_a_second_sheet_fills_gaps_and_overwrites_nothing(catalog):
    seen = {"time": "2024-05-01", "latitude": 41.912345, "longitude": -70.2, "place": "Bay"}
    catalog.enrol([entry("a", 1, **seen, birth_year=2001, death="dead")], "m")
    later = seen | {"time": "2024-05-01T10:00:00-04:00", "latitude": 12.5}
    (outcome,) = catalog.enrol([entry("a", 1, **later, sex="male", death="2024")], "m")
    assert outcome.notes == (
        "a keeps its sex female, and not male",
        "1.jpg keeps the position that the catalog has",
    )
    known = catalog.individual("a")
    assert (known.facts, known.last_seen) == (Facts("female", 2001, "2024"), "2024-05-01")
    assert catalog.record("a")[0].circumstances == Circumstances(**seen | {"time": later["time"]})

    catalog.edit("a", {"position": "12.5, 7.25", "place": ""}, "1.jpg")
    assert catalog.record("a")[0].circumstances == Circumstances(later["time"], 12.5, 7.25)
    assert "12.5" not in repr([catalog.history(), catalog.record()])


def test_two_photos_with_one_path_are_removed_and_moved_one_at_a_time(catalog):
    catalog.enrol([entry("a", number, name="1.jpg") for number in (8, 9)], "m")
    assert catalog.photos("a") == ["1.jpg", "2.jpg", "1.jpg#4", "1.jpg#5"]
    catalog.remove("a", "1.jpg")
    catalog.move("a", "1.jpg#5", "snow cone")
    assert {p.id: p.individual for p in catalog.record("a")} == {2: "a", 4: "a"}
    assert [p.id for p in catalog.record("Snow Cone")] == [3, 5]


def test_a_photos_id_is_never_given_again_and_an_undone_photo_leaves_nothing(catalog):
    (first,) = catalog.enrol([entry("b", 4)], "m")
    catalog.undo()
    (second,) = catalog.enrol([entry("b", 5)], "m")
    assert second.photo.id != first.photo.id
    assert catalog.crop(first.photo.id) is None


names = st.sampled_from("abc")
actions = ["add", "add", "decide", "withdraw", "rename", "merge", "remove", "move", "edit", "undo"]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(actions), names, names), min_size=6, max_size=12))
def test_undo_and_catching_up_hold_for_any_history(place, steps):
    catalog = Catalog.create(place())
    catalog.enrol([entry("a", 100), entry("b", 101)], "m")
    live, states = LiveGallery(catalog, "m"), [([], [], {}, []), everything(catalog)]
    for number, (action, one, other) in enumerate(steps):
        revision = catalog.revision()
        try:
            match action:
                case "add":
                    catalog.enrol([entry(one, number, place=other)], "m")
                case "decide":
                    catalog.enrol([entry(one, 200 + ord(other), decision=other)], "m")
                case "withdraw":
                    catalog.enrol([], "m", withdraw=[other])
                case "move":
                    catalog.move(one, catalog.photos(one)[0], other)
                case "edit":
                    catalog.edit(one, {"sex": "F" if other == "a" else "M"})
                case _:
                    getattr(catalog, action)(
                        *{"remove": [one], "undo": []}.get(action, [one, other])
                    )
        except CatalogError:
            assert catalog.revision() == revision
        if catalog.revision() > revision:
            states = states[:-1] if action == "undo" else [*states, everything(catalog)]
        assert everything(catalog) == states[-1]
        assert len(catalog.record()) == len(list(catalog.entries()))
        fresh = LiveGallery(catalog, "m")
        for where in (["sex=female"], ["place=a"]):
            assert live.current(where).names == fresh.current(where).names
        assert {n: own.checksums for n, own in live.current().individuals.items()} == {
            name: tuple(photo.sha256 for photo in catalog.record(name))
            for name in contents(catalog)
        }


def test_a_kill_in_the_middle_of_a_change_loses_nothing(catalog):
    before = everything(catalog)
    killed = """
import os, numpy
from callosity.engine.catalog.entries import Entry
def entries():
    yield from (Entry("b", "b", numpy.ones(9999)) for _ in range(500))
    os.kill(os.getpid(), 9)
catalog.add(entries(), "m")
"""
    assert script(catalog, killed) == -signal.SIGKILL
    assert everything(catalog) == before
    catalog.remove("a")


def test_a_copy_made_in_the_middle_of_a_large_change_is_whole(place, catalog, tmp_path):
    before, copies = everything(catalog), []

    def entries():
        yield from (
            replace(entry("b", n), vector=entry("b", n).vector.repeat(999)) for n in range(200)
        )
        copies.append(catalog.copy_to(place()))
        if isinstance(catalog.path, Path):
            subprocess.run(["cp", catalog.path, tmp_path / "copy"], check=True)
            copies.append(Catalog(tmp_path / "copy"))

    catalog.add(entries(), "m")
    assert [everything(copy) for copy in copies] == [before] * len(copies)


def test_writers_at_once_all_land_in_one_catalog(place):
    location = place()
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda i: Catalog.open_or_create(location).enrol([entry("a", i)], "m"), range(12)
            )
        )
    assert contents(Catalog(location)) == {"a": 12}


def test_of_several_that_create_one_catalog_at_once_one_succeeds(place):
    location = place()
    with ThreadPoolExecutor(6) as pool:
        attempts = [pool.submit(Catalog.create, location) for _ in range(6)]
    errors = [str(error) for attempt in attempts if (error := attempt.exception())]
    assert [error.endswith("exists already") for error in errors] == [True] * 5


def test_another_processs_change_shows_once_the_last_look_is_stale(catalog):
    live = LiveGallery(catalog, "m")
    looked = time.monotonic()
    assert script(catalog, "catalog.rename('a', 'b')") == 0
    time.sleep(max(0, looked + 1 - time.monotonic()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gallery, "_PATIENCE_S", 5)  # however busy this machine is
        assert live.current().names == ["Snow Cone", "b"]


def test_photos_cost_no_transaction_each(catalog, monkeypatch):
    live, begin, looks = LiveGallery(catalog, "m"), catalog.database.transaction, []
    monkeypatch.setattr(catalog.database, "transaction", lambda: looks.append(1) or begin())
    start = time.monotonic()
    for _ in range(2000):
        live.current()
    assert len(looks) <= 1 + 4 * (time.monotonic() - start)


def test_a_gallery_keeps_to_its_model_when_the_catalog_moves(catalog):
    live = LiveGallery(catalog, "m")
    before = live.current().individuals["a"].vectors.tolist()
    longer = {photo: stored.vector.repeat(2) for photo, stored in catalog.entries()}
    assert not catalog.replace_vectors({1: longer[1]}, "new")
    assert catalog.replace_vectors(longer, "new")
    catalog.rename("a", "b")
    catalog.remove("Snow Cone")
    catalog.enrol([entry("calf", 9, vector=longer[1])], "new")
    for old in (live, LiveGallery(catalog, "m")):
        assert {n: own.vectors.tolist() for n, own in old.current().individuals.items()} == {
            "b": before
        }
    state = live.state()
    assert (state.reachable, state.model, "has moved" in state.problem) == (True, "new", True)
    assert LiveGallery(catalog, "new").current().individuals["b"].vectors.shape == (2, 32)


def test_a_colleagues_catalog_joins_by_id_and_then_by_name(place, catalog):
    catalog.add([Entry("mean", "mean", entry("", 0).vector, photos=9)], "m")
    theirs = Catalog.create(place(), catalog)
    theirs.rename("a", "Alba")
    theirs.enrol(
        [entry("Alba", 4, birth_year=1999, place="Bay"), entry("b", 5), entry("c", 6)], "m"
    )
    catalog.enrol([entry("B", 7), entry("d", 6)], "m")
    catalog.remove("a", "2.jpg")
    before = everything(catalog)

    report = import_catalog(catalog, theirs)
    assert (report.added, report.present) == (("4.jpg", "5.jpg"), ("1.jpg", "3.jpg", "mean"))
    assert [error.photo for error in report.refused] == ["2.jpg", "6.jpg"]
    assert contents(catalog) == {"a": 2, "B": 2, "Snow Cone": 1, "d": 1, "mean": 9}
    assert catalog.individual("a").facts == Facts("female", 1999)
    assert catalog.record("a")[-1].circumstances.place == "Bay"
    assert import_catalog(catalog, theirs).added == ()
    catalog.undo()
    assert everything(catalog) == before

    import_catalog(catalog, theirs, prefix="NEA ")
    assert catalog.individual("NEA b").id == theirs.individual("b").id


def test_a_catalog_goes_to_postgresql_and_back_with_its_history(postgres, tmp_path):
    catalog = Catalog.create(tmp_path / "first")
    seen = {"latitude": 41.9123456, "longitude": -70.2, "attributes": {"pod": "Ü"}}
    catalog.enrol([entry(f"w{n % 7}", n, **seen) for n in range(450)], "m")
    before = everything(catalog)
    catalog.merge("w0", "w1")
    back = catalog.copy_to(postgres.new_database()).copy_to(tmp_path / "back")
    assert (everything(back), back.history()) == (everything(catalog), catalog.history())
    back.undo()
    assert everything(back) == before


def test_the_last_gallery_stands_while_postgresql_is_away(postgres, caplog):
    catalog = Catalog.create(postgres.new_database())
    catalog.enrol([entry("a", 1, sex="male"), entry("b", 2)], "m")
    live = LiveGallery(catalog, "m")
    postgres.stop()
    try:
        eventually(lambda: not live.state().reachable)
        assert (live.current().names, live.current(["sex=male"]).names) == (["a", "b"], ["a"])
        with pytest.raises(CatalogUnavailableError) as lost:
            catalog.remove("a")
        told = f"{live.state()} {lost.value} {caplog.text} {catalog.path!r}"
    finally:
        postgres.start()
    assert "curator@127.0.0.1" in told
    assert postgres.password not in told
    catalog.remove("a")
    eventually(lambda: live.state().reachable and live.current().names == ["b"])


def test_a_postgresql_that_hangs_holds_nobody_up(postgres, monkeypatch):
    monkeypatch.setattr(gallery, "_LOST_S", 0.1)
    catalog = Catalog.create(postgres.new_database() + "?application_name=frozen")
    catalog.enrol([entry("a", 1)], "m")
    live = LiveGallery(catalog, "m")
    query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'frozen'"
    ((backend,),) = postgres.execute(query)
    os.kill(backend, signal.SIGSTOP)
    try:
        eventually(lambda: "does not answer" in live.state().problem)
        assert live.current().names == ["a"]
    finally:
        os.kill(backend, signal.SIGCONT)
    eventually(lambda: live.state().reachable)
    assert postgres.execute(query) == [(backend,)]  # one connection has served all along


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://curator:krill@127.0.0.1:{port}/postgres",
        "postgresql://curator@127.0.0.1:{port}/postgres?sslmode=disable&password=krill",
        "postgresql://curator:krill%zz@127.0.0.1:{port}/postgres",
        "postgresql://curator:a@krill@127.0.0.1:{port}/postgres",
        "postgresql://curator:krill/a@127.0.0.1:{port}/postgres",
        "postgresql:/curator:krill@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password=krill",
        "postgresql+psycopg://curator:krill@127.0.0.1:{port}/postgres",
    ],
)
def test_no_error_shows_a_password(postgres, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CatalogError) as refused:
        Catalog.create(url.format(port=postgres.port))
    assert "krill" not in f"{refused.value} {refused.value.__cause__}"
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_lost_and_then_swapped_for_another(tmp_path):
    catalog, other = Catalog.create(tmp_path / "c"), Catalog.create(tmp_path / "other")
    catalog.enrol([entry("a", 1)], "m")
    other.enrol([entry("b", 2)], "m")
    live = LiveGallery(catalog, "m")
    catalog.path.unlink()
    eventually(lambda: not live.state().reachable)
    assert live.current().names == ["a"]
    shutil.copy(other.path, catalog.path)
    eventually(lambda: live.current().names == ["b"])


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("these are my notes, and no database" * 9)
    with closing(sqlite3.connect(tmp_path / "foreign")) as db:
        db.execute("CREATE TABLE t (x)")
    with closing(sqlite3.connect(Catalog.create(tmp_path / "newer").path)) as db:
        db.execute("PRAGMA user_version = 3")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, message in [
        ("notes", "not a database"),
        ("foreign", "not a Callosity"),
        ("newer", "upgrade"),
        ("gone", "no catalog"),
    ]:
        with pytest.raises(CatalogError, match=message):
            Catalog(tmp_path / name)
    for path in before:
        with pytest.raises(CatalogError):
            Catalog.create(path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_needs_neither_the_postgresql_driver_nor_the_label_readers(tmp_path):
    check = """
import sys
assert not {"psycopg", "dateutil", "callosity.engine.labels.reader"} & sys.modules.keys()
"""
    assert script(Catalog.create(tmp_path / "c"), check) == 0
