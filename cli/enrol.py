"""`callosity catalog`: the commands that embed photos."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from callosity.cli import options
from callosity.cli.options import CatalogOrServer, OwnCatalog
from callosity.cli.output import counted, note, print_json, tracked

if TYPE_CHECKING:
    from callosity.engine.answers import EnrolReport
    from callosity.engine.identify.chain import IdentifyChain

Distinct = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="It is a new individual, though another has nearly its name."),
]


def add(
    labels: Annotated[
        list[Path],
        Argument(
            metavar="LABELS...",
            help="A sheet, a labelling tool's export, a survey's decisions.csv, or a folder with "
            "a folder per individual.",
        ),
    ],
    catalog: CatalogOrServer = None,
    models: options.Models = None,
    passports: options.Passports = False,
    split: options.Splits = None,
    attribute: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Keep this column as an attribute of the individual."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Leave this column out of the sighting record."),
    ] = None,
    overrule: Annotated[
        list[str] | None,
        Option(metavar="PHOTO", help="Enrol this photo even if it seems to show no head."),
    ] = None,
    distinct: Distinct = None,
    server: options.Server = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Enrol labelled photos, creating the catalog if there is none. Options may be repeated."""
    from callosity.engine import Catalog, Engine
    from callosity.engine.catalog import sheet
    from callosity.engine.labels.reader import read_labels
    from callosity.survey.decisions.adding import enrol_decisions, is_decisions

    options.require_one(catalog, server)
    existing = catalog if catalog is not None and Catalog.exists(catalog) else None
    with options.open_target(models, existing, backend, device, server) as target:
        chain = target.chain if isinstance(target, Engine) else None
        is_review = len(labels) == 1 and is_decisions(labels[0])
        if is_review and catalog and chain:
            engine = Engine.sharing(chain, Catalog.open_or_create(catalog))
            report = enrol_decisions(labels[0], engine, overrule or ())
        else:
            keypoints, kept, ignored = target.info().keypoints, attribute or [], ignore or []
            listed = read_labels(labels, keypoints, split or ())
            rows = sheet.without_backgrounds(listed)
            enrolments = sheet.read_enrolments(
                rows, passports=passports, attributes=kept, ignored=ignored
            )
            enrolments = sheet.overruled(enrolments, overrule or (), distinct or ())
            if is_review and not all(enrolment.sha256 for enrolment in enrolments):
                raise BadParameter(
                    "without checksums, only the journal knows which photos were reviewed: "
                    "give --catalog, or run survey again to add them",
                    param_hint="--server",
                )
            if len(rows) < len(listed):
                note(f"skipped {counted(len(listed) - len(rows), 'photo')} with no marks")
            if unused := sheet.unused_columns(rows, keypoints, kept + ignored):
                note(f"columns not used: {', '.join(unused)}; --attribute COLUMN keeps one")
            if catalog and chain:  # only now, so that a call that cannot start leaves no file
                target = Engine.sharing(chain, Catalog.open_or_create(catalog))
            report = target.enrol(tracked(enrolments, len(enrolments), "Enrolling"))
    _finish(report, as_json=as_json)


def import_(
    other: Annotated[str, Argument(help="Another catalog's file or URL, which stays as it is.")],
    catalog: OwnCatalog,
    prefix: Annotated[
        str, Option(metavar="TEXT", help="Put this before the other's names, to keep them apart.")
    ] = "",
    distinct: Distinct = None,
    models: options.Models = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Merge a colleague's catalog into this one."""
    from callosity.engine.catalog.importing import import_catalog
    from callosity.engine.catalog.store import Catalog

    ours, theirs = Catalog(catalog), Catalog(other)
    is_same_model = len({ours.model(), theirs.model()} - {""}) < 2
    chain = None if is_same_model else _chain(models, backend, device)
    report = import_catalog(ours, theirs, chain, prefix=prefix, distinct=distinct or ())
    _finish(report, as_json=as_json)


def reembed(
    catalog: OwnCatalog,
    models: options.Models = None,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Drop the entries that have no stored crop.")
    ] = False,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
) -> None:
    """Move a catalog to another model, from its stored crops."""
    from callosity.engine.catalog import reembedding
    from callosity.engine.catalog.store import Catalog

    opened, chain = Catalog(catalog), _chain(models, backend, device)
    moved, dropped = reembedding.reembed(opened, chain, drop_missing=drop_missing)
    for individual in dropped:
        note(f"dropped an entry of {individual}, which has no stored crop")
    print(f"{moved} entries moved to model {chain.bundle.model_id}")


def _chain(models: Path | None, backend: str, device: str) -> "IdentifyChain":
    from callosity.engine.backends.choice import load_bundle
    from callosity.engine.bundles.bundle import Bundle
    from callosity.engine.identify.chain import IdentifyChain

    return IdentifyChain(load_bundle(Bundle(models), backend, device))


def _finish(report: "EnrolReport", *, as_json: bool) -> None:
    from callosity.engine.answers import as_json as error_json
    from callosity.engine.errors import Cause

    for remark in report.notes:
        note(remark)
    if as_json:
        print_json(vars(report) | {"refused": list(map(error_json, report.refused))})
    else:
        for error in report.refused:
            note(f"not added: {error}")
        if any(e.code is Cause.NO_ANIMAL or "key points" in e.message for e in report.refused):
            note("--overrule PHOTO enrols a photo that does show a head where its row says")
        print(
            f"{len(report.added)} added, {len(report.present)} there already, "
            f"{len(report.refused)} not added"
        )
    raise Exit(int(bool(report.refused)))
