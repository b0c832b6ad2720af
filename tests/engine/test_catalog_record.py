"""The sighting record: how it is read from a sheet, searched, exported and audited."""

import csv
import io
import json

import numpy as np
import pytest

from callosity.benchmarks.audit import measure
from callosity.engine import Catalog, Circumstances, Facts
from callosity.engine.catalog import sightings
from callosity.engine.catalog.audit import audit
from callosity.engine.catalog.filters import uses_position
from callosity.engine.catalog.gallery import LiveGallery
from callosity.engine.catalog.sheet import (
    overruled,
    read_enrolments,
    unused_columns,
    without_backgrounds,
)
from callosity.engine.errors import LabelError, UsageError
from callosity.engine.labels.reader import read_labels
from callosity.engine.names import is_no_name
from support.catalogs import entry

BAY = {"place": "Cape Cod Bay", "latitude": 41.9, "longitude": -70.2}
FUNDY = {"place": "Fundy", "latitude": 44.6, "longitude": -66.5}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    created = Catalog.create(tmp_path_factory.mktemp("record") / "c")
    alba = {"sex": "female", "birth_year": 2001, "other_names": ("Snow Cone",)}
    entries = [
        entry("Alba", 1, time="2019-04-02T10:00:00", encounter="7", **BAY, **alba),
        entry("Alba", 2, time="2019-04-02T10:00:09", encounter="7", attributes={"pod": "J"}),
        entry("Alba", 3, time="2022-08-20", **FUNDY),
        entry("=B*/;", 4, time="2020-04-30", sex="male", death="2021-06-04", **BAY),
        entry("whale_08017", 5, time="2022-08-21", birth_year=2022, **FUNDY),
        entry("whale_80170", 6),
    ]
    created.enrol(entries, "m")
    return created


def labels(folder, text):
    for name in ("1.jpg", "2.jpg", "3.jpg", "4.jpg", "5.jpg", "6.jpg", "day/1.jpg"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    (folder / "labels.csv").write_text(text, "utf-8")
    return read_labels([folder / "labels.csv"])


@pytest.mark.parametrize("text", ["NA", "n/a", "#N/A", "NaN", "?", "-", "Unknown whale", "#REF!"])
def test_words_for_no_name(text):
    assert is_no_name(text)


@pytest.mark.parametrize("text", ["Nana", "NA-12", "0", "Unknown Soldier", "Noël", "鯨", "🐋"])
def test_names_that_resemble_them(text):
    assert not is_no_name(text)


def test_a_sheet_as_a_biologist_keeps_it(tmp_path):
    rows = labels(
        tmp_path,
        "Image;Individual;Date;Time;Lat;Lon;Location;Sex;Born;Died;Alias;Pod;Observer;Empty\n"
        "1.jpg;Alba;25/04/2019;10:30;41,9;70,2 W;Bay;F;2001.0;NA;3560|Snow;J;Ann;\n"
        "2.jpg;alba;02/05/2019;;;;NA;U;;2021;;;Ann;\n",
    )
    one, two = read_enrolments(rows, attributes=["Pod"])
    assert one.circumstances == Circumstances("2019-04-25T10:30:00", 41.9, -70.2, "Bay")
    assert one.facts == Facts("female", 2001, "", ("3560", "Snow"), {"pod": "J"})
    assert (two.circumstances, two.facts) == (Circumstances("2019-05-02"), Facts(death="2021"))
    assert unused_columns(rows, (), ["Pod"]) == ["observer"]


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("sex", ("F", "M"), "2.jpg: an earlier row gives a sex female, and not male"),
        ("sex", ("F", "calf"), "2.jpg: the sex is 'calf'"),
        ("born", ("2001", "long ago"), "2.jpg: the birth is not a year"),
        ("date", ("01/02/2024", "03/02/2024"), "day or month first"),
        ("position", ("", "north"), "2.jpg: position is 'north'"),
        ("checksum", ("", "d41d8cd98f00b204e9800998ecf8427e"), "not a SHA-256"),
    ],
)
def test_a_faulty_column_is_refused_or_left_out_on_request(tmp_path, column, cells, message):
    rows = labels(tmp_path, f"image,individual,{column}\n1.jpg,a,{cells[0]}\n2.jpg,a,{cells[1]}\n")
    with pytest.raises(LabelError, match=message):
        read_enrolments(rows)
    assert len(read_enrolments(rows, ignored=[column])) == 2


def test_a_year_alone_is_named_as_unused(tmp_path):
    assert unused_columns(labels(tmp_path, "image,individual,year\n1.jpg,a,2019\n"), ()) == ["year"]


