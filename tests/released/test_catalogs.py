"""Files as released versions wrote them, from drawn whales. They must open for ever."""

import shutil

from callosity.engine import Catalog, Engine
from support import RELEASED, photo, run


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
