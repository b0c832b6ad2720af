"""`callosity join`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from callosity.cli import options
from callosity.cli.output import note


def join(
    segmenter: Annotated[Path, Argument(help="The bundle that finds the animals.")],
    identifier: Annotated[Path, Argument(help="The bundle that names them.")],
    out: Annotated[Path, Option(metavar="DIR", help="The bundle to create.")],
    frames: options.Frames = None,
    passports: Annotated[
        Path | None,
        Option("--passports", "--crops", metavar="LABELS", help="To learn which way they face."),
    ] = None,
    split: options.Splits = None,
) -> None:
    """Make one bundle of a segmenter and an identifier, for whole photos with no key points."""
    options.require("Joining", "train", *options.TRAINING_MODULES)
    from callosity.engine.bundles.bundle import Bundle, SegmentBundle
    from callosity.export.joining import join_bundles

    window = join_bundles(
        SegmentBundle(segmenter),
        Bundle(identifier),
        out,
        name=out.absolute().name,
        frames=frames or (),
        passports=passports,
        splits=split or (),
    )
    sides = f"{window.right - window.left:.2f} d by {window.bottom - window.top:.2f} d"
    note(f"wrote {out}; a region's box counts as {sides}")
