"""`callosity survey`."""

import shlex
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from callosity.cli import options
from callosity.cli.output import counted, note, print_json, print_line, tracked

if TYPE_CHECKING:
    from callosity.survey.report.writing import Summary
    from callosity.survey.results import Result
    from callosity.survey.survey import Survey, Work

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
    where: options.Where = None,
    passports: options.Passports = False,
    boxes: Annotated[
        Path | None,
        Option(metavar="LABELS", help="Your own detector's boxes, in place of a search."),
    ] = None,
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
    clock: Annotated[
        list[str] | None,
        Option(
            metavar="[PATTERN=]SHIFT",
            help="Add this to a camera's time: +1:00, 'gopro/*=-0:02:30'. Repeatable.",
        ),
    ] = None,
    timezone: Annotated[
        str | None,
        Option(
            metavar="ZONE", help="Local time, as -04:00 or America/New_York.  [default: EXIF's]"
        ),
    ] = None,
    track: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="GPX or CSV, for photos with no position. Repeatable."),
    ] = None,
    forget_missing: Annotated[
        bool, Option("--forget-missing", help="Take photos that are not in FOLDER off the tables.")
    ] = False,
    species: Annotated[
        str | None, Option(help="For Wildbook's sheet.  [default: Eubalaena glacialis, if shipped]")
    ] = None,
    location_id: Annotated[str, Option(help="For Wildbook's sheet.")] = "",
    ia_class: Annotated[
        str, Option(metavar="NAME", help="Give Wildbook each animal's box, under this class.")
    ] = "",
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Work through a flight's or a season's photos, and write tables, a map and a report."""
    from callosity.engine.bundles.bundle import SHIPPED, SHIPPED_SEGMENTER
    from callosity.engine.errors import UsageError
    from callosity.survey.boxes import Boxes
    from callosity.survey.clocks import Corrections
    from callosity.survey.cluster import on_ray
    from callosity.survey.finders import Finder
    from callosity.survey.settings import Method, Settings, WildbookFacts
    from callosity.survey.survey import Survey
    from callosity.survey.watch_list import read_watch_list

    if watch and (ray or forget_missing):
        raise BadParameter("it cannot be used with --ray or --forget-missing", param_hint="--watch")
    chain = options.chain_of(models, segment=segment)
    if boxes and (watch or passports or chain == "segment"):
        raise BadParameter(
            "it cannot be used with --watch, --passports or the segment chain", param_hint="--boxes"
        )
    if ray:
        options.require("A cluster", "ray", "ray")
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    corrections = Corrections.read(clock or (), timezone, track or ())
    given = Boxes(boxes, folder) if boxes else None
    here = ("onnxruntime", "cpu") if ray else (backend, device)  # the driver searches no photo
    engine = options.open_engine(models, catalog, *here, chain)
    method = Method(threshold, min_area, all_regions, fps, passports)
    names = read_watch_list(watch_list, Finder.of(engine, method).names()) if watch_list else ()
    if not species and engine.chain.bundle.folder in {SHIPPED, SHIPPED_SEGMENTER}:
        species = "Eubalaena glacialis"
    wildbook = WildbookFacts(species or "", location_id, ia_class)
    settings = Settings(method, gap, names, tuple(where or ()), wildbook)
    with closing(Survey(engine, folder, out, settings, corrections, given)) as job:
        show = partial(_print_json if as_json else _print_lines, job)
        if watch:
            _watch(job, show)
        else:
            work = (
                partial(on_ray, address=ray, like=job.worker, backend=backend, device=device)
                if ray
                else None
            )
            _once(job, show if as_json else _print_error, work)
        if forget_missing:
            job.forget_absent()
        summary = job.finish()
    _sum_up(summary, out)
    raise Exit(int(summary.counts["failures"] > 0))


def _once(job: "Survey", show: Show, work: "Work | None") -> None:
    from callosity.survey.results import WHOLE

    inventory, jobs = job.plan()
    note(
        f"{len(jobs)} of {len(inventory.files)} files to do; skipped {inventory.skipped} that are "
        "hidden, not photos, or RAW twins of JPEGs"
    )

    def finished() -> Iterator["Result"]:
        for result in job.run(jobs, work):
            show(result)
            if result.frame == WHOLE:
                yield result

    deque(tracked(finished(), len(jobs), "Surveying"), 0)


def _watch(job: "Survey", show: Show) -> None:
    from callosity.survey.watching import Watcher

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    note(f"watching {job.folder}; Ctrl-C ends it")
    for result in Watcher(job, note).follow(stop):
        show(result)


def _print_error(result: "Result") -> None:
    if result.message:
        note(f"error: {result.message}")


def _print_lines(job: "Survey", result: "Result") -> None:
    from callosity.survey.bulletins import Bulletin

    _print_error(result)
    for line in Bulletin(job, result).lines():
        print_line(line.text, alarm=line.is_alarm)


def _print_json(job: "Survey", result: "Result") -> None:
    from callosity.survey.bulletins import Bulletin

    if result.size or result.message:
        print_json(Bulletin(job, result).as_json())


def _sum_up(summary: "Summary", out: Path) -> None:
    for problem in summary.problems:
        note(problem)
    for key, noun, remark in (
        ("enrolled", "confirmed photo", "enrolled {}"),
        ("absent", "photo", "the tables keep {} no longer in the folder: see --forget-missing"),
        (
            "in_utc",
            "video frame",
            "left {} in UTC, as no photo gives the local time: see --timezone",
        ),
        ("off_track", "photo", "the track has no position for {}: see --timezone and --clock"),
        ("copied", "photo", "upload {} to Wildbook from wildbook-photos/, not from the folder"),
        ("unavailable", "photo", "Wildbook needs a copy of {} whose original cannot be found"),
        (
            "incomplete",
            "row",
            "Wildbook's sheet has {} without a species, year or place: see --species and "
            "--location-id, or fill them in",
        ),
    ):
        if summary.counts[key]:
            note(remark.format(counted(summary.counts[key], noun)))
    nouns = "photo", "sighting", "encounter"
    totals = ", ".join(counted(summary.counts[f"{noun}s"], noun) for noun in nouns)
    review = f"callosity review {shlex.quote(str(out))}"
    note(f"{totals}; {summary.counts['failed']} failed. Review them with: {review}")
