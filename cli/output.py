"""Results go to stdout, and everything else to stderr."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from callosity.engine.answers import Answer, Ranking, Segmentation


def note(message: object) -> None:
    print(_safe(message), file=sys.stderr, flush=True)


def print_line(text: str, *, alarm: bool = False) -> None:
    """On a terminal, an alarm rings the bell and shows in reverse."""
    shown = _safe(text)
    print(f"\a\x1b[1;7m{shown}\x1b[0m" if alarm and sys.stdout.isatty() else shown, flush=True)


def print_json(value: object) -> None:
    """JSON has no infinity, so such a figure is null."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None)), flush=True)


def print_rows(rows: Iterable[Mapping[str, Any]], *, as_json: bool) -> None:
    """JSON lines as they come, or one table with a column for each key."""
    if as_json:
        for row in rows:
            print_json(row)
        return
    listed = list(rows)
    columns = list(dict.fromkeys(key for row in listed for key in row))
    print_table([columns, *([_cell(row.get(column)) for column in columns] for row in listed)])


def print_table(lines: Sequence[Sequence[str]], indent: str = "") -> None:
    """Aligned columns that are never wrapped or cut, whatever the terminal's width."""
    cells = [[_safe(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        print((indent + "  ".join(map(str.ljust, line, widths))).rstrip(), flush=True)


def print_answer(answer: "Answer | Segmentation", *, as_json: bool) -> None:
    from callosity.engine import answers
    from callosity.engine.errors import PhotoError

    if as_json:
        print_json(answers.as_json(answer))
    elif isinstance(answer, PhotoError):
        print_line(f"error: {answer}")
    elif isinstance(answer, answers.Segmentation):
        print_line(f"{answer.photo}: {counted(len(answer.regions), 'region')}")
        for region in answer.regions:
            place = ",".join(map(str, region.box))
            print_line(f"  {region.label} at {place}, score {region.score:.2f}, {region.area} px")
    else:
        print_line(f"{answer.photo}: {counted(len(answer.animals), 'animal')}")
        for animal in answer.animals:
            remarks = [
                f"quality {animal.quality}",
                *["its best match is another animal here"] * animal.contested,
            ]
            print(
                f"  head at {','.join(map(str, animal.box))}, "
                f"score {animal.score:.2f}, {', '.join(remarks)}"
            )
            print_ranking(animal)


def counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'s' * (count > 1)}"


def print_ranking(ranking: "Ranking") -> None:
    shares = [(match.individual, match.probability) for match in ranking.matches]
    shares.append(("(unknown)", ranking.unknown_probability))
    print_table(
        [[name, f"{share:6.1%}"] for name, share in sorted(shares, key=lambda s: -s[1])], "    "
    )


def tracked[T](items: Iterable[T], total: int, description: str) -> Iterator[T]:
    """The items, with a progress bar where stderr is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as progress:
        yield from progress.track(items, total, description=description)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 2 else f"{value:.1f}"
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_cell(item)}" for key, item in value.items())
    return "" if value is None else str(value)


def _safe(text: object) -> str:
    """A name cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))
