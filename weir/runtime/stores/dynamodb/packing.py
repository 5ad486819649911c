"""Cuts a batch's changes into transactions."""

from collections.abc import Iterable, Iterator

from weir.model.limits import MAX_STATE_BYTES
from weir.model.names import EntityId
from weir.runtime.stores.protocol import Change, Group

_MOST_ITEMS = 100  # DynamoDB's limit
_MOST_BYTES = 3_500_000  # it takes 4 MB, and a transaction that is too large fails as a whole
_BYTES_OF_KEYS = 1000  # of one change, with the attributes' names
# Smaller transactions finish sooner and lose less to a conflict; larger ones need fewer calls.
_LANE_ITEMS = 28
_FIRST_LANE_ITEMS = 10  # so that even a batch of ten is written in two halves


def lanes(groups: Iterable[Group]) -> Iterator[list[Change]]:
    """What is written side by side. Small groups share a lane, and a large one goes alone."""
    lane: list[Change] = []
    room = _FIRST_LANE_ITEMS
    for group in groups:
        entities = {entity for _, decision in group for entity in decision.read}
        size = len(entities) + sum(1 + len(decision.entries) for _, decision in group)
        if lane and size > room:
            yield lane
            lane, room = [], _LANE_ITEMS
        lane += group
        room -= size
    if lane:
        yield lane


def first_transaction(lane: list[Change]) -> list[Change]:
    """As many as fit, from the start. The model's limits see to it that one always does."""
    entities: set[EntityId] = set()
    receipts = size = 0
    for count, (record, decision) in enumerate(lane):
        entities.update(decision.read)
        receipts += 1 + len(decision.entries)
        # An entity's item is no larger than its entry.
        texts = (each.text for each in (record.receipt, *decision.entries.values()))
        size += sum(2 * len(text.encode()) + _BYTES_OF_KEYS for text in texts)
        size += MAX_STATE_BYTES * (len(decision.read) - len(decision.written))
        if count and (len(entities) + receipts > _MOST_ITEMS or size > _MOST_BYTES):
            return lane[:count]
    return lane
