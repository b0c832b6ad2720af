"""One contract for every backend that this machine can run, and the choice between them."""

from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest
import torch
from PIL import Image

from callosity.benchmarks.parity import parity
from callosity.engine import Engine, Request, Upload
from callosity.engine.backends import choice, onnx_cpu, onnx_cuda, pytorch
from callosity.engine.backends.device import Device
from callosity.engine.backends.diagnosis import trials
from callosity.engine.backends.graph import fp16_graph
from callosity.engine.backends.recording import RecordedNetwork
from callosity.engine.backends.torch_graph import TorchGraph
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.errors import BackendError, UsageError
from callosity.engine.geometry import Size, similarity
from callosity.engine.images.raster import HostPhoto
from callosity.engine.images.reading import PhotoFile
from callosity.engine.runtime import cores
from callosity.engine.runtime.backend import rms_errors
from callosity.engine.runtime.cores import CPU_FEATURES
from support import (
    RELEASED,
    WHALES,
    altered_bundle,
    cut_short,
    encoded,
    needs_data,
    pair,
    photo,
    pixels,
    sea,
)
from support.saved_photos import REFUSED, SAME_PICTURE

ROLES = ["locator", "keypoints", "identifier"]
no_gpu = pytest.mark.skipif(bool(choice.gpus()), reason="this machine has a GPU")


@pytest.fixture(
    scope="module", params=choice.OPTIONS, ids=lambda option: f"{option.backend}-{option.kind}"
)
def option(request):
    if obstacle := request.param.obstacle():
        pytest.skip(obstacle)
    return request.param


@pytest.fixture(scope="module")
def candidate(option):
    return Engine(backend=option.backend, device=option.kind)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return Upload(f"turned-{orientation}.jpg", encoded(pixels(), quality=92, exif=exif))


def compared(candidate, engine, photos):
    answers = (list(each.identify_many(photos)) for each in (candidate, engine))
    return parity(*answers, engine.bundle.manifest.thresholds.head)


def test_it_is_the_backend_that_was_asked_for(option, candidate):
    assert (candidate.info().backend, candidate.info().device.partition(":")[0]) == (
        option.backend,
        option.kind,
    )


def test_it_finds_and_embeds_as_the_reference_does(candidate, engine):
    photos = [
        photo(),
        pair(),
        sea(),
        cut_short(),
        turned(6),
        Upload("png", encoded(pixels(), "PNG")),
    ]
    figures = compared(candidate, engine, photos)
    assert (figures["differing"], figures["animals"]) == ([], 5)
    assert figures["keypoint_shift_d"] < 0.03
    ours, theirs = (e.embed(photo()).animals[0].vector for e in (candidate, engine))
    assert np.dot(ours, theirs) > 0.97


def test_it_segments_as_the_reference_does(candidate, engine):
    photos = [photo(), pair(), sea(), turned(6), Upload("thin", encoded(pixels()[:, 500:1050]))]
    for ours, theirs in zip(*(e.segment_many(photos) for e in (candidate, engine)), strict=True):
        boxes = [[side for r in answer.regions for side in r.box] for answer in (ours, theirs)]
        assert boxes[0] == pytest.approx(boxes[1], abs=8)


def test_it_reads_and_refuses_the_same_files(candidate):
    refused = candidate.identify_many([make() for make, _ in REFUSED.values()])
    assert [error.code for error in refused] == [code for _, code in REFUSED.values()]
    imaging, size = candidate.identifier.backend.imaging, Size(300, 200)
    files = [PhotoFile.open(make()) for make in SAME_PICTURE.values()]
    crops = imaging.download(
        imaging.warp([(decoded, np.eye(3)) for decoded in imaging.decode(files)], size)
    )
    assert (
        np.abs(crops - np.array([file.decode() for file in files], int)).mean(axis=(1, 2, 3)).max()
        < 1.5
    )


@pytest.mark.parametrize("orientation", [1, 4, 6, 7])
def test_its_warps_are_the_references(candidate, orientation):
    rng, file, size = (
        np.random.default_rng(orientation),
        PhotoFile.open(turned(orientation)),
        Size(64, 48),
    )
    views = [
        similarity(step, rng.uniform(0, 7), *rng.uniform(-99, 1100, 2))
        for step in (0.3, 1, 1.3, 2, 5, 9, 40)
    ]
    imaging, reference = candidate.identifier.backend.imaging, HostPhoto(file)
    (decoded,) = imaging.decode([file])
    crops = imaging.download(imaging.warp([(decoded, view) for view in views], size))
    for crop, view in zip(crops, views, strict=True):
        assert np.abs(crop.astype(int) - reference.warp(view, size)).mean() < 1


