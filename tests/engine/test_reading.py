import hashlib
import os
import struct
import subprocess
import sys
from functools import partial
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from callosity.engine import PhotoError, Upload
from callosity.engine.geometry import Size, keypoint_error, similarity
from callosity.engine.images import jpeg
from callosity.engine.images.folders import list_photos
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import MAX_FILE_BYTES, PhotoFile
from support import DATA, encoded, json_lines, needs_data, photo, pixels, run, saved
from support.saved_photos import END, REFUSED, SAME_PICTURE, huge_png, noise, small, tiff


def decoded(data):
    return PhotoFile.open(Upload("x.jpg", data)).decode()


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


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(kind):
    make, code = REFUSED[kind]
    with pytest.raises(PhotoError, match=r"^x\.jpg ") as caught:
        decoded(make())
    assert caught.value.code == code


@pytest.mark.parametrize("options", [{}, {"optimize": True, "subsampling": 0}])
def test_damage_that_the_decoder_notices_never_passes_for_padding(options):
    data, other = (encoded(pixels()[y : y + 400, :600], quality=92, **options) for y in (300, 0))
    codes = []
    for start in range(2000, len(data) - 6000, len(data) // 12):
        for filler in (other[start : start + 2000].replace(b"\xff", b"\x7f"), noise(2000, start)):
            spoilt = data[:start] + filler + data[start + len(filler) :]
            if not jpeg.is_flawless(spoilt):
                codes.append(getattr(PhotoError.caught(decoded, spoilt), "code", "accepted"))
    assert (set(codes), len(codes) > 12) == ({"corrupt"}, True)


@pytest.mark.parametrize("length", [1, 9, 40, 400, 20_000])
def test_padding_of_any_length_changes_no_pixel(length):
    data = encoded(small())
    for padding in (noise(length, length), b"\xaa" * length, bytes(length), b"\xff" * length):
        assert (decoded(data[:-2] + padding + END) == decoded(data)).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_like_a_jpeg(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = tiff(small() * np.uint16(16), extratags=[(0x0112, "H", 1, orientation, True)])
    shown = np.asarray(
        ImageOps.exif_transpose(Image.open(BytesIO(encoded(small(), "PNG", exif=exif))))
    )
    file = PhotoFile.open(data)
    assert (HostPhoto(file).warp(np.eye(3), file.size) == shown).all()


@pytest.mark.parametrize(
    "values",
    [
        np.uint16([0, 1, 1000]),
        np.uint16([0, 65535, 65535]),
        np.float32([0, 1, 1]),
        np.int32([0, 1, 2]),
    ],
    ids=str,
)
def test_every_label_of_a_deep_mask_stays_above_black(values):
    mask = np.tile(values, (4, 1))
    assert ((decoded(tiff(mask, photometric="minisblack"))[..., 0] > 0) == (mask > 0)).all()


SHORT_OF_MEMORY = """
import resource, sys
import psutil
from callosity.engine.images.reading import PhotoError, PhotoFile

room = psutil.Process().memory_info().vms + 100 * 10**6
resource.setrlimit(resource.RLIMIT_AS, (room, room))
for path in sys.argv[1:]:
    print(PhotoError.caught(lambda path: PhotoFile.open(path).decode().shape, path))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_a_lack_of_memory_is_that_photos_error(tmp_path):
    header = encoded(small())
    place = header.index(b"\xff\xc0") + 5
    vast = header[:place] + struct.pack(">HH", 9000, 9000) + header[place + 4 :]
    files = {"a.jpg": vast, "b.png": huge_png(9000), "c.jpg": header, "d.jpg": header}
    paths = [saved(tmp_path, Upload(*file)) for file in files.items()]
    os.truncate(paths[2], 200 * 10**6)
    said = subprocess.check_output([sys.executable, "-c", SHORT_OF_MEMORY, *paths], text=True)
    lacking = [f"{path} needs more memory than is free" for path in paths[:3]]
    assert said.splitlines() == [*lacking, "(200, 300, 3)"]


def test_a_photos_checksum_is_its_files_and_catalog_1_left_out_some_metadata():
    data = encoded(small(), progressive=True, comment="a whale")
    picture = data[:2] + data[data.index(b"\xff\xdb") :]
    file, baseline = PhotoFile.open(data + b"trailer"), PhotoFile.open(encoded(small()))
    assert file.sha256 == hashlib.sha256(data + b"trailer").hexdigest()
    assert file.sha256_in_catalog_1 == hashlib.sha256(picture).hexdigest()
    assert baseline.sha256_in_catalog_1 == baseline.sha256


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


def test_what_devices_and_systems_leave_in_a_folder(tmp_path):
    own = ["#2/a.jpg", "@sea/a.jpg", "Cache/a.jpg", "SUB/a.jpg", "x.photoslibrary/originals/a.jpg"]
    theirs = [
        "@eaDir/a.jpg/SYNOPHOTO_THUMB_XL.jpg",
        "SYNOFILE_THUMB_M.jpg",
        "#recycle/a.jpg",
        "day/.@__thumb/s800a.jpg",
        "@Recently-Snapshot/GMT/a.jpg",
        "$Recycle.Bin/S-1-5/$R1.jpg",
        "__MACOSX/a.jpg",
        "PRIVATE/M4ROOT/THMBNL/C0001T01.JPG",
        "MISC/THM/100/DJI_0001.jpg",
        "CaptureOne/Cache/Proxies/a.jpg",
        "Whales Smart Previews.lrdata/0/a.dng",
        "x.photoslibrary/resources/derivatives/a.jpeg",
    ]
    for name in own + theirs:
        saved(tmp_path, Upload(name, b""))
    assert list_photos([tmp_path]).photos == [tmp_path / name for name in own]
    assert list_photos([tmp_path / "#recycle"]).photos == [tmp_path / "#recycle" / "a.jpg"]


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


def seen(engine, source):
    """The head's key points, the pixels of its passport, and its vector."""
    (animal,) = engine.embed(source).animals
    window, size = engine.chain.bundle.manifest.anatomy.passport, Size(56, 28)
    passport = HostPhoto(PhotoFile.open(source)).warp(window.view(animal.pose, size), size)
    return animal.pose, passport.astype(float), np.array(animal.vector)


def test_both_chains_answer_alike_however_a_photo_is_saved(engine, tmp_path):
    image = Image.fromarray(pixels())
    files = {
        "progressive.JPG": encoded(image, quality=92, progressive=True),
        "cmyk é.jpeg": encoded(image.convert("CMYK"), quality=92),
        "鯨 really a png.jpg": encoded(image.convert("RGBA"), "PNG", compress_level=1),
        "a.tif": encoded(image, "TIFF"),
        "twelve bits.tif": tiff(pixels() * np.uint16(16)),
        "a.webp": encoded(image, "WEBP", quality=92, method=0),
    }
    paths = [saved(tmp_path, Upload(*file)) for file in files.items()]
    (pose, passport, _), region = seen(engine, photo()), engine.segment(photo()).regions[0]
    # Vectors cannot tell another format from another photo of the same whale. Pixels can.
    others = [seen(engine, photo(0, take))[1] for take in (1, 2, 3)]
    nearest_other = min(np.abs(other - passport).mean() for other in others)
    vectors = {}
    for path, answer in zip(paths, engine.segment_many(paths), strict=True):
        own_pose, own_passport, vectors[path.name] = seen(engine, path)
        assert keypoint_error(own_pose, pose) < 0.02
        assert np.abs(own_passport - passport).mean() < nearest_other / 3
        assert answer.regions[0].box == pytest.approx(region.box, abs=8)
    for lossless in ("鯨 really a png.jpg", "twelve bits.tif"):
        assert vectors[lossless] == pytest.approx(vectors["a.tif"], abs=1e-6)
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
