"""The calls that Wildbook makes of ml-service. Every host is our own, on loopback."""

import base64
import io
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from callosity.engine.geometry import invert, similarity, transform
from callosity.server.server import serving
from callosity.server.settings import Settings
from callosity.server.web import fetching
from support import ROOT, cut_short, pair, photo, pose, saved, sea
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
        server.handle_error = lambda *_: None  # our server hangs up on purpose
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.fixture(scope="module")
def listed():
    with photo_host() as (host, _):
        yield host


@pytest.fixture(scope="module")
def server(engine, listed):
    with serving([engine], Settings(port=0, http_port=0, image_hosts=[listed])) as addresses:
        yield addresses.http


def test_pipeline_results_are_what_wildbook_accepts(server, engine):
    ids = dict.fromkeys(["predict_model_id", "classify_model_id", "extract_model_id"], "callosity")
    status, reply = post(server, "/pipeline/", {"image_uri": data_uri(pair()), "new_key": 1, **ids})
    assert (status, reply["success"]) == (200, True)
    for result, animal in zip(reply["results"], engine.embed(pair()).animals, strict=True):
        assert result["embedding"] == pytest.approx(
            [*animal.vector, *[0] * (2152 - len(animal.vector))], abs=1e-6
        )
        assert result["embedding_model_id"].split("-") == [
            "callosity",
            result["embedding_model_version"],
        ]
        assert result["iaClass"] == "right_whale_head"
        x, y, width, height = result["bbox"]
        front, back = transform(
            invert(similarity(1, result["theta"], x + width / 2, y + height / 2)), pose(animal)
        )
        assert -width / 2 < back[0] < 0 < front[0] < width / 2
        assert [front[1], back[1]] == pytest.approx([0, 0], abs=2)
    assert post(server, "/pipeline/", {"image_uri": data_uri(sea())}) == (
        200,
        {"success": True, "results": []},
    )


@pytest.mark.parametrize("upload", [pair, photo])
def test_a_box_sent_back_gives_the_same_vector(server, upload):
    uri = data_uri(upload())
    results = post(server, "/pipeline/", {"image_uri": uri})[1]["results"]
    assert results
    for result in results:
        body = {
            "image_uri": uri,
            "extract_model_id": result["embedding_model_id"],
            "bbox": result["bbox"],
            "theta": result["theta"],
        }
        reply = post(server, "/extract/", body)[1]
        assert reply["embeddings"] == [reply["embedding"]] == [result["embedding"]]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (lambda: {"image_uri": data_uri(photo()), "model_id": "right-whale"}, 200, None),
        (lambda: {"image_uri": data_uri(cut_short())}, 422, "truncated"),
        (lambda: {"image_uri": data_uri(pair())}, 422, "several_animals"),
        (lambda: {"image_uri": data_uri(sea()), "bbox": [9, 9, 300, 200]}, 422, "no_animal"),
        (lambda: {"image_uri": data_uri(sea()), "bbox": [9, 9, -3, 200]}, 400, "usage"),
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
def test_the_callers_faults_get_statuses_that_wildbook_does_not_retry(server, body, status, cause):
    got, reply = post(server, "/extract/", body())
    assert (got, reply.get("cause"), reply["success"]) == (status, cause, status == 200)


def explained(server, first, second):
    """The picture for the payload that Wildbook builds, as (row, column, height, width, RGB)."""
    body = {"algorithm": "pairx", "model_id": "miewid-msv4.1", "layer_key": "backbone.blocks.3"}
    for side, upload in (("1", first), ("2", second)):
        uri = data_uri(upload)
        found = post(server, "/pipeline/", {"image_uri": uri})[1]["results"][0]
        body |= {f"image{side}_uris": [uri], f"bb{side}": [found["bbox"]]}
        body[f"theta{side}"] = [found["theta"]]
    (image,) = post(server, "/explain/", body)[1]["images"]
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(image)), formats=["PNG"]), float)
    return np.array([np.hsplit(row, 2) for row in np.vsplit(pixels, 2)])


def test_explain_aligns_both_heads_and_marks_more_where_they_are_one_whale(server):
    same, other = (explained(server, photo(), second) for second in (photo(0, 1), photo(1)))
    assert np.abs(same[0, 0] - same[0, 1]).mean() < np.abs(other[0, 0] - other[0, 1]).mean()
    assert np.abs(same[1] - same[0]).mean() > np.abs(other[1] - other[0]).mean()


def test_explain_refuses_what_it_cannot_pair(server):
    uris = [data_uri(sea())]
    assert post(server, "/explain/", {"image1_uris": uris * 2, "image2_uris": uris * 3})[0] == 400
    status, reply = post(server, "/explain/", {"image1_uris": uris, "image2_uris": uris})
    assert (status, reply["cause"]) == (422, "no_animal")


def test_the_manuals_example_names_what_the_server_answers(server, engine):
    text = (ROOT / "docs" / "wildbook.md").read_text().split("```json")[1].split("```")[0]
    species = json.loads(text.replace("MODEL", engine.bundle.model_id))["Eubalaena"]["glacialis"]
    (pipeline,) = species["_mlservice_conf"]
    (result,) = post(server, "/pipeline/", {"image_uri": data_uri(photo()), **pipeline})[1][
        "results"
    ]
    assert result["embedding_model_id"] == pipeline["extract_model_id"]
    for key in (result["iaClass"], "_default"):
        (match,) = species[key]["_id_conf"]
        assert pipeline["extract_model_id"].split("-") == [match["method"], match["version"]]


def test_local_paths_are_never_read(server, tmp_path):
    path = saved(tmp_path, photo())
    assert [
        post(server, "/pipeline/", {"image_uri": uri})[0] for uri in (str(path), path.as_uri())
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
def test_fetching_from_a_listed_host(server, listed, path, status):
    assert post(server, "/pipeline/", {"image_uri": f"http://{listed}/{path}"})[0] == status


def test_a_slow_host_runs_out_of_time(server, listed, monkeypatch):
    monkeypatch.setattr(fetching, "FETCH_TIMEOUT_S", 0.1)
    assert post(server, "/pipeline/", {"image_uri": f"http://{listed}/slow"})[0] == 504


def test_an_unlisted_host_is_never_asked(server, listed):
    with photo_host() as (other, asked):
        for uri in (
            f"http://{other}/a.jpg",
            f"http://{listed}/to/http://{other}/a.jpg",
            f"http://{listed}@{other}/a.jpg",
        ):
            assert post(server, "/pipeline/", {"image_uri": uri})[0] == 403
    assert asked == []


def test_health_and_nothing_else(server):
    assert post(server, "/health", b"", method="GET") == (200, {"status": "healthy"})
    assert post(server, "/catalog", b"", method="GET")[0] == 404
    assert (
        post(server, "/pipeline/", {"image_uri": data_uri(sea())}, {"Origin": "http://localhost"})[
            0
        ]
        == 403
    )