def test_its_coarse_crops_have_the_detail_of_the_first_decode(candidate):
    stripes = np.zeros((1500, 2400, 3), np.uint8)
    stripes[:, ::2] = 255
    imaging = candidate.identifier.backend.imaging
    (decoded,) = imaging.decode([PhotoFile.open(encoded(stripes, quality=98))])
    fine, coarse = (
        imaging.download(imaging.warp([(decoded, np.eye(3))], Size(64, 48), coarse=coarse))
        for coarse in (False, True)
    )
    assert coarse.std() < 20 < 100 < fine.std()


@pytest.mark.parametrize("count", [2, 5])
def test_batch_mates_change_nothing(candidate, count):
    alone = candidate.identifier.run([Request(photo())])[0].heads[0]
    among = candidate.identifier.run([Request(pair())] * count + [Request(photo())])[-1].heads[0]
    assert among.pose == pytest.approx(alone.pose, abs=0.3)
    assert np.dot(among.embedding, alone.embedding) > 0.999


@pytest.mark.parametrize("role", ROLES)
def test_wrong_weights_fail_the_golden_check(option, tmp_path, role):
    def damage(_):
        model = onnx.load(tmp_path / "b" / f"{role}.onnx")
        weight = max(
            (t for t in model.graph.initializer if len(t.dims) == 4), key=lambda t: np.prod(t.dims)
        )
        weight.CopyFrom(
            onnx.numpy_helper.from_array(
                onnx.numpy_helper.to_array(weight)[:, ::-1].copy(), weight.name
            )
        )
        onnx.save(model, tmp_path / "b" / f"{role}.onnx")

    with pytest.raises(BackendError, match=f"the {role} network .* failed the golden check"):
        option.open(Bundle(altered_bundle(tmp_path / "b", damage)))


@needs_data
def test_it_agrees_with_the_reference_on_real_frames(candidate, engine):
    frames = sorted((WHALES / "frames").iterdir())[::3]
    answers, expected = (list(e.identify_many(frames)) for e in (candidate, engine))
    figures = parity(answers, expected, engine.bundle.manifest.thresholds.head)
    assert figures["differing"] == []
    assert figures["keypoint_shift_d"] < 0.05
    sure = [
        (a.animals[0], b.animals[0])
        for a, b in zip(answers, expected, strict=True)
        if b.animals and b.animals[0].matches[0].probability > 0.5
    ]
    assert len(sure) >= 5
    assert all(a.matches[0].individual == b.matches[0].individual for a, b in sure)


@pytest.mark.parametrize("role", ROLES)
def test_the_fp16_graph_for_gpus_is_well_typed_and_passes_the_golden_check_on_a_cpu(engine, role):
    model = fp16_graph(engine.bundle.network(role))
    onnx.checker.check_model(model, full_check=True)
    weights = {tensor.name: tensor.data_type for tensor in model.graph.initializer}
    assert {weights[node.input[1]] for node in model.graph.node if node.op_type == "Conv"} == {
        onnx.TensorProto.FLOAT16
    }
    crops, expected = engine.bundle.golden(role)
    outputs = TorchGraph(model, torch.device("cpu"))(torch.tensor(crops))
    errors = rms_errors(
        {o.name: value.numpy() for o, value in zip(model.graph.output, outputs, strict=True)},
        expected,
    )
    assert all(
        errors[name] <= limit
        for name, limit in engine.bundle.manifest.networks[role].tolerances.items()
    )


def test_io_binding_with_the_cpu_provider_standing_in_for_cuda(engine):
    provider = ("CPUExecutionProvider", {})
    bound = replace(
        pytorch.backend("cpu"),
        load=lambda onnx, size: onnx_cuda.BoundNetwork(onnx, size, Device("cpu"), provider),
    )
    figures = compared(Engine(backend=bound), engine, [pair()])
    assert figures["animals"] == 2
    assert figures["keypoint_shift_d"] < 0.03


