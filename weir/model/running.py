"""Runs an SQL function, and says what became of each of its commands."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from weir.model.commands import Command
from weir.model.context import Context, Reject
from weir.model.deciding import extras_of
from weir.model.dumping import Json
from weir.model.names import EntityId
from weir.model.receipts import Receipt, Verdict, as_recorded, time_text
from weir.model.rules import Rule
from weir.model.transaction import Transaction

Ran = Json | Reject  # what goes in the receipt of a command that is applied, or why it is not


def run_sql(rule: Rule, commands: Sequence[Command], db: Transaction, now: datetime) -> list[Ran]:
    """Raises whatever the function does. After any `Reject`, its writes must be rolled back."""
    assert rule.db
    copies = list(map(rule.own_copy, commands))
    events: list[list[Json]] = [[] for _ in commands]
    arguments: dict[str, Any] = {rule.db: db}
    if rule.context:
        contexts = [Context(as_recorded(now), {}, each) for each in events]
        arguments[rule.context] = contexts if rule.batch else contexts[0]
    returned = rule.function(copies if rule.batch else copies[0], **arguments)

    results = [returned]
    if rule.batch:
        results = [None] * len(commands) if returned is None else returned
        if not isinstance(results, list) or len(results) != len(commands):
            raise TypeError("Return None, or a list with a result or a Reject for each command.")
    return list(map(_ran, results, events))


def receipt_of(key: EntityId, content: Json, now: datetime, ran: Ran, origin: Json) -> Receipt:
    reason, extras = (ran.reason, {}) if isinstance(ran, Reject) else (None, ran)
    return Verdict(content, time_text(now), reason, None, origin).receipt(key, None, **extras)


def _ran(result: object, events: list[Json]) -> Ran:
    try:
        return extras_of(result, events)
    except Reject as rejection:
        return rejection
