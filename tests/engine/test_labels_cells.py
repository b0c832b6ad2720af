"""Dates, times and places, as people and loggers write them in a sheet."""

from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from callosity.engine.errors import LabelError
from callosity.engine.labels.positions import position_of_row
from callosity.engine.labels.times import read_dates, read_times, times_of_rows


@pytest.mark.parametrize(
    "texts",
    [
        ("2024-02-01", "2024-02-25"),
        ("20240201", "2024/02/25 10:30"),
        ("01/02/2024", "25/02/2024"),
        ("2/1/24", "2/25/24"),
        ("1 Feb 2024", "February 25, 2024"),
        ("2024:02:01 10:30:00", "2024:02:25 09:00:00"),
    ],
)
def test_date_spellings(texts):
    assert read_dates(texts) == [date(2024, 2, 1), date(2024, 2, 25)]


@pytest.mark.parametrize(
    ("texts", "message"), [(["01/02/2024"], "day or month first"), (["May 2024"], "not a date")]
)
def test_doubtful_dates_are_refused(texts, message):
    with pytest.raises(LabelError, match=message):
        read_dates(texts)


@pytest.mark.parametrize(
    ("cells", "time"),
    [
        ({"date": "25/02/2024 10:30"}, "2024-02-25T10:30:00"),
        ({"date": "25 Feb 2024"}, "2024-02-25"),
        ({"date": "25/2/75"}, "1975-02-25"),
        ({"date": "45347"}, "2024-02-25"),
        ({"date": "45347", "time": "9:30"}, "2024-02-25T09:30:00"),
        ({"date": "45347,4375"}, "2024-02-25T10:30:00"),
        ({"date": "2024-02-25 00:00:00", "time": "3:05 pm"}, "2024-02-25T15:05:00"),
        ({"date": "25.02.2024", "time_utc": "103015"}, "2024-02-25T10:30:15+00:00"),
        ({"year": "2024", "month": "2", "day": "25", "time": "9:30"}, "2024-02-25T09:30:00"),
        ({"timestamp": "1708857000250"}, "2024-02-25T10:30:00.250000+00:00"),
        ({"datetime": "25 Feb 2024 10:30 UTC-4"}, "2024-02-25T10:30:00-04:00"),
        ({"datetime": "25 Feb 2024 10:30 AST"}, "2024-02-25T10:30:00"),
        ({"date": "NA", "time": ""}, None),
    ],
)
def test_a_rows_time(cells, time):
    (found,) = times_of_rows([cells])
    assert (found and found.isoformat()) == time


@given(st.text("0123456789/-.: TZ+amUC", max_size=24))
def test_any_cell_gives_a_time_or_our_error(text):
    try:
        (found,) = read_times([text])
    except LabelError:
        return
    assert found is None or isinstance(found, date)


@pytest.mark.parametrize(
    "cells",
    [
        {"latitude": "41.9", "longitude": "-70.2"},
        {"lat": "4.19E+01", "lng": "70-12W"},
        {"lat": "41,9", "long": "\u221270,2"},
        {"decimallatitude": "41.9 N", "decimallongitude": "70.2° West"},
        {"lat_dd": "41°54\u203200\u2033N", "lon_dd": "70º 12' W"},
        {"latitude": "N41 54.000", "longitude": "W070 12.000"},
        {"latitude": "41 deg 54' 0.00\" N", "longitude": "-70:12"},
        *({"position": both} for both in ("41.9, -70.2", "41,9; -70,2", "(41.9 -70.2)")),
        *({"position": both} for both in ("41°54'N 70°12'W", "N41 54 W070 12", "41.9N,70.2W")),
    ],
)
def test_a_rows_position(cells):
    assert position_of_row(cells) == (41.9, -70.2)


@pytest.mark.parametrize("cells", [{}, {"lat": "NA", "lon": ""}, {"lat": "0", "lon": "0"}])
def test_no_position(cells):
    assert position_of_row(cells) is None


@pytest.mark.parametrize(
    ("latitude", "message"),
    [
        ("", "not an angle"),
        ("41.9-", "not an angle"),
        ("70.2 W", "not N or S"),
        ("-41.9 N", "disagree"),
        ("4154.2", "out of range"),
        ("41 75", "out of range"),
        ("41.9 54", "out of range"),
    ],
)
def test_a_doubtful_position_is_refused(latitude, message):
    with pytest.raises(ValueError, match=f"latitude is '{latitude}', .*{message}"):
        position_of_row({"latitude": latitude, "longitude": "-70.2"})
