"""The workbooks for Wildbook's bulk import, against the rules in its source."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from PIL import Image

from callosity.engine import Upload
from callosity.survey.settings import WildbookFacts
from callosity.survey.survey import Survey
from support import encoded, pair, photo, pixels, saved, sea
from support.surveys import decide, logbook, shot, survey, variant

RIGHT_WHALE = WildbookFacts("Eubalaena glacialis")


def workbook(path):
    header, *lines = openpyxl.load_workbook(path).active.rows
    assert "f" not in {cell.data_type for line in lines for cell in line}
    names = [cell.value.removeprefix("Encounter.") for cell in header]
    table = [dict(zip(names, (cell.value for cell in line), strict=True)) for line in lines]
    assert all(any(row[name] is not None for row in table) for name in names)
    return table


def test_only_confirmed_names_and_no_empty_column(keeper, card, out):
    shot(card, "=a.jpg", pair()), shot(card, "b.jpg", photo(2, 3), "12:00:00")
    survey(keeper, card, out, wildbook=RIGHT_WHALE)
    assert not {"locationID", "MarkedIndividual.individualID"} & set(
        workbook(out / "wildbook.xlsx")[0]
    )
    with logbook(keeper, out) as book:
        decide(book, 2, "new", "=1+1"), decide(book, 3, "unusable")
    assert survey(keeper, card, out, wildbook=RIGHT_WHALE).counts["incomplete"] == 0
    table = workbook(out / "wildbook.xlsx")
    assert [row["MarkedIndividual.individualID"] for row in table] == [None, "=1+1"]
    wanted = {"mediaAsset0": "=a.jpg", "year": 2026, "genus": "Eubalaena", "state": "unapproved"}
    assert [{key: row[key] for key in wanted} for row in table] == [wanted] * 2


def test_photos_that_it_cannot_take_or_tell_apart_are_copied(keeper, card, out):
    turned = Image.Exif()
    turned[0x0112] = 6
    uploads = {
        "a/IMG.jpg": photo(1),
        "b/other.JPG": photo(2),
        "sea/OTHER.jpg": variant(sea(), 1),
        "calf, left.jpg": photo(3),
        "plain.jpg": photo(4),
        "sea/IMG.jpg": sea(),
        "scan.tif": Upload("", encoded(pixels(), "TIFF")),
        "turned.jpg": Upload("", encoded(np.rot90(pixels()), exif=turned)),
    }
    for name, upload in uploads.items():
        saved(card, upload, name)
    facts = replace(RIGHT_WHALE, box_class="right_whale_head")
    assert survey(keeper, card, out, wildbook=facts).counts["copied"] == 5
    table = workbook(out / "wildbook.xlsx")
    names = [row["mediaAsset0"] for row in table]
    assert (len({name.lower() for name in names}), "," in "".join(names)) == (6, False)
    assert {row["mediaAsset0.iaClass"] for row in table} == {"right_whale_head"}
    copies = out / "wildbook-photos"
    assert [(copies / name).read_bytes() for name in names[:3]] == [
        photo(i).data for i in (1, 2, 3)
    ]
    for row in table[4:]:
        image = Image.open(copies / row["mediaAsset0"])
        assert (image.format, np.abs(np.asarray(image, int) - pixels()).mean() < 5) == (
            "JPEG",
            True,
        )
        box = list(map(int, row["mediaAsset0.bbox"].split(",")))
        assert box == pytest.approx(keeper.identify(photo()).animals[0].box, abs=20)


def test_at_most_200_rows_with_each_photos_animals_together(keeper, card, out):
    saved(card, photo(), "000.jpg"), saved(card, pair(), "001.jpg")
    with closing(Survey(keeper, card, out)) as job:
        _, two = job.run(job.plan()[1])
        for number in range(2, 102):
            job.record(
                replace(two, job=replace(two.job, name=f"{number:03}.jpg"), checksum=f"{number}")
            )
        job.finish()
    assert [len(workbook(out / name)) for name in ("wildbook.xlsx", "wildbook-2.xlsx")] == [199, 4]
    survey(keeper, card, out, forget=True)
    assert [path.name for path in out.glob("*.xlsx")] == ["wildbook.xlsx"]
