"""Printing. Results go to standard output; progress and errors go to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

T = TypeVar("T")

_ROWS_ALIGNED_AT_ONCE = 500

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)
_bars: list[Progress] = []


def plain(value: object) -> str:
    """Anyone's text, with whatever a terminal would act on spelled out as an escape."""
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_line(text: str) -> None:
    # Rich would take longer over a million lines than sending them does.
    print(f"{_over_progress_bar()}{plain(text)}")


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[object]], if_none: str) -> None:
    """A table of any length, printed as its rows come."""
    rows = iter(rows)
    if (first := next(rows, None)) is None:
        print_line(if_none)
        return
    lines = ([plain(cell) for cell in row] for row in chain([columns, first], rows))
    widths = [0] * len(columns)
    while page := list(islice(lines, _ROWS_ALIGNED_AT_ONCE)):
        widths = [max(width, *(len(line[at]) for line in page)) for at, width in enumerate(widths)]
        for line in page:
            print_line("  ".join(map(str.ljust, line, widths)).rstrip())


def print_json(value: object) -> None:
    print(f"{_over_progress_bar()}{json.dumps(value)}")


def print_error(message: str) -> None:
    err.print("\n".join(map(plain, message.split("\n"))), style="red")


def progress() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=err,
        transient=True,
        redirect_stdout=False,
        disable=not err.is_terminal,
    )


def tracked(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """The items, under a progress bar if someone is watching."""
    if not err.is_terminal:
        yield from items
        return
    with progress() as bar:
        _bars.append(bar)
        try:
            # It moves the bar from a thread. To move it for each item would slow a large file.
            yield from bar.track(items, total, description=description)
        finally:
            _bars.remove(bar)


def _over_progress_bar() -> str:
    """Wipes the bar's line for a result. The bar redraws itself below."""
    return "\r\x1b[K" if _bars and sys.stdout.isatty() else ""
