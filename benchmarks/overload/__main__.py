"""One burst, offered to PostgreSQL through three designs."""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.overload import chart, report
from benchmarks.overload.designs import Design
from benchmarks.overload.run import Burst, Result, run
from benchmarks.overload.server import Server, running
from weir.cli.signals import unwinding_on_signals
from weir.testing.postgres import NoServer

MAX_CONNECTIONS = 50

_ROOT = Path(__file__).parents[2]
_PAGE = _ROOT / "docs/performance.md"
_FIGURES = re.compile(r"(?<=<!-- overload -->\n).*(?=<!-- /overload -->)", re.DOTALL)
_CROWDED_ACCOUNTS = 100
_REPEATS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description="One burst, three designs.")
    parser.add_argument("--commands", type=int, default=Burst.commands, help="the burst's size")
    parser.add_argument("--publish", action="store_true", help="put the results in docs/")
    options = parser.parse_args()
    if not Burst.senders <= options.commands <= 100_000:
        parser.error(f"--commands must be from {Burst.senders} to 100000")

    burst = Burst(commands=options.commands)
    with unwinding_on_signals(), running({"max_connections": str(MAX_CONNECTIONS)}) as server:
        with server.connect() as connection:
            version = str(connection.info.server_version // 10_000)
        buffered = [design for design in Design if design.buffered]
        results = [_run(server, design, burst) for design in Design if not design.buffered]
        results += _best_runs(server, buffered, burst)
        crowded = _best_runs(server, buffered, replace(burst, accounts=_CROWDED_ACCOUNTS))

    figures = report.markdown(results, crowded, version)
    picture = _ROOT / ("docs" if options.publish else "build") / "overload.png"
    picture.parent.mkdir(exist_ok=True)
    chart.draw(results, MAX_CONNECTIONS, picture)
    if options.publish:
        page = _FIGURES.sub(lambda _: figures + "\n", _PAGE.read_text(encoding="utf-8"))
        _PAGE.write_text(page, encoding="utf-8")
    print(f"{figures}\n\nThe chart is in {picture.relative_to(_ROOT)}.")


def _best_runs(server: Server, designs: list[Design], burst: Burst) -> list[Result]:
    """Other work on the machine only ever adds time, so each design's fastest run counts."""
    rounds = [[_run(server, design, burst) for design in designs] for _ in range(_REPEATS)]
    return [min(runs, key=lambda result: result.drained) for runs in zip(*rounds, strict=True)]


def _run(server: Server, design: Design, burst: Burst) -> Result:
    print(f"{design}, {burst.accounts:,} accounts: ", end="", file=sys.stderr, flush=True)
    result = run(server, design, burst)
    print(f"{result.applied:,} applied in {result.drained:.1f} s", file=sys.stderr)
    return result


if __name__ == "__main__":
    try:
        main()
    except NoServer as error:
        sys.exit(str(error))
