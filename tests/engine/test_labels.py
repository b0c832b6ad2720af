import json
import os
import sys

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from callosity.engine.errors import LabelError
from callosity.engine.files import printable
from callosity.engine.labels.reader import read_labels
from callosity.engine.labels.sheets import as_text_cell
from callosity.training.evaluation.splitting import split_by

POINTS = ("bonnet", "blowhead")
HEADER = "image,individual,bonnet_x,bonnet_y,blowhead_x,blowhead_y"
CLEAN = f"{HEADER}\nimgs/a.jpg,0042,10.5,20,30,40\nimgs/b.jpg,1E3,1,2,3,4\n"
EXPECTED = [("a.jpg", "0042", [[10.5, 20], [30, 40]]), ("b.jpg", "1E3", [[1, 2], [3, 4]])]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    (folder / "imgs").mkdir()
    for name in "abc":
        (folder / "imgs" / f"{name}.jpg").touch()

    def read(*contents, splits=()):
        paths = [
            folder / f"{i}.{'csv' if isinstance(content, str) else 'json'}"
            for i, content in enumerate(contents)
        ]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(
                (content if isinstance(content, str) else json.dumps(content)).encode()
            )
        return read_labels(paths, POINTS, splits)

    return read


def summary(labels):
    return [
        (label.image.name, label.individual, None if label.pose is None else label.pose.tolist())
        for label in labels
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("10.5", "10,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(HEADER, "Image,INDIVIDUAL,Bonnet X,Bonnet Y,blowhead-x,Blowhead_Y"),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        "Survey of May, 2024\n\n" + CLEAN,
        CLEAN.replace("/", "\\"),
        '"' + CLEAN.strip().replace(",", '";"').replace("\n", '"\n"') + '"',
    ],
)
def test_a_sheet_as_people_save_it(read, text):
    assert summary(read(text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("photo,whale\n", "no header row with an 'image' column"),
        (HEADER, "lists no photos"),
        ("image,individual,Individual\n", "two columns called 'individual'"),
        (CLEAN.replace("10.5", "10,5"), "row 2: more cells"),
        (CLEAN.replace("10.5", '"1,250"'), "row 2: bonnet_x is '1,250', which may be"),
        (CLEAN.replace(",40", ","), "row 2: blowhead_y is ''"),
        (CLEAN.replace("3,4\n", "1,2\n"), "row 3: the two key points are the same"),
        (CLEAN.replace("0042", '"0042'), "check its quotes"),
        (CLEAN.replace(".jpg", ".png"), r"row 2: .*a\.png does not exist\n.*row 3: .*b\.png"),
    ],
)
def test_a_faulty_sheet_is_explained(read, text, message):
    with pytest.raises(LabelError, match=message):
        read(text)


@given(st.text(alphabet='ab.jpg,;"\n\r\0 1-'))
def test_any_rows_give_labels_or_our_error(read, rows):
    try:
        labels = read(f"{HEADER}\n{rows}")
    except LabelError:
        return
    assert all(label.image.is_file() for label in labels)


def test_a_surveys_decisions_that_name_nobody_are_left_out(read):
    rows = "a.jpg,x,Unusable\nb.jpg,y,match\nc.jpg,z,undo\ngone.jpg,z,removed"
    assert summary(read(f"image,individual,decision\n{rows}")) == [("b.jpg", "y", None)]


def test_splits(read):
    text = "image,split\na.jpg,Train\nb.jpg,test\nmissing.jpg,other\n"
    assert [label.image.name for label in read(text, splits=["train"])] == ["a.jpg"]
    with pytest.raises(
        LabelError, match="no rows in split 'enrol'; its splits are other, test, train"
    ):
        read(text, splits=["enrol"])


