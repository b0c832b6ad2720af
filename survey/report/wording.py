"""How the review and the mailed report speak of a survey, so that both say the same."""

from pathlib import PurePath

from callosity.engine.answers import Quality
from callosity.engine.catalog.entries import Facts
from callosity.engine.files import printable
from callosity.survey.journal.records import EncounterRow, Photo
from callosity.survey.logbook import Logbook


def title(book: Logbook) -> str:
    return f"Survey of {printable(PurePath(book.settings.folder).name)}"


def name(photo: Photo) -> str:
    return photo.name if photo.video_s is None else f"{photo.name} at {photo.video_s:g} s"


def time(photo: Photo) -> str:
    return f"{photo.time:%Y-%m-%d %H:%M:%S}" if photo.time else ""


def position(photo: Photo) -> str:
    return "" if photo.latitude is None else f"{photo.latitude:.4f}, {photo.longitude:.4f}"


def facts(known: Facts) -> str:
    birth = f"born {known.birth_year}" if known.birth_year else ""
    death = known.death if known.death in {"", "dead"} else f"died {known.death}"
    return ", ".join(filter(None, [*known.other_names, known.sex, birth, death]))


def percent(share: float) -> str:
    """Never 0% or 100%, as no guess is certain."""
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"


def is_likely_new(book: Logbook, quality: Quality, best: float | None, unknown: float) -> bool:
    """From the probabilities of the best guess and of "unknown".

    A poor head is unknown too, but because it shows too little. A region that no recogniser has
    named was compared with nobody.
    """
    was_compared = bool(book.keypoints) or best is not None
    return was_compared and quality is Quality.GOOD and unknown > (best or 0)


def row_is_likely_new(book: Logbook, row: EncounterRow) -> bool:
    return is_likely_new(book, row.quality, row.guess_probability, row.unknown_probability)
