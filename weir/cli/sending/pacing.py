"""Stands in for Lambda's asynchronous queue: the emulator drops an event that it throttles."""

from collections.abc import Iterable, Iterator
from itertools import islice

from weir.cli.deployment import Deployment
from weir.cli.outgoing import Outgoing
from weir.cli.reading import Reader
from weir.cli.results import Result, Status
from weir.cli.sending.sender import Undelivered, send
from weir.cli.sending.via import Via

DROPPING = (Via.TOPIC, Via.EVENT)

_AT_ONCE = 4
_TRIES = 10
_SECONDS_A_TRY = 3


def send_paced(deployment: Deployment, via: Via, commands: Iterable[Outgoing]) -> Iterator[Result]:
    """A few at a time, and each again until it has a receipt."""
    reader, commands = Reader(deployment), iter(commands)
    while missing := list(islice(commands, _AT_ONCE)):
        accepted = [Result(command, Status.ACCEPTED) for command in missing]
        for _ in range(_TRIES):
            list(send(deployment, via, missing))
            seen = reader.wait(missing, _SECONDS_A_TRY)
            if not (missing := [r.command for r in seen if r.status is Status.UNCONFIRMED]):
                break
        else:
            raise Undelivered(f"{missing[0].id} got no receipt. See the log of `weir local`.")
        yield from accepted
