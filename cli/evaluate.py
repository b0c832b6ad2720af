"""`callosity evaluate`."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, BadParameter, Exit, Option

from callosity.cli import options
from callosity.cli.output import note, print_rows, tracked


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
    from callosity.engine import Catalog, PhotoError
    from callosity.engine.catalog.enrolment import labelled_photos
    from callosity.engine.labels.reader import read_labels
    from callosity.training.evaluation import identify as evaluation
    from callosity.training.evaluation import splitting

    if plot:
        options.require("Plotting", "plot", "matplotlib")
    if options.chain_of(models, segment=segment) == "segment":
        if labels[1:] or any((catalog, passports, split_by, submission, server)):
            raise BadParameter(
                "the segment chain takes one LABELS, and no --catalog, --passports, --split-by, "
                "--submission or --server"
            )
        from callosity.engine.labels.masks import read_masked
        from callosity.training.evaluation.segment import Sweep

        engine = options.open_engine(models, None, backend, device, "segment")
        photos = read_masked(labels[0], split or (), masks)
        sweep = Sweep(engine.segmenter, threshold, min_area)
        unread = [e for e in tracked(sweep.run(photos), len(photos), "Evaluating") if e]
        if plot:
            from callosity.training.evaluation.plots import plot_thresholds

            plot_thresholds(plot, sweep.by_threshold(), sweep.threshold)
        _report(sweep.by_group(group_by), unread, as_json=as_json)
    if masks or threshold is not None or min_area is not None:
        raise BadParameter("--masks, --threshold and --min-area are for the segment chain")
    if split_by and (catalog or server):
        raise BadParameter(
            "it builds its own catalog, so it takes no --catalog or --server",
            param_hint="--split-by",
        )
    errors: list[PhotoError] = []
    with tempfile.TemporaryDirectory() as scratch:
        catalog = Catalog.create(Path(scratch, "catalog.sqlite")).path if split_by else catalog
        with options.open_target(models, catalog, backend, device, server) as target:
            rows = read_labels(labels, target.info().keypoints, split or ())
            if split_by:
                earlier, rows = splitting.split_by(rows, split_by)
                errors += target.enrol(
                    tracked(
                        labelled_photos(earlier, passports=passports), len(earlier), "Enrolling"
                    )
                ).refused
            known = [individual.name for individual in target.catalog.individuals()]
            outcomes = []
            if submission:
                errors += evaluation.write_submission(
                    submission, target, [row.image for row in rows], known, passports=passports
                )
            else:
                for result in tracked(
                    evaluation.judge(target, rows, set(known), passports=passports),
                    len(rows),
                    "Evaluating",
                ):
                    errors.append(result) if isinstance(result, PhotoError) else outcomes.append(
                        result
                    )
    if outcomes and plot:
        from callosity.training.evaluation.plots import plot_evaluation

        plot_evaluation(plot, outcomes)
    _report(evaluation.by_group(outcomes, group_by) if outcomes else {}, errors, as_json=as_json)


def _report(
    figures: Mapping[str, Mapping[str, float]], errors: Sequence[object], *, as_json: bool
) -> NoReturn:
    for error in errors:
        note(f"left out: {error}")
    if as_json:
        print_rows(({"group": group, **values} for group, values in figures.items()), as_json=True)
    elif figures:
        rows = (
            {"": name, **{g: v.get(name) for g, v in figures.items()}} for name in figures["all"]
        )
        print_rows(rows, as_json=False)
    raise Exit(int(bool(errors)))
