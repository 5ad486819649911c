"""The ways in which a list of commands can reach the receiver, and what goes wrong meanwhile."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from enum import StrEnum
from functools import partial
from random import Random
from typing import NamedTuple

from weir.runtime.receiver.outcomes import Outcome
from weir.runtime.stores.protocol import Store
from weir.testing.faults import Crash, Fault, FaultySqlStore, FaultyStore
from weir.testing.receiving import receive
from weir.testing.run import Run

_MIXED_SCHEDULES = 8
_MOST_RIVALS = 3
_MOST_RACES = 24


class Order(StrEnum):
    AS_SENT = "in order"
    REVERSED = "in reverse"
    SHUFFLED = "shuffled"


class Race(NamedTuple):
    """Later commands run whole, while an SQL function waits between two of its statements."""

    id: str
    statement: int  # how many it has run
    all_later: bool  # or just the next

    def __str__(self) -> str:
        rivals = "every later command" if self.all_later else "the next command"
        return f"{rivals} overtakes {self.id} after its statement {self.statement}"


class Schedule(NamedTuple):
    batch_size: int
    faults: tuple[Fault, ...] = ()  # one of them is drawn for each commit
    order: Order = Order.AS_SENT
    twice: bool = False
    race: Race | None = None

    def __str__(self) -> str:
        faults = ["mixed faults and rivals"] if len(self.faults) > 1 else self.faults
        twice = ["each sent twice"] if self.twice else []
        race = [str(self.race)] if self.race else []
        return ", ".join([self.order, f"batches of {self.batch_size}", *twice, *faults, *race])


def schedules(random: Random, statements: Mapping[str, int]) -> Iterator[Schedule]:
    """The plainest first, so that a failure is shown in the plainest that has it.

    Once the first has run, `statements` must say how many each command ran, in their order.
    """
    yield from (Schedule(1), Schedule(100, twice=True), Schedule(1, order=Order.REVERSED))
    yield from (Schedule(1, race=race) for race in _races(random, statements))
    for fault in Fault:
        yield Schedule(10 if fault is Fault.PARTIAL else 1, (fault,))
    for place in range(_MIXED_SCHEDULES):
        yield Schedule(random.choice((1, 3, 10)), tuple(Fault), Order.SHUFFLED, place % 4 == 3)


def _races(random: Random, statements: Mapping[str, int]) -> list[Race]:
    ids = list(statements)
    races = [
        Race(id, statement + 1, all_later)
        for all_later, overtaken in ((False, ids[:-1]), (True, ids[:-2]))
        for id in overtaken
        for statement in range(statements[id])
    ]
    return races if len(races) <= _MOST_RACES else random.sample(races, _MOST_RACES)


class Playback:
    """A queue that hands each command out until it is answered. It stops if a function raises."""

    def __init__(
        self,
        start: Run,
        commands: list[tuple[str, bytes]],
        schedule: Schedule,
        random: Random,
        committed: Callable[[Run], bool],
    ) -> None:
        """`commands` have their ids. `committed` is told of each commit, and says if to go on."""
        self.store = FaultyStore(start.store, schedule.faults, random, self._rival, self._notice)
        self.outcomes: list[Outcome] = []
        self.statements: Counter[str] = Counter()  # by the first id of each invocation
        self._run = copy(start)
        self._run.store = self.store
        self._run.database = start.database.copy() if start.database else None
        self._schedule, self._committed = schedule, committed
        self._stopped = False
        self._rivals = 0
        self._ids = {body: id for id, body in commands}
        bodies = [body for _, body in commands for _ in range(1 + schedule.twice)]
        if schedule.order is Order.SHUFFLED:
            random.shuffle(bodies)
        self._queue = deque(reversed(bodies) if schedule.order is Order.REVERSED else bodies)

    def finish(self) -> None:
        try:
            while self._queue and not self._stopped:
                self._invoke()
        finally:
            if self._run.database:
                self._run.database.drop()

    def _notice(self) -> None:
        self._stopped = self._stopped or not self._committed(self._run)

    def _rival(self) -> None:
        """Another invocation runs between this one's load and its commit."""
        if self._rivals < _MOST_RIVALS:
            self._rivals += 1
            self._invoke()
            self._rivals -= 1

    def _executed(self, id: str) -> None:
        self.statements[id] += 1
        race = self._schedule.race
        if race and (race.id, race.statement) == (id, self.statements[id]):
            blocked = []
            for _ in range(len(self._queue) if race.all_later else 1):
                waiting = len(self._queue)
                self._rival()
                blocked += [self._queue.popleft()] if len(self._queue) == waiting > 0 else []
            self._queue.extendleft(reversed(blocked))

    def _invoke(self) -> None:
        run, count = self._run, min(self._schedule.batch_size, len(self._queue))
        again = [self._queue.popleft() for _ in range(count)]
        store: Store = self.store
        if run.database and again:
            executed = partial(self._executed, self._ids[again[0]])
            server = run.database.store(self._rivals)
            store = FaultySqlStore(self.store, server, executed, is_rival=self._rivals > 0)
        with suppress(Crash):
            outcomes = receive(run.service, store, again, run.now)
            again = [e.message.body for e in outcomes if not (e.receipt or e.refusal or e.error)]
            self.outcomes += outcomes
            self._stopped |= any(each.error for each in outcomes)
        self._queue.extendleft(reversed(again))
