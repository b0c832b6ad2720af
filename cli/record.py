"""`callosity catalog`: the commands that only read a catalog."""

import os
import sys
from dataclasses import asdict
from enum import StrEnum
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from callosity.cli import options
from callosity.cli.options import CatalogOrServer, OwnCatalog, open_catalog
from callosity.cli.output import counted, note, print_json, print_line, print_rows, print_table

if TYPE_CHECKING:
    from callosity.engine.catalog.store import Catalog
    from callosity.server.remote_catalog import RemoteCatalog


class Format(StrEnum):
    CSV = "csv"
    MARK = "mark"
    DARWIN_CORE = "darwin-core"


class Period(StrEnum):
    YEAR = "year"
    MONTH = "month"
    DAY = "day"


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
    opened = _any_catalog(catalog, models, server)
    if individual is None:
        print_rows(
            ({"individual": i.name, "photos": i.photos} for i in opened.individuals()),
            as_json=as_json,
        )
    else:
        print_rows(({"photo": name} for name in opened.photos(individual)), as_json=as_json)


def show(
    individual: str,
    catalog: options.CatalogFile = None,
    models: options.Models = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Show an individual's facts, and when and where each of its photos was taken."""
    from callosity.engine.catalog.facts import as_cells
    from callosity.engine.catalog.queries import listed_names

    opened = _any_catalog(catalog, models, server)
    known = opened.individual(individual)
    rows = [
        asdict(photo.circumstances) | {"photo": name}
        for name, photo in listed_names(opened.record(known.name)).items()
    ]
    rows.sort(key=lambda row: row["time"])
    if as_json:
        about = {"individual": known.name, "id": known.id, "photos": known.photos}
        seen = {"first_seen": known.first_seen, "last_seen": known.last_seen, "sightings": rows}
        print_json(about | asdict(known.facts) | seen)
        return
    print_line(f"{known.name}: {counted(known.photos, 'photo')}")
    facts = {**as_cells(known.facts), **known.facts.attributes}
    print_table([[name, text] for name, text in facts.items() if text], "  ")
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    cells = ([str(row[name] or "") for name in columns] for row in rows)
    print()
    print_table([columns, *cells])


def log(
    catalog: CatalogOrServer = None, server: options.Server = None, as_json: options.Json = False
) -> None:
    """List every change, with its time and model."""
    print_rows(map(asdict, open_catalog(catalog, server).history()), as_json=as_json)


def audit(
    catalog: OwnCatalog,
    top: Annotated[int, Option(min=1, metavar="K", help="How many of each kind to list.")] = 40,
    as_json: options.Json = False,
) -> None:
    """List photos that look like another individual, and names that look like one."""
    from callosity.engine.catalog import audit as auditing
    from callosity.engine.catalog.store import Catalog

    misfits, pairs = auditing.audit(Catalog(catalog), top)
    if as_json:  # by rank, so that the first lines hold the worst of both kinds
        for rank, findings in enumerate(zip_longest(misfits, pairs), 1):
            for kind, finding in zip(("photo", "pair"), findings, strict=True):
                if finding:
                    print_json({"kind": kind, "rank": rank, **asdict(finding)})
        return
    print("Photos that look more like another individual:")
    print_rows(map(asdict, misfits), as_json=False) if misfits else print("none")
    print("\nThe names that look most like one individual:")
    print_rows(map(asdict, pairs), as_json=False) if pairs else print("none")


def export(
    out: Annotated[Path | None, Argument(help="The file to write.  [default: stdout]")] = None,
    form: Annotated[
        Format, Option("--format", help="A row for each photo, individual or sighting.")
    ] = Format.CSV,
    period: Annotated[Period, Option(help="For MARK: how long an occasion is.")] = Period.YEAR,
    by_sex: Annotated[bool, Option("--by-sex", help="For MARK: a group for each sex.")] = False,
    species: Annotated[
        str | None, Option(metavar="NAME", help="For Darwin Core: the scientific name.")
    ] = None,
    catalog: CatalogOrServer = None,
    server: options.Server = None,
) -> None:
    """Write the sighting record as a table, as capture histories for MARK, or as Darwin Core."""
    from callosity.engine.catalog import sightings
    from callosity.engine.files import save

    if form is Format.DARWIN_CORE and not species:
        raise BadParameter(
            "Darwin Core needs it, as in --species 'Eubalaena glacialis'", param_hint="--species"
        )
    if out and catalog and out.exists() and os.path.exists(catalog) and out.samefile(catalog):
        raise BadParameter("that is the catalog itself", param_hint="OUT")
    individuals, photos = sightings.whole_record(open_catalog(catalog, server))
    if form is Format.MARK:
        text = sightings.as_capture_histories(individuals, photos, period.value, by_sex=by_sex)
        if undated := sum(not individual.first_seen for individual in individuals):
            note(f"left out {counted(undated, 'individual')} with no dated photo")
    elif form is Format.DARWIN_CORE:
        text = sightings.as_darwin_core(individuals, photos, species or "")
    else:
        text = sightings.as_table(individuals, photos)
    if out:
        save(out, text.encode())
    else:
        sys.stdout.buffer.write(text.encode())


def backup(
    to: Annotated[str, Argument(help="A new file, or the URL of an empty PostgreSQL database.")],
    catalog: OwnCatalog,
) -> None:
    """Copy a catalog whole, even while it is being changed, to or from PostgreSQL too."""
    from callosity.engine.catalog.store import Catalog

    copy = Catalog(catalog).copy_to(to)
    note(f"copied {counted(len(copy.individuals()), 'individual')} to {copy}")


def _any_catalog(
    catalog: str | None, models: Path | None, server: str | None
) -> "Catalog | RemoteCatalog":
    """The bundle's own, unless another is given."""
    from callosity.engine.bundles.bundle import Bundle
    from callosity.engine.catalog.gallery import bundled_catalog

    return open_catalog(catalog, server) if catalog or server else bundled_catalog(Bundle(models))
