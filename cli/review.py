"""`callosity review`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from callosity.cli import options
from callosity.cli.output import note, print_line


def review(
    results: Annotated[Path, Argument(metavar="RESULTS", help="A survey's --out folder.")],
    catalog: options.CatalogFile = None,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="On loopback.  [default: any free one]")
    ] = 0,
    reviewer: Annotated[
        str | None, Option(metavar="NAME", help="Who signs the decisions.  [default: your login]")
    ] = None,
    models: Annotated[
        Path | None, Option(metavar="DIR", help="The survey's bundle, if it has moved.")
    ] = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
) -> None:
    """Compare a survey's whales with the catalog in a browser, and decide who they are."""
    import asyncio
    import getpass

    from callosity.survey.logbook import Logbook
    from callosity.survey.review.server import serve

    def announce(address: str) -> None:
        note("Open this address in a browser. Whoever has it can decide. Ctrl-C ends the review.")
        print_line(address)

    book = Logbook.open(results, catalog, models=models, backend=backend, device=device)
    with closing(book):
        if not book.enrols:
            note("Decisions will be kept with this survey, and no catalog will change.")
        asyncio.run(serve(book, reviewer or getpass.getuser(), port, announce))
