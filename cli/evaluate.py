"""`callosity evaluate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, BadParameter, Exit, Option

from callosity.cli import options
from callosity.cli.output import note, print_rows, tracked

if TYPE_CHECKING:
    from callosity.training.evaluation.job import Scores


def evaluate(
    labels: Annotated[
        list[Path],
        Argument(
            metavar="LABELS...", help="A label file, or a folder with a folder per individual."
        ),
    ],
    models: options.Models = None,
    catalog: options.CatalogFile = None,
    passports: options.Passports = False,
    segment: options.Segment = False,
    masks: options.Masks = None,
    threshold: options.Threshold = None,
    min_area: options.MinArea = None,
    split: options.Splits = None,
    group_by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Also give the figures for each value of this column."),
    ] = None,
    split_by: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Ask about each individual's last date or encounter, and enrol the rest.",
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Plot match ranks and calibration, or rates by threshold."),
    ] = None,
    submission: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Instead, write the challenge's submission CSV for these photos."
        ),
    ] = None,
    server: options.Server = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Measure either chain on labelled photos."""
    from callosity.training.evaluation.job import Evaluation, scratch_catalog

    if plot:
        options.require("Plotting", "plot", "matplotlib")
    evaluation = Evaluation(labels, tracked, split or (), group_by, plot)
    if options.chain_of(models, segment=segment) == "segment":
        if labels[1:] or any((catalog, passports, split_by, submission, server)):
            raise BadParameter(
                "the segment chain takes one LABELS, and no --catalog, --passports, --split-by, "
                "--submission or --server"
            )
        engine = options.open_engine(models, None, backend, device, "segment")
        _report(evaluation.of_segmenter(engine, masks, threshold, min_area), as_json=as_json)
    if masks or threshold is not None or min_area is not None:
        raise BadParameter("--masks, --threshold and --min-area are for the segment chain")
    if split_by and (catalog or server or submission):
        raise BadParameter(
            "it builds its own catalog, so it takes no --catalog, --server or --submission",
            param_hint="--split-by",
        )
    with (
        scratch_catalog() if split_by else nullcontext(catalog) as location,
        options.open_target(models, location, backend, device, server) as target,
    ):
        if submission:
            scores = evaluation.as_submission(target, submission, passports=passports)
        else:
            scores = evaluation.of_identifier(target, passports=passports, split_by=split_by)
    _report(scores, as_json=as_json)


def _report(scores: "Scores", *, as_json: bool) -> NoReturn:
    figures = scores.figures
    for error in scores.left_out:
        note(f"left out: {error}")
    if as_json:
        print_rows(({"group": group, **values} for group, values in figures.items()), as_json=True)
    elif figures:
        rows = (
            {"": name, **{g: v.get(name) for g, v in figures.items()}} for name in figures["all"]
        )
        print_rows(rows, as_json=False)
    raise Exit(int(bool(scores.left_out)))
