"""`callosity catalog`: the commands that curate a catalog, and the list of them all."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from callosity.cli import enrol, options, record
from callosity.cli.options import CatalogOrServer, OwnCatalog, open_catalog
from callosity.cli.output import note, print_line

if TYPE_CHECKING:
    from callosity.engine.catalog.entries import Change

app = Typer(
    help="Keep a catalog of known individuals.", no_args_is_help=True, rich_markup_mode=None
)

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


app.command()(enrol.add)
app.command("import")(enrol.import_)
app.command()(enrol.reembed)
app.command("list")(record.list_)
for command in (record.show, record.log, record.audit, record.export, record.backup):
    app.command()(command)


def _report(change: "Change") -> None:
    print_line(f"{change.action} {change.summary}")
