import pytest

from callosity.training.data.training_set import TrainingSet
from callosity.training.recipe import RIGHT_WHALE
from support.training import drawn_whales


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return drawn_whales(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def training_set(data):
    return TrainingSet.read(RIGHT_WHALE, [data / "frames.csv"], data / "passports", data / "sea")
