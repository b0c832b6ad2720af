"""Gives a results folder a journal of today's format."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from callosity.engine.bundles.bundle import SHIPPED, SHIPPED_SEGMENTER, Bundle
from callosity.engine.errors import LabelError, UsageError
from callosity.engine.files import remove_leftovers, save
from callosity.engine.labels.sheets import read_sheet
from callosity.survey.finders import Finder
from callosity.survey.journal import migration, schema
from callosity.survey.journal.store import Journal, format_of, locked
from callosity.survey.settings import Settings

REPORT_LOCK = "report.lock"
"""Held by whoever rewrites the files in a results folder."""
DECISIONS_FILE = "decisions.csv"
_DECISIONS_COPY = "decisions-1.csv"


def stored_settings(out: Path) -> Settings:
    """Those of the last survey. Format 1 kept none, so its are the defaults of its chain."""
    path = out / schema.FILE
    version = format_of(path)
    if version is None:
        raise UsageError(f"{out} holds no survey's results: it has no {schema.FILE}")
    if version == 1:
        shipped = SHIPPED_SEGMENTER if migration.holds_regions(path) else SHIPPED
        return Settings(models=shipped.name)
    with closing(Journal(path)) as journal:
        return journal.settings()


def open_journal(out: Path, finder: Finder, settings: Settings) -> Journal:
    """Creates or migrates it. `settings` are those of a journal that has none of its own."""
    path = out / schema.FILE
    if format_of(path) != schema.FORMAT_VERSION:
        with locked(out / REPORT_LOCK):
            if format_of(path) == 1:
                _migrate(out, finder, settings)
            return Journal(path)
    return Journal(path)


def _migrate(out: Path, finder: Finder, settings: Settings) -> None:
    remove_leftovers(out)
    if (decisions := out / DECISIONS_FILE).is_file():
        save(out / _DECISIONS_COPY, decisions.read_bytes())
    bundle = finder.engine.chain.bundle
    anatomy = (bundle if isinstance(bundle, Bundle) else Bundle()).manifest.anatomy
    models = {finder.method.key(bundle, for_video=False): finder.model}
    folder = _folder_in_decisions(out) or settings.folder
    settings = replace(settings, folder=folder, out=str(out.absolute()))
    migration.migrate(out, settings, anatomy, models)


def _folder_in_decisions(out: Path) -> str:
    """A decision of that time gives its photo's full path, beside its name under the folder."""
    try:
        rows = [row.cells for row in read_sheet(out / DECISIONS_FILE, "image", ())]
    except LabelError:
        return ""
    pairs = ((cells["image"], cells.get("photo", "")) for cells in rows)
    return next((path[: -len(name)] for path, name in pairs if name and path.endswith(name)), "")
