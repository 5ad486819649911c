"""Gets a file's line-by-line result from a way that keeps less order, by waiting for receipts."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from weir.cli.outgoing import Outgoing
from weir.cli.results import Result, Status
from weir.cli.sending.sender import COMMANDS_IN_MEMORY

# Sends these, and gives each one's last result.
Settle = Callable[[list[Outgoing]], Iterable[Result]]


def in_waves(commands: Iterable[Outgoing], settle: Settle, *, by_key: bool) -> Iterator[Result]:
    """`by_key` says that the way itself keeps each key's order."""
    commands = iter(commands)
    missing: dict[str, str] = {}  # for a name, the id of a command on it that has no receipt
    while window := list(islice(commands, COMMANDS_IN_MEMORY)):
        for wave in _waves(window, by_key):
            ready = []
            for each in wave:
                if earlier := next(filter(None, map(missing.get, _names(each))), None):
                    missing |= dict.fromkeys(_names(each), earlier)
                    reason = f"not sent: it must follow {earlier}, which has no receipt"
                    yield Result(each, Status.UNDECIDED, reason=reason)
                else:
                    ready.append(each)
            for result in settle(ready):
                if result.status in (Status.UNCONFIRMED, Status.UNDECIDED):
                    missing |= dict.fromkeys(_names(result.command), result.command.id)
                yield result


def _waves(commands: list[Outgoing], by_key: bool) -> list[list[Outgoing]]:
    """Each goes in the first wave that is after, or safely with, all that it depends on."""
    waves: list[list[Outgoing]] = []
    latest: dict[str, tuple[int, str]] = {}  # for a name: its last command's wave and key
    for each in commands:
        before = [latest[name] for name in _names(each) if name in latest]
        number = max((at + (not by_key or key != each.key) for at, key in before), default=0)
        waves += [[] for _ in range(number + 1 - len(waves))]
        waves[number].append(each)
        latest |= dict.fromkeys(_names(each), (number, each.key))
    return waves


def _names(command: Outgoing) -> tuple[str, ...]:
    return command.key, *command.others
