import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callosity.engine import Catalog, Engine, Request, Upload
from callosity.engine.backends.choice import load_bundle
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.catalog.reembedding import reembed
from callosity.engine.catalog.entries import Entry
from callosity.engine.catalog.gallery import LiveGallery
from callosity.engine.errors import CatalogError
from callosity.engine.identify.chain import IdentifyChain
from support import PAIR, altered_bundle, cut_short, pair, photo, sea


def contents(catalog):
    return {individual.name: individual.photos for individual in catalog.individuals()}


def first(engine, upload):
    return engine.identify(upload).animals[0].matches[0].individual


def entry(name, seed=0):
    return Entry(name, f"{name}-{seed}", np.random.default_rng(seed).random(4, np.float32))


@pytest.fixture
def other_model(tmp_path):
    """The shipped weights behind a slightly different window, which makes them another model."""

    def widen(manifest):
        manifest["networks"]["identifier"]["window"][0] -= 0.01
        with closing(sqlite3.connect(tmp_path / "other" / "catalog.sqlite")) as db, db:
            (tmp_path / "other" / "manifest.json").write_text(json.dumps(manifest))
            db.execute("UPDATE entries SET model = ?", [Bundle(tmp_path / "other").model_id])

    return altered_bundle(tmp_path / "other", widen)


def test_every_photo_is_accounted_for(curated):
    report = curated.enrol(
        [
            ("w3", photo(3)),
            ("w3", Upload("copy.jpg", photo(3).data)),
            ("w1", photo(0, 1)),
            ("w4", pair()),
            ("w4", sea()),
            ("w4", cut_short()),
            (" ", photo(4)),
        ]
    )
    assert (report.added, report.present) == (("3-0.jpg",), ("copy.jpg",))
    assert {error.photo: error.code for error in report.refused} == {
        "0-1.jpg": "conflict",
        "pair.jpg": "several_animals",
        "sea.jpg": "no_animal",
        "cut.jpg": "truncated",
        "4-0.jpg": "bad_request",
    }
    assert contents(curated.catalog) == {"w0": 2, "w1": 2, "w2": 2, "w3": 1}


def test_both_animals_of_one_photo_can_be_enrolled(curated):
    by_points = [
        (f"w{i}", Request(pair(), keypoints=drawn.pose.tolist())) for i, drawn in enumerate(PAIR)
    ]
    assert len(curated.enrol(by_points).added) == 2
    assert curated.enrol([("w0", Request(pair(), box=(1000, 220, 220, 160)))]).present == (
        "pair.jpg",
    )


def test_changes_by_another_process_apply_at_once_and_can_be_undone(curated):
    outside = Catalog(curated.catalog.path)
    before = curated.identify(photo())
    outside.rename("w0", "Zoë'; --")
    assert first(curated, photo()) == "Zoë'; --"
    outside.merge("Zoë'; --", "w1")
    assert contents(outside) == {"w1": 4, "w2": 2}
    outside.remove("w1", "0-1.jpg")
    assert outside.photos("w1") == ["0-2.jpg", "1-1.jpg", "1-2.jpg"]
    outside.remove("w1")
    assert first(curated, photo()) == "w2"
    for _ in range(4):
        outside.undo()
    assert curated.identify(photo()) == before
    history = outside.history()
    assert [change.action for change in history] == [
        "add",
        "rename",
        "merge",
        "remove",
        "remove",
        *["undo"] * 4,
    ]
    assert {change.model for change in history} == {curated.bundle.model_id}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.rename("nobody", "x"), "no individual called nobody"),
        (lambda c: c.rename("a", "b"), "has b already"),
        (lambda c: c.rename("a", "x\ny"), "cannot name an individual"),
        (lambda c: c.merge("a", "a"), "into itself"),
        (lambda c: c.remove("a", "z.jpg"), "no photo called"),
        (lambda c: c.add([entry("c")], "other"), "catalog reembed"),
        (lambda c: c.add([entry("c"), entry("")], "m"), "cannot name an individual"),
        (lambda c: Catalog.create(c.path), "exists already"),
    ],
)
def test_a_refused_change_changes_nothing(tmp_path, change, message):
    catalog = Catalog.create(tmp_path / "a b?#%.sqlite")
    catalog.add([entry("a"), entry("b")], "m")
    with pytest.raises(CatalogError, match=message):
        change(catalog)
    assert (contents(catalog), len(catalog.history())) == ({"a": 1, "b": 1}, 1)


