"""Puts the commands together, and turns errors into exit statuses."""

import logging
import sys
from io import TextIOWrapper
from typing import cast

import typer

from callosity.cli import (
    bench,
    catalog,
    demo,
    doctor,
    evaluate,
    export,
    identify,
    importing,
    join,
    review,
    segment,
    serve,
    survey,
    train,
)

app = typer.Typer(
    help="Tells which whale is in a photo.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # the fancy help takes longer to import than a photo to identify
    pretty_exceptions_enable=False,
)
for command in (
    identify.identify,
    segment.segment,
    survey.survey,
    review.review,
    serve.serve,
    train.train,
    segment.draft,
    export.export,
    join.join,
    evaluate.evaluate,
    bench.bench,
    doctor.doctor,
    demo.demo,
):
    app.command()(command)
app.command("import")(importing.import_model)
app.add_typer(catalog.app, name="catalog")


def main() -> None:
    """Exit with 0 when every photo was answered, 1 when some failed, and 2 when the call did."""
    cast("TextIOWrapper", sys.stdout).reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    try:
        app(prog_name="callosity")
    except MemoryError:
        print("callosity: there is not enough memory for this", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        from callosity.engine.errors import CallosityError

        if not isinstance(error, CallosityError | OSError):
            raise
        print(f"callosity: {error}", file=sys.stderr)
        sys.exit(2)
