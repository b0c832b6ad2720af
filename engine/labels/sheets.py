"""Reads a table as spreadsheets and people save it, into rows of text."""

import csv
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from callosity.engine.errors import LabelError
from callosity.engine.labels import numerals

MAX_SHEET_BYTES = 200_000_000  # about a million rows, or COCO polygons for 100,000 photos
_SEPARATORS = ",;\t|"
_FORMULA = re.compile(r"['\s]*[=+\-@]")  # how a cell begins that a spreadsheet would run
_TITLE_ROWS = 30  # how far down the header may stand
_FILE_COLUMNS = {"image", "photo"}  # a space at either end may be part of a file's name
# What people, R, pandas, databases and spreadsheets put for a missing value.
_BLANKS = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "unknown"}
_NOT_UTF_8 = "is not UTF-8 text: save it as 'CSV UTF-8'"


class Row(NamedTuple):
    number: int
    """As a spreadsheet counts: the first row of the file is 1."""
    cells: dict[str, str]


class Sheet(list[Row]):
    """The rows below a header."""

    separator = ""
    """Empty where the file stores numbers, and not their spelling."""

    def decimal_marks(self, columns: Collection[str]) -> set[str]:
        """What `numerals.read_number` needs to read the pixel positions in these columns."""
        texts = [row.cells.get(column, "") for row in self for column in columns]
        if not self.separator:
            return numerals.decimal_marks(texts) or {"."}
        return numerals.decimal_marks(texts, has_semicolons=self.separator == ";")


def column_name(text: str) -> str:
    """One spelling for `Bonnet X`, `bonnet-x` and `bonnet_x`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")


def is_blank(cell: str) -> bool:
    """Whether a cell that should hold a number, a date or a place says that there is none."""
    return cell.strip().casefold() in _BLANKS


def as_text_cell(text: str) -> str:
    """Text for a CSV cell, which a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _from_text_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        _check_size(path, path.stat().st_size)
        return path.read_text("utf-8-sig", errors)
    except OSError as error:
        raise LabelError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise LabelError(f"{path} {_NOT_UTF_8}") from error


def read_sheet(
    path: Path, key: str, used: Collection[str], spellings: re.Pattern[str] | None = None
) -> Sheet:
    """The rows below the header, which is the first row with a column called `key`.

    That column may also go by any of the `spellings`. No column in `used` may stand twice. The
    columns `image` and `photo` hold file names, so they keep their spaces and any bytes that are
    not UTF-8: see `places.file_names`.
    """
    spellings = spellings or re.compile(re.escape(key))
    if path.suffix.lower() in {".xlsx", ".xlsm"}:
        return _read_workbook(path, key, used, spellings)
    text = read_text(path, "surrogateescape")
    try:
        for separator in _SEPARATORS:
            is_spaced = f'{separator} "' in text  # a quote counts only at the start of a cell
            lines = csv.reader(
                io.StringIO(text), delimiter=separator, skipinitialspace=is_spaced, strict=True
            )
            table = enumerate(lines, 1)
            if header := _find_header(table, spellings):
                sheet = _rows(path, header, table, used)
                sheet.separator = separator
                return sheet
    except csv.Error as error:
        raise LabelError(f"{path}, line {lines.line_num}: {error}; check its quotes") from error
    if not _is_text(text):
        raise LabelError(f"{path} {_NOT_UTF_8}")
    raise LabelError(f"{path} has no header row with {_a_column(key)}")


def _read_workbook(
    path: Path, key: str, used: Collection[str], spellings: re.Pattern[str]
) -> Sheet:
    import openpyxl  # takes as long to import as three photos to identify

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            found = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs write wrong ones, which would cut rows off
                table = enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)
                if header := _find_header(table, spellings):
                    found[sheet.title] = _rows(
                        path, header, ((n, cells[: len(header)]) for n, cells in table), used
                    )
    except (OSError, ValueError, KeyError, SyntaxError, zipfile.BadZipFile, zlib.error) as error:
        raise LabelError(f"{path} cannot be read as a workbook: {error}") from error
    if len(found) != 1:
        raise LabelError(
            f"{path} must have one sheet with {_a_column(key)}, "
            f"and has {', '.join(found) or 'none'}"
        )
    return found.popitem()[1]


def _shown(cell: Any) -> str:
    """A cell as text. An id such as 0042 may be stored as a number, with a format to pad it."""
    if cell.value is None:
        return ""
    if isinstance(cell.value, int | float) and cell.value % 1 == 0:
        padding = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return str(int(cell.value)).zfill(padding)
    return str(cell.value)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_SHEET_BYTES:
        raise LabelError(f"{path} is over the limit of {MAX_SHEET_BYTES // 10**6} MB")


def _a_column(key: str) -> str:
    return f"an '{key}' column" if key[0] in "aeiou" else f"a '{key}' column"


def _is_text(text: str) -> bool:
    """False where `surrogateescape` stood in for bytes."""
    return text.isascii() or not re.search("[\udc80-\udcff]", text)


def _find_header(table: Iterator[tuple[int, list[str]]], key: re.Pattern[str]) -> list[str] | None:
    try:
        for _, cells in islice(table, _TITLE_ROWS):
            names = [column_name(cell) for cell in cells]
            if any(map(key.fullmatch, names)):
                return names
    except csv.Error:  # quoted cells, split at a separator that is not the file's
        return None
    return None


def _rows(
    path: Path, header: list[str], table: Iterable[tuple[int, list[str]]], used: Collection[str]
) -> Sheet:
    if twice := sorted(name for name in used if header.count(name) > 1):
        raise LabelError(f"{path} has two columns called '{twice[0]}'")
    rows = Sheet()
    for number, raw in table:
        cells = [_from_text_cell(cell.strip()) for cell in raw]
        if any(cells[len(header) :]):
            raise LabelError(
                f"{path}, row {number}: more cells than the header has; "
                "put quotes around values that contain the separator"
            )
        if not any(cells):
            continue
        cells += [""] * (len(header) - len(cells))
        for index, column in enumerate(header):
            if column in _FILE_COLUMNS and cells[index]:
                cells[index] = _from_text_cell(raw[index])
            elif not _is_text(cells[index]):
                raise LabelError(f"{path}, row {number}, {_NOT_UTF_8}")
        rows.append(Row(number, dict(zip(header, cells, strict=False))))
    return rows
