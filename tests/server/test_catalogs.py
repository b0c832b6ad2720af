"""A server's catalogs: curating one, keeping several apart, losing one, and changing the model."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from callosity.benchmarks.process import server_process
from callosity.engine import Catalog, Engine, Request
from callosity.engine.answers import as_json
from callosity.engine.bundles.bundle import SHIPPED, Bundle
from callosity.engine.catalog.entries import Circumstances, Enrolment, Facts
from callosity.engine.errors import CatalogError, CatalogUnavailableError
from callosity.server import Client
from callosity.server.engines import Bundles
from callosity.server.server import serving
from callosity.server.settings import Settings, Tokens
from support import altered_bundle, pair, photo, run, sea
from support.http import exchange, get, post
from support.postgres import running_postgres
from support.server import metric, until

ALL_PORTS = Settings(port=0, http_port=0, metrics_port=0)


def best(target, upload):
    return target.identify(upload).animals[0].matches[0].individual


def is_serving(addresses, service):
    with grpc.insecure_channel(addresses.grpc) as channel:
        request = health_pb2.HealthCheckRequest(service=service)
        reply = health_pb2_grpc.HealthStub(channel).Check(request)
    return reply.status == health_pb2.HealthCheckResponse.SERVING


def test_curating_through_a_server_is_as_in_process(engine, tmp_path):
    facts = Facts("female", 1987, "2019", ("Staccato",), {"pod": "J"})
    seen_there = Circumstances("2019-06-04", 0.0, -70.2, "Cape Cod Bay", "E1")
    no_head = Request(sea(), keypoints=[(900, 500), (750, 500)])
    photos = [
        Enrolment("0123", photo(0, 1), seen_there, facts),
        Enrolment("123", photo(1, 1), distinct=True),
        ("calf", photo(2, 1)),
        ("Calf", photo(2, 2)),
        ("calf", photo(2, 1)),
        ("NA", photo(3)),
        ("w4", pair()),
        ("w4", tmp_path / "gone.jpg"),
        Enrolment("w4", photo(4), sha256="0" * 64),
        ("w5", no_head),
        Enrolment("w5", no_head, overrule=True),
    ]

    def curate(target):
        report, catalog = target.enrol(photos), target.catalog
        changes = [
            catalog.rename("calf", "w2"),
            catalog.move("w2", "2-2.jpg", "w5"),
            catalog.edit("w2", {"sex": "M", "scars": "left flank"}),
            catalog.edit("w2", {"place": "Fundy"}, "2-1.jpg"),
            catalog.merge("w5", "123"),
            catalog.remove("123", "sea.jpg"),
            catalog.remove("w2"),
            catalog.undo(),
        ]
        assert catalog.history()[-len(changes) - 1].action == "add"
        with pytest.raises(CatalogError, match="no individual called x"):
            catalog.remove("x")
        return (
            replace(report, refused=sorted(str(as_json(error)) for error in report.refused)),
            [(change.number, change.summary) for change in changes],
            [replace(individual, id="") for individual in catalog.individuals()],
            [replace(held, individual_id="") for held in catalog.record()],
        )

    here, there = (Engine.sharing(engine.chain, Catalog.create(tmp_path / name)) for name in "ab")
    with serving([there]) as addresses, Client(addresses.grpc) as client:
        report, *_ = remote = curate(client)
        assert remote == curate(here)
        assert (len(report.added), len(report.present), len(report.refused)) == (5, 1, 5)
        assert client.catalog.individual("0123") == there.catalog.individual("0123")
        assert client.catalog.individual("0123").facts == facts
        assert client.catalog.record("0123")[0].circumstances == seen_there
        assert client.catalog.photos("123") == there.catalog.photos("123")
        assert client.catalog.history() == there.catalog.history()
        assert best(client, photo(2, 1)) == "w2"  # its other photo was moved to 123


def test_the_shipped_catalog_cannot_be_changed(client):
    with pytest.raises(CatalogError, match="read-only"):
        client.enrol([("calf", photo())])


def test_each_token_reaches_only_its_own_catalog(tmp_path):
    second = altered_bundle(tmp_path / "second", lambda manifest: manifest.update(name="second"))
    tokens = {name: f"{name}-token-0123456789" for name in ("", "north", "south")}
    settings = replace(
        ALL_PORTS,
        catalogs={name: str(Catalog.create(tmp_path / f"{name}.sqlite")) for name in tokens},
        tokens={name: Tokens(curators=[token]) for name, token in tokens.items()},
    )
    with serving(Bundles([SHIPPED, second], device="cpu"), settings) as addresses:
        for name, token in tokens.items():
            with Client(addresses.grpc, token=token) as client:
                assert client.enrol([(f"{name}1", photo())]).added
        for name, token in tokens.items():
            with Client(addresses.grpc, token=token) as client:
                assert [whale.name for whale in client.catalog.individuals()] == [f"{name}1"]
            headers = {"Authorization": f"Bearer {token}"}
            (animal,) = post(addresses.http, "/v1/identify", photo().data, headers)[1]["animals"]
            assert [match["individual"] for match in animal["matches"]] == [f"{name}1"]
            with Client(addresses.grpc, token=token, bundle="second") as client:
                assert best(client, photo()).startswith("whale_")


def test_replicas_share_a_database_and_outlive_it(engine, caplog):
    with running_postgres() as postgres:
        url = postgres.new_database()
        Catalog.create(url)
        with (
            serving([Engine.sharing(engine.chain, url)]) as first,
            serving([Engine.sharing(engine.chain, url)], ALL_PORTS) as second,
            Client(first.grpc) as curator,
            Client(second.grpc) as client,
        ):
            curator.enrol([("w0", photo(0, 1))])
            until(lambda: client.identify(photo()).animals[0].matches)
            postgres.stop()
            until(lambda: not is_serving(second, "callosity.v1.Catalog"))
            assert best(client, photo()) == "w0"
            assert is_serving(second, "")
            assert f"the server at {second.grpc} says: the catalog cannot be reached" in caplog.text
            assert get(second.http, "/health")[1]["status"] == "degraded"
            status, _, headers = exchange(second.http, "/v1/identify", photo().data)
            assert (status, "cannot be reached" in headers["callosity-warning"]) == (200, True)
            assert metric(second, "callosity_catalog_current") == 0
            with pytest.raises(CatalogUnavailableError) as refused:
                client.catalog.rename("w0", "calf")
            postgres.start()
            until(lambda: is_serving(second, "callosity.v1.Catalog"))
            curator.catalog.rename("w0", "calf")
            until(lambda: best(client, photo()) == "calf")
    logged = caplog.text + repr([getattr(record, "fields", "") for record in caplog.records])
    assert postgres.password not in logged + str(refused.value)


def test_the_model_changes_under_load_with_no_failed_call(curated, tmp_path):
    def another_model(manifest):
        manifest["networks"]["identifier"]["window"][0] -= 0.01

    new, link = altered_bundle(tmp_path / "new", another_model), tmp_path / "current"
    link.symlink_to(SHIPPED)
    catalog, done = ["--catalog", str(curated.catalog)], threading.Event()
    with (
        server_process(["--device", "cpu", "--models", str(link), *catalog]) as server,
        Client(server.grpc) as client,
        ThreadPoolExecutor(1) as pool,
    ):

        def keep_asking():
            names = set()
            while not done.wait(0.02):
                names.add(best(client, photo(1)))
            return names

        asking = pool.submit(keep_asking)
        try:
            link.unlink()
            link.symlink_to(new)
            server.process.send_signal(signal.SIGHUP)  # too early, so nothing changes
            assert run("catalog", "reembed", "--models", new, *catalog).returncode == 0
            until(lambda: get(server.http, "/health")[1]["status"] == "degraded")
            assert client.info().model == curated.bundle.model_id
            server.process.send_signal(signal.SIGHUP)
            until(lambda: client.info().model == Bundle(new).model_id)
            until(lambda: get(server.http, "/health")[1] == {"status": "healthy"})
            assert client.enrol([("calf", photo(3))]).added
        finally:
            done.set()
        assert asking.result() == {"w1"}
