"""The ordered queue waits out an outage, and only near expiry is its backlog moved, in order."""

import json
import time

import pytest

from tests.cli.failing import listed
from tests.cli.running import weir
from tests.cloud.clock import DAY, HOUR, MINUTE
from tests.cloud.reading import parked, queued
from tests.cloud.resources import client
from tests.cloud.sending import deposit, send, withdraw
from tests.cloud.stacks import name_in
from tests.cloud.trouble import deny, die_before, on
from tests.monitoring.watching import firing
from weir.cdk.names import Output

__all__ = ["weir"]

RESCUE, POLLER = "Weir-queue-rescue", "Weir-ordered"


def rescued(cloud):
    return [json.loads(each.body)["id"] for each in parked(cloud)]


def waiting(cloud):
    return [json.loads(body)["id"] for body in queued(cloud, Output.ORDERED_QUEUE_URL)]


def test_a_backlog_of_ten_days_is_left_to_be_decided_in_order(cloud, ledger):
    cloud.pollers[POLLER].enabled = False
    send(cloud, "ordered", deposit("in"), withdraw("out", 100))
    time.sleep(10 * DAY)
    assert cloud.functions[RESCUE].invoke({}).error is None
    cloud.pollers[POLLER].enabled = True
    cloud.drain()

    assert (ledger.applied(), rescued(cloud)) == (["in", "out"], [])


def test_on_day_eleven_a_key_moves_whole_and_a_redrive_keeps_its_order(cloud, ledger, weir):
    cloud.pollers[POLLER].enabled = False
    pairs = [each for n in range(12) for each in (deposit(f"d{n}"), withdraw(f"w{n}", 100))]
    send(cloud, "ordered", *pairs[:-1])
    time.sleep(9 * DAY)
    send(cloud, "ordered", pairs[-1], deposit("young", account="a2"))
    time.sleep(2 * DAY)
    cloud.functions[RESCUE].invoke({})

    assert (len(rescued(cloud)), waiting(cloud)) == (24, ["young"])
    assert firing(cloud) == {"Rescued"}
    assert "ordered queue: its group had waited 11 days" in listed(weir)[0]["reason"]

    cloud.pollers[POLLER].enabled = True
    assert weir("failures redrive").code == 0
    cloud.drain()
    assert (ledger.applied(), listed(weir)) == ([each["id"] for each in pairs], [])


def test_a_group_that_a_crashing_function_keeps_hidden_is_waited_for(cloud):
    send(cloud, "ordered", deposit("first"), deposit("second"))
    time.sleep(12 * DAY)
    with cloud.wire.intercept(on("dynamodb", die_before)):
        cloud.pollers[POLLER].step()
        cloud.functions[RESCUE].invoke({})

    assert (rescued(cloud), waiting(cloud)) == (["first", "second"], [])


def test_a_look_that_fails_part_way_deletes_nothing_and_is_carried_on(cloud):
    send(cloud, "ordered", deposit("first"), deposit("second"))
    time.sleep(12 * DAY)
    with cloud.wire.intercept(on("PutObject", deny)):
        assert cloud.functions[RESCUE].invoke({}).error
    assert waiting(cloud) == ["first", "second"]

    time.sleep(5 * MINUTE)
    cloud.functions[RESCUE].invoke({})
    assert (rescued(cloud), waiting(cloud)) == (["first", "second"], [])


def test_a_queue_that_was_empty_yesterday_is_not_held_up_by_a_look(cloud):
    cloud.run(DAY)
    time.sleep(DAY)
    send(cloud, "ordered", deposit())
    run = cloud.functions[RESCUE].invoke({})

    assert run.error is None
    assert "ReceiveMessage" not in {call.operation for call in run.calls}


HEALTHY = {
    "ApproximateAgeOfOldestMessage": 2,
    "ApproximateNumberOfMessagesVisible": 40,
    "NumberOfMessagesDeleted": 9000,
    "Errors": 0,
    "Applied": 9000,
}


def after_an_hour_of(cloud, metrics):
    """A message of twelve days, which only a look can find."""
    send(cloud, "ordered", deposit("old"))
    time.sleep(12 * DAY)
    queue = "AWS/SQS", {"QueueName": name_in(cloud.outputs[Output.ORDERED_QUEUE_URL])}
    function = "AWS/Lambda", {"FunctionName": cloud.outputs[Output.ORDERED_FUNCTION_NAME]}
    own = "Weir", {"service": "Weir", "way": "queue"}
    sources = dict.fromkeys(["Errors", "Throttles"], function)
    sources |= dict.fromkeys(["Applied", "Unfinished", "StillHeld"], own)
    for name, value in metrics.items():
        namespace, dimensions = sources.get(name, queue)
        pairs = [{"Name": key, "Value": each} for key, each in dimensions.items()]
        if value is not None:
            point = {"MetricName": name, "Dimensions": pairs, "Value": value}
            client("cloudwatch").put_metric_data(Namespace=namespace, MetricData=[point])
    time.sleep(30 * MINUTE)


def test_a_busy_queue_that_is_healthy_is_not_held_up_and_is_judged_afresh_each_day(cloud):
    after_an_hour_of(cloud, HEALTHY)
    for _ in range(2):  # the second is past the hour
        run = cloud.functions[RESCUE].invoke({})
        assert run.error is None
        assert "ReceiveMessage" not in {call.operation for call in run.calls}
        time.sleep(HOUR)

    time.sleep(DAY - 2 * HOUR)
    cloud.functions[RESCUE].invoke({})
    assert rescued(cloud) == ["old"]


@pytest.mark.parametrize(
    "doubt",
    [
        {"ApproximateAgeOfOldestMessage": HOUR},
        {"ApproximateNumberOfMessagesVisible": 9001},
        {"ApproximateNumberOfMessagesVisible": 0, "NumberOfMessagesDeleted": 0},
        *({name: 1} for name in ("Errors", "Throttles", "Unfinished", "StillHeld")),
        *({name: None} for name in HEALTHY),
    ],
    ids=str,
)
def test_any_sign_of_trouble_or_missing_metric_brings_a_look(cloud, doubt):
    after_an_hour_of(cloud, HEALTHY | doubt)
    assert cloud.functions[RESCUE].invoke({}).error is None
    assert rescued(cloud) == ["old"]


def test_metrics_that_cannot_be_read_bring_a_look(cloud):
    after_an_hour_of(cloud, HEALTHY)
    with cloud.wire.intercept(on("monitoring", deny)):
        assert cloud.functions[RESCUE].invoke({}).error is None
    assert rescued(cloud) == ["old"]
