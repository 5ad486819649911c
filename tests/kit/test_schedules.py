"""Each fault does what its name says. A sweep whose faults never struck would always pass."""

from random import Random

import pytest

from examples.inventory.service import Receive, service
from tests.postgres.server import need_postgres
from tests.services import depot
from weir.testing import Run
from weir.testing.faults import Fault
from weir.testing.receiving import body_of
from weir.testing.schedules import Playback, Schedule

COMMANDS = {
    "decide": [Receive(id=id, stock="tea", quantity=1) for id in "ab"],
    "sql": [depot.Place(id="a", sku="s0"), depot.Place(id="b", sku="s1")],
}


@pytest.fixture(scope="module", params=COMMANDS)
def start(request):
    commands = [(each.id, body_of(each)) for each in COMMANDS[request.param]]
    if request.param == "decide":
        return Run(service), commands
    need_postgres()
    return Run(depot.service, setup=depot.TABLES), commands


@pytest.mark.parametrize(
    ("schedule", "answers"),
    [
        (Schedule(1), "a applied, b applied"),
        (Schedule(9, twice=True), "a applied, a replayed, b applied, b replayed"),
        (Schedule(1, (Fault.CRASH_AFTER,)), "a replayed, b replayed"),
        (Schedule(1, (Fault.LOST_REPLY,)), "a replayed, b replayed"),
        (Schedule(2, (Fault.PARTIAL,)), "a replayed, b applied"),
        (Schedule(1, (Fault.RIVAL,)), "b applied, a applied"),
    ],
    ids=str,
)
def test_senders_get_the_answers_that_the_fault_leads_to(start, schedule, answers):
    if start[0].database and Fault.PARTIAL in schedule.faults:
        answers = "a replayed, b replayed"  # each has a transaction, and a crash after it
    playback = Playback(*start, schedule, Random(0), lambda _: True)
    playback.finish()
    assert ", ".join(f"{each.command.id} {each.status}" for each in playback.outcomes) == answers
