import itertools

import pytest

from callosity.benchmarks.drawing import draw_scene
from callosity.engine import Catalog, Engine
from callosity.engine.bundles.bundle import SHIPPED_SEGMENTER
from support import SIZE, altered_bundle, photo, whale


@pytest.fixture
def card(tmp_path):
    return tmp_path / "card"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def keepers(engine, tmp_path_factory):
    """Makes engines that each have a catalog of their own, with the drawn whales w0 to w2."""
    folder, numbers = tmp_path_factory.mktemp("catalogs"), itertools.count()
    first = Engine.sharing(engine.chain, Catalog.create(folder / "first.sqlite"))
    first.enrol((f"w{identity}", photo(identity, take)) for identity in range(3) for take in (1, 2))
    return lambda: Engine.sharing(
        engine.chain, first.catalog.copy_to(folder / f"{next(numbers)}.sqlite")
    )


@pytest.fixture
def keeper(keepers):
    return keepers()


@pytest.fixture(scope="session")
def segmenter():
    return Engine(SHIPPED_SEGMENTER, device="cpu")


@pytest.fixture(scope="session")
def other_model(tmp_path_factory):
    """A chain whose vectors are another model's, and which finds no head at all."""

    def change(manifest):
        manifest["networks"]["identifier"]["window"][0] -= 0.01
        manifest["thresholds"]["candidate"] = 1 - 1e-9

    folder = altered_bundle(tmp_path_factory.mktemp("other") / "bundle", change)
    return Engine(folder, Catalog.create(folder.parent / "empty.sqlite").path, device="cpu").chain


@pytest.fixture(scope="session")
def scenes():
    """Open sea, and then three views of w0."""
    return [draw_scene([whale(0, take)] if take else [], take, SIZE) for take in range(4)]
