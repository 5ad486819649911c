"""One form for a failure, wherever it is kept."""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from weir.cli.failures.selection import FailureWay
from weir.cli.outgoing import Outgoing
from weir.model.errors import InvalidCommand
from weir.model.parsing import parse_command
from weir.model.service import Service
from weir.runtime.message import Message
from weir.runtime.opening import open_message
from weir.runtime.parked import HELD_PREFIX


class Place(StrEnum):
    DEAD_LETTERS = "dead-letters"
    LAMBDA_RECORD = "lambda-record"
    PARKED = "parked"
    HELD = "held"
    STRAY = "stray"  # an object in the bucket that is none of the above


@dataclass(frozen=True)
class Failure:
    """What can be removed as one: an SQS message or an S3 object."""

    source: str  # the message's id or the object's key
    way: FailureWay
    place: Place
    at: datetime
    reason: str
    messages: list[Message]  # never empty
    # In the stream: the shard, if it is known, then the sequence number and place in an aggregate.
    position: tuple[str, *tuple[int, ...]] = ("",)
    undecided: bool = False  # its function could not decide it, on a way that keeps no order

    @property
    def hold(self) -> str | None:
        return hold_in(self.source) if self.place is Place.HELD else None

    @property
    def id(self) -> str:
        return failure_id(self.source)


def failure_id(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def hold_in(key: str) -> str | None:
    return key.split("/")[1] if key.startswith(HELD_PREFIX) and key.count("/") > 1 else None


def opened(message: Message) -> list[Message]:
    """Never empty, so that whatever is kept can be listed and discarded."""
    return open_message(message) or [replace(message, damage="it holds no command")]


def command_or_refusal(service: Service, message: Message) -> Outgoing | str:
    """By today's rules: what was parked before its command type existed is a command now."""
    try:
        return message.damage or Outgoing.of(parse_command(service, message.body), message.body)
    except InvalidCommand as error:
        return message.placed(str(error))
