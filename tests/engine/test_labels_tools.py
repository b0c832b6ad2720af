"""What labelling tools export, laid out as they lay it out."""

import base64
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask

from callosity.engine import Upload
from callosity.engine.errors import LabelError
from callosity.engine.geometry import Size
from callosity.engine.labels.masks import read_masked
from callosity.engine.labels.reader import read_labels
from support import encoded, saved

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

POINTS = ("bonnet", "blowhead")
SIZE = Size(200, 100)
BOX, POSE = (40, 20, 60, 30), [[90, 30], [50, 40]]
POLYGON = [40, 20, 100, 20, 100, 50, 40, 50]


def blank(orientation=1, size=SIZE):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(Image.new("RGB", size), exif=exif)


def box_mask():
    mask = np.zeros(SIZE[::-1], np.uint8)
    mask[20:50, 40:100] = 1
    return mask


def unpacked(folder, files):
    """None stands for a photo, and anything but text and bytes is written as JSON."""
    for name, content in files.items():
        text = content if isinstance(content, str | bytes | None) else json.dumps(content)
        saved(folder, Upload(name, text.encode() if isinstance(text, str) else text or blank()))
    return folder


def coco(name="a.jpg", size=SIZE, category="whale", more=(), info=None, **mark):
    return {
        "info": info or {},
        "images": [{"id": 1, "file_name": name, "width": size[0], "height": size[1]}],
        "categories": [
            {"id": 0, "name": "whales", "supercategory": "none"},
            {"id": 1, "name": category, "keypoints": list(POINTS)},
        ],
        "annotations": [{"image_id": 1, "category_id": 1} | each for each in (mark, *more)],
    }


def labelme(*shapes, name="a.jpg"):
    keys = ("label", "shape_type", "points", "group_id", "description", "mask")
    return {
        "version": "5.5.0",
        "shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes],
        "imagePath": name,
        "imageData": None,
        "imageWidth": SIZE.width,
        "imageHeight": SIZE.height,
    }


