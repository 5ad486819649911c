"""Shows the status, once or over and over."""

import sys
import time
from collections.abc import Iterator
from typing import Any

from weir.cdk.settings import ORDERED
from weir.cli.options import Options
from weir.cli.status.gathering import gather
from weir.cli.status.sources import MOST_OBJECTS, WINDOW, Figures
from weir.cli.terminal import counted, out, print_json, print_line, print_rows
from weir.runtime.metrics import RELAY, Way

_WATCH_SECONDS = 10
_UNKNOWN = "?"
_COLUMNS = ("way", "backlog", "oldest", "failures", "running", "errors", "throttles", "limits")
_LIMITS = {
    "reserved_concurrency": "reserved {}",
    "poller_concurrency": "poller {}",
    "batch_size": "batch {}",
    "shards": "shards {}",
    "retention_hours": "{} h",
}
_WHEN_STOPPED: dict[str, str] = {
    Way.QUEUE: "Its messages use up their receives, and become dead letters.",
    ORDERED: "Its messages wait, in order.",
    Way.STREAM: "Its records wait, and go to the failure bucket when they are too old.",
    Way.TOPIC: "Its events do not wait: they go straight to the failure bucket.",
    Way.DIRECT: "Its events go straight to the failure bucket, and callers who wait are refused.",
    RELAY: "Commands go on, and their events wait.",
}


def print_status(options: Options, *, watch: bool) -> None:
    deployment = options.deployment()
    while True:
        status = gather(deployment)
        if options.json:
            print_json(status)
        else:
            if watch:
                out.clear()  # only on a terminal
            _print(status)
        if not watch:
            return
        sys.stdout.flush()
        time.sleep(_WATCH_SECONDS)


def _print(status: dict[str, Any]) -> None:
    print_line(f"{status['name']} in {status['region']}, at {status['at']}")
    more = "" if status["all_failures_counted"] else "+"
    rows = (_row(way, figures, more) for way, figures in status["ways"].items())
    print_rows(_COLUMNS, rows, if_none="No way is deployed.")
    print_line("")
    for note in _notes(status):
        print_line(note)


def _row(way: str, figures: Figures, more: str) -> list[str]:
    def cell(name: str, unit: str = "") -> str:
        if name not in figures:
            return "-"
        return _UNKNOWN if figures[name] is None else f"{figures[name]:,}{unit}"

    limits = [text.format(cell(name)) for name, text in _LIMITS.items() if name in figures]
    return [
        way,
        cell("backlog"),
        cell("oldest_seconds", " s"),
        cell("failures", more),
        *map(cell, ("running", "errors", "throttles")),
        ", ".join(limits) or "none",
    ]


def _notes(status: dict[str, Any]) -> Iterator[str]:
    for alarm in status["alarms"] or []:
        yield f"ALARM {alarm['name']}: {alarm['description']}"
    if status["alarms"] == []:
        yield "No alarm is firing."
    for way, figures in status["ways"].items():
        if figures.get("poller") not in (None, "enabled"):
            name = "ordered queue" if way == ORDERED else way
            yield f"The {name}'s poller is {figures['poller']}."
        if figures.get("reserved_concurrency") == 0:
            effect = _WHEN_STOPPED.get(way, "Its callers are refused.")
            yield f"The {way} function is stopped: its reserved concurrency is 0. {effect}"
        if rescued := figures.get("rescued"):
            yield (
                f"The {way}'s failures include {counted(rescued, 'message')} that waited for days, "
                "moved to the bucket before SQS could delete them."
            )
    if held := (status["held"] or {}).get("commands"):
        least = "" if status["all_failures_counted"] else "at least "
        yield (
            f"Held: {least}{counted(held, 'command')} of {counted(status['held']['keys'], 'key')}, "
            "from the ordered queue or the stream. Each key's first could not be decided."
        )
    if other := status["other_failures"]:
        yield f"The failure bucket also holds {counted(other, 'object')} of none of these ways."
    if held or other or any(figures.get("failures") for figures in status["ways"].values()):
        cut = "" if status["all_failures_counted"] else f" Counting stops at {MOST_OBJECTS:,}."
        yield f"See the failures with `weir failures list`.{cut}"
    for problem in status["problems"]:
        yield f"Could not read the {problem}"
    minutes = WINDOW.seconds // 60
    yield f"Metrics cover {minutes} minutes. {_UNKNOWN} is unknown, as when a function is idle."
