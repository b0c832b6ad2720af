"""Finds the photos that a label file names."""

import os
import re

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")  # as `files.printable` writes one


def file_names(cell: str) -> list[str]:
    """The paths that a cell may stand for, the likeliest first."""
    encoded = cell.encode(errors="surrogateescape")
    unescaped = os.fsdecode(_ESCAPED_BYTE.sub(lambda m: bytes.fromhex(m[1].decode()), encoded))
    names = [cell, unescaped, cell.strip(), unescaped.strip()]
    return list(dict.fromkeys([*names, *(name.replace("\\", "/") for name in names)]))
