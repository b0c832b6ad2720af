import os
import struct
import sys
import zlib
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from callosity.engine import PhotoError, Upload
from callosity.engine.folders import list_photos
from callosity.engine.geometry import Size, similarity
from callosity.engine.photo import HostPhoto
from callosity.engine.reading import MAX_FILE_BYTES, PhotoFile
from support import DATA, encoded, json_lines, needs_data, photo, pixels, run, saved

END = b"\xff\xd9"


def small():
    return pixels()[400:600, 600:900]


def decoded(data):
    return PhotoFile.open(Upload("x.jpg", data)).decode()


def before_the_tables(data, extra):
    return data.replace(b"\xff\xdb", extra + b"\xff\xdb", 1)


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 13_000, 13_000, 8, 2, 0, 0, 0)
    data = encoded(small(), "PNG")
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def between_scans():
    data = encoded(small(), progressive=True)
    return data[: data.rindex(b"\xff\xda")] + END


SAME_PICTURE = {
    "progressive": lambda: encoded(small(), quality=95, progressive=True),
    "restart markers": lambda: encoded(small(), quality=95, restart_marker_blocks=4),
    "cmyk": lambda: encoded(Image.fromarray(small()).convert("CMYK"), quality=95),
    "rgb jpeg": lambda: encoded(small(), quality=95, keep_rgb=True),
    "two pictures": lambda: encoded(
        small(), "MPO", save_all=True, append_images=[Image.new("RGB", (9, 9))]
    ),
    "zeros before the end": lambda: encoded(small())[:-2] + bytes(500) + END,
    "junk before the end": lambda: encoded(small())[:-2] + b"junk" * 50 + END,
    "junk in the header": lambda: before_the_tables(encoded(small()), b"\x00\x01\x02"),
    "trailer": lambda: encoded(small()) + b"a phone's video" * 99,
    "no end marker": lambda: encoded(small())[:-2],
    "bad exif": lambda: encoded(small(), exif=b"Exif\0\0II*\0\xff\xff\xff\x7fnonsense"),
    "alpha": lambda: encoded(Image.fromarray(small()).convert("RGBA"), "PNG"),
    "palette": lambda: encoded(Image.fromarray(small()).quantize(), "PNG"),
    "tiff": lambda: encoded(small(), "TIFF", compression="tiff_lzw"),
    "webp": lambda: encoded(small(), "WEBP", quality=95),
    "bmp": lambda: encoded(small(), "BMP"),
}


@pytest.mark.parametrize("kind", SAME_PICTURE)
def test_the_same_picture_however_it_is_saved(kind):
    assert np.abs(decoded(SAME_PICTURE[kind]()).astype(int) - small()).mean() < 3


