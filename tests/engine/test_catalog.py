import json
import shlex
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from callosity.engine import Catalog, Circumstances, Engine, Enrolment, Facts, Request, Upload
from callosity.engine.backends.choice import load_bundle
from callosity.engine.bundles.bundle import Bundle, sha256
from callosity.engine.catalog.entries import Entry
from callosity.engine.catalog.importing import import_catalog
from callosity.engine.catalog.reembedding import reembed
from callosity.engine.errors import CatalogError
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.images.reading import PhotoFile
from support import (
    PAIR,
    altered_bundle,
    cut_short,
    encoded,
    pair,
    photo,
    pixels,
    saved,
    sea,
    stamped,
    whale,
)
from support.catalogs import contents


def first(engine, upload):
    return engine.identify(upload).animals[0].matches[0].individual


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
    with pytest.raises(CatalogError) as refused:
        Engine(other_model, catalog.path)
    assert shlex.split(str(refused.value).partition(": run ")[2]) == [
        *("callosity", "catalog", "reembed"),
        *("--catalog", str(catalog.path), "--models", str(other_model)),
    ]
    assert reembed(catalog, IdentifyChain(load_bundle(Bundle(other_model)))) == (448, [])
    assert contents(catalog) == before
    moved = Engine(other_model, catalog.path, device="cpu")
    stored = next(entry.vector for _, entry in catalog.entries() if entry.individual == "calf")
    fresh, another_photo = (moved.embed(photo(0, take)).animals[0].vector for take in (1, 2))
    assert 1 - np.dot(stored, fresh) < (1 - np.dot(another_photo, fresh)) / 4
    catalog.undo()
    assert first(Engine(catalog=catalog.path, device="cpu"), photo()) == "calf"


def test_entries_without_a_crop_are_named_and_not_dropped_silently(curated, other_model):
    curated.catalog.add(
        [Entry("ghost", "ghost", np.ones(curated.bundle.vector_length, np.float32))],
        curated.bundle.model_id,
    )
    runner = IdentifyChain(load_bundle(Bundle(other_model)))
    with pytest.raises(CatalogError, match=r"unchanged.*ghost"):
        reembed(curated.catalog, runner)
    assert reembed(curated.catalog, runner, drop_missing=True) == (6, ["ghost"])


def test_a_running_engine_outlives_a_move_to_another_model(curated, other_model):
    before, chain = curated.identify(photo()), IdentifyChain(load_bundle(Bundle(other_model)))
    reembed(curated.catalog, chain)
    assert curated.identify(photo()) == before
    assert curated.catalog_state().model == chain.bundle.model_id
    with pytest.raises(CatalogError, match="takes none of model"):
        curated.enrol([("w3", photo(3))])
    with pytest.raises(CatalogError, match="catalog reembed"):
        Engine.sharing(curated.chain, curated.catalog)
    restarted = Engine.sharing(curated.chain, curated.catalog, outlive_move=True)
    assert restarted.identify(photo()) == before
    assert first(Engine.sharing(chain, curated.catalog), photo()) == "w0"


def test_a_catalog_of_another_model_is_imported_from_its_crops(curated, other_model, tmp_path):
    ours = Engine(other_model, Catalog.create(tmp_path / "ours"), device="cpu")
    ours.enrol([("w3", photo(3, 1))])
    assert len(import_catalog(ours.catalog, curated.catalog, ours.identifier).added) == 6
    assert [first(ours, photo(identity)) for identity in (1, 3)] == ["w1", "w3"]


def test_engines_that_share_a_chain_see_only_their_own_catalogs(engine, curated):
    own = Engine.sharing(engine.chain, curated.catalog.path)
    assert own.chain is engine.chain
    assert (first(own, photo()), first(engine, photo())[:6]) == ("w0", "whale_")


def test_enrolment_refuses_what_is_no_head_unless_overruled(curated):
    front, back = whale(3).pose.tolist()
    doubtful = [
        Request(photo(3), keypoints=[back, front]),
        Request(photo(3), keypoints=(whale(3).pose / 3).tolist()),
        Request(sea(), passport=True),
    ]
    report = curated.enrol(("w3", request) for request in doubtful)
    assert (report.added, len(report.refused)) == ((), 3)
    assert curated.enrol([Enrolment("w3", doubtful[0], overrule=True)]).added == ("3-0.jpg",)


def test_a_checksum_binds_an_enrolment_to_its_file(curated, tmp_path):
    labelled = Enrolment("w3", saved(tmp_path, photo(4), "card.jpg"), sha256=sha256(photo(3).data))
    (refusal,) = curated.enrol([labelled]).refused
    assert "another checksum" in refusal.message
    saved(tmp_path, photo(3), "card.jpg")
    assert len(curated.enrol([labelled]).added) == 1


def test_a_progressive_jpeg_that_format_1_enrolled_is_not_enrolled_again(curated):
    upload = Upload("p.jpg", encoded(pixels(), quality=90, progressive=True, comment="edited"))
    file = PhotoFile.open(upload)
    curated.enrol([("w0", upload)])
    *_, (_, stored) = curated.catalog.entries()
    assert stored.sha256 == sha256(upload.data) != file.sha256_in_catalog_1
    curated.catalog.undo()
    as_before = replace(stored, crop=replace(stored.crop, sha256=file.sha256_in_catalog_1))
    curated.catalog.add([as_before], curated.bundle.model_id)
    assert curated.enrol([("w0", upload)]).present == ("p.jpg",)


def test_exif_fills_what_the_caller_leaves_out(curated):
    taken = stamped(photo(3), "2024:05:01 10:20:30", (41.5, -70.25))
    given = Enrolment("w3", taken, Circumstances("2024-05-01", place="Bay"), Facts("F"))
    faulty = [
        replace(given, circumstances=Circumstances("May")),
        replace(given, circumstances=Circumstances(latitude=91, longitude=0)),
        replace(given, facts=Facts("calf")),
    ]
    report = curated.enrol([*faulty, given])
    assert [error.code for error in report.refused] == ["bad_request"] * 3
    (stored,) = curated.catalog.record("w3")
    assert stored.circumstances == Circumstances("2024-05-01T10:20:30", 41.5, -70.25, "Bay")
    assert curated.catalog.individual("w3").facts == Facts("female")
    assert b"Exif" not in curated.catalog.crop(stored.id).jpeg


def test_every_verb_takes_a_filter(curated):
    curated.catalog.edit("w1", {"sex": "male"})
    (animal,) = curated.identify(photo(), where="sex=male").animals
    assert [match.individual for match in animal.matches] == ["w1"]
    assert animal.matches[0].probability + animal.unknown_probability == pytest.approx(1)
    mixed = [photo(), Request(photo(), where=["name!=w0"]), Request(photo(), where=["size=big"])]
    two, one, refusal = curated.identify_many(mixed, where=["sex!=male"])
    assert [len(answer.animals[0].matches) for answer in (two, one)] == [2, 1]
    assert (refusal.code, "no 'size' to filter by" in refusal.message) == ("bad_request", True)
    together = curated.identify_together([photo(), photo(0, 1)], where=["sex=female"])
    assert (together.matches, together.unknown_probability) == ((), 1)