MARKS = {"bbox": BOX, "keypoints": [90, 30, 2, 50, 40, 1]}
LABEL_STUDIO = {"contributor": "Label Studio"}
APART = [{"keypoints": MARKS["keypoints"], "bbox": [50, 30, 40, 10]}]
CORNERS = [[100, 50], [40, 20]]
YOLO_BOX = "0.35 0.35 0.3 0.3"
YOLO_POSE = f"{YOLO_BOX} 0.4525 0.305 2 0.2525 0.405 2"
# The first file of each is the one that a person would name.
EXPORTS = {
    "CVAT": {
        "annotations/person_keypoints_default.json": coco(
            attributes={"Individual": "A1", "occluded": False}, **MARKS
        ),
        "annotations/instances_default.json": coco(bbox=BOX),
        "images/default/a.jpg": None,
    },
    "CVAT, older": {
        "annotations/instances_default.json": coco("x/a.jpg", attributes={"name": "A1"}, **MARKS),
        "images/x/a.jpg": None,
    },
    "Roboflow": {"train/_annotations.coco.json": coco(category="A1", **MARKS), "train/a.jpg": None},
    "Label Studio": {
        "result.json": coco("images\\a.jpg", SIZE, "A1", APART, LABEL_STUDIO, bbox=BOX),
        "images/a.jpg": None,
    },
    "Label Studio, with its server's paths": {
        "result.json": coco("/data/upload/3/0f3a9c1e-a%20b.jpg", category="A1", **MARKS),
        "images/a b.jpg": None,
    },
    "labelme": {
        "a.json": labelme(
            ("Blowhead", "point", [POSE[1]]),
            ("A1", "rectangle", CORNERS),
            ("Bonnet", "point", [POSE[0]]),
        ),
        "a.jpg": None,
        "a.jpg.json": {"title": "from a photo service"},
    },
    "labelme, saved apart": {
        "labels/a.json": labelme(
            ("head", "polygon", np.reshape(POLYGON, (4, 2)).tolist(), 1, "individual: A1"),
            ("axis", "line", POSE, 1),
            name="..\\photos\\a.jpg",
        ),
        "photos/a.jpg": None,
    },
    "YOLO, from Roboflow": {
        "data.yaml": "train: ../train/images\nkpt_shape: [2, 3]\nnames: ['boat', 'A1']\n",
        "train/images/a.jpg": None,
        "train/labels/a.txt": f"1 {YOLO_POSE}",
        "runs/plot.png": None,
    },
    "YOLO, with named points": {
        "data.yaml": "path: /gone\nkpt_shape: [3, 2]\nnames:\n  0: A1\n"
        "kpt_names:\n  0: [blowhead, tail, bonnet]\n",
        "images/val/a.jpg": None,
        "labels/val/a.txt": f"0 {YOLO_BOX} 0.2525 0.405 0 0 0.4525 0.305\r\n\r\n",
    },
    "YOLO, from CVAT": {
        "obj.names": "A1\n",
        "obj_train_data/a.jpg": None,
        "obj_train_data/a.txt": f"0 {YOLO_POSE}\n",
    },
    "YOLO, from Label Studio": {
        "classes.txt": "A1\n",
        "images/a.jpg": None,
        "labels/a.txt": f"0 {YOLO_POSE}\n",
    },
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_by_its_file_and_by_its_folder(tmp_path, tool):
    folder = unpacked(tmp_path, EXPORTS[tool])
    for path in (folder / next(iter(EXPORTS[tool])), folder):
        (label,) = read_labels([path], POINTS)
        assert (label.individual, label.image.suffix) == ("A1", ".jpg")
        assert label.box == pytest.approx(BOX)
        assert label.pose == pytest.approx(np.array(POSE))


def run_lengths():
    edges = np.flatnonzero(np.diff(box_mask().ravel("F"), prepend=0, append=1))
    return np.diff(edges, prepend=0).tolist()


def packed():
    return coco_mask.encode(np.asfortranarray(box_mask()))["counts"].decode()


PAINTED = base64.b64encode(encoded(np.ones((30, 60), np.uint8), "PNG")).decode()
OUTLINED = {
    "run lengths": {"a.json": coco(segmentation={"size": SIZE[::-1], "counts": run_lengths()})},
    "packed": {"a.json": coco(segmentation={"size": SIZE[::-1], "counts": packed()})},
    "half-size polygon": {"a.json": coco(size=(100, 50), segmentation=[[p / 2 for p in POLYGON]])},
    "painted": {"a.json": labelme(("whale", "mask", [[40, 20], [99, 49]], None, "", PAINTED))},
    "rectangle": {"a.json": labelme(("whale", "rectangle", CORNERS))},
    "yolo polygon": {"classes.txt": "whale", "a.txt": "0 .2 .2 .5 .2 .5 .5 .2 .5"},
    "yolo box": {"classes.txt": "whale", "a.txt": f"0 {YOLO_BOX} 0.93"},
}


@pytest.mark.parametrize("kind", OUTLINED)
def test_every_kind_of_outline(tmp_path, kind):
    unpacked(tmp_path, OUTLINED[kind] | {"a.jpg": None})
    (masked,) = read_masked(tmp_path / next(iter(OUTLINED[kind])))
    (shape,) = masked.shapes
    drawn = shape.drawn(np.eye(3), SIZE) > 0
    assert (shape.label, shape.individual) == ("whale", "")
    assert drawn[box_mask() > 0].all()
    assert drawn.sum() <= 61 * 31  # a polygon's edge may take one more row and column


@pytest.mark.parametrize(
    "counts", [[5, 5], "a1", "P", "\0", packed()[:-1] + "8", None, [-1, 20001]]
)
def test_a_broken_run_length_mask_is_refused(tmp_path, counts):
    mask = {"size": SIZE[::-1], "counts": counts}
    unpacked(tmp_path, {"a.json": coco(segmentation=mask), "a.jpg": None})
    with pytest.raises(LabelError, match=r"a\.jpg has a segmentation that is not"):
        read_masked(tmp_path / "a.json")


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("scale", [1, 2])
def test_marks_on_the_stored_frame_follow_the_photo_as_it_turns(tmp_path, orientation, scale):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(box_mask() * 255).resize(np.multiply(SIZE, scale).tolist(), 0)
    marks = coco(name="a.png", segmentation=[POLYGON], **MARKS)
    unpacked(tmp_path, {"a.json": marks, "a.png": encoded(stored, "PNG", exif=exif)})
    shown = ImageOps.exif_transpose(Image.open(tmp_path / "a.png"))
    left, top, right, bottom = shown.getbbox()
    (label,) = read_labels([tmp_path / "a.json"], POINTS)
    assert label.box == pytest.approx((left, top, right - left, bottom - top))
    # The bonnet lies 9 px from the box's end, and the blowhead 10 px from its start.
    is_reversed = orientation in (7, 8)
    from_ends = label.pose[:, 1] + 0.5 - ((top, bottom) if is_reversed else (bottom, top))
    assert np.abs(from_ends) == pytest.approx(np.multiply((9.5, 10.5), scale))
    saved(tmp_path / "masks", Upload("a.png", encoded(box_mask(), "PNG")))
    (tmp_path / "a.csv").write_text("image\na.png\n")
    for masked in (
        *read_masked(tmp_path / "a.json"),
        *read_masked(tmp_path / "a.csv", masks=tmp_path / "masks"),
    ):
        drawn = masked.shapes[0].drawn(np.eye(3), Size(*shown.size))
        assert Image.fromarray(drawn).getbbox() == pytest.approx(shown.getbbox(), abs=1)


def test_label_studio_draws_on_the_turned_photo_though_it_states_the_stored_size(tmp_path):
    stretched = [{"bbox": [20, 10, 40, 20], "segmentation": [[20, 10, 60, 10, 60, 30]]}]
    marks = coco(more=stretched, info=LABEL_STUDIO, bbox=(10, 20, 20, 40))
    unpacked(tmp_path, {"result.json": marks, "a.jpg": blank(6)})
    for label in read_labels([tmp_path / "result.json"]):
        assert label.box == pytest.approx((10, 20, 20, 40))


@pytest.mark.parametrize(
    ("columns", "cells", "pose"),
    [
        ("image_width,image_height", "400,200", [[44.75, 14.75], [24.75, 19.75]]),
        ("width,height", "400,200", [[44.75, 14.75], [24.75, 19.75]]),
        ("width,height", "3.5,2", POSE),  # of the animal, in metres
        ("width,height", ",", POSE),
    ],
)
def test_a_sheet_may_state_the_size_too(tmp_path, columns, cells, pose):
    text = f"image,bonnet_x,bonnet_y,blowhead_x,blowhead_y,{columns}\na.jpg,90,30,50,40,{cells}\n"
    unpacked(tmp_path, {"a.csv": text, "a.jpg": None})
    assert read_labels([tmp_path / "a.csv"], POINTS)[0].pose.tolist() == pose


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        (["0042", "whale_7"], ["0042", "whale_7"]),
        (["Salt", "Snow Cone"], ["Salt", "Snow Cone"]),
        (["right whale", "kayak"], ["", ""]),
        (["whale", "MW1020"], ["", "MW1020"]),
        (["Wal", "Wal"], ["", ""]),
        (["0", "class1"], ["", ""]),
    ],
)
def test_a_class_is_an_individual_only_where_it_can_be_nothing_else(tmp_path, classes, names):
    settings = f"names: [{', '.join(classes)}]"
    unpacked(
        tmp_path, {"data.yaml": settings, "a.txt": f"0 {YOLO_BOX}\n1 {YOLO_BOX}", "a.jpg": None}
    )
    assert [label.individual for label in read_labels([tmp_path])] == names


