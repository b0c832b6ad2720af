"""Boxes from the user's own detector, for bundles that have no locator."""

import io
import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from callosity.engine import Catalog, Engine, PhotoError, Request, Upload
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.bundles.manifest import WildbookId
from callosity.engine.catalog.enrolment import embed_crops
from callosity.engine.catalog.entries import Enrolment
from callosity.engine.catalog.sheet import read_enrolments
from callosity.engine.errors import BundleError, LabelError
from callosity.engine.geometry import TurnedBox
from callosity.engine.labels.reader import read_labels
from callosity.export.importing.original import Source, Stated
from callosity.export.importing.sources import load
from callosity.server import Client
from callosity.server.server import serving
from callosity.server.settings import Settings
from support import altered_bundle, encoded, json_lines, pair, run, saved
from support.http import data_uri, post
from support.imported import crops, imported, speckled, tiny_onnx

PIXELS = speckled(99, size=(301, 200))
FRAME = Upload("frame.jpg", encoded(PIXELS, quality=95))
BOX = TurnedBox(100, 50, 91, 60, 0.7)


def boxed(photo, box, **options):
    return Request(photo, box=box[:4], theta=box.theta, **options)


def vector(engine, request):
    return np.array(engine.embed(request).animals[0].vector)


def cosine(first, second):
    return np.dot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    model, labels = tiny_onnx(folder / "tiny.onnx"), crops(folder / "crops", 2)
    imported(
        model, labels, folder / "stretching", wildbook=WildbookId(model="tiny-v3", version="3")
    )
    imported(Source(str(model), Stated(short_side=53)), labels, folder / "centring")

    def identifier_alone(manifest):
        manifest["networks"] = {"identifier": manifest["networks"]["identifier"]}

    altered_bundle(folder / "trained", identifier_alone)
    return folder


@pytest.fixture(scope="module")
def engines(folder):
    names = ("stretching", "centring", "trained")
    return {name: Engine(folder / name, backend="onnxruntime", device="cpu") for name in names}


@pytest.fixture(scope="module")
def original(folder):
    return load(Source(str(folder / "tiny.onnx")))


@given(
    st.tuples(st.floats(15, 285), st.floats(15, 185)),
    st.tuples(st.floats(12, 320), st.floats(12, 220)),
    st.sampled_from([0, 0, 0.01, np.pi / 2]) | st.floats(-7, 7),
    st.integers(1, 8),
)
def test_any_box_gives_the_vector_of_ml_service(engines, original, centre, sides, theta, turn):
    exif = Image.Exif()
    exif[0x0112] = turn
    photo = encoded(PIXELS.swapaxes(0, 1) if turn > 4 else PIXELS, exif=exif)
    box = TurnedBox(*np.subtract(centre, np.divide(sides, 2)), *sides, theta)
    ours = vector(engines["stretching"], boxed(photo, box))
    assert cosine(ours, original.embed(photo, box)) > 0.9999


def test_theta_turns_the_box_clockwise(engines):
    engine, tall = engines["stretching"], PIXELS[40:131, 120:181]
    turned = vector(engine, boxed(encoded(PIXELS, "PNG"), TurnedBox(105, 55, 91, 61, np.pi / 2)))
    # The box's right end has gone down, so the chip is the tall region turned back.
    upright = vector(engine, Request(encoded(np.rot90(tall), "PNG"), passport=True))
    assert cosine(turned, upright) > 0.9999


def test_a_trained_bundle_sees_a_box_as_it_sees_that_crop(engines):
    engine, box = engines["trained"], TurnedBox(950, 225, 300, 150, 0.1)
    photo = np.array(Image.open(io.BytesIO(pair().data)))
    turn = cv2.getRotationMatrix2D((1099.5, 299.5), np.degrees(box.theta), 1)
    crop = cv2.warpAffine(photo, turn, photo.shape[1::-1])[225:375, 950:1250]
    as_crop = vector(engine, Request(encoded(crop, "PNG"), passport=True))
    assert cosine(vector(engine, boxed(pair(), box)), as_crop) > 0.999
    assert cosine(vector(engine, boxed(pair(), box._replace(theta=0.8))), as_crop) < 0.9


@pytest.mark.parametrize("name", ["stretching", "centring", "trained"])
@pytest.mark.parametrize("box", [BOX, TurnedBox(5, 5, 20, 31), TurnedBox(-20, 0, 580, 200, 3)])
def test_a_stored_crop_gives_the_same_vector_again(engines, name, box, tmp_path):
    engine = Engine.sharing(engines[name].chain, Catalog.create(tmp_path / "c.sqlite"))
    assert engine.enrol([Enrolment("a", boxed(FRAME, box), overrule=True)]).added
    ((_, entry),) = engine.catalog.entries()
    (again,) = embed_crops(engine.identifier, [("a", entry.crop)])
    assert again == pytest.approx(vector(engine, boxed(FRAME, box)), abs=1e-5)


def test_a_box_on_water_is_not_enrolled(engines, tmp_path):
    engine = Engine.sharing(engines["trained"].chain, Catalog.create(tmp_path / "c.sqlite"))
    (refusal,) = engine.enrol([("a", boxed(FRAME, BOX))]).refused
    assert refusal.code == "no_animal"


