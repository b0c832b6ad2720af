"""A tiny embedding model in ONNX, and photos to import it on."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from callosity.engine import Upload
from callosity.export.importing.bundle import import_model
from callosity.export.importing.examples import read_examples
from callosity.export.importing.original import Source
from support import encoded, saved

WIDTH, HEIGHT = 48, 32


def tiny_onnx(path, *, batch="n", planar=True, outputs=("vector",)):
    """A random projection of an image's fine detail, so that a pixel's shift shows plainly."""
    weights = np.random.default_rng(0).normal(size=(HEIGHT * WIDTH * 3, 64)).astype(np.float32)
    shape = [3, HEIGHT, WIDTH] if planar else [HEIGHT, WIDTH, 3]
    constants = {
        "weights": weights - weights.mean(axis=0),
        "flat_shape": np.array([-1 if batch == "n" else batch, len(weights)]),
    }
    graph = helper.make_graph(
        [
            helper.make_node("Reshape", ["image", "flat_shape"], ["flat"]),
            helper.make_node("MatMul", ["flat", "weights"], ["vector"]),
            helper.make_node("Relu", ["vector"], ["logits"]),
        ],
        "tiny",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [batch, *shape])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, 64]) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def speckled(identity, take=0, size=(90, 61)):
    """An individual's blotches, under a grain that differs with each take."""
    blotches = np.random.default_rng(identity).uniform(
        60, 190, (size[1] // 8 + 1, size[0] // 8 + 1, 3)
    )
    pixels = blotches.repeat(8, 0).repeat(8, 1)[: size[1], : size[0]]
    grain = np.random.default_rng([identity, take]).normal(0, 25, pixels.shape)
    return (pixels + grain).clip(0, 255).astype(np.uint8)


def crops(folder, individuals=12, takes=2):
    for identity in range(individuals):
        for take in range(takes):
            upload = Upload(f"w{identity}/{take}.jpg", encoded(speckled(identity, take)))
            saved(folder, upload)
    return folder


def imported(source, labels, out, **options):
    source = source if isinstance(source, Source) else Source(str(source))
    return import_model(source, read_examples([labels], (), None), out, name="mine", **options)
