"""The segment chain with the shipped bundle, on drawn whales, through every interface."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from callosity.benchmarks.drawing import Whale, draw_photo
from callosity.engine import Cause, Engine, PhotoError, SegmentRequest, Upload
from callosity.engine.backends.host_imaging import HostImaging
from callosity.engine.bundles.bundle import SHIPPED, SHIPPED_SEGMENTER
from callosity.engine.errors import UsageError
from callosity.engine.geometry import Size, Window
from callosity.engine.images.folders import mirrored
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.engine.runtime.stage import Stage
from callosity.engine.segment.heat import Heat, heat_maps, working_size
from callosity.engine.segment.regions import find_patches, photo_mask
from callosity.server import Client
from callosity.server.server import serving
from support import (
    PAIR,
    cut_short,
    encoded,
    json_lines,
    pair,
    photo,
    pixels,
    run,
    saved,
    sea,
    whale,
)

SHAPES = [Size(1536, 1024), Size(1000, 1500), Size(900, 900), Size(4000, 800), Size(480, 360)]


def shaped(size):
    animal = Whale(0, 0.6 * size.width, 0.45 * size.height, min(size) / 7, 0.5)
    return animal, Upload(f"{size}.jpg", draw_photo([animal], 0, size))


def holds(region, animal):
    x, y, width, height = region.box
    inside = (animal.pose > (x, y)) & (animal.pose < (x + width, y + height))
    return inside.all() and max(width, height) < 2.5 * animal.span_px


def image(data):
    return np.asarray(Image.open(io.BytesIO(data)))


@pytest.mark.parametrize("size", SHAPES)
def test_it_finds_the_head_in_a_photo_of_any_shape(engine, size):
    animal, upload = shaped(size)
    answer = engine.segment(upload)
    (region,) = answer.regions
    assert ((answer.width, answer.height), region.label) == (size, "head")
    assert holds(region, animal)


def test_mixed_shapes_and_a_broken_photo_in_one_batch_change_no_answer(engine):
    uploads = [shaped(size)[1] for size in SHAPES]
    together = engine.segmenter.run([*map(SegmentRequest, [cut_short(), *uploads])])
    assert together[0].code is Cause.TRUNCATED
    assert [each.answer for each in together[1:]] == [engine.segment(u) for u in uploads]


@pytest.mark.parametrize("size", [(1, 1), (30_000, 2), (3, 5000)])
def test_extreme_shapes_take_bounded_work(engine, size):
    assert max(working_size(Size(*size), Size(640, 640))) <= 16 * 640
    assert engine.segment(encoded(Image.new("RGB", size, "steelblue"), "PNG")).regions == ()


@pytest.mark.parametrize("orientation", range(2, 9))
def test_regions_are_in_the_photo_as_it_is_shown(engine, orientation):
    undo = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
    undo |= {6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(pixels()).transpose(Image.Transpose[undo[orientation]])
    (region,) = engine.segment(encoded(stored, quality=92, exif=exif)).regions
    assert region.box == pytest.approx(engine.segment(photo()).regions[0].box, abs=8)


def test_threshold_and_area_make_it_more_conservative(engine):
    usual = engine.segment(photo())
    assert engine.segment(photo(), threshold=0.8) == usual
    areas = [engine.segment(photo(), threshold=t).regions[0].area for t in (0, 0.2, 0.8)]
    assert 1536 * 1024 == areas[0] > areas[1] > areas[2]
    assert engine.segment(photo(), min_area=areas[2]) == usual
    assert engine.segment(photo(), min_area=areas[2] + 1).regions == ()
    assert engine.segment(photo(), threshold=1).regions == engine.segment(sea()).regions == ()


def test_the_largest_area_or_all_of_them(engine):
    every = engine.segment(pair(), all_regions=True).regions
    assert [sum(holds(region, animal) for region in every) for animal in PAIR] == [1, 1]
    assert every[0].score >= every[1].score
    assert engine.segment(pair()).regions == (max(every, key=lambda region: region.area),)


@pytest.mark.parametrize(
    "option", [{"threshold": 1.5}, {"threshold": float("nan")}, {"min_area": -1}]
)
def test_nonsense_is_refused(engine, client, option):
    for target in (engine, client):
        with pytest.raises(PhotoError, match=r"0-0\.jpg: the") as caught:
            target.segment(photo(), **option)
        assert caught.value.code is Cause.BAD_REQUEST


@given(st.integers(0, 10**6), st.integers(20, 900), st.integers(20, 900))
def test_boxes_and_areas_are_exactly_those_of_the_mask(seed, width, height):
    logits = np.random.default_rng(seed).normal(-1, 3, (1, 6, 9)).astype(np.float32)
    heat = Heat(["a"], logits, Size(width, height))
    patches = find_patches(heat, 0.8, 0, every=True)
    for patch in patches:
        mask = photo_mask(heat, [patch])
        assert (cv2.boundingRect(mask), np.count_nonzero(mask)) == (
            patch.region.box,
            patch.region.area,
        )
    assert np.count_nonzero(photo_mask(heat, patches)) == sum(p.region.area for p in patches)


@given(st.integers(64, 700), st.integers(64, 700))
def test_tiles_join_into_one_map_of_the_whole_photo(width, height):
    """The network here reports each cell's red and green, which rise with x and y."""
    ramps = np.meshgrid(*((np.arange(n) + 0.5) * 255 / n for n in (width, height)))
    data = encoded(np.dstack([*ramps, ramps[0]]).round().astype(np.uint8), "BMP")

    def network(crops):
        return {"logit": crops.reshape(-1, 8, 8, 8, 8, 3).mean((2, 4)).transpose(0, 3, 1, 2)[:, :2]}

    stage = Stage(HostImaging(), network, Size(64, 64), Window(0, 0, 1, 1), 3)
    (heat,) = heat_maps(stage, [HostPhoto(PhotoFile.open(data))], ["x", "y"])
    wanted = np.meshgrid(*((np.arange(n) + 0.5) * 255 / n for n in heat.logits.shape[:0:-1]))
    assert np.abs(heat.logits - wanted).max() < 2


