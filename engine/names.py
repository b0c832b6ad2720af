"""The names of individuals."""

import re
import unicodedata

from callosity.engine.errors import CatalogError

MAX_NAME_LENGTH = 200
# What people, R, pandas, spreadsheets and other platforms write where there is no name.
_NO_NAME = re.compile(
    r"(na|n a|nan|null|none|nil|nd|tbd|missing|blank|no (id|name|match)|noid|new|unk"
    r"|unknown|unid|unident|unidentified|unidentifiable|unnamed|unmatched|unassigned|unusable"
    r"|not (known|identified|matched|available|applicable))( (whale|individual|animal|id))?|"
)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")  # such as #REF! and #DIV/0!


def individual_name(text: str) -> str:
    """One spelling for a name, whichever way the system composed its accents."""
    return unicodedata.normalize("NFC", text.strip())


def is_no_name(text: str) -> bool:
    """Whether the text says that the name is not known, as `NA`, `?` and `unknown` do."""
    words = re.sub(r"[\s_.?*#/<>()\[\]\-\u2013\u2014]+", " ", spelling(text)).strip()
    return bool(_NO_NAME.fullmatch(words) or _SPREADSHEET_ERROR.fullmatch(text.strip()))


def valid_name(text: str) -> str:
    name = individual_name(text)
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.replace("\xa0", " ").isprintable()):
        raise CatalogError(
            f"{text!r} cannot name an individual: use 1 to {MAX_NAME_LENGTH} printable characters"
        )
    if is_no_name(name):
        raise CatalogError(f"{text!r} cannot name an individual: it says that there is no name")
    return name


def spelling(name: str) -> str:
    """Equal for one name typed twice: `Snow Cone` and `snow  cone`, or `1204` and `1204.0`."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(\d+)[.,]0+$", r"\1", plain)


def skeleton(name: str) -> str:
    """Equal for names that may be one or two: `0123` and `123`, or `EG-12` and `eg12`."""
    letters = unicodedata.normalize("NFKD", spelling(name))
    parts = re.findall(r"\d+|[^\W\d_]", letters)
    return " ".join(part.lstrip("0") or "0" for part in parts) or letters
