import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from callosity.engine import geometry
from callosity.engine.geometry import UNIT_POSE, Size, invert, similarity, transform
from callosity.engine.identify import tiles
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.training.recipe import RIGHT_WHALE
from support import encoded

places = st.builds(
    similarity,
    st.floats(5, 900),
    st.floats(0, math.tau),
    st.floats(-99, 6000),
    st.floats(-99, 6000),
)
sizes = st.builds(Size, st.integers(1, 12_000), st.integers(1, 12_000))
TILE = Size(320, 224)


@given(places)
def test_key_points_land_on_the_published_passports_pixels(place):
    pose = transform(place, UNIT_POSE)
    view = RIGHT_WHALE.passport.view(pose, Size(224, 224))
    assert transform(invert(view), pose) == pytest.approx(np.array([[178.8, 111.9], [67.0, 111.9]]))


@given(places)
def test_a_pose_and_its_frame_determine_each_other(place):
    assert geometry.head_frame(transform(place, UNIT_POSE)) == pytest.approx(place, abs=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_orientations_agree_with_a_viewer(orientation, kind):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (6, 9, 3), np.uint8))
    image.getexif()[0x0112] = orientation
    file = PhotoFile.open(encoded(image, kind, exif=image.getexif(), lossless=True))
    shown = np.asarray(ImageOps.exif_transpose(image))
    assert file.size == shown.shape[1::-1]
    assert (HostPhoto(file).warp(np.eye(3), file.size) == shown).all()


@given(st.integers(1, 8), st.floats(0.5, 9), st.floats(0, math.tau), st.sampled_from([801, 2403]))
def test_a_spot_is_where_the_view_says_at_any_orientation_scale_and_turn(
    orientation, step, turn, width
):
    spot = np.array([401.3, 297.6])
    y, x = np.ogrid[:703, :width]
    blob = 255 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / (2 * (3 * step) ** 2))
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = PhotoFile.open(encoded(blob.round().astype(np.uint8), quality=98, exif=exif))
    shown = transform(invert(file.to_stored), spot)
    view = similarity(step, turn, *shown) @ similarity(1, 0, -17.25, -20.5)
    crop = HostPhoto(file).warp(view, Size(40, 40))[..., 0].astype(float).clip(20) - 20
    centre = (np.indices(crop.shape) * crop).sum(axis=(1, 2))[::-1] / crop.sum()
    assert centre == pytest.approx([17.25, 20.5], abs=0.06)


def test_fine_stripes_do_not_alias_in_a_reduced_copy():
    stripes = np.tile(np.array([0, 255], np.uint8), (400, 300))
    crop = HostPhoto(PhotoFile.open(encoded(stripes, "PNG"))).warp(
        similarity(6, 0, 10, 10), Size(50, 50)
    )
    assert np.ptp(crop) <= 1


@given(sizes, st.floats(0, 1), st.floats(0, 1))
def test_every_scale_covers_every_point_and_tiles_overlap(photo, across, down):
    point = np.array([across, down]) * (np.array(photo) - 1)
    for step in [tiles.fitting_step(photo, TILE), *tiles.finer_steps(photo, TILE)]:
        reach = (tiles.TILE_OVERLAP_PX / 2 - 1) * step
        head = np.clip([point - reach, point + reach], 0, np.array(photo) - 1)
        views = tiles.tile_views(photo, TILE, step)
        assert any(all(geometry.inside(transform(invert(view), head), TILE, 0.5)) for view in views)


@given(sizes)
def test_the_whole_photo_takes_one_view(photo):
    assert len(tiles.tile_views(photo, TILE, tiles.fitting_step(photo, TILE))) == 1


def test_a_box_is_clipped_to_the_photo():
    assert geometry.bounding_box(np.array([[-20, 10.2], [30.4, 500]]), Size(100, 50)) == (
        0,
        10,
        31,
        40,
    )
