"""The individuals that should stand out in a survey."""

from collections.abc import Sequence
from pathlib import Path

from callosity.engine.errors import LabelError
from callosity.engine.labels.reader import refuse
from callosity.engine.labels.sheets import read_sheet, read_text
from callosity.engine.names import individual_name


def read_watch_list(path: Path, known: Sequence[str]) -> tuple[str, ...]:
    """One name a line, or a sheet with an `individual` column. A misspelt name is refused."""
    spellings = {name.casefold(): name for name in known} | {name: name for name in known}
    try:
        lines = [row.cells["individual"] for row in read_sheet(path, "individual", ["individual"])]
    except LabelError:
        if path.suffix.lower() == ".xlsx":
            raise
        lines = read_text(path).splitlines()
    given = filter(None, map(individual_name, lines))
    names = {name: spellings.get(name) or spellings.get(name.casefold()) for name in given}
    refuse([f"there is no individual '{name}'" for name in names if not names[name]], path)
    return tuple(filter(None, names.values()))
