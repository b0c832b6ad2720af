"""The shipped bundle on the real `test` photos, through the gRPC server."""

import numpy as np

from callosity.engine.geometry import Size
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.engine.labels.reader import read_labels
from callosity.training.evaluation.identify import by_group, judge
from support import WHALES, encoded, json_lines, needs_data, run

pytestmark = needs_data


def labels(name, splits=("test",)):
    return read_labels([WHALES / name], ("bonnet", "blowhead"), splits)


def figures(client, name, group=None, passports=False):
    known = {individual.name for individual in client.catalog.individuals()}
    return by_group(list(judge(client, labels(name), known, passports=passports)), group)


def test_frames(client):
    found = figures(client, "frames.csv")["all"]
    assert found["keypoints_within_0.2_d"] >= 16 / 18
    assert found["top_5"] >= 13 / 18
    assert found["false_animals"] <= 3


def test_passports(client):
    assert (
        figures(client, "passports.csv", "newcomer", passports=True)["newcomer=0"]["top_1"] >= 0.875
    )


def test_sea(client):
    assert figures(client, "sea.csv")["all"]["empty_answered_empty"] >= 0.97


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
