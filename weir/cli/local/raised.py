"""The exceptions that the functions have logged, each as one line with its place in the service."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from weir.cli.terminal import plain

# The emulator unpacks each bundle into a folder named code.
_FRAME = re.compile(r'^  File ".*?/ministack-lambda-[^/]*/code/(.+)", line (\d+)', re.MULTILINE)
_MOST_CHARACTERS = 500


class Raised:
    def __init__(self, log: Path) -> None:
        self._log, self._read = log, 0
        self._given: set[str] = set()  # a command that is tried again fails again

    def forget(self) -> None:
        """After an edit, the same exception is news."""
        self._given.clear()

    def lines(self, own: Mapping[str, Path]) -> list[str]:
        """Since it was last asked. `own` is the user's files, by their place in the bundle."""
        with self._log.open("rb") as log:
            log.seek(self._read)
            whole = [line for line in log if line.endswith(b"\n")]
        self._read += sum(map(len, whole))
        found: dict[tuple[str, str], str] = {}  # one of each, as a whole file may fail alike
        for line in (line for line in whole if b'"stack_trace"' in line):
            try:
                record = json.loads(line)
                place, trace = _place(record["exception"], own), record["stack_trace"]
                which = f" ({record['id']})" if "id" in record else ""
                text = f"{record['message']}{which}: {place}{trace['type']}: {trace['value']}"
                found.setdefault((place, trace["type"]), plain(text[:_MOST_CHARACTERS]))
            except (ValueError, LookupError, TypeError):  # a function may print anything
                continue
        new = [text for text in found.values() if text not in self._given]
        self._given.update(new)
        return new


def _place(traceback: str, own: Mapping[str, Path]) -> str:
    for place, line in reversed(_FRAME.findall(traceback)):
        if path := own.get(place):
            shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
            return f"{shown}:{line}: "
    return ""