def test_recorded_batches_with_a_stand_in_for_cuda_graphs(engine, monkeypatch):
    """It proves our padding and choice of recording, and nothing of CUDA."""
    run, recordings = pytorch.EagerNetwork.run, []

    def recorded(network, crops):
        output = run(network, crops)
        if recordings and recordings[-1].is_open:
            recordings[-1].replay = lambda: output.copy_(run(network, crops))
        return output

    @contextmanager
    def recording(graph, *_, **__):
        recordings.append(graph)
        graph.is_open = True
        yield
        graph.is_open = False

    monkeypatch.setattr(pytorch.EagerNetwork, "run", recorded)
    monkeypatch.setattr(torch.cuda, "graph", recording)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", SimpleNamespace)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", tuple)
    device, size = Device("cpu"), engine.identifier.stages["keypoints"].size
    device.limits = replace(device.limits, crops=4)
    network = RecordedNetwork(
        pytorch.EagerNetwork(engine.bundle.network("keypoints"), device), size
    )
    crops, expected = engine.bundle.golden("keypoints")
    for rows in [1], [0, 1, 0], [1, 0]:
        points = network(torch.tensor(crops[rows]))["points"]
        assert points == pytest.approx(expected["points"][rows], abs=2)
    assert len(recordings) == 3


def test_each_onnx_runtime_session_meets_one_batch_size_only(engine, monkeypatch):
    onnx, size = engine.bundle.network("keypoints"), engine.identifier.stages["keypoints"].size
    network = onnx_cuda.BoundNetwork(onnx, size, Device("cpu"), ("CPUExecutionProvider", {}))
    met, run = set(), onnx_cpu.ort.InferenceSession.run_with_iobinding

    def watched(session, binding):
        run(session, binding)
        met.add((session, binding.get_outputs()[0].shape()[0]))

    monkeypatch.setattr(onnx_cpu.ort.InferenceSession, "run_with_iobinding", watched)
    crops, expected = engine.bundle.golden("keypoints")
    for count in (8, 3, 1, 5, 4, 2, 7):
        rows = (np.arange(count) + count) % len(crops)
        assert network(torch.tensor(crops[rows]))["points"] == pytest.approx(
            expected["points"][rows], abs=2
        )
    assert sorted(size for _, size in met) == [1, 2, 4, 8]
    assert len({session for session, _ in met}) == 4


@pytest.mark.parametrize(("means_in_fp32", "casts"), [(False, 2), (True, 4)])
def test_a_squeeze_and_excitation_block_stays_in_fp16(means_in_fp32, casts):
    block = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        block (float[N, 1, 4, 4] x) => (float[N, 1, 4, 4] y) <float[1, 1, 1, 1] w = {2}> {
            axes = Constant<value = int64[2] {2, 3}>()
            features = Conv(x, w)
            mean = ReduceMean(features, axes)
            logit = Conv(mean, w)
            gate = Sigmoid(logit)
            y = Mul(features, gate)
        }""")
    model = fp16_graph(block.SerializeToString(), means_in_fp32=means_in_fp32)
    onnx.checker.check_model(model, full_check=True)
    assert [node.op_type for node in model.graph.node].count("Cast") == casts


def test_the_torch_backend_pads_one_side_more_as_onnx_runtime_does():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        g (float[N, 1, 4, 6] crops) => (float[N, 1, 2, 3] y)
        <float[1, 1, 3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
            y = Conv<pads = [0, 1, 1, 0], strides = [2, 2]>(crops, w)
        }
    """)
    x = np.arange(24, dtype=np.float32).reshape(1, 1, 4, 6)
    (ours,) = TorchGraph(model, torch.device("cpu"))(torch.from_numpy(x))
    assert ours.tolist() == onnx_cpu.CpuNetwork(model.SerializeToString())(x)["y"].tolist()


def test_doctor_and_auto_agree_on_the_first_choice(engine):
    first = next(trial for trial in trials(engine.bundle) if trial.problem is None)
    assert first.backend == Engine().info().backend


