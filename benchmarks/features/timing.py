"""The seconds that each feature took, and the check that its work was done."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Timings(dict[str, tuple[str, float]]):
    """By feature: the size of its input in words, and its seconds."""

    def note(self, feature: str, size: str, seconds: float) -> None:
        self[feature] = size, seconds
        print(f"{feature}, {size}: {seconds:.2f} s", file=sys.stderr)

    @contextmanager
    def of(self, feature: str, size: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.note(feature, size, time.perf_counter() - started)


def check(what: str, found: object, due: object) -> None:
    if found != due:
        sys.exit(f"The timing does not count: {what} was {found!r:.200}, and not {due!r:.200}.")
