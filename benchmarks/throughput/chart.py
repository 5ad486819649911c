"""The throughput chart."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.throughput.tables import Measured
from benchmarks.throughput.workloads import Design

_COLOURS = {Design.WEIR: "#0b6bcb", Design.STOCK: "#b5bcc4", Design.THREADED: "#6b7580"}
_BAR = 0.27


def draw(measured: Measured, path: Path) -> None:
    shown = [(workload, found) for workload, found in measured.items() if Design.STOCK in found]
    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = figure.subplots()
    for offset, design in enumerate(Design, -1):
        places = [row + offset * _BAR for row in range(len(shown))]
        rates = [found[design].rate for _, found in shown]
        bars = axes.barh(places, rates, _BAR, label=design, color=_COLOURS[design])
        axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=8)
    axes.set_yticks(range(len(shown)), [workload.name for workload, _ in shown])
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.set_xlabel("Commands a second (emulated DynamoDB, modelled service time)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