def test_marks_in_a_folder_for_each_individual(tmp_path):
    marks = labelme(("whale", "rectangle", CORNERS))
    unpacked(tmp_path, {"Salt/a.json": marks, "Salt/a.jpg": None, "Kleenex/b.jpg": None})
    found = [(label.individual, label.box) for label in read_labels([tmp_path])]
    assert found == [("Salt", BOX), ("Kleenex", None)]


def test_a_sheet_gives_names_to_yolo_boxes(tmp_path):
    files = {"names.csv": "image,individual\na.jpg,A1", "set/labels/a.txt": f"0 {YOLO_BOX}"}
    unpacked(tmp_path, files | {"set/images/a.jpg": None})
    (label,) = read_labels([tmp_path / "set", tmp_path / "names.csv"])
    assert (label.individual, label.box) == ("A1", pytest.approx(BOX))


def test_labelme_points_go_to_the_box_around_them(tmp_path):
    marks = labelme(
        ("A1", "rectangle", CORNERS),
        ("B2", "circle", [[150, 50], [150, 70]]),
        ("axis", "line", [[160, 50], [140, 50]]),
    )
    first, second = read_labels([unpacked(tmp_path, {"a.json": marks, "a.jpg": None})], POINTS)
    assert (first.pose, second.pose.tolist()) == (None, [[160, 50], [140, 50]])
    assert second.box == pytest.approx((130, 30, 40, 40))


