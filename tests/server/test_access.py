import ssl

import grpc
import psutil
import pytest
import trustme

from callosity.engine.errors import ServerError, UsageError
from callosity.server import Client
from callosity.server.access import Access
from callosity.server.rpc import port
from callosity.server.server import serving
from callosity.server.settings import Settings, Tokens, read_catalogs, read_tokens
from support import photo, sea
from support.http import data_uri, get, post

READER, CURATOR = "reader-0123456789", "curator-0123456789"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, ours, theirs = tmp_path_factory.mktemp("tls"), trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(folder / "ca")
    for name, authority in [("server", ours), ("client", ours), ("stranger", theirs)]:
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / name)
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"host": "0.0.0.0"}, "needs authentication"),
        ({"host": "::"}, "needs authentication"),
        ({"host": ""}, "needs authentication"),
        ({"host": "0.0.0.0", "http_clients": ["127.0.0.2"]}, "needs authentication"),
        ({"tokens": {"": Tokens(["short"])}}, "at least 16"),
        ({"tokens": {"a": Tokens([READER])}}, "no --catalog a=FILE"),
        ({"catalogs": {"a": "a.sqlite"}}, "nobody could reach the catalog a"),
        (
            {
                "catalogs": {"a": "a.sqlite"},
                "tokens": {"a": Tokens([READER]), "": Tokens([READER])},
            },
            "two catalogs",
        ),
        ({"http_clients": ["0.0.0.0/0"]}, "every address"),
        ({"tls_cert": __file__}, "both"),
        ({"tls_cert": __file__, "tls_key": __file__}, "cannot set up TLS"),
    ],
)
def test_unsafe_settings_are_refused_before_any_port_opens(settings, message):
    with pytest.raises(UsageError, match=message):
        Access(Settings(**settings))


def test_tokens_from_files_and_the_environment(tmp_path, monkeypatch):
    file = tmp_path / "tokens"
    file.write_bytes(b"\xef\xbb\xbfone\r\n\r\ntwo\r\n")
    monkeypatch.setenv("CALLOSITY_TOKEN", "zero")
    assert read_tokens([str(file)], [f"a={file}"]) == {
        "": Tokens(["zero", "one", "two"], []),
        "a": Tokens((), ["one", "two"]),
    }
    file.write_text("\n")
    with pytest.raises(UsageError, match="holds no token"):
        read_tokens([str(file)], [])


def test_a_second_catalog_never_replaces_the_first(tmp_path, monkeypatch):
    url = "postgresql://db/whales?sslmode=require"
    assert read_catalogs([url, f"a={url}"]) == {"": url, "a": url}
    for options in (["one.sqlite", "two.sqlite"], ["a=one.sqlite", "a=two.sqlite"]):
        with pytest.raises(UsageError, match="two catalogs"):
            read_catalogs(options)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "year=2024.sqlite").touch()
    assert read_catalogs(["year=2024.sqlite"]) == {"": "year=2024.sqlite"}


def test_changing_the_catalog_or_reading_its_positions_is_a_separate_right(curated):
    with serving(
        [curated], Settings(port=0, http_port=0, tokens={"": Tokens([READER], [CURATOR])})
    ) as addresses:
        for token in (None, READER[:-1], READER + "x"):
            with Client(addresses.grpc, token=token) as client:
                for call in (
                    client.info,
                    client.catalog.individuals,
                    lambda c=client: list(c.identify_many([sea()])),
                ):
                    with pytest.raises(ServerError, match="valid bearer token"):
                        call()
        with Client(addresses.grpc, token=READER) as client:
            assert client.identify(photo()).animals
            catalog = client.catalog
            for change in (
                lambda: client.enrol([("x", photo())]),
                lambda: catalog.rename("w0", "x"),
                lambda: catalog.merge("w0", "w1"),
                lambda: catalog.remove("w0"),
                lambda: catalog.move("w0", "0-1.jpg", "w1"),
                lambda: catalog.edit("w0", {"sex": "F"}),
                catalog.undo,
                catalog.record,
                lambda: client.identify(photo(), where=["near=41,-70,5"]),
            ):
                with pytest.raises(ServerError, match="curator's token"):
                    change()
        bearer = {"Authorization": f"Bearer {READER}"}
        assert post(addresses.http, "/v1/identify?where=near=41,-70,5", b"", bearer)[0] == 403
        with Client(addresses.grpc, token=CURATOR) as client:
            assert client.catalog.remove("w0").number == 2


