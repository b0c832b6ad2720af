"""Several processes: workers, replicas behind nginx, and the files that deploy them."""

import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import kubernetes_validate
import psutil
import pytest
import yaml

from callosity.benchmarks.process import server_process
from callosity.engine.errors import ServerError
from callosity.server import Client
from callosity.server.web import openapi
from support import ROOT, photo, run
from support.http import get, post
from support.server import metric, until

DEPLOY = ROOT / "deploy"
ONE_BUNDLE = ["--device", "cpu", "--models", str(ROOT / "engine/bundles/shipped/right-whale")]
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def test_workers_share_the_ports_and_the_metrics_and_stop_together(engine):
    with server_process([*ONE_BUNDLE, "--workers", "2"]) as server:
        workers = workers_of(server)
        assert len(workers) == 2
        for asleep in workers:  # so that the other one must answer
            asleep.suspend()
            try:
                with Client(server.grpc) as client:
                    assert client.identify(photo()) == engine.identify(photo())
                assert post(server.http, "/v1/identify", photo().data)[0] == 200
            finally:
                asleep.resume()
        for number in "01":
            assert metric(server, f'callosity_batch_size_sum{{worker="{number}"}}') == 2
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0
        assert not any(worker.is_running() for worker in workers)


def test_a_worker_that_dies_or_cannot_start_ends_the_server(tmp_path):
    result = run("serve", "--port", 0, "--workers", 2, "--catalog", tmp_path / "gone.sqlite")
    assert (result.returncode, result.stdout, "gone.sqlite" in result.stderr) == (2, "", True)
    with server_process([*ONE_BUNDLE, "--workers", "2"]) as server:
        workers_of(server)[0].kill()
        assert server.process.wait(60) == 1


@contextmanager
def nginx(folder, replicas):
    """With deploy/nginx.conf, and our ports in place of its own. It gives gRPC's and HTTP's."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        grpc, http = (f"127.0.0.1:{probe.getsockname()[1]}" for probe in (one, two))
    ours = {"50051": grpc, "8080": http}
    for number, replica in enumerate(replicas, 1):
        ours |= {f"5006{number}": replica.grpc, f"806{number}": replica.http}
    site = re.sub(
        r"127\.0\.0\.1:(\d+)", lambda found: ours[found[1]], (DEPLOY / "nginx.conf").read_text()
    )
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log off; {temporary}\n{site} }}"
    )
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "errors"]) as process:

        def is_up():
            with suppress(ConnectionError):
                return get(http, "/health")[0] == 200

        try:
            until(is_up)
            yield grpc, http
        finally:
            process.terminate()


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_one_replica_is_killed_and_the_other_upgraded_and_no_retried_call_is_lost(
    curated, tmp_path
):
    arguments, expected = (
        [*ONE_BUNDLE, "--catalog", str(curated.catalog)],
        curated.identify(photo()),
    )
    done, answers = threading.Event(), []

    def over_grpc():
        with suppress(ServerError):
            return client.identify(photo()).animals[0].unknown_probability

    def over_http():
        status, reply = post(http, "/v1/identify", photo().data)
        return reply["animals"][0]["unknown_probability"] if status == 200 else None

    def keep_calling(call):
        while not done.is_set():
            for _ in range(5):
                if (answer := call()) is not None:
                    break
                time.sleep(0.5)
            answers.append(answer)

    def restarted(replica):
        ports = ["--port", replica.grpc.split(":")[1], "--http-port", replica.http.split(":")[1]]
        return stack.enter_context(server_process([*arguments, *ports]))

    def until_it_answers(replica):
        before = metric(replica, "callosity_batch_size_sum")
        until(lambda: metric(replica, "callosity_batch_size_sum") >= before + 5)

    with ExitStack() as stack:
        first, second = (stack.enter_context(server_process(arguments)) for _ in range(2))
        grpc, http = stack.enter_context(nginx(tmp_path, [first, second]))
        client, pool = stack.enter_context(Client(grpc)), stack.enter_context(ThreadPoolExecutor(4))
        assert [client.identify(photo()) for _ in range(6)] == [expected] * 6  # with no retry
        callers = [pool.submit(keep_calling, call) for call in [over_grpc, over_http] * 2]
        try:
            until_it_answers(first)
            first.process.kill()
            until_it_answers(second)
            until_it_answers(restarted(first))
            second.process.terminate()
            assert second.process.wait(60) == 0
            until_it_answers(restarted(second))
        finally:
            done.set()
        for caller in callers:
            caller.result()
    assert set(answers) == {expected.animals[0].unknown_probability}


def test_the_kubernetes_manifests_fit_its_schemas_and_our_options():
    documents = list(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))
    for document in documents:
        kubernetes_validate.validate(document, kubernetes_validate.latest_version(), strict=True)
    (container,) = documents[0]["spec"]["template"]["spec"]["containers"]
    usage = run("serve", "--help").stdout.split()
    assert all(argument.split("=")[0] in usage for argument in container["args"])
    probed = {container[probe]["httpGet"]["path"] for probe in container if probe.endswith("Probe")}
    assert probed <= openapi.document()["paths"].keys()
