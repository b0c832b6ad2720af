"""Times the readers of photos, labels, video and tracks, on files made from the photo given."""

import io
import json
import os
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median

import av
import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from pycocotools import mask as coco

from callosity.benchmarks.speed import Row
from callosity.engine import PhotoError, Upload
from callosity.engine.arrays import Pixels
from callosity.engine.images.metadata import read_metadata
from callosity.engine.images.reading import PhotoFile
from callosity.engine.labels.masks import read_masked
from callosity.engine.labels.reader import read_labels
from callosity.survey import video
from callosity.survey.tracks import read_track

_START = datetime(2026, 5, 21, 14, tzinfo=UTC)
_POINTS = ("bonnet", "blowhead")
_VIDEO_RATE = 30
_XMP = b'<x xmlns:d="drone-dji" d:GpsLatitude="41.9" d:GpsLongitude="-70.2"/>'


def time_readers(folder: Path, photo: Upload) -> Iterator[Row]:
    pixels = np.asarray(Image.open(io.BytesIO(photo.data)).convert("RGB"))
    yield from _photos(pixels)
    for count in (10, 1000):
        yield from _labels(folder / f"labels{count}", photo, count)
    for count in (100, 30_000):  # a fix a second for a day's flight
        yield from _tracks(folder, count)
    for length_s in (2, 10):
        yield from _telemetry(folder / f"drone{length_s}.mp4", pixels, length_s)


def write_video(path: Path, pixels: Pixels, length_s: int) -> None:
    """H.264 at 1080p, drifting over a photo."""
    scene = np.asarray(Image.fromarray(pixels).resize((2048, 1366)))
    frames = [
        av.VideoFrame.from_ndarray(scene[y : y + 1080, :1920].copy()).reformat(format="yuv420p")
        for y in range(100, 220, 4)
    ]
    with av.open(path, "w") as file:
        options = {"preset": "ultrafast"}
        stream = file.add_stream("h264", _VIDEO_RATE, options, width=1920, height=1080)
        for number in range(_VIDEO_RATE * length_s):
            frame = frames[number % len(frames)]
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def _timed(feature: str, size: object, work: Callable[[], object]) -> Row:
    """The median of three runs, so the first one's imports do not count."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return {"feature": f"read {feature}", "input": str(size), "ms": median(times) * 1000}


def _photos(pixels: Pixels) -> Iterator[Row]:
    def tiff(*pages: object) -> bytes:
        with tifffile.TiffWriter(file := io.BytesIO()) as writer:
            for page in pages:
                writer.write(np.asarray(page), photometric="rgb")
        return file.getvalue()

    def decode(data: bytes) -> Pixels:
        file = PhotoFile.open(data)
        return file.decode(file.first_reduction)

    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90, xmp=_XMP)
    clean, twelve_bits = file.getvalue(), pixels * np.uint16(16)
    junk = np.random.default_rng(0).integers(0, 255, 4096, np.uint8).tobytes()
    middle, size = len(clean) // 2, pixels.shape[1::-1]
    files = {
        "JPEG": clean,
        "JPEG padded with zeros": clean[:-2] + bytes(4096) + clean[-2:],
        "JPEG padded with noise": clean[:-2] + junk + clean[-2:],
        "JPEG overwritten": clean[:middle] + junk + clean[middle + len(junk) :],
        "TIFF, 12 bits, after a thumbnail": tiff(twelve_bits[::8, ::8], twelve_bits),
        "TIFF, floats": tiff(pixels / np.float32(255)),
        "PNG, 12 bits": bytes(imagecodecs.png_encode(twelve_bits, level=1)),
    }
    for name, data in files.items():
        yield _timed(name, size, partial(PhotoError.caught, decode, data))
    yield _timed("header and XMP", size, partial(read_metadata, clean))


def _labels(root: Path, photo: Upload, count: int) -> Iterator[Row]:
    """The same marks in each format. The photos are links to one file."""
    width, height = PhotoFile.open(photo).size
    names = [f"{number}.jpg" for number in range(count)]
    for inner in ("images", "labels", "labelme"):
        (root / inner).mkdir(parents=True)
    (root / "photo").write_bytes(photo.data)
    (root / "classes.txt").write_text("A1")
    shapes = [
        {"label": "A1", "shape_type": "rectangle", "points": [[10, 10], [90, 60]]},
        {"label": "axis", "shape_type": "line", "points": [[80, 30], [20, 30]]},
    ]
    for number, name in enumerate(names):
        os.link(root / "photo", root / "images" / name)
        (root / "labels" / f"{number}.txt").write_text("0 .5 .5 .2 .2 .55 .5 2 .45 .5 2")
        own = {"imagePath": f"../images/{name}", "imageWidth": width, "imageHeight": height}
        (root / "labelme" / f"{number}.json").write_text(json.dumps(own | {"shapes": shapes}))
    mask = np.zeros((height, width), np.uint8, order="F")
    mask[10:60, 10:90] = 1
    outline = {"size": [height, width], "counts": coco.encode(mask)["counts"].decode()}
    mark = {"bbox": [10, 10, 80, 50], "segmentation": outline, "attributes": {"individual": "A1"}}
    content = {
        "images": [{"id": n, "file_name": n, "width": width, "height": height} for n in names],
        "annotations": [mark | {"image_id": name} for name in names],
    }
    (root / "coco.json").write_text(json.dumps(content))
    rows = "".join(f"images/{name},A1,80,30,20,30\n" for name in names)
    (root / "a.csv").write_text(f"image,individual,bonnet_x,bonnet_y,blowhead_x,blowhead_y\n{rows}")
    files = {"CSV": "a.csv", "COCO": "coco.json", "labelme": "labelme", "YOLO": "classes.txt"}
    for kind, name in files.items():
        yield _timed(kind, count, partial(read_labels, [root / name], _POINTS))
    yield _timed("run-length masks", count, partial(read_masked, root / "coco.json"))


def _tracks(folder: Path, count: int) -> Iterator[Row]:
    fixes = [(_START + timedelta(seconds=n), 41 + n / 1e5, -70 - n / 1e5) for n in range(count)]
    points = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>{when.isoformat()}</time></trkpt>'
        for when, lat, lon in fixes
    )
    rows = "".join(f"{when:%d/%m/%Y,%H:%M:%S},{lat},{lon}\n" for when, lat, lon in fixes)
    texts = {
        "GPX": f"<gpx><trk><trkseg>{points}</trkseg></trk></gpx>",
        "CSV": f"date,time,latitude,longitude\n{rows}",
    }
    for kind, text in texts.items():
        (path := folder / f"track.{kind}").write_text(text)
        yield _timed(f"track, {kind}", count, partial(read_track, [path]))


def _telemetry(path: Path, pixels: Pixels, length_s: int) -> Iterator[Row]:
    def frames() -> object:
        return list(video.sample(path, path.name, 1, ()))

    def stamp(frame: int) -> str:
        return f"00:00:{frame / _VIDEO_RATE:06.3f}".replace(".", ",")

    write_video(path, pixels, length_s)
    yield _timed("video, in seconds", length_s, frames)
    cue = "2026-05-21 10:00:00.000\n[latitude: 41.9] [longitude: -70.2]"
    cues = (
        f"{n + 1}\n{stamp(n)} --> {stamp(n + 1)}\n{cue}\n\n" for n in range(_VIDEO_RATE * length_s)
    )
    path.with_suffix(".SRT").write_text("".join(cues))
    yield _timed("video with a cue a frame, in seconds", length_s, frames)
