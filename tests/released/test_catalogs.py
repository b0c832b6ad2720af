"""Files as released versions wrote them, from drawn whales. They must open for ever."""

import shlex
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from callosity.engine import Catalog, Engine
from callosity.engine.catalog.entries import Entry
from callosity.engine.catalog.gallery import LiveGallery
from support import RELEASED, photo, run
from support.catalogs import contents, entry, everything


def test_a_catalog_of_format_1_moves_to_the_shipped_model_whole(tmp_path):
    path = shutil.copy(RELEASED / "catalog-1.sqlite", tmp_path / "Zoë's whales.sqlite")
    assert [change.action for change in Catalog(path).history()] == [
        "add",
        "add",
        "rename",
        "remove",
    ]
    advice = run("identify", __file__, "--catalog", path).stderr.partition(": run callosity ")[2]
    Catalog(path).undo()
    assert run(*shlex.split(advice)).stdout.startswith("4 entries moved")
    engine = Engine(catalog=path, device="cpu")
    held = {individual.name: individual.photos for individual in engine.catalog.individuals()}
    assert held == {"gone": 1, "w0": 1, "w2": 1, "whale_00195": 11}
    names = [engine.identify(photo(i, 1)).animals[0].matches[0].individual for i in (0, 2, 5)]
    assert names == ["w0", "w2", "gone"]


@pytest.fixture
def curated_for_long(tmp_path):
    """Of made-up vectors, with twin names, a whale called NA and two photos with one path."""
    return Path(shutil.copy(RELEASED / "catalog-1-history.sqlite", tmp_path / "old.sqlite"))


def test_reading_format_1_changes_nothing_and_shows_what_the_upgrade_will(curated_for_long):
    old = curated_for_long.read_bytes()
    catalog = Catalog(curated_for_long)
    before, history = everything(catalog), catalog.history()
    twins = {"0123": 1, "123": 1, "Snow Cone": 1, "snow cone": 1}
    assert contents(catalog) == twins | {"Alba": 2, "NA": 1, "a": 1, "c": 1}
    assert catalog.find("b") == catalog.find("Alba")
    assert LiveGallery(catalog, "new").current(["name=alba"]).names == ["Alba"]
    assert everything(catalog.copy_to(curated_for_long.with_name("backup"))) == before
    assert curated_for_long.read_bytes() == old

    catalog.rename("NA", "Nadia")
    catalog.undo()
    assert (everything(catalog), catalog.history()[:-2]) == (before, history)
    (kept,) = curated_for_long.parent.glob("old.sqlite?*")
    assert kept.name == "old.sqlite.format-1"
    with closing(sqlite3.connect(kept)) as copy, closing(sqlite3.connect(":memory:")) as original:
        original.deserialize(old)
        assert list(copy.iterdump()) == list(original.iterdump())
        assert copy.execute("PRAGMA user_version").fetchone() == (1,)


def test_undo_reaches_back_through_the_history_of_format_1(curated_for_long):
    catalog = Catalog(curated_for_long)
    alba, second_c = catalog.individual("Alba").id, catalog.individual("c").id
    states = []
    for _ in range(7):
        catalog.undo()
        states.append(
            {name: n for name, n in contents(catalog).items() if name in {"Alba", *"abc"}}
        )
    assert states == [
        {"Alba": 3, "a": 1, "c": 1},
        {"Alba": 3, "a": 1, "c": 1},
        {"Alba": 3, "a": 1},
        {"Alba": 3, "a": 1, "c": 1},
        {"Alba": 2, "a": 1, "b": 1, "c": 1},
        {"Alba": 2, "b": 1, "c": 1},
        {"a": 2, "b": 1, "c": 1},
    ]
    assert (catalog.individual("a").id, catalog.model()) == (alba, "m")
    assert catalog.individual("c").id != second_c
    catalog.undo()
    assert everything(catalog) == ([], [], {}, [])


def test_twin_names_of_format_1_stay_apart_until_they_are_merged(curated_for_long):
    catalog = Catalog(curated_for_long)
    entries = [entry(name, 20 + n) for n, name in enumerate(["snow cone", "123", "SNOW CONE"])]
    *exact, unclear = catalog.enrol(entries, "new")
    assert [outcome.photo.individual for outcome in exact] == ["snow cone", "123"]
    assert "may be Snow Cone or snow cone" in unclear.refusal.message
    catalog.merge("snow cone", "Snow Cone")
    catalog.remove("Alba", "1.jpg")
    assert (contents(catalog)["Snow Cone"], contents(catalog)["Alba"]) == (3, 1)


def test_an_upgrade_overwrites_no_earlier_copy_and_happens_once(curated_for_long):
    earlier = curated_for_long.with_name("old.sqlite.format-1")
    earlier.write_text("an earlier copy")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Catalog(curated_for_long).remove, ["a", "c", "123", "NA"]))
    assert earlier.read_text() == "an earlier copy"
    assert len(list(earlier.parent.iterdir())) == 3
    assert len(Catalog(f"{earlier}.2").individuals()) == 8


def test_a_bundles_whale_has_one_id_in_the_bundle_and_in_every_copy(engine, tmp_path):
    released = Catalog(RELEASED / "catalog-1.sqlite", read_only=True)
    copy = Catalog.create(tmp_path / "copy", engine.catalog)
    copy.rename("whale_00195", "Renamed")
    fresh = Catalog.create(tmp_path / "fresh")
    fresh.add([Entry("whale_00195", "whale_00195", entry("", 0).vector)], "another model")
    ids = {catalog.find("whale_00195").id for catalog in (engine.catalog, released, copy, fresh)}
    assert len(ids) == 1