def test_auto_says_which_operator_a_backend_lacks(tmp_path, monkeypatch, caplog):
    def add_operator(_):
        model = onnx.load(tmp_path / "b" / "keypoints.onnx")
        relu = next(node for node in model.graph.node if node.op_type == "Relu")
        relu.CopyFrom(onnx.helper.make_node("LeakyRelu", relu.input, relu.output, alpha=0.0))
        onnx.save(model, tmp_path / "b" / "keypoints.onnx")

    on_cpu = {option.backend: option for option in choice.OPTIONS if option.kind == "cpu"}
    monkeypatch.setattr(choice, "OPTIONS", (on_cpu["torch"], on_cpu["onnxruntime"]))
    loaded = choice.load_bundle(Bundle(altered_bundle(tmp_path / "b", add_operator)))
    assert loaded.backend.name == "onnxruntime"
    assert "the torch backend lacks the operators LeakyRelu" in caplog.text


@no_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtimes_silent_move_to_the_cpu_is_caught(engine):
    with pytest.raises(BackendError, match="could not start its CUDAExecutionProvider"):
        onnx_cuda.BoundNetwork(
            engine.bundle.network("keypoints"), Size(128, 80), Device("cpu"), (onnx_cuda.CUDA, {})
        )


@no_gpu
@pytest.mark.parametrize(
    ("backend", "device"),
    [
        ("auto", "cuda"),
        ("torch", "cuda:1"),
        ("onnxruntime", "cuda"),
        ("tensorrt", "auto"),
        ("tensorrt", "cpu"),
    ],
)
def test_what_is_asked_for_by_name_never_falls_back(backend, device):
    with pytest.raises(BackendError, match="NVIDIA GPU"):
        Engine(backend=backend, device=device)


@pytest.mark.parametrize("options", [{"backend": "tensorflow"}, {"device": "gpu"}])
def test_unknown_names(options):
    with pytest.raises(UsageError, match="there is no"):
        Engine(**options)


@no_gpu
def test_auto_says_why_it_passes_over_a_gpu_that_does_not_work(monkeypatch, caplog):
    monkeypatch.setattr(choice, "gpus", lambda: ["a GPU that PyTorch cannot see"])
    assert Engine().info().device == "cpu"
    assert "torch cannot run on cuda" in caplog.text


def test_the_kernels_for_cpus_without_vnni_give_the_same_answers(monkeypatch):
    expected = Engine(RELEASED / "segment-bundle-1", device="cpu").segment(pair(), threshold=0)
    monkeypatch.setattr(cv2, "checkHardwareSupport", lambda _: False)
    forced = Engine(RELEASED / "segment-bundle-1", device="cpu")
    assert forced.chain.bundle.manifest.networks["segmenter"].precision == "int8"
    assert forced.segment(pair(), threshold=0) == expected


def test_the_cpus_features_have_opencvs_numbers():
    names = {cv2.getHardwareFeatureName(number) for number in CPU_FEATURES.values()}
    assert names == {"AVX2", "AVX512F", "AVX512VNNI", "NEON"}


def watched_backend(sizes, fits, **limits):
    backend = onnx_cpu.backend("cpu")
    decode = backend.imaging.decode

    def counting(files):
        sizes.append(len(files))
        if not fits(files):
            raise torch.OutOfMemoryError("out of memory")
        return decode(files)

    backend.imaging.decode = counting
    return replace(backend, limits=replace(backend.limits, **limits))


def test_out_of_memory_splits_the_batch_and_costs_only_the_photo_that_never_fits(engine):
    sizes = []
    backend = watched_backend(
        sizes, lambda files: len(files) <= 2 and all(f.name != "sea.jpg" for f in files)
    )
    *answers, failure = Engine(backend=backend).answer([*[Request(photo())] * 5, Request(sea())])
    assert answers == [engine.identify(photo())] * 5
    assert (failure.code, sizes) == ("internal", [6, 3, 1, 2, 3, 1, 2, 1, 1])


def test_batches_are_bounded_by_pixels():
    sizes = []
    Engine(backend=watched_backend(sizes, lambda _: True, pixels=4_000_000)).answer(
        [Request(sea())] * 5
    )
    assert sizes == [2, 2, 1]


@pytest.mark.parametrize(("limit", "most"), [("50000 100000", 1), ("max 100000", 10_000)])
def test_a_containers_cpu_limit_bounds_the_lanes(tmp_path, monkeypatch, limit, most):
    (tmp_path / "cpu.max").write_text(limit + "\n")
    monkeypatch.setattr(cores, "_CPU_LIMIT", tmp_path / "cpu.max")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert onnx_cpu.backend("cpu").limits.lanes == min(64, most)
