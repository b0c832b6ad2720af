"""Tables and maps that are written row by row, and take their place when they are whole."""

import csv
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from callosity.engine.files import replacing
from callosity.engine.labels.sheets import as_text_cell

type Cells = Mapping[str, Any]


@contextmanager
def table(
    path: Path, columns: Sequence[str], encoding: str = "utf-8"
) -> Iterator[Callable[[Cells], object]]:
    """Gives the function that writes a row."""
    with replacing(path) as temporary, temporary.open("w", newline="", encoding=encoding) as file:
        plain, quoted = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_ALL)

        def write(cells: Cells) -> None:
            row = [as_text_cell(v) if isinstance(v := cells.get(c), str) else v for c in columns]
            # Readers drop the space that a file's name starts with, unless it stands in quotes.
            is_spaced = any(isinstance(cell, str) and cell.startswith(" ") for cell in row)
            (quoted if is_spaced else plain).writerow(row)

        plain.writerow(map(as_text_cell, columns))
        yield write


@contextmanager
def geojson(path: Path) -> Iterator[Callable[[Cells], None]]:
    """A point for each row. A row with no position has no geometry."""
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        separator = ""

        def write(cells: Cells) -> None:
            nonlocal separator
            place = [cells["longitude"], cells["latitude"]]
            point = None if None in place else {"type": "Point", "coordinates": place}
            feature = {"type": "Feature", "geometry": point, "properties": cells}
            file.write(f"{separator}\n{json.dumps(feature, ensure_ascii=False)}")
            separator = ","

        file.write('{"type": "FeatureCollection", "features": [')
        yield write
        file.write("\n]}\n")
