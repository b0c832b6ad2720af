"""`callosity survey`."""

import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from callosity.cli import options
from callosity.cli.output import counted, note, print_json, print_line, tracked

if TYPE_CHECKING:
    from callosity.engine import Engine
    from callosity.survey.report.writing import Reporting
    from callosity.survey.results import Result
    from callosity.survey.survey import Survey

Show = Callable[["Result"], None]


def survey(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Photos and videos, at any depth.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="For the results. Repeat a command to resume it.")
    ],
    watch: Annotated[
        bool, Option("--watch", help="Follow the folder until Ctrl-C, printing each sighting.")
    ] = False,
    watch_list: Annotated[
        Path | None, Option(metavar="FILE", help="Individuals that should stand out, one a line.")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Work on a Ray cluster, or on a 'local' one.")
    ] = None,
    models: options.Models = None,
    catalog: options.CatalogFile = None,
    segment: options.Segment = False,
    threshold: options.Threshold = None,
    min_area: options.MinArea = None,
    all_regions: options.AllRegions = False,
    fps: Annotated[
        float, Option(min=0.001, max=1000, help="Frames a second to take of video.")
    ] = 1,
    gap: Annotated[
        float, Option(min=0, metavar="SECONDS", help="A longer pause ends an encounter.")
    ] = 120,
    species: Annotated[
        str | None, Option(help="For Wildbook's sheet.  [default: Eubalaena glacialis, if shipped]")
    ] = None,
    location_id: Annotated[str, Option(help="For Wildbook's sheet.")] = "",
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Work through a flight's or a season's photos, and write tables and a review page."""
    from callosity.engine.errors import UsageError
    from callosity.survey import decisions
    from callosity.survey.report.exports import WildbookFacts
    from callosity.survey.report.writing import Reporting
    from callosity.survey.sightings import read_watch_list
    from callosity.survey.survey import Survey
    from callosity.survey.work import Method

    chain = options.chain_of(models, segment=segment)
    if chain != "segment" and (threshold is not None or min_area is not None or all_regions):
        raise BadParameter("--threshold, --min-area and --all are for the segment chain")
    if ray and watch:
        raise BadParameter("it cannot be used with --watch", param_hint="--ray")
    if ray:
        options.require("A cluster", "ray", "ray")
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    decisions.Decisions(out / decisions.FILE)  # its faults are named now, not after the work
    genus, _, epithet = (species or ("" if models else "Eubalaena glacialis")).partition(" ")
    here = ("onnxruntime", "cpu") if ray else (backend, device)  # the driver only ranks
    engine = options.open_engine(models, catalog, *here, chain)
    names = read_watch_list(watch_list, engine) if watch_list else frozenset()
    reporting = Reporting(gap, names, WildbookFacts(genus, epithet.strip(), location_id))
    show = partial(_show, engine, names, as_json=as_json)
    with closing(Survey(engine, folder, out, Method(threshold, min_area, all_regions, fps))) as job:
        counts = (
            _watch(job, reporting, show)
            if watch
            else _once(job, reporting, show if as_json else _show_error, ray, backend, device)
        )
    _sum_up(counts, out)
    raise Exit(int(counts["failed"] > 0))


def _once(
    job: "Survey", reporting: "Reporting", show: Show, ray: str | None, backend: str, device: str
) -> Counter[str]:
    from callosity.engine.errors import UsageError
    from callosity.survey.cluster import on_ray
    from callosity.survey.report.writing import write_report
    from callosity.survey.results import WHOLE

    inventory = job.inventory()
    if not inventory.files:
        raise UsageError(f"there are no photos or videos in {job.folder}")
    jobs = job.pending(inventory.files)
    note(
        f"{len(jobs)} of {len(inventory.files)} files to do; skipped {inventory.skipped} that are "
        "hidden, not photos, or RAW twins of JPEGs"
    )
    work = (
        partial(on_ray, address=ray, like=job.worker, backend=backend, device=device)
        if ray
        else None
    )

    def finished() -> Iterator["Result"]:
        for result in job.run(jobs, work):
            show(result)
            if result.frame == WHOLE:
                yield result

    deque(tracked(finished(), len(jobs), "Surveying"), 0)
    return write_report(job, inventory.files, reporting)


def _watch(job: "Survey", reporting: "Reporting", show: Show) -> Counter[str]:
    from callosity.survey.report.writing import write_report
    from callosity.survey.watching import POLL_S, Watcher

    stop, watcher = threading.Event(), Watcher(job, note)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    note(f"watching {job.folder}; Ctrl-C ends it")
    is_stale, due = True, 0.0
    while not stop.is_set():
        for result in watcher.poll():
            show(result)
            is_stale = True
            if stop.is_set():
                break
        if is_stale and watcher.names and (start := time.monotonic()) > due:
            write = partial(write_report, job, watcher.names, reporting)
            is_stale = not watcher.attempt("report", write)
            # The report takes a twentieth of the time at most.
            due = start + 20 * (time.monotonic() - start)
        time.sleep(POLL_S)
    return write_report(job, watcher.names, reporting) if watcher.names else Counter()


def _show_error(result: "Result") -> None:
    if result.message:
        note(f"error: {result.message}")


def _show(engine: "Engine", names: frozenset[str], result: "Result", *, as_json: bool) -> None:
    from callosity.survey.report.exports import photo_row
    from callosity.survey.sightings import sightings_of, watched

    row, animals = photo_row(result), sightings_of(engine, result)
    alerts = [watched(seen.ranking, names) for seen in animals]
    if as_json:
        if result.size or result.message:
            found = [asdict(s.found) | {"watched": a} for s, a in zip(animals, alerts, strict=True)]
            print_json({**row, "found": found})
        return
    _show_error(result)
    for seen, alert in zip(animals, alerts, strict=True):
        shares = [(match.individual, match.probability) for match in seen.ranking.matches[:1]]
        shares.append(("unknown", seen.ranking.unknown_probability))
        guess = ", ".join(f"{n} {p:.0%}" for n, p in sorted(shares, key=lambda s: -s[1]))
        parts = [
            alert and f"*** WATCH LIST: {', '.join(alert)} ***",
            row["time"],
            seen.photo + ("" if result.video_s is None else f" at {result.video_s:g} s"),
            guess if seen.head or seen.ranking.matches else f"score {seen.found.score:.2f}",
            seen.quality != "good" and f"({seen.quality})",
            row["latitude"] is not None and f"{row['latitude']:.5f}, {row['longitude']:.5f}",
        ]
        print_line("  ".join(str(part) for part in parts if part), alarm=bool(alert))


def _sum_up(counts: Counter[str], out: Path) -> None:
    if counts["absent"]:
        note(f"{counted(counts['absent'], 'file')} in the journal left out, as no longer there")
    if counts["incomplete"]:
        note(
            f"Wildbook's sheet has {counted(counts['incomplete'], 'row')} without a species, year "
            "or place: see --species and --location-id, or fill them in"
        )
    totals = ", ".join(
        counted(counts[f"{noun}s"], noun) for noun in ("photo", "sighting", "encounter")
    )
    note(f"{totals}; {counts['failed']} failed. Review them in {out / 'review.html'}")