@pytest.mark.parametrize(
    ("listed", "token", "status"),
    [("127.0.0.2", None, 401), ("127.0.0.2", READER, 200), ("127.0.0.0/30", None, 200)],
)
def test_wildbooks_calls_take_a_token_or_a_listed_address(engine, listed, token, status):
    with serving(
        [engine],
        Settings(port=0, http_port=0, tokens={"": Tokens([READER])}, http_clients=[listed]),
    ) as addresses:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        assert (
            post(addresses.http, "/pipeline/", {"image_uri": data_uri(sea())}, headers)[0] == status
        )


def test_nothing_but_health_is_told_without_a_token_even_to_a_listed_address(engine):
    settings = Settings(
        port=0, http_port=0, tokens={"": Tokens([READER])}, http_clients=["127.0.0.1"]
    )
    with serving([engine], settings) as addresses, grpc.insecure_channel(addresses.grpc) as channel:
        statuses = {
            method.name: channel.unary_unary(f"/{name}/{method.name}").future(b"", 30).code()
            for name, service in port.SERVICES.items()
            for method in service.methods
        }
        told = {name for name, code in statuses.items() if code != grpc.StatusCode.UNAUTHENTICATED}
        assert told == {"ServerLive", "ServerReady"}
        told = {
            path
            for path, operations in get(addresses.http, "/openapi.json")[1]["paths"].items()
            for verb in map(str.upper, operations)
            if post(addresses.http, path.format(model="right-whale"), b"", method=verb)[0] != 401
        }
        health = {"/health", "/v2/health/live", "/v2/health/ready"}
        assert told == health | {"/pipeline/", "/extract/", "/explain/"}


def test_the_librarys_own_port_is_no_way_round_the_checks(engine):
    def ports():
        listening = [c for c in psutil.Process().net_connections() if c.status == "LISTEN"]
        return {f"{c.laddr.ip.removeprefix('::ffff:')}:{c.laddr.port}" for c in listening}

    before = ports()
    with serving([engine]) as addresses:
        (inner,) = ports() - before - {addresses.grpc}
        assert inner.startswith("127.0.0.1:")
        with Client(inner) as client, pytest.raises(ServerError, match="server's own use"):
            client.info()


def test_tls(engine, pem):
    with serving(
        [engine], Settings(port=0, tls_cert=pem / "server", tls_key=pem / "server.key")
    ) as addresses:
        with Client(addresses.grpc, tls_ca=pem / "ca") as client:
            assert client.identify(photo()).animals
        for options in ({}, {"tls": True}):
            with (
                Client(addresses.grpc, **options) as client,
                pytest.raises(ServerError, match="no server answers"),
            ):
                client.info()


def test_mutual_tls_on_both_ports(curated, pem):
    settings = Settings(
        port=0,
        http_port=0,
        tls_cert=pem / "server",
        tls_key=pem / "server.key",
        tls_client_ca=pem / "ca",
    )

    def connect(name):
        return Client(
            addresses.grpc,
            tls_ca=pem / "ca",
            tls_cert=name and pem / name,
            tls_key=name and pem / f"{name}.key",
        )

    with serving([curated], settings) as addresses:
        with connect("client") as client:
            assert client.identify(photo()).animals
            with pytest.raises(ServerError, match="curator's token"):
                client.catalog.undo()
        for name in (None, "stranger"):
            with connect(name) as client, pytest.raises(ServerError, match="no server answers"):
                client.info()
        context, body = (
            ssl.create_default_context(cafile=pem / "ca"),
            {"image_uri": data_uri(sea())},
        )
        with pytest.raises((ssl.SSLError, ConnectionError)):
            post(addresses.http, "/pipeline/", body, tls=context)
        context.load_cert_chain(pem / "client", pem / "client.key")
        assert post(addresses.http, "/pipeline/", body, tls=context)[0] == 200
