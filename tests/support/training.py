"""Small labelled sets of drawn photos, for training."""

import csv
from itertools import product

import cv2
import numpy as np

from callosity.engine.geometry import Size
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile, Upload
from callosity.training.recipe import RIGHT_WHALE
from support import encoded, photo, saved, sea, whale

SHOTS = [(identity, take) for identity in range(4) for take in range(3)]
UNTRAINED = {"pretrained": False, "backbone": "test_resnet"}
"""timm's smallest network, which learns a drawing in seconds."""


def drawn_whales(folder):
    """Writes frames.csv with its frames, a folder of their passports, and one of sea."""
    size = Size(224, 224)
    frames = [["image", "individual", "bonnet_x", "bonnet_y", "blowhead_x", "blowhead_y"]]
    for shot in SHOTS:
        frames.append([saved(folder, photo(*shot)).name, f"w{shot[0]}", *whale(*shot).pose.ravel()])
        view = RIGHT_WHALE.passport.view(whale(*shot).pose, size)
        crop = HostPhoto(PhotoFile.open(photo(*shot))).warp(view, size)
        saved(folder / "passports" / f"w{shot[0]}", Upload(photo(*shot).name, encoded(crop)))
    with (folder / "frames.csv").open("w", newline="") as file:
        csv.writer(file).writerows(frames)
    saved(folder / "sea", sea())
    return folder


def coat(individual, take):
    """A crop, 96 x 32, of an animal with its own pale spots, under glare that is never the same."""
    own, rng = np.random.default_rng([individual, 0]), np.random.default_rng([individual, take, 1])
    spots = np.zeros((32, 96), np.float32)
    for x, y in own.uniform((4, 5), (92, 27), (12, 2)) + rng.normal(0, 1, 2):
        cv2.circle(spots, (round(x), round(y)), 3, 1, -1)
    glare = cv2.resize(rng.normal(0, 30, (3, 7, 3)), (96, 32), interpolation=cv2.INTER_CUBIC)
    return (100 + 50 * spots[..., None] + glare).clip(0, 255).astype(np.uint8)


def coats(folder, individuals, takes):
    """A folder for each individual."""
    for individual, take in product(individuals, takes):
        upload = Upload(f"{individual}-{take}.png", encoded(coat(individual, take), "PNG"))
        saved(folder / f"c{individual}", upload)
    return folder


def swimmer(individual, take):
    """A `coat` on a body that is wide at its front, the right end, and tapers to its tail."""
    body = np.zeros((32, 96), np.float32)
    cv2.fillPoly(body, [np.array([(0, 11), (70, 0), (95, 3), (95, 28), (70, 31), (0, 20)])], 1)
    return (body[..., None] * (coat(individual, take) + 20.0) + 25).clip(0, 255).astype(np.uint8)
