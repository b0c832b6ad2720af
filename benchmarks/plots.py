"""Plots a benchmark's latency against its throughput."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from callosity.benchmarks.speed import Row
from callosity.training.evaluation.plots import save_figure


def plot_latency(path: Path, rows: Sequence[Row]) -> None:
    """A line for each interface and kind of load, through its loads from light to heavy."""
    figure = Figure((7, 4.5), layout="constrained")
    axes, timed = figure.subplots(), [row for row in rows if row.get("p50_ms")]
    lines: dict[str, list[Row]] = {}
    for row in timed:
        kind = "fixed rate" if "refused" in row else "fixed concurrency"
        lines.setdefault(f"{row['interface']}, {kind}", []).append(row)
    for name, own in lines.items():
        rates = [row["photos_per_s"] for row in own]
        (line,) = axes.plot(rates, [row["p50_ms"] for row in own], marker="o", label=name)
        axes.plot(rates, [row["p95_ms"] for row in own], ":.", color=line.get_color())
    axes.set(xlabel="photos answered per second", ylabel="ms: p50, and p95 dotted", yscale="log")
    axes.set_xlim(left=0)
    axes.legend()
    save_figure(path, figure)
