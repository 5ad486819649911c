"""Keeps undecided commands from an ordered way behind their key's hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from weir.model.commands import key_of
from weir.model.entities import State
from weir.model.names import EntityId
from weir.runtime.deadline import Deadline
from weir.runtime.holds import Hold, hold_of, slot_of
from weir.runtime.log import logger
from weir.runtime.metrics import Way
from weir.runtime.parked import held_key, held_object, object_name
from weir.runtime.receiver.bucket import Bucket
from weir.runtime.receiver.outcomes import Outcome, Status
from weir.runtime.stores.protocol import Move, Moves, Store

_COMMANDS_PER_STEP = 250  # which bounds a slot, too

_Waiting = dict[EntityId, list[Outcome]]  # by hold, in order


@dataclass
class Holding:
    way: Way
    store: Store
    bucket: Bucket
    deadline: Deadline

    def keep(self, outcomes: Sequence[Outcome]) -> None:
        """What is not kept becomes unfinished, with the rest of its key, and is delivered again."""
        undecided = [each for each in outcomes if each.status is Status.UNDECIDED]
        stopped: set[EntityId] = set()
        try:
            for start in range(0, len(undecided), _COMMANDS_PER_STEP):
                waiting = _by_hold(undecided[start : start + _COMMANDS_PER_STEP])
                self._keep({hold: waiting[hold] for hold in waiting if hold not in stopped})
                stopped |= {hold for hold in waiting if waiting[hold][-1].status is not Status.HELD}
        except Exception:
            logger.exception("Commands could not be held")
        for each in undecided:
            if each.status is not Status.HELD:
                each.status = Status.UNFINISHED

    def _keep(self, waiting: _Waiting) -> None:
        """The bucket comes first, so that whatever has a number is there for an operator to see."""
        holds = self._holds(waiting)
        waiting = {hold: list(waiting[hold]) for hold in holds}
        objects = [
            held_object(self.way, hold.name, each.message, each.cause())
            for hold, run in waiting.items()
            for each in run
            # A culprit that is delivered again keeps its reason.
            if each.error or object_name(each.message) != holds[hold].culprit
        ]
        unstored = {each["Key"] for each in objects} - self.bucket.put(objects, self.deadline)
        for hold, run in waiting.items():
            keys = (held_key(hold.name, object_name(each.message)) for each in run)
            del run[next((at for at, key in enumerate(keys) if key in unstored), len(run)) :]
        self._number({hold: run for hold, run in waiting.items() if run}, holds)

    def _number(self, waiting: _Waiting, holds: dict[EntityId, Hold]) -> None:
        for attempt in count():
            if not waiting:
                return
            moves = [_numbered(hold, holds[hold], run) for hold, run in waiting.items()]
            written = self.store.swap(moves, self.deadline)
            for hold, done in zip(list(waiting), written, strict=True):
                for each in waiting.pop(hold) if done else ():
                    each.status = Status.HELD
            if waiting:
                self.deadline.pause(attempt)
                holds = self._holds(waiting)
                waiting = {hold: waiting[hold] for hold in holds}

    def _holds(self, waiting: _Waiting) -> dict[EntityId, Hold]:
        """Without those released meanwhile: nothing would ever come for what waited behind them."""
        states = self.store.load([], waiting, self.deadline).states
        holds = {hold: Hold.of(states.get(hold)) for hold in waiting}
        return {hold: now for hold, now in holds.items() if now.active or waiting[hold][0].error}


def _by_hold(outcomes: list[Outcome]) -> _Waiting:
    waiting: _Waiting = {}
    for each in outcomes:
        assert each.command
        waiting.setdefault(hold_of(key_of(each.command)), []).append(each)
    return waiting


def _numbered(entity: EntityId, hold: Hold, run: list[Outcome]) -> Moves:
    names = [object_name(each.message) for each in run]
    after = hold._replace(last=hold.last + 1, culprit=hold.culprit if hold.active else names[0])
    return {
        entity: Move(hold.version, after.stored()),
        slot_of(entity, after.last): Move(0, State(1, {"objects": names})),
    }
