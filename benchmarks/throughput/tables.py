"""The figures as Markdown tables."""

from collections.abc import Iterable

from benchmarks.throughput.consumer import Result
from benchmarks.throughput.figures import Figures
from benchmarks.throughput.workloads import Design, Workload
from docs.generate.markdown import table

Measured = list[tuple[Workload, dict[Design, Figures]]]


def speed_table(store: str, measured: Measured) -> str:
    rows = [
        [
            workload.name,
            *(f"{found[design].rate:,.0f}" if design in found else "" for design in Design),
            *(_ratio(found, design) for design in (Design.STOCK, Design.THREADED)),
        ]
        for workload, found in measured
    ]
    return table([f"A second, on {store}", *Design, "× stock", "× threaded"], rows)


def usage_table(measured: Measured) -> str:
    rows = []
    for workload, found in measured:
        both = [found[Design.WEIR], found.get(Design.STOCK) or found[Design.THREADED]]
        columns = zip(
            *((f.calls, f.write_units, f.cpu_ms, f.cores_busy) for f in both), strict=True
        )
        pairs = [f"{ours:.2f} / {theirs:.2f}" for ours, theirs in columns]
        name = workload.name + ("" if Design.STOCK in found else " (stock on 10 threads)")
        rows.append([name, *pairs, " / ".join(str(f.unfinished) for f in both)])
    header = ["Weir / stock, per message", "Calls", "Write units", "CPU ms", "Cores busy"]
    return table([*header, "Unfinished"], rows)


def ordered_table(measured: Measured) -> str:
    figures = [found[Design.WEIR] for _, found in measured]
    rows = [
        [w.name, f"{f.rate:,.0f}", f"{f.rate / figures[0].rate:.1f}", f"{f.write_units:.2f}"]
        for (w, _), f in zip(measured, figures, strict=True)
    ]
    return table(["The ordered queue", "Commands a second", "× one consumer", "Write units"], rows)


def largest_table(results: Iterable[tuple[Workload, Result]]) -> str:
    rows = [
        [w.name, f"{r.seconds:.1f}", f"{r.peak_memory_mb:.0f}", str(r.unfinished)]
        for w, r in results
    ]
    return table(["The largest batch", "Seconds", "Peak MB", "Unfinished"], rows)


def cold_start_table(starts: Iterable[tuple[str, float, float]]) -> str:
    rows = [[name, f"{ms:,.0f}", f"{megabytes:.2f}"] for name, ms, megabytes in starts]
    return table(["Cold start", "Import ms", "Zipped MB"], rows)


def _ratio(found: dict[Design, Figures], baseline: Design) -> str:
    return f"{found[Design.WEIR].rate / found[baseline].rate:.1f}" if baseline in found else ""