def test_a_folder_per_individual(tmp_path):
    for name in ("Zoe\u0308/2024/a.jpg", "0042/a.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    assert [label.individual for label in read_labels([tmp_path])] == ["0042", "Zoë"]


def test_the_challenges_names_and_sloth_points(read):
    def sloth(*points):
        return [
            {"filename": f"../data/{name}.jpg", "annotations": [{"class": "point", "x": x, "y": y}]}
            for name, (x, y) in zip("ba", points, strict=True)
        ]

    labels = read(
        "Image,whaleID\na.jpg,0042\nb.jpg,1E3\n", sloth((1, 2), (10.5, 20)), sloth((3, 4), (30, 40))
    )
    assert summary(labels) == EXPECTED


def test_sloth_points_go_by_name_and_several_animals_are_refused(read):
    marks = [{"class": "Blowhead", "x": 3, "y": 4}, {"class": "Bonnet", "x": 1, "y": 2}]
    assert read([{"filename": "a.jpg", "annotations": marks}])[0].pose.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(LabelError, match="several animals"):
        read([{"filename": "a.jpg", "annotations": marks * 2}])


def test_coco(read):
    labels = read(
        {
            "images": [{"id": 7, "file_name": "imgs/a.jpg"}, {"id": 8, "file_name": "imgs/c.jpg"}],
            "categories": [{"id": 1, "keypoints": ["blowhead", "tail", "bonnet"]}],
            "annotations": [
                {
                    "image_id": 7,
                    "category_id": 1,
                    "name": "0042",
                    "bbox": [1, 2, 50, 60],
                    "keypoints": [30, 40, 2, 0, 0, 0, 10.5, 20, 2],
                }
            ],
        }
    )
    assert summary(labels) == [EXPECTED[0], ("c.jpg", "", None)]
    assert labels[0].box == (1, 2, 50, 60)
    assert labels[1].is_empty


def test_the_last_date_is_asked_about(read):
    labels = read(
        "image,individual,date\na.jpg,x,2024-03-01\nb.jpg,x,2023-12-24\nc.jpg,y,2025-01-01\n"
    )
    enrolled, asked = split_by(labels, "Date")
    assert [[label.image.name for label in part] for part in (enrolled, asked)] == [
        ["b.jpg", "c.jpg"],
        ["a.jpg"],
    ]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this survey"])
    sheet = book.create_sheet("Labels")
    for row in (
        ["May"],
        [],
        HEADER.split(","),
        ["a.jpg", 42, 10.5, 20, 30, 40],
        [],
        ["b.jpg", "1E3", 1, 2, 3, 4],
    ):
        sheet.append(row)
    sheet["B4"].number_format = "0000"
    for name in "ab":
        (tmp_path / f"{name}.jpg").touch()
    book.save(tmp_path / "l.xlsx")
    assert summary(read_labels([tmp_path / "l.xlsx"], POINTS)) == EXPECTED
    book.copy_worksheet(sheet)
    book.save(tmp_path / "l.xlsx")
    with pytest.raises(LabelError, match="has Labels, Labels Copy"):
        read_labels([tmp_path / "l.xlsx"])


@pytest.mark.parametrize(
    "cells", ["1128.5;2030", "1.128,5;2.030", "1,128.5;2,030", "1 128,5;2\xa0030"]
)
def test_thousands_separators(read, cells):
    (label,) = read(f"{HEADER.replace(',', ';')}\na.jpg;x;{cells};1;2")
    assert label.pose[0].tolist() == [1128.5, 2030]


@pytest.mark.parametrize(
    ("cells", "bonnet"),
    [
        ("1.322;754", [1322, 754]),
        ("1.322;754,5", [1322, 754.5]),
        ("1.322;754.125", [1.322, 754.125]),
    ],
)
def test_a_point_in_a_sheet_with_semicolons(read, cells, bonnet):
    (label,) = read(f"{HEADER.replace(',', ';')}\na.jpg;x;{cells};1;2")
    assert label.pose[0].tolist() == bonnet


def test_a_point_that_may_be_either_is_refused(read):
    with pytest.raises(LabelError, match=r"'1\.322', which may be 1322 or 1\.322"):
        read(f"{HEADER.replace(',', ';')}\na.jpg;x;1.322;754.5;1;2")


def test_points_that_r_left_out(read):
    assert summary(read(f"{HEADER}\na.jpg,x,NA,NA,NA,NA")) == [("a.jpg", "x", None)]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow fewer names")
def test_odd_file_names_come_back_from_a_sheet(tmp_path):
    names = [
        "a.jpg",
        " a.jpg",
        os.fsdecode(b"caf\xe9.jpg"),
        "=1.jpg",
        " -1.jpg",
        "a\\b.jpg",
        "a .jpg",
    ]
    for name in names:
        (tmp_path / name).touch()
    written = "\n".join(["image", *(as_text_cell(printable(name)) for name in names)]).encode()
    listed = b"\n".join([b"image", *map(os.fsencode, names)])
    for content in (written, listed):
        (tmp_path / "l.csv").write_bytes(content)
        assert [label.image.name for label in read_labels([tmp_path / "l.csv"])] == names


def test_names_as_another_system_or_a_spreadsheet_left_them(tmp_path):
    names = [" trimmed.jpg", "IMG_1.JPG", "Zoe\u0308.jpg"]
    for name in names:
        (tmp_path / name).touch()
    (tmp_path / "l.csv").write_text("image\ntrimmed.jpg\nimg_1.jpg\nZoë.jpg\n", "utf-8")
    found = [label.image for label in read_labels([tmp_path / "l.csv"])]
    assert all(map(os.path.samefile, found, [tmp_path / name for name in names]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_individual_in_another_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "l.csv").write_text("image,individual\na.jpg,Zoë\n", encoding)
    with pytest.raises(LabelError, match="save it as 'CSV UTF-8'"):
        read_labels([tmp_path / "l.csv"])