def test_an_exports_splits_and_its_photos_of_nothing(tmp_path):
    files = {"labels/train/a.txt": f"0 {YOLO_BOX}", "labels/test/b.txt": ""}
    unpacked(tmp_path, files | {f"images/{n}.jpg": None for n in ("train/a", "test/b", "test/c")})
    tested = read_masked(tmp_path, ["test"])
    assert [(each.image.stem, each.shows_animal) for each in tested] == [("b", False), ("c", False)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.json": coco(size=(640, 640), bbox=BOX)},
            "200 x 100 px, but was labelled at 640 x 640",
        ),
        ({"a.json": coco(size=(100, 200), bbox=BOX)}, "on a copy that was turned"),
        ({"a.json": coco("b.jpg")}, r"image 1 of a\.json: .*b\.jpg does not exist"),
        ({"a.json": {"images": []}}, "it lacks 'annotations'"),
        ({"a.json": [{"id": 1, "data": {}, "annotations": []}]}, "export it as COCO"),
        ({"a.json": labelme(*[("bonnet", "point", [POSE[0]])] * 2)}, "group each animal's"),
        ({"a.zip": b"PK"}, "unpack it"),
        ({"classes.txt": "A1", "a.txt": "0 70 35 60 30"}, r"a\.txt, line 1, .* not pixels"),
        ({"classes.txt": "A1", "a.txt": f"1 {YOLO_BOX}"}, "there is no class 1"),
        ({"classes.txt": "A1", "labels/b.txt": f"0 {YOLO_BOX}"}, r"b\.txt has no photo"),
        ({"data.yaml": "names: [a"}, "is not a YOLO data set"),
    ],
)
def test_a_faulty_export_is_explained(tmp_path, files, message):
    unpacked(tmp_path, files | {"a.jpg": None})
    with pytest.raises(LabelError, match=message):
        read_labels([tmp_path / next(iter(files))], POINTS)


def test_a_bare_name_is_no_guide_where_two_photos_have_it(tmp_path):
    marks = coco("day1/a.jpg")
    marks["images"].append({"id": 2, "file_name": "day2/a.jpg"})
    with pytest.raises(LabelError, match=r"day1/a\.jpg does not exist"):
        read_labels([unpacked(tmp_path, {"a.json": marks, "a.jpg": None}) / "a.json"])


ANY_JSON = st.recursive(
    st.none() | st.floats() | st.integers(-2, 300) | st.sampled_from(["", "a.jpg", "point", "\0"]),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.just("size"), inner),
    max_leaves=8,
)


@given(st.sampled_from(["CVAT", "Label Studio", "labelme"]), st.data())
def test_any_value_anywhere_gives_labels_or_our_error(tmp_path_factory, tool, data):
    content = node = json.loads(json.dumps(next(iter(EXPORTS[tool].values()))))
    while isinstance(node, dict | list) and node:
        parent, keys = node, list(node) if isinstance(node, dict) else range(len(node))
        node = parent[key := data.draw(st.sampled_from(keys))]
        if data.draw(st.integers(0, 3)) == 0:
            break
    parent[key] = data.draw(ANY_JSON)
    folder = unpacked(tmp_path_factory.mktemp("any"), {"a.json": content, "a.jpg": None})
    try:
        labels = read_labels([folder / "a.json"], POINTS)
        read_masked(folder / "a.json")
    except LabelError:
        return
    assert all(np.isfinite(label.box or 0).all() for label in labels)
