"""Reads numbers as a sheet spells them: 1128.5, 1128,5, 1,128.5, 1.128,5 or 1 128,5."""

import math
import re
import unicodedata
from collections.abc import Iterable

_EITHER_WAY = re.compile(r"-?[1-9]\d?[.,]\d{3}")  # 2.030: a pixel position in both readings


def decimal_marks(texts: Iterable[str], *, has_semicolons: bool = False) -> set[str]:
    """The decimal marks that these numbers show beyond doubt.

    A spreadsheet parts cells with semicolons where the comma is the decimal mark, and there 1.322
    is a thousand and more. Only other numbers with three digits after a point say otherwise.
    """
    plain = [_plain(text) for text in texts]
    certain = [text for text in plain if not _EITHER_WAY.fullmatch(text)]
    marks = {found[-1] for text in certain if (found := re.findall("[.,]", text))}
    if has_semicolons and any("." in text and _EITHER_WAY.fullmatch(text) for text in plain):
        has_long_fractions = any(re.search(r"\.\d{3,}$", text) for text in certain)
        return marks if has_long_fractions else marks | {","}
    return marks


def read_number(text: str, marks: set[str]) -> float:
    """`marks` are those of the whole sheet. Raises `ValueError` with the end of a sentence."""
    plain = _plain(text)
    if not _EITHER_WAY.fullmatch(plain):
        marks = decimal_marks([plain])
    elif len(marks) != 1:
        raise ValueError(f"may be {re.sub('[.,]', '', plain)} or {plain.replace(',', '.')}")
    grouping = "." if "," in marks else ","
    try:
        value = float(re.sub(rf"\{grouping}(?=\d{{3}})", "", plain).replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("is not a number")
    return value


def _plain(text: str) -> str:
    return re.sub(r"(?<=\d)[ '](?=\d{3})", "", unicodedata.normalize("NFKC", text))
