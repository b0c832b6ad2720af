"""The GPU backends' decoding and warping, on the CPU."""

import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from callosity.engine import Engine, Upload
from callosity.engine.backends import jpeg_decoders, pytorch
from callosity.engine.backends.device import Device
from callosity.engine.backends.jpeg_decoders import NvImageCodec, Torchvision
from callosity.engine.backends.jpeg_seal import sealed
from callosity.engine.backends.tensor_imaging import TensorImaging
from callosity.engine.backends.tensor_warp import TensorPhoto
from callosity.engine.geometry import Size, similarity
from callosity.engine.identify.tiles import tile_views
from callosity.engine.images import jpeg
from callosity.engine.images.reading import PhotoFile
from support import encoded, photo, pixels, sea

CPU = Device("cpu")
END = b"\xff\xd9"


@pytest.fixture(scope="module", params=[Torchvision, NvImageCodec], ids=lambda kind: kind.name)
def decoder(request):
    if request.param is NvImageCodec:
        pytest.importorskip("nvidia.nvimgcodec")
    return request.param(CPU)


class Stale(Torchvision):
    """As nvJPEG does: what a flawed file lacks is left as the last whole file had it."""

    def _decode(self, files):
        images = []
        for file in files:
            if jpeg.is_flawless(file.data):
                (self.last,) = super()._decode([file])
            images.append(self.last)
        return images


def noise(width=800, height=40):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize(
    "make",
    [
        lambda: photo().data,
        lambda: photo().data + b"a trailer, such as a preview" + sea().data,
        lambda: encoded(pixels()[:99, :1001], subsampling=0, quality=100),
        lambda: encoded(pixels()[:99, :1001], subsampling=1, quality=30),
        lambda: encoded(pixels()[:99, :1001, 0]),
        lambda: encoded(noise(), optimize=True),
        lambda: encoded(np.full((64, 800, 3), 255, np.uint8)),
        lambda: encoded(np.zeros((64, 800, 3), np.uint8)),
    ],
)
def test_a_whole_file_needs_no_check_by_the_cpu(decoder, make):
    file = PhotoFile.open(make())
    (decoded,) = TensorImaging(CPU, decoder).decode([file])
    assert decoded.check is None
    (plain,) = decoder([file])
    assert decoded.pixels.shape == plain.shape
    assert torch.equal(decoded.pixels[:, :-1], plain[:, :-1])
    # libjpeg smooths the last row's colours into the next, but leaves its brightness.
    change = torch.tensor([0.299, 0.587, 0.114]) @ (decoded.pixels[:, -1].float() - plain[:, -1])
    assert change.abs().mean() < 0.5


@pytest.mark.parametrize(
    "options", [{"progressive": True}, {"restart_marker_rows": 1}, {"restart_marker_blocks": 9999}]
)
def test_other_files_are_checked_by_the_cpu(decoder, options):
    imaging = TensorImaging(CPU, decoder)
    (decoded,) = imaging.decode([PhotoFile.open(encoded(noise(), **options))])
    assert decoded.check.result()


def test_no_cut_or_overwritten_file_passes_that_the_cpu_refuses(monkeypatch):
    rng, imaging = np.random.default_rng(0), TensorImaging(CPU)
    monkeypatch.setattr("secrets.token_bytes", rng.bytes)
    whole, other = (encoded(pixels()[rows : rows + 48], quality=90) for rows in (500, 300))
    refused = 0
    for start in [*rng.integers(700, len(whole) - 2, 30), *range(len(whole) - 40, len(whole) - 2)]:
        length = int(rng.integers(1, 3000))
        for middle in b"", bytes(length), rng.bytes(length), other[start : start + length]:
            for data in (
                whole[:start] + middle + END,
                whole[:start] + middle + whole[start + length : -2] + END,
            ):
                file = PhotoFile.open(data)
                (decoded,) = imaging.decode([file])
                if isinstance(decoded, TensorPhoto) and imaging.is_sound(decoded):
                    file.decode()  # raises if the CPU's reader refuses it
                else:
                    refused += 1
    assert refused > 200


