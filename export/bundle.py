"""Writes a bundle from a run's checkpoints. A failed check leaves nothing behind."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from callosity.engine.backends.choice import OPTIONS, load_bundle
from callosity.engine.backends.onnx_cpu import CpuNetwork
from callosity.engine.bundles.bundle import DECOYS_FILE, FACING_FILE, Bundle
from callosity.engine.bundles.manifest import Anatomy, NetworkSpec, Role
from callosity.engine.errors import UsageError
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.labels.reader import Label, read_labels
from callosity.export import onnx_file, parity
from callosity.export.catalog import decoys, write_catalog
from callosity.export.crops import real_crops
from callosity.export.facing import fit_facing
from callosity.export.golden import golden_sample
from callosity.export.writing import (
    Exported,
    borrowed,
    new_bundle,
    require_free,
    sealed,
    write_networks,
)
from callosity.training.checkpoint import Checkpoint, checkpoint_path
from callosity.training.data.laying import laid_flat
from callosity.training.data.training_set import TrainingSet
from callosity.training.job import LabelFiles
from callosity.training.models.identify import NETWORKS
from callosity.training.recipe import SegmenterRecipe
from callosity.training.task import infer

Precision = Literal["int8", "fp16"]
_SAID_ELSEWHERE = {"role", "anatomy", "size", "window"}
_CROPS, _TILES = (96, 96, 16, 24), (24, 12, 3, 6)
"""How many inputs calibrate INT8, check it, check FP32, and are tried as golden ones."""


def read_run(run: Path) -> dict[Role, Checkpoint]:
    paths = {role: checkpoint_path(run, role) for role in get_args(Role.__value__)}
    checkpoints = {role: Checkpoint.load(path) for role, path in paths.items() if path.exists()}
    if not checkpoints:
        raise UsageError(f"{run} holds no checkpoint: make one with callosity train")
    for role, checkpoint in checkpoints.items():
        if not checkpoint.finished:
            raise UsageError(f"{paths[role]} is unfinished: repeat its callosity train command")
    return checkpoints


def export_run(
    run: Path,
    labels: LabelFiles,
    out: Path,
    *,
    enrol: Collection[str],
    base: str | None,
    **facts: Any,
) -> dict[Role, dict[str, float]]:
    """`export_bundle`, from files. `enrol` names splits of the passports, or is ["all"]."""
    checkpoints, known = read_run(run), []
    if enrol:
        if labels.passports is None:
            raise UsageError("--enrol needs --passports")
        known = read_labels([labels.passports], (), set(enrol) - {"all"})
    if labels.photos:
        training_set = TrainingSet.read_photos(labels.photos, labels.splits)
    else:
        training_set = labels.of_heads(next(iter(checkpoints.values())).recipe.anatomy)
    return export_bundle(
        checkpoints,
        training_set,
        out,
        known=known,
        base=None if base is None else Bundle(None if base == "shipped" else base),
        **facts,
    )


def export_bundle(
    checkpoints: dict[Role, Checkpoint],
    training_set: TrainingSet,
    out: Path,
    *,
    name: str,
    precision: Precision = "fp16",
    known: Sequence[Label] = (),
    base: Bundle | None = None,
    origin: str = "",
    licence: str = "",
) -> dict[Role, dict[str, float]]:
    """Write the bundle, and return each network's parity with PyTorch.

    `known` are the named passports of its own catalog. `base` supplies the networks
    that have no checkpoint.
    """
    require_free(out)
    if base and (base.imported or "segmenter" in base.manifest.networks):
        raise UsageError(f"{base.folder} was imported or joined, so it cannot be another's base")
    networks = {role: borrowed(base, role) for role in base.manifest.networks} if base else {}
    facts: dict[str, Any] = base.manifest.model_dump() if base else {"chain": "identify"}
    if "segmenter" in checkpoints:
        if len(checkpoints) > 1 or base or known:
            raise UsageError("a segmenter is a bundle by itself: no other network, base or catalog")
        recipe = SegmenterRecipe(**dict(checkpoints["segmenter"].recipe))
        facts = {
            "chain": "segment",
            "classes": recipe.classes,
            "individuals": recipe.identities > 0,
        }
    else:
        facts["anatomy"] = _anatomy(checkpoints, base)
    own = checkpoints.get("identifier")
    if either_way := own is not None and dict(own.recipe)["either_way"]:
        training_set = laid_flat(training_set)
    for role, checkpoint in checkpoints.items():
        networks[role] = _export_network(checkpoint, training_set, precision)
        if "calibration" in checkpoint.fitted:  # it replaces the base's whole
            facts.pop("calibration", None)
        facts |= {key: facts.get(key, {}) | values for key, values in checkpoint.fitted.items()}
    facts |= {"name": name, "origin": origin, "licence": licence}
    if either_way or "days_weight" in facts.get("calibration", {}):
        facts["format_version"] = 2
    facts["networks"] = {role: network.spec for role, network in networks.items()}

    with new_bundle(out) as folder:
        write_networks(folder, networks)
        load_bundle(sealed(folder, facts), "onnxruntime", "cpu")
        if base and own is None and base.facing is not None:
            np.save(folder / FACING_FILE, base.facing)
        if either_way:
            facing = fit_facing(Bundle(folder), training_set, facts["anatomy"].passport)
            np.save(folder / FACING_FILE, facing)
            sealed(folder, facts)
        if "identifier" in networks:
            chain = IdentifyChain(load_bundle(Bundle(folder), "onnxruntime", "cpu"))
            kept = None if "identifier" in checkpoints else base  # whose vectors still hold
            write_catalog(chain, known, kept)
            if kept:
                np.save(folder / DECOYS_FILE, kept.decoys.astype(np.float16))
            elif training_set.empty:
                vectors, cosine = decoys(chain, training_set)
                np.save(folder / DECOYS_FILE, vectors.astype(np.float16))
                facts["thresholds"] = facts.get("thresholds", {}) | {"decoy_cosine": cosine}
        bundle = sealed(folder, facts)
        for option in OPTIONS:
            if option.backend == "tensorrt" and option.obstacle() is None:
                option.open(bundle)  # builds its plans now, and not at the server's first start
    return {role: networks[role].parity for role in checkpoints}


def _export_network(
    checkpoint: Checkpoint, training_set: TrainingSet, precision: Precision
) -> Exported:
    recipe = checkpoint.recipe
    network = NETWORKS[recipe.role](recipe.model_copy(update={"pretrained": False}))
    network.load_state_dict({name: checkpoint.weights[name] for name in network.state_dict()})
    calibrating, checking, few, candidates = _TILES if recipe.role == "segmenter" else _CROPS
    calibration, crops = np.split(
        real_crops(recipe, training_set, calibrating + checking), [calibrating]
    )
    expected = parity.in_batches(partial(infer, network), crops, few)

    model = onnx_file.traced(network, crops)
    exact = {name: value[:few] for name, value in expected.items()}
    parity.check(recipe.role, "fp32", CpuNetwork(model.SerializeToString()), crops[:few], exact)
    if precision == "int8":
        model = onnx_file.in_int8(model, calibration)
    onnx = onnx_file.with_fp16_weights(model).SerializeToString()
    figures = parity.check(recipe.role, precision, CpuNetwork(onnx), crops, expected)

    golden_crops, golden_outputs, tolerances = golden_sample(
        onnx, recipe.size, expected, candidates
    )
    spec = NetworkSpec(
        precision=precision,
        size=recipe.size,
        window=recipe.window,
        tolerances=tolerances,
        recipe=recipe.model_dump(mode="json", exclude=_SAID_ELSEWHERE),
    )
    return Exported(onnx, spec, (golden_crops, golden_outputs), figures)


def _anatomy(checkpoints: dict[Role, Checkpoint], base: Bundle | None) -> Anatomy:
    anatomies = {checkpoint.recipe.anatomy for checkpoint in checkpoints.values()}
    if len(anatomies | ({base.manifest.anatomy} if base else set())) > 1:
        raise UsageError("the networks were trained with different key points or passports")
    return anatomies.pop()
