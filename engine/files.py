"""Small helpers for files and their names."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_TEMPORARY = re.compile(r"\.[0-9a-f]{32}-by-(?P<process>\d{1,9})(?!\d)")
_CLOCK_STEP_S = 2  # FAT, as on memory cards, keeps a file's time no finer


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which takes the place of `path` if the block succeeds.

    Neither a reader nor a crash ever meets half of the file.
    """
    _prepare(path.parent.absolute())
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}-by-{os.getpid()}{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def save(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary files of processes that were killed while they wrote in this folder."""
    for path in folder.glob(".*-by-*"):
        with suppress(OSError):  # its writer has just finished, or it is another user's
            if (name := _TEMPORARY.match(path.name)) and not _is_writing(
                int(name["process"]), path
            ):
                path.unlink()


def printable(name: str) -> str:
    """A file name as valid text, whatever bytes the file system allowed in it."""
    return os.fsencode(name).decode(errors="backslashreplace")


@cache
def _prepare(folder: Path) -> None:
    """Once for a folder, since a listing for each of its files would take quadratic time."""
    remove_leftovers(folder)


def _is_writing(process_id: int, path: Path) -> bool:
    import psutil  # most runs meet no leftover

    try:
        process = psutil.Process(process_id)
        # A container gives each run the same id, but a later process cannot have written the file.
        is_older = process.create_time() <= path.stat().st_mtime + _CLOCK_STEP_S
        return is_older and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
