"""The shipped bundles, by their names."""

import numpy as np
import pytest

from callosity.engine import Catalog, Engine, Request
from callosity.engine.bundles.bundle import SHIPPED, open_bundle, shipped_names
from callosity.engine.catalog.entries import Circumstances, Enrolment
from callosity.engine.errors import BundleError
from callosity.server import Client
from callosity.server.engines import Bundles
from callosity.server.server import serving
from support import altered_bundle, encoded, json_lines, photo, run
from support.training import swimmer

CROP = encoded(swimmer(0, 0), "PNG")


@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
@pytest.mark.parametrize("name", shipped_names())
def test_each_passes_its_golden_check(name, backend):
    assert Engine(name, backend=backend, device="cpu").info().name == name


def test_a_folder_of_photos_does_not_hide_the_name_but_a_bundle_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "beluga").mkdir()
    assert open_bundle("beluga").folder == SHIPPED.with_name("beluga")
    (tmp_path / "beluga").rmdir()
    altered_bundle(tmp_path / "beluga", lambda manifest: manifest.update(name="mine"))
    assert open_bundle("beluga").manifest.name == "mine"
    with pytest.raises(BundleError, match="The shipped ones are beluga, right-whale"):
        open_bundle("narwhal")


def test_the_command_and_a_server_take_the_name(tmp_path):
    (tmp_path / "a.png").write_bytes(CROP)
    command = run("identify", tmp_path, "--passports", "--models", "beluga", "--top", 999, "--json")
    (local,) = json_lines(command)[0]["animals"]
    assert len(local["matches"]) == 788
    with serving([Bundles(["beluga"]).load({})[""].default]) as at, Client(at.grpc) as client:
        (served,) = client.identify(CROP, passport=True).animals
    assert served.matches[0].individual == local["matches"][0]["individual"]


def test_an_individual_seen_on_more_days_is_likelier_by_the_bundles_weight(tmp_path):
    def weighted(manifest):
        manifest["format_version"], manifest["calibration"]["days_weight"] = 2, 1

    catalog = Catalog.create(tmp_path / "c.sqlite")
    plain = Engine(catalog=catalog, device="cpu")
    plain.enrol(
        Enrolment(f"w{i}", photo(i, take), Circumstances(f"2026-07-0{1 + i * take}"))
        for i in range(2)
        for take in range(3)
    )
    odds = []
    for engine in (plain, Engine(altered_bundle(tmp_path / "b", weighted), catalog, device="cpu")):
        (animal,) = engine.answer([Request(photo(5))])[0].animals
        shares = {match.individual: match.probability for match in animal.matches}
        odds.append(shares["w1"] / shares["w0"])
    assert np.divide(*odds) == pytest.approx(1 / 3)
