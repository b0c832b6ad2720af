"""Writes an imported model's bundle. Unless its vectors are the original's, nothing is left."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from callosity.engine.arrays import Vector, unit
from callosity.engine.backends.choice import load_bundle
from callosity.engine.backends.onnx_cpu import CpuNetwork
from callosity.engine.bundles.bundle import Bundle
from callosity.engine.bundles.manifest import Imported, NetworkSpec, Thresholds, WildbookId
from callosity.engine.errors import BackendError, BundleError, PhotoError, UsageError
from callosity.engine.geometry import Window
from callosity.engine.identify.chain import IdentifyChain
from callosity.engine.images.reading import PhotoFile
from callosity.engine.request import Request
from callosity.export.catalog import write_means
from callosity.export.golden import pattern
from callosity.export.importing import examples as photos
from callosity.export.importing.examples import Example, Probe
from callosity.export.importing.graph import OUTPUT, for_bundle
from callosity.export.importing.original import Original, Source
from callosity.export.importing.sources import load, summary
from callosity.export.writing import Exported, new_bundle, require_free, sealed, write_networks
from callosity.training.planning import crop_anatomy

LEAST_COSINE = 0.999
# A fifth of the error: in BF16, one of 48 new chips erred five times more than the worst of 12.
LEAST_BF16_COSINE = 0.9998
_THRESHOLDS = Thresholds(min_span_px=16)  # a chip of 20 px; nothing is known of its species


class Agreement(NamedTuple):
    """With the original pipeline."""

    backend: str
    precision: str
    chips: int
    least_cosine: float
    used: bool = True


@dataclass(frozen=True)
class ImportReport:
    model_id: str
    agreements: Sequence[Agreement]
    calibration: dict[str, float] | None
    """The figures of the photos that were set aside to fit it, if there were enough."""
    refused: Sequence[PhotoError]


def import_model(
    source: Source,
    examples: Sequence[Example],
    out: Path,
    *,
    name: str,
    wildbook: WildbookId | None = None,
    enrol: bool = False,
    licence: str = "",
    progress: Callable[[Iterable[Any], int], Iterable[Any]] = lambda items, _: items,
) -> ImportReport:
    """With `enrol`, the bundle's own catalog holds the examples' individuals."""
    require_free(out)
    sample, original = photos.sample(examples), load(source)
    width, height = photos.usual_shape(sample)
    anatomy = crop_anatomy(width / height)
    network = _identifier(source, original, anatomy.passport)
    facts = {
        "name": name,
        "anatomy": anatomy,
        "networks": {"identifier": network.spec},
        "imported": Imported(resizing=original.preprocessing.resizing, wildbook=wildbook),
        "thresholds": _THRESHOLDS,
        "origin": f"imported from {Path(source.model).name}",
        "licence": licence,
    }
    with new_bundle(out) as folder:
        write_networks(folder, {"identifier": network})
        check = _Check(folder, facts, original, photos.with_turned_boxes(sample))
        chain, agreements = check.fastest_that_agrees()
        named = [example for example in examples if example.individual]
        named = named if enrol else photos.enough_to_fit(named)
        results = chain.in_lanes(chain.run, (example.request for example in named))
        embedded, vectors, refused = [], [], []
        for example, result in zip(named, progress(results, len(named)), strict=True):
            if isinstance(result, PhotoError):
                refused.append(result)
            else:
                embedded.append(example)
                vectors.append(result.only_head().embedding)
        fit = photos.calibrate(embedded, np.array(vectors))
        calibration, figures = fit or (photos.UNCALIBRATED, None)
        names = [example.individual for example in embedded]
        write_means(chain.bundle, names if enrol else [], vectors if enrol else [])
        sealed(
            folder, facts | {"networks": chain.bundle.manifest.networks, "calibration": calibration}
        )
    return ImportReport(chain.bundle.model_id, agreements, figures, refused)


class _Check:
    """Holds the whole engine, from a file's bytes on, to the original's vectors."""

    def __init__(
        self,
        folder: Path,
        facts: dict[str, Any],
        original: Original,
        probes: Sequence[Probe],
    ) -> None:
        self._folder, self._facts, self._original = folder, facts, original
        self._requests = [
            Request(file, box=box[:4], theta=box.theta) if box else Request(file, passport=True)
            for file, box in probes
        ]
        self._expected: dict[int, Vector] = {}

    def fastest_that_agrees(self) -> tuple[IdentifyChain, list[Agreement]]:
        """Raises `BundleError` unless ONNX Runtime does, which every install has."""
        chain, exact, worst = self._run("onnxruntime", "fp32")
        if not exact.least_cosine >= LEAST_COSINE:
            raise BundleError(
                f"nothing was written: on {worst} the bundle's vector has a cosine of "
                f"{exact.least_cosine:.4f} with the original's, and {LEAST_COSINE} is needed"
            )
        agreements = [exact]
        for precision, least in _openvino_precisions():
            try:
                faster, agreement, _ = self._run("openvino", precision)
            except BackendError:  # it lacks an operator, or failed the golden check
                continue
            agreements.append(agreement._replace(used=agreement.least_cosine >= least))
            if agreements[-1].used:
                return faster, agreements
        return chain, agreements

    def _run(self, backend: str, precision: str) -> tuple[IdentifyChain, Agreement, str]:
        """With the name of the photo that agrees least."""
        spec = self._facts["networks"]["identifier"].model_copy(update={"precision": precision})
        sealed(self._folder, self._facts | {"networks": {"identifier": spec}})
        chain = IdentifyChain(load_bundle(Bundle(self._folder), backend, "cpu"))
        results = list(chain.in_lanes(chain.run, self._requests))
        cosines = {
            index: float(result.only_head().embedding @ self._original_vector(index))
            for index, result in enumerate(results)
            if not isinstance(result, PhotoError)
        }
        if not cosines:
            raise UsageError(f"the model cannot be checked on any of the photos: {results[0]}")
        worst = list(cosines)[np.argmin(list(cosines.values()))]  # which picks a NaN too
        agreement = Agreement(backend, precision, len(cosines), cosines[worst])
        return chain, agreement, self._requests[worst].name

    def _original_vector(self, index: int) -> Vector:
        if index not in self._expected:
            request = self._requests[index]
            data = PhotoFile.open(request.photo).data
            self._expected[index] = unit(self._original.embed(data, request.turned_box))
        return self._expected[index]


def _openvino_precisions() -> list[tuple[str, float]]:
    """Those that can be tried here, fastest first, each with the cosine that it needs."""
    if find_spec("openvino") is None:
        return []
    from callosity.engine.backends.openvino_cpu import has_bf16

    exact = ("fp32", LEAST_COSINE)
    return [("bf16", LEAST_BF16_COSINE), exact] if has_bf16() else [exact]


def _identifier(source: Source, original: Original, window: Window) -> Exported:
    """Its golden check allows the error that turns a vector to the least cosine."""
    size, rng = original.preprocessing.size, np.random.default_rng(0)
    crops = np.stack([pattern(rng, size), pattern(rng, size)])
    try:
        length = original.network(original.preprocessing.run(crops[0])[None]).size
        onnx = for_bundle(original.onnx(), original.preprocessing, length).SerializeToString()
        outputs = CpuNetwork(onnx)(crops)
    except Exception as error:  # each library has exception types of its own
        where = f"on {size.width} x {size.height} px"
        raise BundleError(f"{source.model} does not run {where}: {summary(error)}") from error
    rms = float(np.sqrt(np.square(outputs[OUTPUT]).mean(axis=1).min()))
    if not 0 < rms < np.inf:
        raise BundleError(f"{source.model} gives vectors of zeros, or of no finite numbers")
    spec = NetworkSpec(
        precision="fp32",
        size=size,
        window=window,
        tolerances={OUTPUT: float(f"{rms * np.sqrt(2 - 2 * LEAST_COSINE):.3g}")},
        recipe={"mean": list(original.preprocessing.mean), "std": list(original.preprocessing.std)},
    )
    return Exported(onnx, spec, (crops, outputs), {})
