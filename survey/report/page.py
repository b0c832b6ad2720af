"""Writes review.html: a read-only report in one file, with no script, small enough to mail."""

import base64
from collections import Counter
from collections.abc import Collection, Sequence
from html import escape
from importlib.resources import files
from itertools import chain
from string import Template

from callosity.engine.files import save
from callosity.survey.journal.records import EncounterRow, Verdict
from callosity.survey.logbook import Logbook
from callosity.survey.report import chart, pictures, wording

FILE = "review.html"
MOST_PICTURED = 150
"""Encounters: more than a flight has. Their pictures take about 3 MB, and a quarter second."""

_FILTERS = {
    "undecided": "Undecided",
    "likely-new": "Likely new",
    "watched": "On the watch list",
    Verdict.MATCH: "Known whales",
    Verdict.NEW: "New whales",
}
_COUNTS = ("photos", "failed", "sightings", "encounters", "decided")


def write_page(book: Logbook) -> None:
    html, style = (
        files(__package__).joinpath(f"review.{kind}").read_text("utf-8") for kind in ("html", "css")
    )
    rows, counts = book.encounters(), book.counts()
    marks = {row.number: _marks(book, row) for row in rows}
    pictured = set(sorted(marks, key=lambda number: _urgency(marks[number]))[:MOST_PICTURED])
    page = Template(html).substitute(
        title=escape(wording.title(book)),
        style=style,
        counts="".join(f"<div><dt>{name}</dt><dd>{counts[name]}</dd></div>" for name in _COUNTS),
        chart=_chart(book, rows),
        failed=_failed(book),
        filters=_filters(marks.values()),
        encounters="\n".join(
            _article(book, row, is_pictured=row.number in pictured) for row in rows
        ),
    )
    save(book.out / FILE, page.encode())


def _urgency(marks: Collection[str]) -> tuple[bool, bool, bool]:
    """Sorts first what a reader most wants to see."""
    return "watched" not in marks, not {"new", "likely-new"} & set(marks), "undecided" not in marks


def _marks(book: Logbook, row: EncounterRow) -> list[str]:
    """The filters that keep an encounter, which are also its CSS classes."""
    marks = [row.decision.verdict.value if row.decision else "undecided"]
    if row.decision is None and wording.row_is_likely_new(book, row):
        marks.append("likely-new")
    if row.watched:
        marks.append("watched")
    return marks


def _filters(marks: Collection[Sequence[str]]) -> str:
    counts = Counter(chain.from_iterable(marks))
    choices = [f'<input type="radio" name="show" checked> All ({len(marks)})'] + [
        f'<input type="radio" name="show" id="{mark}"> {title} ({counts[mark]})'
        for mark, title in _FILTERS.items()
    ]
    return "".join(f"<label>{choice}</label>" for choice in choices)


def _failed(book: Logbook) -> str:
    items = "".join(f"<li>{escape(photo.message)}</li>" for photo in book.photos(failed=True))
    return f"<section><h2>Files that failed</h2><ul>{items}</ul></section>" if items else ""


def _chart(book: Logbook, rows: Sequence[EncounterRow]) -> str:
    if not (drawn := chart.Chart(book.track(), rows)):
        return ""
    track = " ".join(f"{x},{y}" for x, y in drawn.track)
    dots = "".join(
        f'<a href="#e{row.number}"><title>{row.number} {escape(_verdict(book, row))}</title>'
        f'<circle class="{_marks(book, row)[0]}" cx="{spot[0]}" cy="{spot[1]}" r="3"/></a>'
        for row in rows
        if (spot := drawn.spots.get(row.number))
    )
    return (
        f'<figure><svg viewBox="0 0 {chart.SIZE.width} {chart.SIZE.height}">'
        f'<polyline points="{track}"/>{dots}</svg><figcaption>{drawn.across_km:g} km across, '
        "north up. A hollow dot is undecided.</figcaption></figure>"
    )


def _verdict(book: Logbook, row: EncounterRow) -> str:
    if row.decision is None:
        if wording.row_is_likely_new(book, row):
            return f"Likely new ({wording.percent(row.unknown_probability)})"
        if row.guess_probability is None:
            return "Undecided"
        return f"{row.guess}? ({wording.percent(row.guess_probability)})"
    if row.decision.verdict is Verdict.UNUSABLE:
        return "Unusable"
    if (name := row.decision.individual) is None:
        return "A whale since removed from the catalog"
    return f"{name}, a new whale" if row.decision.verdict is Verdict.NEW else name


def _article(book: Logbook, row: EncounterRow, *, is_pictured: bool) -> str:
    facts = [
        wording.name(row.photo),
        wording.time(row.photo),
        wording.position(row.photo),
        f"{row.frames} frames" if row.frames > 1 else "",
        row.quality.replace("_", " ") if row.quality != "good" else "",
        f"decided by {row.decision.author}" if row.decision else "",
    ]
    parts = [
        f"<h2>{row.number} <span>{escape(_verdict(book, row))}</span></h2>",
        f"<strong>Watch list: {escape(', '.join(row.watched))}</strong>" if row.watched else "",
        f"<p>{escape(' · '.join(filter(None, facts)))}</p>",
        _pictures(book, row) if is_pictured else "",
    ]
    classes = " ".join(_marks(book, row))
    return f'<article id="e{row.number}" class="{classes}">{"".join(parts)}</article>'


def _pictures(book: Logbook, row: EncounterRow) -> str:
    """The head, beside another photo of the whale that it is or may be."""
    sources = [("This encounter", pictures.stored(book, book.sighting(row.sighting)))]
    name = row.decision.individual if row.decision else row.guess
    if name and book.catalog:
        others = [c for c in book.catalog.crops(name, 2) if c.sha256 != row.photo.checksum]
        sources += [(f"{name} in the catalog", pictures.Source.of_crop(c)) for c in others[:1]]
    window = pictures.passport_of(book)
    figures = "".join(
        f'<figure><img alt="" src="data:image/jpeg;base64,'
        f'{base64.b64encode(source.thumbnail(window)).decode()}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, source in sources
        if source
    )
    return f"<div>{figures}</div>"
