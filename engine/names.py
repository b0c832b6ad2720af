"""The names of individuals."""

import unicodedata

from callosity.engine.errors import CatalogError

MAX_NAME_LENGTH = 200


def individual_name(text: str) -> str:
    """One spelling for a name, whichever way the system composed its accents."""
    return unicodedata.normalize("NFC", text.strip())


def valid_name(text: str) -> str:
    name = individual_name(text)
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.replace("\xa0", " ").isprintable()):
        raise CatalogError(
            f"{text!r} cannot name an individual: use 1 to {MAX_NAME_LENGTH} printable characters"
        )
    return name
