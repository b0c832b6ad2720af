"""`callosity bench`."""

from itertools import tee
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from callosity.cli import options
from callosity.cli.output import note, print_rows


def bench(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH]...", help="Photos; drawn ones if none is given."),
    ] = None,
    seconds: Annotated[float, Option(min=0.01, help="For each row.")] = 5,
    callers: Annotated[
        list[int] | None,
        Option(min=1, help="How many call the server at once. Repeatable.  [default: 8]"),
    ] = None,
    rate: Annotated[
        list[float] | None,
        Option(min=0.01, max=100_000, help="Also offer so many photos a second. Repeatable."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Plot latency against throughput.")
    ] = None,
    segment: options.Segment = False,
    backends: Annotated[
        bool,
        Option(
            "--backends",
            help="Check and time every backend of --device, beside the plain approach.",
        ),
    ] = False,
    passports: Annotated[
        Path | None, Option(metavar="DIR", help="With --backends: passports to compare top-1 on.")
    ] = None,
    empty: Annotated[
        Path | None,
        Option(metavar="DIR", help="Large photos of no animal.  [default: a drawn one]"),
    ] = None,
    overload: Annotated[
        bool, Option("--overload", help="Offer a server ten times its capacity, with faults.")
    ] = False,
    faults: Annotated[
        bool, Option("--faults", help="Send a server huge, stalled and idle calls.")
    ] = False,
    search: Annotated[
        bool, Option("--search", help="Time ranking against 100,000 photos.")
    ] = False,
    features: Annotated[
        bool, Option("--features", help="Time formats, start-up, enrolling, video and surveys.")
    ] = False,
    surveyed: Annotated[int, Option(min=10, help="With --features: photos in the survey.")] = 5000,
    peers: Annotated[
        Path | None, Option(metavar="PYTHON", help="Run beside Triton; `make peers` sets it up.")
    ] = None,
    models: options.Models = None,
    server: options.Server = None,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Measure latency, throughput, memory and each stage's time, through each interface."""
    from callosity.benchmarks import speed
    from callosity.benchmarks.load import workload
    from callosity.benchmarks.run import Bench
    from callosity.cli.identify import find_photos
    from callosity.engine.backends.diagnosis import cpu_kind
    from callosity.engine.bundles.bundle import Bundle

    chain = options.chain_of(models, segment=segment)
    modes = backends + overload + faults + search + features + bool(peers)
    if modes + bool(server) > 1 or (modes and (plot or rate or chain == "segment")):
        raise BadParameter(
            "give only one of --backends, --overload, --faults, --search, --features, --peers and "
            "--server; only the last goes with --rate, --plot or the segment chain"
        )
    if plot:
        options.require("Plotting", "plot", "matplotlib")
    photos = workload(find_photos(paths) if paths else [])
    note(f"timing {len(photos)} {'photos' if paths else 'drawn photos'}")
    note(f"on {cpu_kind()}")
    callers = callers or ([2, 4, 8, 16] if plot else [8])
    are_crops = chain == "identify" and not Bundle(models).finds_animals
    if are_crops and modes > search:
        raise BadParameter("a bundle with no locator is timed only on crops, with no other mode")
    plan = speed.Plan(photos, seconds, chain, callers, rate or (), are_crops)
    benchmarks = Bench(plan, models, backend, device)
    if backends:
        options.require("Comparing backends", "gpu", "torch", "torchvision", "onnx")
        rows = benchmarks.backends(find_photos([passports]) if passports else [])
    elif peers:
        options.require("Comparing with peers", "peers", "timm", "onnx", "tritonclient")
        rows = benchmarks.peers(peers)
    elif features:
        rows = benchmarks.features(surveyed)
    elif search:
        rows = benchmarks.search()
    elif overload:
        rows = benchmarks.overload()
    elif faults:
        rows = benchmarks.faults()
    elif server:
        rows = speed.over_grpc(
            options.open_target(models, None, backend, device, server, chain), plan
        )
    else:
        engine = options.open_engine(models, None, backend, device, chain)
        rows = benchmarks.interfaces(engine, workload(find_photos([empty])) if empty else [])
    shown, kept = tee(rows)
    print_rows(shown, as_json=as_json)
    results = list(kept)
    if plot:
        from callosity.benchmarks.plots import plot_latency

        plot_latency(plot, results)
    raise Exit(int(any(row.get("passed") is False for row in results)))
