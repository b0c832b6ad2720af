"""The shipped bundle on the real `test` photos, through the gRPC server.

Each bound is the model card's figure, less one photo or about a point for another CPU's rounding.
"""

import numpy as np

from callosity.engine.errors import PhotoError
from callosity.engine.geometry import Size
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.engine.labels.reader import read_labels
from callosity.engine.request import Request
from callosity.training.evaluation.identify import by_group, judge
from support import DATA, WHALES, encoded, json_lines, needs_data, run

pytestmark = needs_data


def labels(name, splits=("test",)):
    return read_labels([WHALES / name], ("bonnet", "blowhead"), splits)


def figures(client, name, group=None, passports=False):
    known = {individual.name for individual in client.catalog.individuals()}
    return by_group(list(judge(client, labels(name), known, passports=passports)), group)


def test_frames(client):
    found = figures(client, "frames.csv")["all"]
    assert (found["keypoints_within_0.2_d"], found["false_animals"]) == (1, 0)
    assert found["keypoint_median_miss_d"] < 0.048
    assert found["top_1"] >= 14 / 18
    assert found["top_5"] >= 16 / 18


def test_passports(client):
    groups = figures(client, "passports.csv", "newcomer", passports=True)
    assert groups["newcomer=0"]["top_1"] >= 0.895
    assert groups["newcomer=0"]["top_5"] >= 0.955
    assert groups["newcomer=0"]["log_loss"] <= 0.57
    assert groups["newcomer=1"]["top_1"] >= 48 / 59
    assert groups["all"]["calibration_error"] <= 0.04


def test_sea(client):
    assert figures(client, "sea.csv")["all"]["empty_answered_empty"] >= 0.99


def test_boats_and_turtles(client):
    drones = read_labels([DATA / "drones" / "labels.csv"], (), ["test"])
    photos = [*(label.image for label in drones), *(DATA / "turtles" / "test").glob("*.jpg")]
    animals = [animal for answer in client.identify_many(photos) for animal in answer.animals]
    assert (len(photos), len(animals) <= 2) == (35, True)
    assert all(animal.quality != "good" for animal in animals)


def test_belugas_and_whole_frames_are_no_passports(engine):
    belugas = read_labels([DATA / "belugas" / "labels.csv"], (), ["test"])[::8]
    photos = [label.image for label in (*belugas, *labels("frames.csv"))]
    answers = engine.identify_many(Request(p, passport=True, check_head=True) for p in photos)
    assert sum(not isinstance(answer, PhotoError) for answer in answers) <= 1


def test_frame_sized_mosaics_of_sea(client):
    patches, rng = (
        [PhotoFile.open(label.image).decode()[:671, :1079] for label in labels("sea.csv")],
        np.random.default_rng(0),
    )
    grids = (rng.permutation(len(patches))[:9].reshape(3, 3) for _ in range(100))
    mosaics = (
        encoded(np.vstack([np.hstack([patches[i] for i in row]) for row in grid]), quality=90)
        for grid in grids
    )
    assert sum(not answer.animals for answer in client.identify_many(mosaics)) >= 97


def test_our_passports_are_the_published_ones(engine):
    window, size = engine.bundle.manifest.anatomy.passport, Size(224, 224)
    correlations = []
    for label in labels("frames.csv", ()):
        if label.individual:
            ours = HostPhoto(PhotoFile.open(label.image)).warp(window.view(label.pose, size), size)
            published = PhotoFile.open(WHALES / "passports" / label.image.name).decode()
            correlations.append(
                np.corrcoef(ours.mean(axis=2).ravel(), published.mean(axis=2).ravel())[0, 1]
            )
    assert len(correlations) == 29
    assert min(correlations) >= 0.98


def test_sea_passed_off_as_passports_gets_no_confident_name(client):
    answers = client.identify_many([label.image for label in labels("sea.csv")], passport=True)
    assert max(answer.animals[0].matches[0].probability for answer in answers) < 0.5


def test_the_shipped_segmenter_finds_the_heads():
    result = run("evaluate", WHALES / "frames.csv", "--segment", "--split", "test", "--json")
    assert json_lines(result)[0]["box_iou_0.3"] >= 17 / 18