names = st.sampled_from("abc")


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["add", "add", "rename", "merge", "remove", "undo"]), names, names
        ),
        max_size=10,
    )
)
def test_undo_and_catching_up_hold_for_any_history(tmp_path_factory, steps):
    catalog = Catalog.create(tmp_path_factory.mktemp("history") / "c")
    live, states = LiveGallery(catalog, "m"), [{}]
    for seed, (action, one, other) in enumerate(steps):
        arguments = {"add": ([entry(one, seed)], "m"), "remove": (one,), "undo": ()}.get(
            action, (one, other)
        )
        try:
            getattr(catalog, action)(*arguments)
        except CatalogError:
            pass
        else:
            states = states[:-1] if action == "undo" else [*states, contents(catalog)]
        assert contents(catalog) == states[-1]
        caught_up, fresh = live.current(), LiveGallery(catalog, "m").current()
        assert caught_up.names == fresh.names
        for name, enrolled in fresh.individuals.items():
            assert caught_up.individuals[name].direction.tolist() == enrolled.direction.tolist()


def test_a_kill_in_the_middle_of_a_change_loses_nothing(tmp_path):
    catalog = Catalog.create(tmp_path / "c")
    catalog.add([entry("a")], "m")
    script = f"""
import os, numpy
from callosity.engine import Catalog
from callosity.engine.catalog.entries import Entry
def entries():
    yield from (Entry("b", "b", numpy.ones(9999)) for _ in range(500))
    os.kill(os.getpid(), 9)
Catalog({str(catalog.path)!r}).add(entries(), "m")
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    assert catalog.path.stat().st_size > 5_000_000  # the change had reached the file
    assert contents(catalog) == {"a": 1}


def test_writers_at_once_all_land(tmp_path):
    catalog = Catalog.create(tmp_path / "c")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: catalog.add([entry("a", i)], "m"), range(24)))
    assert contents(catalog) == {"a": 24}


def test_a_calf_joins_the_shipped_whales(engine, tmp_path):
    with pytest.raises(CatalogError, match="read-only"):
        engine.enrol([("calf", photo())])
    own = Engine(catalog=Catalog.create(tmp_path / "c", engine.catalog).path, device="cpu")
    with pytest.raises(CatalogError, match="no change to undo"):
        own.catalog.undo()
    own.enrol([("calf", photo(0, 1))])
    assert len(own.catalog.individuals()) == 448
    assert first(own, photo()) == "calf"


def test_reembedding_moves_crops_and_shipped_means(engine, tmp_path, other_model):
    catalog = Catalog.create(tmp_path / "c", engine.catalog)
    Engine(catalog=catalog.path, device="cpu").enrol([("calf", photo(0, 1))])
    catalog.rename(catalog.individuals()[-1].name, "Renamed")
    before = contents(catalog)
    with pytest.raises(CatalogError, match="catalog reembed"):
        Engine(other_model, catalog.path)
    assert reembed(catalog, IdentifyChain(load_bundle(Bundle(other_model)))) == (448, [])
    assert contents(catalog) == before
    moved = Engine(other_model, catalog.path, device="cpu")
    stored = next(entry.vector for _, entry in catalog.entries() if entry.individual == "calf")
    assert np.dot(stored, moved.embed(photo(0, 1)).animals[0].vector) > 0.98
    catalog.undo()
    assert first(Engine(catalog=catalog.path, device="cpu"), photo()) == "calf"


def test_entries_without_a_crop_are_named_and_not_dropped_silently(curated, other_model):
    curated.catalog.add(
        [Entry("ghost", "ghost", np.ones(384, np.float32))], curated.bundle.model_id
    )
    runner = IdentifyChain(load_bundle(Bundle(other_model)))
    with pytest.raises(CatalogError, match=r"unchanged.*ghost"):
        reembed(curated.catalog, runner)
    assert reembed(curated.catalog, runner, drop_missing=True) == (6, ["ghost"])


def test_a_file_swapped_under_a_running_engine(curated, engine):
    shutil.copy(engine.catalog.path, curated.catalog.path)
    assert first(curated, photo()).startswith("whale_")


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("these are my notes, and no database" * 9)
    with closing(sqlite3.connect(tmp_path / "foreign")) as db:
        db.execute("CREATE TABLE t (x)")
    with closing(sqlite3.connect(Catalog.create(tmp_path / "newer").path)) as db:
        db.execute("PRAGMA user_version = 2")
    for name, message in [
        ("notes", "not a database"),
        ("foreign", "not a Callosity"),
        ("newer", "upgrade"),
        ("gone", "no catalog"),
    ]:
        with pytest.raises(CatalogError, match=message):
            Catalog(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["foreign", "newer", "notes"]
