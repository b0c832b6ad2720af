"""`callosity export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from callosity.cli import options
from callosity.cli.output import print_rows


class Precision(StrEnum):
    INT8 = "int8"
    FP16 = "fp16"


def export(
    run: Annotated[Path, Argument(help="The folder that `callosity train` wrote.")],
    out: Annotated[Path, Option(metavar="DIR", help="The bundle to create.")],
    frames: options.Frames = None,
    passports: Annotated[
        Path | None, Option("--passports", "--crops", metavar="LABELS", help="Passports or crops.")
    ] = None,
    empty: options.Empty = None,
    catalog: Annotated[
        str | None, Option(metavar="FILE", help="Check on a catalog's stored crops.")
    ] = None,
    photos: options.Photos = None,
    split: options.Splits = None,
    enrol: Annotated[
        list[str] | None,
        Option(
            metavar="SPLIT",
            help="Put these passports in the bundle's own catalog; 'all' for every row.",
        ),
    ] = None,
    base: Annotated[
        str | None,
        Option(
            metavar="DIR", help="The bundle, or 'shipped', that has the networks the run lacks."
        ),
    ] = None,
    name: Annotated[
        str | None, Option(help="What callers choose it by.  [default: the folder's name]")
    ] = None,
    precision: Precision = Precision.FP16,
    origin: Annotated[str, Option(help="What the weights were trained on.")] = "",
    licence: Annotated[str, Option(help="The terms of the weights.")] = "",
) -> None:
    """Write a bundle, checked against PyTorch on crops of the photos given."""
    options.require("Exporting", "train", *options.TRAINING_MODULES)
    from callosity.export.bundle import export_run
    from callosity.training.job import LabelFiles

    labels = LabelFiles(
        frames or (), passports, empty, catalog=catalog, photos=photos, splits=split or ()
    )
    parity = export_run(
        run,
        labels,
        out,
        enrol=enrol or (),
        base=base,
        name=name or out.absolute().name,
        precision=precision.value,
        origin=origin,
        licence=licence,
    )
    print_rows(({"network": role, **figures} for role, figures in parity.items()), as_json=False)
