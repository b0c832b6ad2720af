"""Time and position, as cameras write them and get them wrong."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from callosity.engine.images.metadata import Metadata, read_metadata
from callosity.engine.images.reading import PhotoFile
from support import DATA, encoded, needs_data

PLACE = {1: "S", 2: (33.0, 30.0, 36.0), 3: "W", 4: (70.0, 15.0, 0.0)}
TIME = {0x9003: "2026:07:04 10:11:12", 0x9291: "25", 0x9011: "-04:00"}


def tagged(time, place, kind="JPEG", make="Canon", **options):
    exif = Image.Exif()
    exif[0x010F] = make
    exif.get_ifd(0x8769).update(time)
    exif.get_ifd(0x8825).update(place)
    return encoded(Image.new("RGB", (16, 16)), kind, exif=exif.tobytes(), **options)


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


@pytest.mark.parametrize("make", ["DJI\0\0", "Hasselblad"])
def test_a_drones_void_flag_does_not_cost_its_position(make):
    assert read_metadata(tagged(TIME, PLACE | {9: "V"}, make=make)).latitude == -33.51


def xmp(attributes="", elements=""):
    names = {"rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "x": "adobe:ns:meta/"}
    names |= {"exif": "http://ns.adobe.com/exif/1.0/", "dji": "http://www.dji.com/drone-dji/1.0/"}
    declared = " ".join(f'xmlns:{prefix}="{address}"' for prefix, address in names.items())
    return (
        f'<?xpacket begin="\ufeff"?><x:xmpmeta {declared}><rdf:RDF><rdf:Description {attributes}>'
        f'{elements}</rdf:Description></rdf:RDF></x:xmpmeta>\n<?xpacket end="w"?>\0'
    ).encode()


@pytest.mark.parametrize(
    "packet",
    [
        xmp('exif:GPSLatitude="41,54.0N" exif:GPSLongitude="70,12,0W"'),
        xmp(
            "",
            "<exif:GPSLatitude>41,54N</exif:GPSLatitude><exif:GPSLongitude>70,12W</exif:GPSLongitude>",
        ),
        xmp('dji:GpsLatitude="+41.900000" dji:GpsLongitude="-70.200000" dji:GpsStatus="Normal"'),
        xmp('dji:GpsLatitude="41.9" dji:GpsLongtitude="-70.2"'),
        xmp('dji:Latitude="+41.9" dji:Longitude="-70.2"'),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_a_position_in_xmp_alone(packet, kind):
    found = read_metadata(tagged(TIME, {}, kind, xmp=packet))
    assert (found.time.year, found.latitude, found.longitude) == (2026, 41.9, -70.2)
    assert read_metadata(tagged(TIME, PLACE, kind, xmp=packet)).latitude == -33.51


def test_xmp_in_a_tiff_and_in_a_png():
    packet = xmp(
        'exif:DateTimeOriginal="2026-07-04T10:11:12-04:00" dji:Latitude="1" dji:Longitude="2"'
    )
    chunks = PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", packet)
    image = Image.new("RGB", (16, 16))
    for data in (
        encoded(image, "TIFF", tiffinfo={700: packet}),
        encoded(image, "PNG", pnginfo=chunks),
    ):
        found = read_metadata(data)
        assert (found.time.isoformat(), found.longitude) == ("2026-07-04T10:11:12-04:00", 2)


@pytest.mark.parametrize(
    "packet",
    [
        xmp('dji:Latitude="+0.0" dji:Longitude="+0.0" exif:DateTimeOriginal="1970-01-01"'),
        xmp('dji:Latitude="41.9" dji:Longitude="-70.2"')[:-60],
        xmp("", '<x:LocationShown exif:GPSLatitude="41,54N" exif:GPSLongitude="70,12W"/>'),
    ],
    ids=range(3),
)
def test_xmp_that_says_nothing_of_the_camera(packet):
    assert read_metadata(tagged({}, {}, xmp=packet)) == Metadata()


def test_an_open_file_is_not_parsed_again():
    file = replace(PhotoFile.open(tagged(TIME, PLACE)), data=b"no header")
    assert read_metadata(file).latitude == -33.51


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
    found = {path.stem: read_metadata(PhotoFile.open(path)) for path in (DATA / "camera").iterdir()}
    assert (found["DSCN0010"].latitude, found["DSCN0010"].longitude) == pytest.approx(
        (43.46745, 11.88513)
    )
    assert found["DSCN0010"].time.isoformat() == "2008-10-22T16:28:39"
    assert found["Leica T (Typ 701)"].latitude is None
    assert [name for name, each in found.items() if each.time is None] in ([], ["colorchart"])