def test_a_cut_file_is_not_answered_from_the_pixels_of_its_whole_self():
    backend = replace(pytorch.backend("cpu"), imaging=TensorImaging(CPU, Stale(CPU)))
    cut = Upload("cut", photo().data[:-5000] + END)
    assert sealed(PhotoFile.open(cut)) is not None
    engine = Engine(backend=backend)
    assert len(engine.identify(photo()).animals) == 1
    assert next(engine.identify_many([cut])).code == "truncated"


def test_a_damaged_head_gets_a_seal_or_none_and_raises_nothing():
    rng, file = np.random.default_rng(0), PhotoFile.open(encoded(noise()))
    outcomes = Counter()
    for place in range(2, 640):
        data = bytearray(file.data)
        data[place] = rng.integers(256)
        outcomes[sealed(replace(file, data=bytes(data))) is None] += 1
    assert min(outcomes[True], outcomes[False]) > 10


def test_a_rejected_file_costs_no_other_its_pixels(decoder):
    whole = PhotoFile.open(encoded(noise()))
    images = decoder([whole, replace(whole, data=whole.data[:100]), whole])
    assert [image is None for image in images] == [False, True, False]


def test_a_decoder_leaves_the_orientation_to_the_warp(decoder):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = PhotoFile.open(encoded(pixels()[:64, :96], exif=exif))
    assert np.abs(decoder([file])[0].permute(1, 2, 0).numpy() - file.decode().astype(int)).max() < 9


def test_the_check_of_a_decoder_passes_it_and_fails_one_with_swapped_colours(decoder):
    assert jpeg_decoders.checked(decoder, CPU) is decoder
    with pytest.raises(RuntimeError, match="off by"):
        jpeg_decoders.checked(lambda files: [image.flip(0) for image in decoder(files)], CPU)


class Launches(TorchDispatchMode):
    """Counts the operations that would each be a kernel on a GPU."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        converts = operation.overloadpacket.__name__ in {"to", "contiguous"}
        if result is not arguments[0] if converts else not operation.is_view:
            self.counts[operation.overloadpacket.__name__] += 1
        return result


def launches(views, size):
    with Launches() as counted:
        TensorImaging(CPU).warp(views, size)
    return counted.counts


def test_a_batch_of_views_takes_as_few_launches_as_one_view():
    rng, size = np.random.default_rng(0), Size(32, 20)
    photos = TensorImaging(CPU).decode([PhotoFile.open(photo()), PhotoFile.open(sea())])
    views = [
        (photos[i % 2], similarity(rng.uniform(1.5, 9), rng.uniform(0, 7), *rng.uniform(0, 999, 2)))
        for i in range(64)
    ]
    together = TensorImaging(CPU).warp(views, size).int()
    assert launches(views, size) == launches(views[:1], size)
    assert 5 <= launches(views, size).total() <= 10
    alone = torch.cat([TensorImaging(CPU).warp([view], size) for view in views])
    assert (together - alone).abs().max() <= 1


def test_a_photo_is_reduced_once_for_all_its_tiles():
    file, tile = PhotoFile.open(photo()), Size(64, 48)
    (decoded,) = TensorImaging(CPU).decode([file])
    views = [(decoded, view) for view in tile_views(file.size, tile, 6.5)]
    assert len(views) > 20
    assert [launches(part, tile)["avg_pool2d"] for part in (views[:10], views[10:])] == [1, 0]


def test_no_lane_uses_a_device_while_a_thread_has_it_alone():
    entered, order = threading.Event(), []

    def lane():
        entered.wait()
        with Device("cpu").working():
            order.append("lane")

    def recorder():
        with CPU.working(alone=True):
            entered.set()
            threads[0].join(0.1)
            order.append("recorder")

    threads = [threading.Thread(target=work) for work in (lane, recorder)]
    with CPU.working():
        for thread in threads:
            thread.start()
        entered.wait(0.1)
        order.append("running lane")
    for thread in threads:
        thread.join()
    assert order == ["running lane", "recorder", "lane"]
