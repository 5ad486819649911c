"""Which of a batch's commands go into the next round, and how long to wait before it."""

from collections import Counter
from collections.abc import Mapping

from weir.model.entities import State
from weir.model.names import EntityId
from weir.runtime.deadline import Deadline
from weir.runtime.receiver.crowding import Crowding
from weir.runtime.receiver.pending import Pending

# A huge batch goes in several rounds, so that its start is committed even if time runs out. This
# counts each entity that a command names, which also bounds the state that a round holds.
_MOST_PER_ROUND = 1000
# Long rounds get more done, so they are given up only when they keep losing.
_LOSSES_BEFORE_SHORTENING = 5
_STUCK_SECONDS = 3


class Rounds:
    def __init__(self, deadline: Deadline, crowding: Crowding) -> None:
        self._crowding = crowding
        self._narrowed = False
        self._deadline = deadline
        self._per_entity = _MOST_PER_ROUND
        self._losses = 0  # rounds in a row that settled nothing
        self._left_at_start = self._left_at_last_news = deadline.seconds_left
        self._versions: dict[EntityId, int] = {}

    @property
    def over(self) -> bool:
        """Rivals that are getting somewhere are waited for. A lock or a throttle is not."""
        left = self._deadline.seconds_left
        stuck = self._losses > 1 and self._left_at_last_news - left > _STUCK_SECONDS
        return stuck or left <= 0

    def saw(self, states: Mapping[EntityId, State]) -> None:
        for entity, state in states.items():
            if self._versions.get(entity) != state.version:
                self._versions[entity] = state.version
                self._left_at_last_news = self._left_at_start

    def choose(self, pending: list[Pending]) -> list[Pending]:
        """The first few commands of each entity, and none that would overtake another.

        They are all for SQL functions, or none is.
        """
        self._left_at_start = self._deadline.seconds_left
        chosen: list[Pending] = []
        taken: dict[EntityId, int] = {}
        first_use: dict[str, tuple[EntityId, ...]] = {}
        waiting: set[EntityId] = set()
        room = _MOST_PER_ROUND
        for each in pending:
            # An id that is reused on other entities waits there until its first use is settled.
            reused = first_use.setdefault(each.record_key, each.touched) != each.touched
            if reused or each.sql != pending[0].sql or not waiting.isdisjoint(each.touched):
                waiting.update(each.touched)
                continue
            chosen.append(each)
            for entity in each.touched:
                taken[entity] = taken.get(entity, 0) + 1
                if taken[entity] >= self._per_entity:
                    waiting.add(entity)
            if (room := room - (1 if each.sql else len(each.touched))) <= 0:
                break
        narrowed = self._crowding.narrowed(chosen)
        self._narrowed = len(narrowed) < len(chosen)
        return narrowed

    def ended(self, chosen: list[Pending], left: list[Pending], *, rivals: bool) -> None:
        self._crowding.ended(chosen, left, rivals=rivals)
        if len(left) < len(chosen):
            self._losses, self._left_at_last_news = 0, self._deadline.seconds_left
            self._per_entity = min(self._per_entity * 2, _MOST_PER_ROUND)
        else:
            self._losses += 1
            if self._losses > _LOSSES_BEFORE_SHORTENING or self._per_entity < _MOST_PER_ROUND:
                # A shorter round is over sooner, so quicker rivals cannot shut it out for ever.
                longest = max(Counter(e for each in left for e in each.touched).values())
                self._per_entity = (longest + 1) // 2
        if left:
            # The rivals' rounds take about as long as this one, so wait for a few of those. But
            # whoever has won a narrow round has moved on to other keys.
            took = self._left_at_start - self._deadline.seconds_left
            self._deadline.pause(self._losses, first_seconds=0 if self._narrowed else 2 * took)