@pytest.mark.parametrize(
    ("kind", "depth"),
    [("JPEG", np.uint8), ("PNG", np.uint8), ("PNG", np.uint16), ("TIFF", np.uint16)],
)
def test_grey(kind, depth):
    grey = small()[..., 1]
    data = encoded(grey.astype(depth) * depth(np.iinfo(depth).max // 255), kind)
    assert np.abs(decoded(data).astype(int) - grey[..., None]).mean() < 3


REFUSED = {
    "nothing": (lambda: b"", "empty"),
    "half": (lambda: encoded(small())[:3000], "truncated"),
    "half, with an end marker": (lambda: encoded(small())[:3000] + END, "truncated"),
    "last rows missing": (lambda: encoded(small())[:-60] + END, "truncated"),
    "zeros for the second half": (
        lambda: encoded(small())[:3000] + bytes(200_000) + END,
        "truncated",
    ),
    "junk, then cut": (
        lambda: before_the_tables(encoded(small()), b"\x00\x01")[:3000] + END,
        "truncated",
    ),
    "cut between scans": (between_scans, "truncated"),
    "cut in the header": (lambda: encoded(small())[:100], "corrupt"),
    "half a png": (lambda: encoded(small(), "PNG")[:9000], "truncated"),
    "web page": (lambda: b"<!doctype html><title>404</title>", "not_a_photo"),
    "video": (lambda: b"\0\0\0\x18ftypmp42" + bytes(99), "not_a_photo"),
    "too many pixels": (huge_png, "too_large"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(kind):
    make, code = REFUSED[kind]
    with pytest.raises(PhotoError, match=r"^x\.jpg ") as caught:
        decoded(make())
    assert caught.value.code == code


def test_paths_that_are_no_photo_files(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with (tmp_path / "big.jpg").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    codes = [
        PhotoError.caught(PhotoFile.open, tmp_path / name).code
        for name in ("gone.jpg", "pipe.jpg", "big.jpg")
    ]
    assert codes == ["unreadable", "unreadable", "too_large"]


@given(
    st.sampled_from(sorted(SAME_PICTURE)),
    st.lists(st.tuples(st.integers(0, 900), st.binary(max_size=4)), max_size=4),
    st.integers(0, 30_000),
)
def test_any_bytes_give_pixels_or_one_of_our_errors(kind, edits, length):
    data = bytearray(SAME_PICTURE[kind]()[: length or None])
    for place, patch in edits:
        data[place : place + len(patch)] = patch
    try:
        file = PhotoFile.open(bytes(data))
        shape = file.decode().shape
    except PhotoError:
        return
    assert shape == (file.stored.height, file.stored.width, 3)


@pytest.mark.parametrize("reduction", [2, 4, 8])
@pytest.mark.parametrize("size", [(64, 64), (65, 71), (299, 193)])
def test_reduced_decoding_rounds_up(reduction, size):
    shape = PhotoFile.open(encoded(small()[: size[1], : size[0]])).decode(reduction).shape
    assert shape[1::-1] == tuple(-(-side // reduction) for side in size)


def test_a_folder_as_people_have_them(tmp_path):
    for name in (
        "b.JPG",
        "a ü.jpeg",
        "sub/c.png",
        ".DS_Store",
        "._b.JPG",
        "Thumbs.db",
        "b.xmp",
        "B.NEF",
        "e.dng",
        ".trash/d.jpg",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    listing = list_photos([tmp_path])
    assert [path.relative_to(tmp_path).as_posix() for path in listing.photos] == [
        "a ü.jpeg",
        "b.JPG",
        "e.dng",
        "sub/c.png",
    ]
    assert listing.skipped == 5


@needs_data
@pytest.mark.parametrize(
    ("name", "upright"),
    [
        ("Leica T (Typ 701).jpg", True),
        ("Canon EOS 1000D.jpg", True),
        ("Panasonic Lumix DMC-LX7.jpg", False),
    ],
)
def test_camera_files_get_no_confident_name(engine, name, upright):
    answer = engine.identify(DATA / "camera" / name)
    assert (answer.height > answer.width) == upright
    assert all(animal.matches[0].probability <= 0.25 for animal in answer.animals)


@needs_data
@pytest.mark.parametrize(
    ("name", "module", "size"),
    [("IMG_1034.heic", "pi_heif", (4032, 3024)), ("colorchart.dng", "rawpy", (1734, 1156))],
)
def test_heic_and_raw_need_the_extra(name, module, size, monkeypatch):
    data = (DATA / "camera" / name).read_bytes()
    assert decoded(data).shape[1::-1] == size
    assert PhotoError.caught(decoded, data[: len(data) // 10]).code == "truncated"
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(PhotoError, match="needs the 'formats' extra"):
        decoded(data)


def test_a_raw_files_thumbnail_does_not_pass_for_the_photo(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    assert (
        PhotoError.caught(decoded, encoded(small(), "TIFF", tiffinfo={50706: b"\1\4\0\0"})).code
        == "unsupported"
    )


def test_both_chains_answer_alike_however_a_photo_is_saved(engine, tmp_path):
    image = Image.fromarray(pixels())
    files = {
        "progressive.JPG": encoded(image, quality=92, progressive=True),
        "cmyk é.jpeg": encoded(image.convert("CMYK"), quality=92),
        "鯨 really a png.jpg": encoded(image.convert("RGBA"), "PNG", compress_level=1),
        "a.tif": encoded(image, "TIFF"),
        "a.webp": encoded(image, "WEBP", quality=92, method=0),
    }
    paths = [saved(tmp_path, Upload(*file)) for file in files.items()]
    animal, region = engine.embed(photo()).animals[0], engine.segment(photo()).regions[0]
    for path, answer in zip(paths, engine.segment_many(paths), strict=True):
        # Closer than two drawings of one whale, which reach about 0.9.
        assert np.dot(engine.embed(path).animals[0].vector, animal.vector) > 0.9
        assert answer.regions[0].box == pytest.approx(region.box, abs=8)
    refused = engine.segment_many([make() for make, _ in REFUSED.values()])
    assert [error.code for error in refused] == [code for _, code in REFUSED.values()]


@pytest.mark.parametrize(
    "kind", [kind for kind, make in SAME_PICTURE.items() if make()[:2] == b"\xff\xd8"]
)
@given(st.sampled_from([1, 2, 4]), st.integers(2, 6))
def test_the_top_of_a_jpeg_is_that_of_the_whole(kind, reduction, bands):
    file = PhotoFile.open(SAME_PICTURE[kind]())
    top, safe = file.decode(reduction, 32 * bands), (32 * bands - 16) // reduction
    assert len(top) == 32 * bands // reduction
    assert (top[:safe] == file.decode(reduction)[:safe]).all()


def test_the_order_of_close_views_changes_no_crop():
    file = PhotoFile.open(encoded(np.tile(pixels(), (2, 2, 1))))
    views = [similarity(0.8, 1, 900, y) for y in (100, 330, 460, 1200, 2040)]
    forwards, backwards = HostPhoto(file), HostPhoto(file)
    crops = [backwards.warp(view, Size(90, 60)) for view in reversed(views)]
    assert all((forwards.warp(view, Size(90, 60)) == crops.pop()).all() for view in views)


@pytest.mark.parametrize("command", ["identify", "segment"])
def test_files_past_the_limits_are_refused_under_a_2_gb_cap(tmp_path, command):
    resource = pytest.importorskip("resource")
    header = encoded(small())
    place = header.index(b"\xff\xc0") + 5
    vast = header[:place] + struct.pack(">HH", 30_000, 30_000) + header[place + 4 :]
    for name, data in {
        "a.jpg": vast,
        "b.png": huge_png(),
        "c.jpg": b"",
        "d.jpg": photo().data,
    }.items():
        saved(tmp_path, Upload(name, data))
    os.truncate(tmp_path / "c.jpg", 5 * 10**9)
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (2 * 10**9,) * 2)
    lines = json_lines(run(command, tmp_path, "--json", "--device", "cpu", preexec_fn=cap))
    assert [line.get("error", {}).get("code") for line in lines] == [*["too_large"] * 3, None]