def test_the_overlay_marks_the_head_and_leaves_the_water(engine):
    answer = engine.segment(photo(), mask=True, overlay=True)
    x, y = whale().pose.mean(axis=0).astype(int)
    assert (image(answer.mask).shape, image(answer.mask)[y, x]) == ((1024, 1536), 255)
    plain = cv2.resize(pixels(), (960, 640), interpolation=cv2.INTER_AREA)
    changed = np.abs(image(answer.overlay).astype(int) - plain).max(axis=2)
    assert changed[y * 5 // 8, x * 5 // 8] > 25 > changed[:80].max()


def test_a_server_gives_the_same_answers(engine, client):
    requests = [
        SegmentRequest(pair(), 0.5, 10, all_regions=True, mask=True, overlay=True),
        "missing.jpg",
        cut_short(),
        SegmentRequest(sea(), threshold=0),
    ]
    local, remote = (
        [getattr(a, "args", a) for a in t.segment_many(requests)] for t in (engine, client)
    )
    assert local == remote
    assert client.segment(photo()) == engine.segment(photo())


def test_a_bundle_does_not_stand_in_for_the_other_chain():
    segmenter, identifier = Engine(SHIPPED_SEGMENTER, device="cpu"), Engine(SHIPPED, device="cpu")
    with pytest.raises(UsageError, match="right-whale-heads is for the segment chain"):
        segmenter.identify(photo())
    with pytest.raises(UsageError, match="right-whale is for the identify chain"):
        identifier.segment(photo())
    with serving([segmenter, identifier]) as addresses:
        with Client(addresses.grpc) as client:
            assert client.identify(photo()).animals
            assert client.segment(photo()).regions
            assert client.info("segment").classes == ("head",)
        with Client(addresses.grpc, bundle="right-whale") as client:
            with pytest.raises(UsageError, match="for the identify chain"):
                client.segment(photo())


def test_the_command_mirrors_the_tree_and_reports_a_broken_photo(tmp_path, address):
    for name, upload in {"a/x.jpg": photo(), "b/x.jpg": sea(), "b/y.jpg": cut_short()}.items():
        saved(tmp_path / "in", upload, name)
    masks = tmp_path / "in" / "masks"
    local = run(
        "segment", tmp_path / "in", "--json", "--masks", masks, "--overlays", tmp_path / "o"
    )
    first, second, third = json_lines(local)
    assert (local.returncode, second["regions"], third["error"]["code"]) == (1, [], "truncated")
    assert list(first) == ["photo", "width", "height", "regions"]
    areas = [np.count_nonzero(image((masks / name / "x.png").read_bytes())) for name in "ab"]
    assert areas == [first["regions"][0]["area"], 0]
    assert (tmp_path / "o" / "a" / "x.jpg").exists()
    remote = run("segment", tmp_path / "in", "--json", "--masks", masks, "--server", address)
    assert remote.stdout == local.stdout


def test_pictures_never_collide_or_replace_a_photo(tmp_path):
    photos = [tmp_path / name for name in ("a.jpg", "a.PNG", "a.jpg.jpg", "b.png", "sub/a.jpg")]
    places = mirrored(photos, [tmp_path], tmp_path / "out", ".png").values()
    names = [place.relative_to(tmp_path / "out").as_posix() for place in places]
    assert names == ["a.jpg.png", "a.PNG.png", "a.jpg.jpg.png", "b.png", "sub/a.png"]
    with pytest.raises(UsageError, match=r"b\.png is one of the photos"):
        mirrored(photos, [tmp_path], tmp_path, ".png")


@pytest.mark.parametrize(
    ("photo_size", "working"), [((384, 128), (288, 96)), ((384, 192), (272, 136))]
)
def test_a_crop_just_fills_an_oblong_tile(photo_size, working):
    assert working_size(Size(*photo_size), Size(272, 96)) == working