def test_a_tools_unmarked_photos_are_passed_over_and_a_sheets_nameless_rows_are_not(tmp_path):
    sheet = labels(tmp_path, "image,individual\n1.jpg,a\n2.jpg,\n")
    assert without_backgrounds(sheet) == sheet
    coco = {
        "images": [{"id": n, "file_name": f"{n}.jpg"} for n in (1, 2)],
        "annotations": [{"image_id": 2, "bbox": [1, 1, 9, 9], "name": "a"}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    kept = without_backgrounds(read_labels([tmp_path / "coco.json"]))
    assert [label.image.name for label in kept] == ["2.jpg"]


def test_overruling_names_exactly_one_photo(tmp_path):
    enrolments = read_enrolments(labels(tmp_path, "image,individual\n1.jpg,a\nday/1.jpg,b\n"))
    for photo, expected in [("day/1.jpg", [False, True]), (tmp_path / "1.jpg", [True, False])]:
        assert [e.overrule for e in overruled(enrolments, [photo], [])] == expected
    for photo in ("1.jpg", "2.jpg"):
        with pytest.raises(LabelError, match="must name one"):
            overruled(enrolments, [photo], [])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (["Sex = F"], ["Alba"]),
        (["sex!=male"], ["Alba", "whale_08017", "whale_80170"]),
        (["sex=male|unknown", "born="], ["=B*/;", "whale_80170"]),
        (["born<2022"], ["Alba"]),
        (["alive=2021"], ["=B*/;", "Alba", "whale_80170"]),
        (["alive=2022"], ["Alba", "whale_08017", "whale_80170"]),
        (["death<=2021"], ["=B*/;"]),
        (["name=snow cone|whale_80170"], ["Alba", "whale_80170"]),
        (["pod=j"], ["Alba"]),
        (["place=cape cod bay"], ["=B*/;", "Alba"]),
        (["seen>=2020", "seen<=2021"], ["=B*/;"]),
        (["seen=2022-08", "place=Cape Cod Bay"], []),
        (["seen>2022-08-20"], ["whale_08017"]),
        (["encounter=7"], ["Alba"]),
        (["near=44,-66.5,68"], ["Alba", "whale_08017"]),
        (["near=44,-66.5,66"], []),
    ],
)
def test_filters(catalog, where, expected):
    assert LiveGallery(catalog, "m").current(where).names == expected
    assert uses_position(where) == where[0].startswith("near")


@pytest.mark.parametrize(
    "condition",
    ["female", "colour=red", "sex=calf", "sex>f", "seen=2022-13", "born<", "alive=", "near=41.9,7"],
)
def test_a_condition_that_makes_no_sense_is_refused(catalog, condition):
    with pytest.raises(UsageError) as refused:
        LiveGallery(catalog, "m").current([condition])
    assert "41.9,7" not in str(refused.value)


def test_names_are_found_from_a_part_or_a_slip(catalog):
    def names(individuals):
        return [individual.name for individual in individuals]

    assert names(catalog.search("801")) == ["whale_08017", "whale_80170"]
    assert names(catalog.search("CONE")) == names(catalog.near("Snow Come")) == ["Alba"]
    assert names(catalog.near("whale_8017")) == ["whale_08017", "whale_80170"]
    assert names(catalog.near("8017")) == ["whale_08017"]
    assert catalog.near("Bramble") == []


def test_the_table_reads_back_as_the_record(catalog, tmp_path):
    table = sightings.as_table(*sightings.whole_record(catalog))
    assert "'=B*/;" in table
    read = {e.sha256: e for e in read_enrolments(labels(tmp_path, table))}
    for photo in catalog.record():
        again = read[photo.sha256]
        assert (again.individual, again.circumstances) == (photo.individual, photo.circumstances)
        assert again.facts == catalog.individual(photo.individual).facts


def test_capture_histories(catalog):
    record = sightings.whole_record(catalog)
    assert sightings.as_capture_histories(*record, "year", by_sex=True).splitlines() == [
        "/* 3 occasions: 2019 2020 2022 */",
        "/* time intervals, in years: 1 2 */",
        "/* 3 groups: female, male, unknown */",
        "/* =B_/_ */ 010 0 1 0;",
        "/* Alba */ 101 1 0 0;",
        "/* whale_08017 */ 001 0 0 1;",
    ]
    assert "months: 12 28 */" in sightings.as_capture_histories(*record, "month", by_sex=False)
    by_day = sightings.as_capture_histories(*record, "day", by_sex=False)
    assert ("days: 394 842 1 */" in by_day, "/* Alba */ 1010 1;" in by_day) == (True, True)


def test_darwin_core_has_an_occurrence_for_each_sighting(catalog):
    text = sightings.as_darwin_core(*sightings.whole_record(catalog), "Eubalaena glacialis")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len({row["occurrenceID"] for row in rows}) == len(rows) == 5
    assert rows[1].items() >= {
        ("organismName", "Alba"),
        ("organismID", catalog.individual("Alba").id),
        ("eventDate", "2019-04-02T10:00:00"),
        ("decimalLongitude", "-70.2"),
        ("sex", "female"),
        ("associatedMedia", "1.jpg | 2.jpg"),
    }


def test_the_audit_finds_mistakes_planted_among_made_up_vectors():
    rng = np.random.default_rng(0)
    looks = rng.standard_normal((100, 64), np.float32)
    vectors = np.tile(looks, (6, 1)) + 0.7 * rng.standard_normal((600, 64), np.float32)
    found = measure([entry(f"w{n % 100}", n, vector=v) for n, v in enumerate(vectors)], "m", 0)
    assert (found["photos_in_20"], found["pairs_in_20"]) == (20, 20)


def test_the_audit_takes_no_two_animals_of_one_photo_for_one(tmp_path):
    catalog = Catalog.create(tmp_path / "c")
    assert audit(catalog, 5) == ([], [])
    catalog.enrol([entry("mother", 1), entry("calf", 1, x=500.0)], "m")
    assert audit(catalog, 5) == ([], [])
