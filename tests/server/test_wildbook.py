"""The HTTP door, called as Wildbook calls ml-service. Every host is our own, on loopback."""

import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from callosity.engine.geometry import invert, similarity, transform
from callosity.server import fetching
from callosity.server.server import serving
from callosity.server.settings import Settings
from support import cut_short, pair, photo, pose, saved, sea
from support.http import data_uri, post


@contextmanager
def photo_host():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            kind, _, rest = self.path[1:].partition("/")
            time.sleep(kind == "slow")
            self.send_response({"to": 302, "loop": 302, "missing": 404, "down": 503}.get(kind, 200))
            self.send_header("Location", rest if kind == "to" else "/loop")
            if kind == "huge":
                self.send_header("Content-Length", str(10**9))
            self.end_headers()
            self.wfile.write(photo().data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # the door hangs up on purpose
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.fixture(scope="module")
def listed():
    with photo_host() as (host, _):
        yield host


@pytest.fixture(scope="module")
def door(engine, listed):
    with serving([engine], Settings(port=0, http_port=0, image_hosts=[listed])) as addresses:
        yield addresses.http


def test_pipeline_results_are_what_wildbook_accepts(door, engine):
    ids = dict.fromkeys(["predict_model_id", "classify_model_id", "extract_model_id"], "callosity")
    status, reply = post(door, "/pipeline/", {"image_uri": data_uri(pair()), "new_key": 1, **ids})
    assert (status, reply["success"]) == (200, True)
    for result, animal in zip(reply["results"], engine.embed(pair()).animals, strict=True):
        assert result["embedding"] == pytest.approx(
            [*animal.vector, *[0] * (2152 - len(animal.vector))], abs=1e-6
        )
        assert result["embedding_model_id"].split("-") == [
            "callosity",
            result["embedding_model_version"],
        ]
        assert result["iaClass"] == "right_whale+head_aerial"
        x, y, width, height = result["bbox"]
        front, back = transform(
            invert(similarity(1, result["theta"], x + width / 2, y + height / 2)), pose(animal)
        )
        assert -width / 2 < back[0] < 0 < front[0] < width / 2
        assert [front[1], back[1]] == pytest.approx([0, 0], abs=2)
    assert post(door, "/pipeline/", {"image_uri": data_uri(sea())}) == (
        200,
        {"success": True, "results": []},
    )


@pytest.mark.parametrize("upload", [pair, photo])
def test_a_box_sent_back_gives_the_same_vector(door, upload):
    uri = data_uri(upload())
    results = post(door, "/pipeline/", {"image_uri": uri})[1]["results"]
    assert results
    for result in results:
        body = {
            "image_uri": uri,
            "extract_model_id": result["embedding_model_id"],
            "bbox": result["bbox"],
            "theta": result["theta"],
        }
        reply = post(door, "/extract/", body)[1]
        assert reply["embeddings"] == [reply["embedding"]] == [result["embedding"]]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (lambda: {"image_uri": data_uri(photo()), "model_id": "right-whale"}, 200, None),
        (lambda: {"image_uri": data_uri(cut_short())}, 422, "truncated"),
        (lambda: {"image_uri": data_uri(pair())}, 422, "several_animals"),
        (lambda: {"image_uri": data_uri(sea()), "bbox": [9, 9, 300, 200]}, 422, "no_animal"),
        (lambda: {"image_uri": data_uri(sea()), "bbox": [9, 9, -3, 200]}, 400, "bad_request"),
        (lambda: {"image_uri": data_uri(sea()), "bbox": [9, 9]}, 400, "usage"),
        (
            lambda: {"image_uri": data_uri(photo()), "model_id": "callosity-0123456789abcdef"},
            404,
            "unknown_bundle",
        ),
        (lambda: {"image_uri": "data:image/jpeg;base64,a"}, 400, "bad_uri"),
        (dict, 400, "usage"),
        (lambda: b"{not json", 400, "usage"),
    ],
)
def test_the_callers_faults_get_statuses_that_wildbook_does_not_retry(door, body, status, cause):
    got, reply = post(door, "/extract/", body())
    assert (got, reply.get("cause"), reply["success"]) == (status, cause, status == 200)


def test_local_paths_are_never_read(door, tmp_path):
    path = saved(tmp_path, photo())
    assert [
        post(door, "/pipeline/", {"image_uri": uri})[0] for uri in (str(path), path.as_uri())
    ] == [400, 400]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("a.jpg", 200),
        ("to//a.jpg", 200),
        ("missing", 422),
        ("loop", 422),
        ("huge", 413),
        ("down", 502),
    ],
)
def test_fetching_from_a_listed_host(door, listed, path, status):
    assert post(door, "/pipeline/", {"image_uri": f"http://{listed}/{path}"})[0] == status


def test_a_slow_host_runs_out_of_time(door, listed, monkeypatch):
    monkeypatch.setattr(fetching, "READ_TIMEOUT_S", 0.1)
    assert post(door, "/pipeline/", {"image_uri": f"http://{listed}/slow"})[0] == 504


def test_an_unlisted_host_is_never_asked(door, listed):
    with photo_host() as (other, asked):
        for uri in (
            f"http://{other}/a.jpg",
            f"http://{listed}/to/http://{other}/a.jpg",
            f"http://{listed}@{other}/a.jpg",
        ):
            assert post(door, "/pipeline/", {"image_uri": uri})[0] == 403
    assert asked == []


def test_health_and_nothing_else(door):
    assert post(door, "/health", b"", method="GET") == (200, {"status": "healthy"})
    assert post(door, "/catalog", b"", method="GET")[0] == 404
    assert (
        post(door, "/pipeline/", {"image_uri": data_uri(sea())}, {"Origin": "http://localhost"})[0]
        == 403
    )
