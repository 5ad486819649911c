"""The heart of Weir: load, decide, commit, and go round again for whatever conflicted."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from weir.model.service import Service
from weir.runtime.deadline import Deadline
from weir.runtime.holds import HOLD, Hold, hold_of
from weir.runtime.log import logger
from weir.runtime.receiver.crowding import Crowding
from weir.runtime.receiver.draft import Draft, Drafted
from weir.runtime.receiver.outcomes import Outcome, Status, Undecidable
from weir.runtime.receiver.patience import PATIENCE_SECONDS, Interrupted, Patience
from weir.runtime.receiver.pending import Pending, grouped
from weir.runtime.receiver.rounds import Rounds
from weir.runtime.receiver.setbacks import Setbacks
from weir.runtime.receiver.sql import SqlRound
from weir.runtime.receiver.unscoped import adopt_unscoped, unscoped_keys
from weir.runtime.stores.protocol import Group, LeftOut, Snapshot, Store

# In an outage, waiting is the trigger's job: here it would be billed, and hold up a caller.
_MOST_STORE_FAILURES = 2

_Answers = list[tuple[Pending, Drafted]]


@dataclass
class Batch:
    service: Service
    store: Store
    outcomes: list[Outcome]
    deadline: Deadline
    patience: Patience = field(default_factory=Patience)
    crowding: Crowding = field(default_factory=Crowding)
    # Whether a command that cannot be decided stops the later ones of its key.
    in_order: bool = True
    # Whether a key that is held from an earlier batch stops them too.
    heeds_holds: bool = False
    partner: str | None = None  # who sent them all
    conflicts: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._setbacks = Setbacks(self.in_order, self.deadline)

    def settle(self) -> None:
        pending = [
            Pending(self.service, e.command, e, self.partner) for e in self.outcomes if e.command
        ]
        rounds, failures = Rounds(self.deadline, self.crowding), 0
        while (
            pending and failures < _MOST_STORE_FAILURES and not (rounds.over or self._setbacks.late)
        ):
            current, conflicts = rounds.choose(pending), self.conflicts
            try:
                snapshot = self._load(current)
                rounds.saw(snapshot.states)
                draft = Draft(self.service, snapshot, self.deadline)
                (self._sql_round if current[0].sql else self._round)(current, draft, snapshot)
            except Exception:
                logger.exception("The store failed")
                failures += 1
            left = _still_open(current)
            if len(left) < len(current):
                failures = 0
            rounds.ended(current, left, rivals=self.conflicts > conflicts)
            pending = _still_open(pending)

    def _load(self, pending: list[Pending]) -> Snapshot:
        entities = {entity for each in pending for entity in each.touched if entity.kind}
        keys = {each.key for each in pending} if self.heeds_holds else set()
        holds = {hold_of(key): key for key in keys - self._setbacks.halted}
        records = {each.record_key for each in pending}
        older = unscoped_keys(pending) if self.partner else set()
        snapshot = self.store.load(records | older, entities | holds.keys(), self.deadline)
        if older:
            adopt_unscoped(pending, snapshot.records)
        for entity, state in snapshot.states.items():
            if entity.kind == HOLD and Hold.of(state).active:
                self._setbacks.halted.add(holds[entity])
        return snapshot

    def _sql_round(self, pending: list[Pending], draft: Draft, _: Snapshot) -> None:
        round_ = SqlRound(self.service, draft, self.deadline, self.patience, self._setbacks)
        round_.run(self.store, pending)
        self.conflicts += round_.conflicts

    def _round(self, pending: list[Pending], draft: Draft, snapshot: Snapshot) -> None:
        answers: _Answers = []
        groups = self._decide(pending, draft, answers)
        durable, excused = set(snapshot.records), set[str]()
        try:
            for key in self.store.commit(groups, self.deadline):
                durable.add(key)
        except LeftOut as left_out:
            if left_out.throttled:
                logger.warning("The store is throttled", count=len(left_out.throttled))
            self._setbacks.faulty |= left_out.faulty
            excused = {*left_out.throttled, *left_out.faulty}
        finally:
            for each, (status, receipt, _) in answers:
                if each.record_key in durable:
                    each.outcome.settle(status, receipt)
        if not self.deadline.passed:  # or what is left may never have been sent
            settled = durable | excused
            self.conflicts += sum(each.record_key not in settled for each, _ in answers)

    def _decide(self, pending: list[Pending], draft: Draft, answers: _Answers) -> Iterator[Group]:
        """Yields each group's changes once they are whole, to be written while more is decided."""
        for group in grouped(pending):
            changes: Group = []
            for each in group:
                if self._setbacks.waits(each, draft):
                    continue
                try:
                    drafted = self._draft(each, draft)
                except Exception as error:
                    # What it was given may never commit. If so, it must not be blamed.
                    if _rests_on(each, changes):
                        break
                    self._setbacks.give_up(each, error)
                    if self._setbacks.late:
                        break
                    continue
                answers.append((each, drafted))
                changes += [drafted.change] if drafted.change else []
            if changes:
                yield changes
            if self._setbacks.late:
                return

    def _draft(self, each: Pending, draft: Draft) -> Drafted:
        if fault := self._setbacks.fault_of(each, draft):
            raise fault
        decide = partial(draft.decide, each)
        try:
            return self.patience.wait_for(decide, PATIENCE_SECONDS)
        except Interrupted as interrupt:
            raise Undecidable(str(interrupt)) from interrupt


def _rests_on(each: Pending, changes: Group) -> bool:
    touched = set(each.touched)
    return any(not touched.isdisjoint((made.key, *made.read)) for _, made in changes)


def _still_open(pending: list[Pending]) -> list[Pending]:
    return [each for each in pending if each.outcome.status is Status.UNFINISHED]
