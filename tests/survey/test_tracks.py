"""Positions from an aircraft's track."""

from datetime import datetime

import pytest

from callosity.engine.errors import LabelError
from callosity.survey.tracks import read_track

POINT = '<trkpt lat="{}" lon="{}"><ele>300</ele><time>{}</time></trkpt>'


def gpx(*segments):
    body = "".join(f"<trkseg>{''.join(POINT.format(*p) for p in s)}</trkseg>" for s in segments)
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<gpx version="1.1" creator="a logger" '
        f'xmlns="http://www.topografix.com/GPX/1/1"><trk><name>Baie</name>{body}</trk></gpx>'
    )


@pytest.fixture
def track(tmp_path):
    def track(*texts):
        paths = [tmp_path / f"{i}.{'GPX' if '<gpx' in t else 'csv'}" for i, t in enumerate(texts)]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return read_track(paths)

    return track


def at(track, time):
    return track.position_at(datetime.fromisoformat(f"2026-05-21T{time}"))


@pytest.mark.parametrize(
    "text",
    [
        gpx([(41.9, -70.2, "2026-05-21T14:00:00Z"), (42.0, -70.4, "2026-05-21T14:00:40Z")]),
        gpx([(42.0, -70.4, "2026-05-21T14:00:40")], [(41.9, -70.2, "2026-05-21T16:00:00+02:00")]),
        "time,lat,lon\n2026-05-21T14:00:00Z,41.9,-70.2\n2026-05-21T14:00:40Z,42,-70.4\n",
        "Flight 7\n\nDate;Time (UTC);Latitude;Longitude\n21.05.2026;14:00:00;41,9;-70,2\n"
        "21.05.2026;14:00:20;;\n21.05.2026;14:00:40;42,0;-70,4\n",
        'Timestamp,UTC,Position\n1779372000,,"41.9,-70.2"\n1779372040,,"42,-70.4"\n',
        "datetime(utc),Lat (deg),Long (deg)\n5/21/2026 2:00 PM,41°54'N,70°12'W\n"
        "5/21/2026 2:00:30 PM,0,0\n5/21/2026 2:00:40 PM,N42,W070 24\n",
        "UTC DATE,UTC TIME,LATITUDE,N/S,LONGITUDE,E/W\n2026/5/21,14:00:00,41.9,N,70.2,W\n"
        "2026/5/21,14:00:40,42,N,70.4,W\n",
    ],
)
def test_a_track_as_loggers_write_it(track, text):
    assert at(track(text), "10:00:10-04:00") == pytest.approx((41.925, -70.25))


def test_no_place_outside_the_track_or_in_a_gap(track):
    both = track(
        gpx([(41.9, -70.2, "2026-05-21T14:00:00Z"), (42.0, -70.4, "2026-05-21T14:00:40Z")]),
        gpx([(43.0, -69.0, "2026-05-21T16:00:00Z")]),
    )
    assert [at(both, time) for time in ("13:59:59Z", "15:00:00Z", "16:00:01Z")] == [None] * 3
    assert (at(both, "14:00:00Z"), at(both, "16:00:00Z")) == ((41.9, -70.2), (43, -69))
    with pytest.raises(ValueError, match="has no time zone"):
        at(both, "14:00:10")


def test_a_local_track_goes_by_the_wall_clock_and_crosses_the_date_line(track):
    local = track("time,lat,lon\n2026-05-21 10:00:00,52,179.9\n2026-05-21 10:00:40,52,-179.9\n")
    assert not local.has_zone
    assert at(local, "10:00:30") == at(local, "10:00:30+12:00") == pytest.approx((52, -179.95))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["x,y\n1,2\n"], "no header row with a 'latitude' column"),
        (["lat,lon\n41,-70\n"], "has no point with a position, a date and a time"),
        (["time,lat,lon\n10:00:00,41,-70\n"], "0.csv: '10:00:00' is not a date"),
        (["time,lat,lon\n1/5/2026 10:00,41,-70\n"], "may be day or month first"),
        (["time,lat,lon\n2026-05-21 10:00,141,-70\n"], "row 2: latitude is '141'"),
        ([gpx([(41, -70, "2026-05-21T14:00:00Z")])[:-30]], "cannot be read as GPX"),
        (
            [gpx([(41, -70, "2026-05-21T14:00:00Z")]), "time,lat,lon\n2026-05-21 10:00,41,-70\n"],
            "1.csv: some of the track's times have a zone",
        ),
    ],
)
def test_a_faulty_track_is_explained(track, texts, message):
    with pytest.raises(LabelError, match=message):
        track(*texts)
