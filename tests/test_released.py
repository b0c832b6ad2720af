"""Files as released versions wrote them, from drawn whales. They must open for ever."""

import shutil
from contextlib import closing

from callosity.engine import Catalog, Engine
from callosity.survey.journal import Journal
from support import ROOT, photo, run

RELEASED = ROOT / "tests" / "released"


def test_a_bundle_of_format_1():
    for backend in ("onnxruntime", "torch"):
        engine = Engine(RELEASED / "bundle-1", backend=backend, device="cpu")
        (animal,) = engine.identify(photo(), passport=True).animals
        assert {match.individual for match in animal.matches} == {"a", "b"}


def test_a_catalog_of_format_1_moves_to_the_shipped_model_whole(tmp_path):
    path = shutil.copy(RELEASED / "catalog-1.sqlite", tmp_path)
    assert [change.action for change in Catalog(path).history()] == [
        "add",
        "add",
        "rename",
        "remove",
    ]
    assert "reembed" in run("identify", __file__, "--catalog", path).stderr
    Catalog(path).undo()
    assert run("catalog", "reembed", "--catalog", path).returncode == 0
    engine = Engine(catalog=path, device="cpu")
    held = {individual.name: individual.photos for individual in engine.catalog.individuals()}
    assert held == {"gone": 1, "w0": 1, "w2": 1, "whale_00195": 11}
    names = [engine.identify(photo(i, 1)).animals[0].matches[0].individual for i in (0, 2, 5)]
    assert names == ["w0", "w2", "gone"]


def test_a_journal_of_format_1(tmp_path):
    shutil.copy(RELEASED / "journal-1.sqlite", tmp_path / "journal.sqlite")
    with closing(Journal(tmp_path)) as journal:
        assert journal.select(["a.jpg", "cut.jpg"]) == 0
        whale, broken = journal.results()
        assert (whale.metadata.latitude, whale.found[0]["quality"]) == (42, "good")
        assert (len(whale.vectors), broken.status) == (4 * 384, "truncated")
        assert journal.picture(whale, "0").startswith(b"\xff\xd8")
