"""Puts the status together. An unknown figure is None, and one that does not apply is absent."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from weir.cdk.names import Output
from weir.cdk.settings import ORDERED, READ
from weir.cli.deployment import CALLS_AT_ONCE, Deployment
from weir.cli.errors import WeirError
from weir.cli.status import sources
from weir.cli.status.resources import functions_of
from weir.cli.status.sources import OTHER, QUEUES, Figures, Objects
from weir.runtime.deliveries import WEBHOOK
from weir.runtime.metrics import RELAY, Way

_POLLED = (Way.QUEUE, ORDERED, Way.STREAM)
# The others answer their caller, so nothing waits in them and no failure is kept.
_BUFFERED = (*_POLLED, Way.TOPIC, Way.DIRECT, WEBHOOK, RELAY)
_DEAD_LETTERS: dict[str, Output] = {
    Way.QUEUE: Output.DEAD_LETTER_QUEUE_URL,
    Way.TOPIC: Output.TOPIC_DEAD_LETTER_QUEUE_URL,
}


class _Answers:
    """Asks side by side. One call that fails costs only its own figures."""

    def __init__(self, deployment: Deployment, pool: ThreadPoolExecutor) -> None:
        self.problems: dict[str, None] = {}
        self.polled = _POLLED if sources.has_outbox(deployment) else (*_POLLED, RELAY)
        self._deployment = deployment
        self._pool = pool
        self._asked: dict[str, Future[Any]] = {}

    def ask(self, subject: str, source: Callable[..., Any], *arguments: object) -> None:
        self._asked[subject] = self._pool.submit(source, self._deployment, *arguments)

    def get(self, subject: str, *unknown: str) -> Any:
        """If the call failed: the figures in `unknown` as None, or else None itself."""
        try:
            return self._asked[subject].result()
        except (BotoCoreError, ClientError, WeirError) as error:
            self.problems[f"{subject}: {error}"] = None
            return dict.fromkeys(unknown) or None


def gather(deployment: Deployment) -> dict[str, Any]:
    deployment.output(Output.FAILURE_BUCKET_NAME)  # without a deployment, say so and no more
    deployed = functions_of(deployment)
    shown = (*_POLLED, *Way, READ, WEBHOOK, RELAY)
    functions = {str(way): deployed[way] for way in shown if way in deployed}
    with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
        answers = _Answers(deployment, pool)
        _ask(answers, functions)
        if not deployment.emulator:  # which raises no alarms
            answers.ask("alarms", sources.firing_alarms)
    objects = answers.get("failure bucket")
    return {
        "name": deployment.name,
        "region": deployment.session.region_name,
        "at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "ways": {way: _figures(answers, way, objects) for way in functions},
        "held": objects and {"commands": objects.held.total(), "keys": len(objects.held)},
        "other_failures": _objects_of(OTHER, objects),
        "all_failures_counted": bool(objects and objects.complete),
        "alarms": None if deployment.emulator else answers.get("alarms"),
        "problems": list(answers.problems),
    }


def _ask(answers: _Answers, functions: dict[str, str]) -> None:
    answers.ask("failure bucket", sources.failure_objects, functions)
    if functions:
        answers.ask("metrics", sources.metrics, functions)
    for way, function in functions.items():
        answers.ask(f"{way} reservation", sources.reservation, function)
        if way in answers.polled:
            answers.ask(f"{way} poller", sources.poller, function)
        if way in _DEAD_LETTERS:
            answers.ask(f"{way} dead letters", sources.queue_length, _DEAD_LETTERS[way])
        if way in QUEUES:
            answers.ask(f"{way} backlog", sources.queue_length, QUEUES[way])
        if way == Way.STREAM:
            answers.ask("stream", sources.stream_limits)


def _figures(answers: _Answers, way: str, objects: Objects | None) -> Figures:
    figures: Figures = {}
    if way in _BUFFERED:
        places = [_objects_of(way, objects)]
        if way in _DEAD_LETTERS:
            places.append(answers.get(f"{way} dead letters"))
        failures = None if None in places else sum(filter(None, places))
        figures = {"oldest_seconds": None, "failures": failures}
        if way == WEBHOOK:
            del figures["oldest_seconds"]  # nothing waits in it
        if objects and objects.rescued[way]:
            figures["rescued"] = objects.rescued[way]
    if way == RELAY and way not in answers.polled:
        figures["backlog"] = None
    figures |= dict.fromkeys(["running", "errors", "throttles"])
    figures |= (answers.get("metrics") or {}).get(way, {})
    figures |= answers.get(f"{way} reservation", "reserved_concurrency")
    if way in answers.polled:
        figures |= answers.get(f"{way} poller", "poller", "batch_size")
    if way in QUEUES:
        figures["backlog"] = answers.get(f"{way} backlog")
        if figures["backlog"] == 0:
            figures["oldest_seconds"] = 0  # the metric is a minute or more behind the count
    if way == Way.STREAM:
        figures |= answers.get("stream", "shards", "retention_hours")
    return figures


def _objects_of(way: str, objects: Objects | None) -> int | None:
    """A listing that was cut short gives a lower bound, and one of 0 says nothing."""
    if objects is None or not (objects.complete or objects.by_way[way]):
        return None
    return objects.by_way[way]