def test_an_answer_has_the_box_that_was_given_and_key_points_that_give_it_again(engines):
    engine = engines["stretching"]
    assert engine.identify(FRAME, box=BOX[:4]).animals[0].box == BOX[:4]
    (animal,) = engine.embed(boxed(FRAME, BOX._replace(width=90, height=61))).animals
    (again,) = engine.embed(Request(FRAME, keypoints=animal.pose.tolist())).animals
    assert again.pose == pytest.approx(animal.pose, abs=0.3)
    assert cosine(animal.vector, again.vector) > 0.8


def test_a_reviewer_gets_the_whole_photo_and_the_chip(engines):
    (seen,) = engines["centring"].chain.run([boxed(FRAME, BOX, keep_pictures=True)])
    assert Image.open(io.BytesIO(seen.pictures[0])).size == (301, 200)
    assert Image.open(io.BytesIO(seen.crops[0].jpeg)).format == "JPEG"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "only takes passports, boxes and key points"),
        ({"theta": 1}, "theta is the angle of a box"),
        ({"box": BOX[:4], "theta": np.nan}, "theta is the angle of a box"),
        ({"box": (0, 100, 300, 2)}, "too narrow"),
        ({"box": (-150, -200, 600, 600)}, "far larger than the photo"),
        ({"box": (400, 0, 50, 50)}, "lie on the 301 x 200 px photo"),
    ],
)
def test_what_shows_no_chip_is_refused(engines, options, reason):
    with pytest.raises(PhotoError, match=reason):
        engines["centring"].identify(FRAME, **options)


def test_a_cut_file_is_refused_though_the_box_lies_in_what_is_left(engines):
    with pytest.raises(PhotoError) as refusal:
        engines["stretching"].identify(FRAME.data[:-3000], box=(0, 0, 40, 30))
    assert refusal.value.code == "truncated"


def test_a_sheet_gives_turned_boxes_in_radians(tmp_path):
    saved(tmp_path, FRAME)
    sheet, header = tmp_path / "boxes.csv", "image,individual,x,y,width,height,theta\n"
    sheet.write_text(f"{header}frame.jpg,a,100,50,91,60,0.7\nframe.jpg,b,0,0,50,50,\n")
    boxes = [each.request.turned_box for each in read_enrolments(read_labels([sheet]))]
    assert boxes == [BOX, TurnedBox(0, 0, 50, 50)]
    sheet.write_text(f"{header}frame.jpg,a,100,50,91,60,40\n")
    with pytest.raises(LabelError, match="degrees"):
        read_labels([sheet])


def test_every_interface_takes_a_turned_box(folder, engines, tmp_path):
    engine = Engine.sharing(engines["stretching"].chain, Catalog.create(tmp_path / "c.sqlite"))
    engine.enrol([("turned", boxed(FRAME, BOX)), ("upright", Request(FRAME, box=BOX[:4]))])
    expected = engine.identify(FRAME, box=BOX[:4], theta=BOX.theta)
    assert expected.animals[0].matches[0].individual == "turned"
    with serving([engine], Settings(port=0, http_port=0)) as at, Client(at.grpc) as client:
        assert client.identify(FRAME, box=BOX[:4], theta=BOX.theta) == expected
        _, reply = post(at.http, "/v1/identify?box=100,50,91,60&theta=0.7", FRAME.data)
    place = ["--models", folder / "stretching", "--catalog", tmp_path / "c.sqlite"]
    command = run(
        "identify",
        saved(tmp_path, FRAME),
        *place,
        "--box",
        "100,50,91,60",
        "--theta",
        0.7,
        "--json",
    )
    for answer in (reply, *json_lines(command)):
        assert answer["animals"][0]["matches"][0]["individual"] == "turned"
    assert command.returncode == 0


def test_wildbook_gets_the_vectors_and_the_id_that_it_knows(engines, original):
    call = {"image_uri": data_uri(FRAME), "extract_model_id": "tiny-v3"}
    with serving([engines["trained"], engines["stretching"]], Settings(port=0, http_port=0)) as at:
        for keys, box in [
            ({"bbox": BOX[:4], "theta": BOX.theta}, BOX),
            ({}, None),
            ({"theta": 0.3}, TurnedBox(0, 0, 301, 200, 0.3)),
        ]:
            _, reply = post(at.http, "/extract/", call | keys)
            assert cosine(reply["embedding"][:64], original.embed(FRAME.data, box)) > 0.9999
            assert (reply["embedding_model_id"], reply["embedding_model_version"]) == (
                "tiny-v3",
                "3",
            )
        assert post(at.http, "/pipeline/", call)[0] in {400, 422}
        uris = {"image1_uris": [data_uri(FRAME)], "image2_uris": [data_uri(FRAME)]}
        status, reply = post(at.http, "/explain/", uris | {"bb1": [BOX[:4]], "model_id": "tiny-v3"})
        assert (status, len(reply["images"])) == (200, 1)


def test_resizing_is_part_of_the_model_and_of_format_2(folder, engines, tmp_path):
    shutil.copytree(folder / "stretching", tmp_path / "b")
    path = tmp_path / "b" / "manifest.json"
    manifest = json.loads(path.read_text())
    assert manifest["format_version"] == 2
    manifest["imported"]["resizing"]["interpolation"] = "pillow-bicubic"
    path.write_text(json.dumps(manifest))
    assert Bundle(path.parent).model_id != engines["stretching"].bundle.model_id
    path.write_text(json.dumps(manifest | {"format_version": 3}))
    with pytest.raises(BundleError, match="upgrade"):
        Bundle(path.parent)
    trained = engines["trained"].bundle.manifest.model_dump()
    assert (trained["format_version"], "imported" in trained) == (1, False)
