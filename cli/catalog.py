"""`callosity catalog`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option, Typer

from callosity.cli import options
from callosity.cli.output import note, print_json, print_rows, tracked

if TYPE_CHECKING:
    from callosity.engine.catalog.entries import Change
    from callosity.engine.catalog.store import Catalog
    from callosity.server.client import RemoteCatalog

app = Typer(
    help="Keep a catalog of known individuals.", no_args_is_help=True, rich_markup_mode=None
)

File = Annotated[Path, Option("--catalog", metavar="FILE", help="The catalog.")]
FileOrServer = Annotated[
    Path | None, Option("--catalog", metavar="FILE", help="The catalog, unless --server is given.")
]


@app.command()
def init(
    catalog: File,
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
    note(f"created {catalog} with {len(created.individuals())} individuals")


@app.command()
def add(
    labels: Annotated[
        list[Path],
        Argument(
            metavar="LABELS...", help="A label file, or a folder with a folder per individual."
        ),
    ],
    catalog: FileOrServer = None,
    models: options.Models = None,
    passports: options.Passports = False,
    split: options.Splits = None,
    server: options.Server = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Enrol labelled photos, creating the catalog if there is none."""
    from callosity.engine.answers import as_json as error_json
    from callosity.engine.catalog.enrolment import labelled_photos
    from callosity.engine.catalog.store import Catalog
    from callosity.engine.labels.reader import read_labels

    _require_one(catalog, server)
    is_new = catalog is not None and not catalog.exists()
    with options.open_target(
        models, None if is_new else catalog, backend, device, server
    ) as target:
        photos = labelled_photos(
            read_labels(labels, target.info().keypoints, split or ()), passports=passports
        )
        if catalog and is_new:  # only now, so that a call that cannot start leaves no file
            target = options.open_target(
                models, Catalog.create(catalog).path, backend, device, None
            )
        report = target.enrol(tracked(photos, len(photos), "Enrolling"))
    if as_json:
        print_json(
            {
                "added": report.added,
                "present": report.present,
                "refused": list(map(error_json, report.refused)),
            }
        )
    else:
        for error in report.refused:
            note(f"not added: {error}")
        print(
            f"{len(report.added)} added, {len(report.present)} there already, "
            f"{len(report.refused)} not added"
        )
    raise Exit(int(bool(report.refused)))


@app.command("list")
def list_(
    individual: Annotated[
        str | None, Argument(help="List this individual's photos instead.")
    ] = None,
    catalog: options.CatalogFile = None,
    models: options.Models = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """List the individuals."""
    from callosity.engine.bundles.bundle import Bundle
    from callosity.engine.catalog.gallery import bundled_catalog

    opened = _open(catalog, server) if catalog or server else bundled_catalog(Bundle(models))
    if individual is None:
        print_rows(
            ({"individual": i.name, "photos": i.photos} for i in opened.individuals()),
            as_json=as_json,
        )
    else:
        print_rows(({"photo": name} for name in opened.photos(individual)), as_json=as_json)


@app.command()
def log(
    catalog: FileOrServer = None, server: options.Server = None, as_json: options.Json = False
) -> None:
    """List every change, with its time and model."""
    print_rows(map(asdict, _open(catalog, server).history()), as_json=as_json)


@app.command()
def rename(old: str, new: str, catalog: FileOrServer = None, server: options.Server = None) -> None:
    """Give an individual another name."""
    _report(_open(catalog, server).rename(old, new))


@app.command()
def merge(
    individual: str, into: str, catalog: FileOrServer = None, server: options.Server = None
) -> None:
    """Move all of one individual's photos to another."""
    _report(_open(catalog, server).merge(individual, into))


@app.command()
def remove(
    individual: str,
    photo: Annotated[
        str | None, Option(help="Only this photo, as `catalog list INDIVIDUAL` names it.")
    ] = None,
    catalog: FileOrServer = None,
    server: options.Server = None,
) -> None:
    """Remove an individual, or one of its photos."""
    _report(_open(catalog, server).remove(individual, photo))


@app.command()
def undo(catalog: FileOrServer = None, server: options.Server = None) -> None:
    """Take back the latest change. Repeat it to go further back."""
    _report(_open(catalog, server).undo())


@app.command()
def reembed(
    catalog: File,
    models: options.Models = None,
    drop_missing: Annotated[
        bool, Option("--drop-missing", help="Drop the entries that have no stored crop.")
    ] = False,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
) -> None:
    """Move a catalog to another model, from its stored crops."""
    from callosity.engine.backends.choice import load_bundle
    from callosity.engine.bundles.bundle import Bundle
    from callosity.engine.catalog import reembedding
    from callosity.engine.catalog.store import Catalog
    from callosity.engine.identify.chain import IdentifyChain

    opened, bundle = Catalog(catalog), Bundle(models)
    moved, dropped = reembedding.reembed(
        opened, IdentifyChain(load_bundle(bundle, backend, device)), drop_missing=drop_missing
    )
    for individual in dropped:
        note(f"dropped an entry of {individual}, which has no stored crop")
    print(f"{moved} entries moved to model {bundle.model_id}")


def _open(catalog: Path | None, server: str | None) -> "Catalog | RemoteCatalog":
    from callosity.engine.catalog.store import Catalog

    _require_one(catalog, server)
    return options.connect(server or "").catalog if catalog is None else Catalog(catalog)


def _require_one(catalog: Path | None, server: str | None) -> None:
    if (catalog is None) == (server is None):
        raise BadParameter("give either --catalog or --server")


def _report(change: "Change") -> None:
    print(f"{change.action} {change.summary}")
