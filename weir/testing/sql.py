"""A store that runs SQL functions on a real server, and keeps all else in memory."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from weir.model.names import EntityId
from weir.model.receipts import Receipt
from weir.model.transaction import Transaction
from weir.runtime.deadline import Deadline
from weir.runtime.stores import work
from weir.runtime.stores.protocol import Group, Moves, Snapshot
from weir.testing.receiving import Halt
from weir.testing.store import MemoryStore

if TYPE_CHECKING:
    from weir.runtime.stores.postgres.store import PostgresStore

_MOST_CONTENTIONS = 100


class SqlStore:
    """For one invocation. The memory gets a copy of each record that the server has committed."""

    bills_conflicts = False

    def __init__(self, memory: MemoryStore, server: "PostgresStore") -> None:
        self._memory, self._server = memory, server
        self._contentions = 0

    def load(
        self, keys: Collection[str], entities: Collection[EntityId], deadline: Deadline
    ) -> Snapshot:
        with _halting():
            found = self._server.load(keys, (), deadline).records
        self._memory.records |= {key: found[key] for key in keys if key in found}
        return self._memory.load(keys, entities, deadline)

    def commit(self, groups: Iterable[Group], deadline: Deadline) -> Iterator[str]:
        return self._memory.commit(groups, deadline)

    def swap(self, moves: Sequence[Moves], deadline: Deadline) -> list[bool]:
        return self._memory.swap(moves, deadline)

    def entries(
        self, entity: EntityId, after: int, limit: int, deadline: Deadline
    ) -> list[Receipt]:
        return self._memory.entries(entity, after, limit, deadline)

    @contextmanager
    def work(self, deadline: Deadline) -> Iterator["_Work"]:
        with _halting(), self._server.work(deadline) as real:
            yield _Work(self, real, deadline)

    def executed(self) -> None:
        """The function has run a statement. This and the next three are where a sweep strikes."""

    def committing(self, keys: Collection[str]) -> None:
        """These records are about to be committed."""

    def committed(self) -> None:
        """They have been."""

    def contended(self) -> None:
        """The clock stands still, so the receiver would try again for ever."""
        self._contentions += 1
        if self._contentions >= _MOST_CONTENTIONS:
            raise RuntimeError(
                f"A function met a lock or a conflict {_MOST_CONTENTIONS} times. "
                "Has the test left a transaction open?"
            )


class _Work:
    def __init__(self, store: SqlStore, real: work.Work, deadline: Deadline) -> None:
        self._store, self._real, self._deadline = store, real, deadline

    @contextmanager
    def attempt(self, locks: Collection[EntityId] = ()) -> Iterator["_Attempt"]:
        try:
            with self._real.attempt(locks) as real:
                yield (attempt := _Attempt(self._store, real))
        except work.Contended:
            self._store.contended()
            raise
        if attempt.recorded:
            self._store.load(attempt.recorded, (), self._deadline)
            self._store.committed()

    @contextmanager
    def hurried(self, committed: list[bool]) -> Iterator["_Work"]:
        yield self

    def begin(self) -> NoReturn:
        """So the receiver takes an `attempt`, between whose statements a rival can come."""
        raise work.RolledBack


class _Attempt:
    def __init__(self, store: SqlStore, real: work.Attempt) -> None:
        self.db = _Db(store, real.db)
        self.recorded: list[str] = []
        self._store, self._real = store, real

    def commit(self, records: Sequence[work.Keyed]) -> None:
        self._note(records)
        self._real.commit(records)

    def reject(self, records: Sequence[work.Keyed]) -> None:
        self._note(records)
        self._real.reject(records)

    def _note(self, records: Sequence[work.Keyed]) -> None:
        self.recorded = [record.key for _, record in records]
        self._store.committing(self.recorded)


class _Db:
    def __init__(self, store: SqlStore, real: Transaction) -> None:
        self._store, self._real = store, real

    def execute(self, query: Any, params: Any = None) -> Any:
        cursor = self._real.execute(query, params)
        self._store.executed()
        return cursor

    def executemany(self, query: Any, params_seq: Any) -> None:
        self._real.executemany(query, params_seq)
        self._store.executed()


@contextmanager
def _halting() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise  # a sweep's lost reply, which is the receiver's to deal with
    except Exception as error:
        raise Halt from error
