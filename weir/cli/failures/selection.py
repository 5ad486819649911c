"""Which failures a command is about. Light enough for `--help`."""

from dataclasses import dataclass
from enum import StrEnum


class FailureWay(StrEnum):
    """The way by which a failed message came in. The other ways answer their caller instead."""

    QUEUE = "queue"
    STREAM = "stream"
    TOPIC = "topic"
    EVENT = "event"
    WEBHOOK = "webhook"
    RELAY = "relay"  # on the way out: a receipt whose events the bus did not take
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Selection:
    ids: frozenset[str] = frozenset()
    way: FailureWay | None = None

    def has_id(self, failure_id: str) -> bool:
        return not self.ids or failure_id in self.ids

    def has_way(self, way: FailureWay) -> bool:
        return self.way in (None, way)


EVERYTHING = Selection()
