"""`callosity import`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from callosity.cli import options
from callosity.cli.output import note, print_rows, print_table, tracked


class Resize(StrEnum):
    OPENCV = "opencv-linear"
    BILINEAR = "pillow-bilinear"
    BICUBIC = "pillow-bicubic"


def import_model(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="An ONNX file, a MiewID checkpoint, timm:NAME, or a Hugging Face model's name "
            "or folder.",
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The bundle to create.")],
    labels: Annotated[
        list[Path] | None,
        Option(
            "--labels",
            "--crops",
            metavar="LABELS",
            help="Crops, or photos with boxes, to check and calibrate on.",
        ),
    ] = None,
    split: options.Splits = None,
    catalog: Annotated[
        str | None, Option(metavar="FILE", help="Check and calibrate on a catalog's stored crops.")
    ] = None,
    enrol: Annotated[
        bool, Option("--enrol", help="Put those individuals in the bundle's own catalog.")
    ] = False,
    size: Annotated[str | None, Option(metavar="WxH", help="The network's input.")] = None,
    resize: Annotated[Resize | None, Option(help="The routine that resizes a chip.")] = None,
    short_side: Annotated[
        int | None, Option(metavar="PX", help="Keep a chip's shape, and cut out its middle.")
    ] = None,
    mean: Annotated[str | None, Option(metavar="R,G,B", help="Of values from 0 to 1.")] = None,
    std: Annotated[str | None, Option(metavar="R,G,B", help="Of values from 0 to 1.")] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="Your own, for timm:NAME.", exists=True)
    ] = None,
    backbone: Annotated[
        str, Option(metavar="NAME", help="A MiewID checkpoint's, as timm calls it.")
    ] = "efficientnetv2_rw_m",
    output: Annotated[
        str | None, Option(metavar="NAME", help="The ONNX output that is the embedding.")
    ] = None,
    wildbook_id: Annotated[
        str | None, Option(metavar="ID", help="Its model_id in ml-service, such as miewid-msv3.")
    ] = None,
    wildbook_version: Annotated[
        str, Option(metavar="VERSION", help="Its version in ml-service.")
    ] = "1",
    name: Annotated[
        str | None, Option(help="What callers choose it by.  [default: the folder's name]")
    ] = None,
    licence: Annotated[str, Option(help="The terms of the weights.")] = "",
) -> None:
    """Turn another embedding model into a bundle that gives the same vectors."""
    sides = options.numbers(size, 2, "--size")
    means, stds = options.numbers(mean, 3, "--mean"), options.numbers(std, 3, "--std")
    if sides and not all(side.is_integer() for side in sides):
        raise BadParameter(f"'{size}' is not in whole pixels", param_hint="--size")
    options.require("Importing", "import", *options.TRAINING_MODULES)
    from callosity.engine.bundles.manifest import WildbookId
    from callosity.engine.geometry import Size
    from callosity.export.importing import bundle, examples
    from callosity.export.importing.original import Source, Stated

    stated = Stated(
        Size(*map(int, sides)) if sides else None,
        resize.value if resize else None,
        short_side,
        tuple(means) if means else None,
        tuple(stds) if stds else None,
    )
    report = bundle.import_model(
        Source(model, stated, weights, backbone, output),
        examples.read_examples(labels or (), split or (), catalog),
        out,
        name=name or out.absolute().name,
        wildbook=WildbookId(model=wildbook_id, version=wildbook_version) if wildbook_id else None,
        enrol=enrol,
        licence=licence,
        progress=partial(tracked, description="Embedding"),
    )
    print_table(
        [("backend", "precision", "chips", "least_cosine", "")]
        + [
            (backend, precision, str(chips), f"{cosine:.6f}", "" if used else "not used")
            for backend, precision, chips, cosine, used in report.agreements
        ]
    )
    if report.calibration:
        print_rows([report.calibration], as_json=False)
    else:
        note(
            f"no match will be confident: calibrating needs {examples.LEAST_ASKED} individuals "
            "with two photos each"
        )
    for error in report.refused:
        note(f"left out: {error}")
    note(f"wrote {out}, model {report.model_id}")
    raise Exit(int(bool(report.refused)))
