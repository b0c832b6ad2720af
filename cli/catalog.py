"""`callosity catalog`: the commands that fill a catalog and change it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option, Typer

from callosity.cli import options, record
from callosity.cli.options import CatalogOrServer, OwnCatalog, open_catalog
from callosity.cli.output import counted, note, print_json, print_line, tracked

if TYPE_CHECKING:
    from callosity.engine.answers import EnrolReport
    from callosity.engine.catalog.entries import Change
    from callosity.engine.identify.chain import IdentifyChain

app = Typer(
    help="Keep a catalog of known individuals.", no_args_is_help=True, rich_markup_mode=None
)

Distinct = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="It is a new individual, though another has nearly its name."),
]
_PHOTO_HELP = "as `catalog list INDIVIDUAL` names it"


@app.command()
def init(
    catalog: OwnCatalog,
    from_shipped: Annotated[
        bool, Option("--from-shipped", help="Start with the bundle's own individuals.")
    ] = False,
    models: options.Models = None,
) -> None:
    """Create a catalog."""
    from callosity.engine.bundles.bundle import Bundle
    from callosity.engine.catalog.gallery import bundled_catalog
    from callosity.engine.catalog.store import Catalog

    created = Catalog.create(catalog, bundled_catalog(Bundle(models)) if from_shipped else None)
    note(f"created {created} with {len(created.individuals())} individuals")


@app.command()
def add(
    labels: Annotated[
        list[Path],
        Argument(
            metavar="LABELS...", help="A sheet, a labelling tool's export, a survey's decisions.csv, or a folder with "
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
    from callosity.engine import Catalog, Cause, Engine
    from callosity.engine.catalog import sheet
    from callosity.engine.labels.reader import read_labels
    from callosity.survey.decisions.adding import enrol_decisions, is_decisions

    options.require_one(catalog, server)
    existing = catalog if catalog is not None and Catalog.exists(catalog) else None
    with options.open_target(models, existing, backend, device, server) as target:
        chain = target.chain if isinstance(target, Engine) else None
        if catalog and chain and len(labels) == 1 and is_decisions(labels[0]):
            engine = Engine.sharing(chain, Catalog.open_or_create(catalog))
            report = enrol_decisions(labels[0], engine, overrule or ())
        else:
            keypoints, kept, ignored = target.info().keypoints, attribute or [], ignore or []
            listed = read_labels(labels, keypoints, split or ())
            rows = sheet.without_backgrounds(listed)
            enrolments = sheet.read_enrolments(rows, passports=passports, attributes=kept, ignored=ignored)
            enrolments = sheet.overruled(enrolments, overrule or (), distinct or ())
            if len(rows) < len(listed):
                note(f"skipped {counted(len(listed) - len(rows), 'photo')} with no marks")
            if unused := sheet.unused_columns(rows, keypoints, kept + ignored):
                note(f"columns not used: {', '.join(unused)}; --attribute COLUMN keeps one")
            if catalog and chain:  # only now, so that a call that cannot start leaves no file
                target = Engine.sharing(chain, Catalog.open_or_create(catalog))
            report = target.enrol(tracked(enrolments, len(enrolments), "Enrolling"))
    if any(e.code is Cause.NO_ANIMAL or "key points" in e.message for e in report.refused):
        note("--overrule PHOTO enrols a photo that does show a head where its row says")
    _finish(report, as_json=as_json)


@app.command("import")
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


@app.command()
def edit(
    individual: str,
    facts: Annotated[
        list[str],
        Argument(
            metavar="FIELD=VALUE...",
            help="sex, birth_year, death, other_names or any attribute. No value clears it.",
        ),
    ],
    photo: Annotated[
        str | None,
        Option(help=f"Set the time, position, place or encounter of this photo, {_PHOTO_HELP}."),
    ] = None,
    catalog: CatalogOrServer = None,
    server: options.Server = None,
) -> None:
    """Set what is known of an individual, or of one of its photos."""
    if not all("=" in fact for fact in facts):
        raise BadParameter("write each as sex=female is", param_hint="FIELD=VALUE")
    cells = dict(fact.split("=", 1) for fact in facts)
    _report(open_catalog(catalog, server).edit(individual, cells, photo))


@app.command()
def rename(
    old: str, new: str, catalog: CatalogOrServer = None, server: options.Server = None
) -> None:
    """Give an individual another name."""
    _report(open_catalog(catalog, server).rename(old, new))


@app.command()
def merge(
    individual: str, into: str, catalog: CatalogOrServer = None, server: options.Server = None
) -> None:
    """Move all of one individual's photos and facts to another."""
    _report(open_catalog(catalog, server).merge(individual, into))


@app.command()
def move(
    individual: str,
    to: Annotated[str, Argument(help="Another individual, which may be new.")],
    photo: Annotated[str, Option(help=f"The photo, {_PHOTO_HELP}.")],
    catalog: CatalogOrServer = None,
    server: options.Server = None,
) -> None:
    """Give one photo to another individual."""
    _report(open_catalog(catalog, server).move(individual, photo, to))


@app.command()
def remove(
    individual: str,
    photo: Annotated[str | None, Option(help=f"Only this photo, {_PHOTO_HELP}.")] = None,
    catalog: CatalogOrServer = None,
    server: options.Server = None,
) -> None:
    """Remove an individual, or one of its photos."""
    _report(open_catalog(catalog, server).remove(individual, photo))


@app.command()
def undo(catalog: CatalogOrServer = None, server: options.Server = None) -> None:
    """Take back the latest change. Repeat it to go further back."""
    _report(open_catalog(catalog, server).undo())


@app.command()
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


app.command("list")(record.list_)
for command in (record.show, record.log, record.audit, record.export, record.backup):
    app.command()(command)


def _chain(models: Path | None, backend: str, device: str) -> "IdentifyChain":
    from callosity.engine.backends.choice import load_bundle
    from callosity.engine.bundles.bundle import Bundle
    from callosity.engine.identify.chain import IdentifyChain

    return IdentifyChain(load_bundle(Bundle(models), backend, device))


def _report(change: "Change") -> None:
    print_line(f"{change.action} {change.summary}")


def _finish(report: "EnrolReport", *, as_json: bool) -> None:
    from callosity.engine.answers import as_json as error_json

    for remark in report.notes:
        note(remark)
    if as_json:
        print_json(vars(report) | {"refused": list(map(error_json, report.refused))})
    else:
        for error in report.refused:
            note(f"not added: {error}")
        print(
            f"{len(report.added)} added, {len(report.present)} there already, "
            f"{len(report.refused)} not added"
        )
    raise Exit(int(bool(report.refused)))
