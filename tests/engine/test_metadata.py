"""EXIF time and position, as cameras write them and get them wrong."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from callosity.engine.images.metadata import Metadata, read_metadata
from callosity.engine.images.reading import PhotoFile
from support import DATA, encoded, needs_data

PLACE = {1: "S", 2: (33.0, 30.0, 36.0), 3: "W", 4: (70.0, 15.0, 0.0)}
TIME = {0x9003: "2026:07:04 10:11:12", 0x9291: "25", 0x9011: "-04:00"}


def tagged(time, place, kind="JPEG"):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update(time)
    exif.get_ifd(0x8825).update(place)
    return encoded(Image.new("RGB", (16, 16)), kind, exif=exif.tobytes())


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_every_format_gives_both(kind):
    found = read_metadata(tagged(TIME, PLACE, kind))
    assert found.time.isoformat() == "2026-07-04T10:11:12.250000-04:00"
    assert (found.latitude, found.longitude) == (-33.51, -70.25)


@pytest.mark.parametrize(
    "fault", [{2: (91.0, 0.0, 0.0)}, {1: "?"}, {9: "V"}, {2: (0.0, 0.0, 0.0), 4: (0.0, 0.0, 0.0)}]
)
def test_a_bad_position_costs_only_itself(fault):
    found = read_metadata(tagged(TIME, PLACE | fault))
    assert (found.time.year, found.latitude, found.longitude) == (2026, None, None)


@pytest.mark.parametrize("stamp", ["0000:00:00 00:00:00", "    :  :     :  :  ", "soon"])
def test_a_bad_time_costs_only_itself(stamp):
    assert read_metadata(tagged({0x9003: stamp}, PLACE)) == Metadata(None, -33.51, -70.25)


@given(st.data())
def test_any_damage_to_the_block_leaves_the_photo_readable(data):
    file = bytearray(tagged(TIME, PLACE))
    start, end = file.index(b"Exif") + 6, file.index(b"\xff\xdb")
    for place in data.draw(st.lists(st.integers(start, end - 1), min_size=1, max_size=8)):
        file[place] = data.draw(st.integers(0, 255))
    found = read_metadata(bytes(file))
    assert found.latitude is None or (abs(found.latitude) <= 90 and abs(found.longitude) <= 180)
    assert PhotoFile.open(bytes(file)).decode().shape == (16, 16, 3)


@needs_data
def test_real_camera_files():
    found = {
        path.stem: read_metadata(PhotoFile.open(path).data) for path in (DATA / "camera").iterdir()
    }
    assert (found["DSCN0010"].latitude, found["DSCN0010"].longitude) == pytest.approx(
        (43.46745, 11.88513)
    )
    assert found["DSCN0010"].time.isoformat() == "2008-10-22T16:28:39"
    assert found["Leica T (Typ 701)"].latitude is None
    assert [name for name, each in found.items() if each.time is None] in ([], ["colorchart"])
