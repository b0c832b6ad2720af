"""Every option, through every way in, gives the engine's own answer."""

import base64
import json
from dataclasses import fields, replace
from urllib.parse import urlencode

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http

from callosity.engine import Catalog, Engine, Request, SegmentRequest
from callosity.engine.answers import as_json
from callosity.engine.bundles.bundle import SHIPPED_SEGMENTER
from callosity.engine.catalog.entries import Circumstances, Enrolment, Facts
from callosity.engine.geometry import Window
from callosity.server import Client
from callosity.server.server import serving
from callosity.server.settings import Settings
from support import cut_short, pair, photo, sea
from support.http import post

LOCAL_ONLY = {"photo", "keep_pictures", "keep_crops"}  # what these make is not part of an answer
IDENTIFY = [
    Request(pair()),
    Request(pair(), top=1),
    Request(pair(), passport=True),
    Request(pair(), passport=Window(-2, -1.5, 2, 1)),
    Request(pair(), box=(1000, 200, 250.5, 200)),
    Request(pair(), box=(940, 510, 400, 20), theta=1.6),
    Request(pair(), keypoints=[(1170, 305), (1020, 290.5)]),
    Request(pair(), where=["sex=female", "place=Cape Cod; Bay"]),
    Request(pair(), where=["near=41,-70,5"]),
    Request(pair(), where=["colour=grey"]),
    Request(sea(), keypoints=[(1170, 305), (1020, 290.5)], check_head=True),
    Request(pair(), top=0),
    Request(cut_short()),
]
SEGMENT = [
    SegmentRequest(pair()),
    SegmentRequest(pair(), threshold=0.05, min_area=0, all_regions=True),
    SegmentRequest(pair(), threshold=0.05, min_area=10**7, mask=True, overlay=True),
    SegmentRequest(pair(), threshold=1.5),
]


@pytest.fixture(scope="module")
def engines(engine, tmp_path_factory):
    own = Engine.sharing(engine.chain, Catalog.create(tmp_path_factory.mktemp("c") / "c.sqlite"))
    own.enrol(
        Enrolment(f"w{i}", photo(i, 1), Circumstances("", 41 + i, -70, place), Facts(sex))
        for i, (sex, place) in enumerate(
            [("female", "Fundy"), ("female", "Cape Cod; Bay"), ("male", "Cape Cod; Bay")]
        )
    )
    return {Request: own, SegmentRequest: Engine(SHIPPED_SEGMENTER, device="cpu")}


@pytest.fixture(scope="module")
def addresses(engines):
    with serving(list(engines.values()), Settings(port=0, http_port=0)) as listening:
        yield listening


def given(request):
    """The options that are not at their defaults."""
    plain = type(request)(request.photo)
    return {name: value for name, value in vars(request).items() if value != getattr(plain, name)}


def named_values(request):
    """As the manual spells them for HTTP and the Open Inference Protocol."""
    values = [("name", request.name)]
    for name, value in given(request).items():
        if name == "where":
            values += [(name, condition) for condition in value]
        elif isinstance(value, tuple | list):
            numbers = ",".join(map(str, np.ravel(value)))
            values.append(("window" if name == "passport" else name, numbers))
        else:
            values.append((name, value))
    return values


def answer_of(target, request):
    many = target.identify_many if isinstance(request, Request) else target.segment_many
    (answer,) = many([request])
    pictures = {name: getattr(answer, name, None) for name in ("mask", "overlay")}
    line = as_json(answer) | {k: base64.b64encode(v).decode() for k, v in pictures.items() if v}
    return json.loads(json.dumps(line))


def through_triton(module, address, model, request):
    tensor = module.InferInput("photo", [1], "BYTES")
    tensor.set_data_from_numpy(np.array([request.photo.data], object))
    parameters = {
        f"{name}{number}" if name == "where" else name: value
        for number, (name, value) in enumerate(named_values(request))
    }
    with module.InferenceServerClient(address) as client:
        return json.loads(
            client.infer(model, [tensor], parameters=parameters).as_numpy("answer")[0]
        )


@pytest.mark.parametrize("requests", [IDENTIFY, SEGMENT])
def test_the_cases_set_every_option_and_each_changes_the_answer(engines, requests):
    kind = type(requests[0])
    assert {name for request in requests for name in given(request)} == {
        field.name for field in fields(kind)
    } - LOCAL_ONLY
    answers = [json.dumps(answer_of(engines[kind], request)) for request in requests]
    assert len(set(answers)) == len(requests)


@pytest.mark.parametrize("case", IDENTIFY + SEGMENT, ids=lambda case: "+".join(given(case)))
def test_each_way_in_gives_the_engines_answer(engines, addresses, case):
    engine = engines[type(case)]
    expected, info = answer_of(engine, case), engine.info()
    with Client(addresses.grpc) as client:
        assert answer_of(client, case) == expected
    path = f"/v1/{info.chain}?{urlencode(named_values(case))}"
    assert post(addresses.http, path, case.photo.data) == (
        422 if "error" in expected else 200,
        expected,
    )
    assert through_triton(tritonclient.grpc, addresses.grpc, info.name, case) == expected
    assert through_triton(tritonclient.http, addresses.http, info.name, case) == expected


def test_the_clients_other_verbs_take_the_options_too(engines, addresses):
    engine, window = engines[Request], Request(photo(), passport=Window(-2, -1.5, 2, 1))
    with Client(addresses.grpc) as client:
        for call in (
            lambda target: target.embed(window),
            lambda target: target.identify(pair(), top=1, where=["sex=male"]),
            lambda target: target.identify_together([window, photo(0, 1)], where=["sex=female"]),
        ):
            assert call(client) == call(engine)
        assert client.embed(window) != client.embed(replace(window, passport=True))
