"""Reads numbers as a sheet spells them: 1128.5, 1128,5, 1,128.5, 1.128,5 or 1 128,5."""

import math
import re
import unicodedata
from collections.abc import Iterable

_EITHER_WAY = re.compile(r"-?[1-9]\d?[.,]\d{3}")  # 2.030: a pixel position in both readings


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that these numbers show beyond doubt."""
    plain = (text for text in map(_plain, texts) if not _EITHER_WAY.fullmatch(text))
    return {marks[-1] for text in plain if (marks := re.findall("[.,]", text))}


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
