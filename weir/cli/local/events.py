"""Listens to a back end's bus on the emulator, so that a local run can show what goes out."""

import json
from collections.abc import Iterator
from typing import Any

from weir.cdk.names import Output
from weir.cli.deployment import Deployment

_RULE = "weir-local"


class Listener:
    def __init__(self, deployment: Deployment) -> None:
        bus = deployment.output(Output.EVENT_BUS_NAME)
        self._sqs, events = deployment.client("sqs"), deployment.client("events")
        self._queue = self._sqs.create_queue(QueueName=f"{_RULE}-{bus}"[:80])["QueueUrl"]
        queue = self._sqs.get_queue_attributes(QueueUrl=self._queue, AttributeNames=["QueueArn"])
        events.put_rule(Name=_RULE, EventBusName=bus, EventPattern=json.dumps({"source": [bus]}))
        target = {"Id": _RULE, "Arn": queue["Attributes"]["QueueArn"]}
        events.put_targets(Rule=_RULE, EventBusName=bus, Targets=[target])
        if Output.TABLE_NAME not in deployment.outputs:
            # The schedule's first run is a minute away.
            relay = deployment.output(Output.RELAY_FUNCTION_NAME)
            deployment.client("lambda").invoke(
                FunctionName=relay, InvocationType="Event", Payload=b"{}"
            )

    def heard(self) -> Iterator[dict[str, Any]]:
        """Since it was last asked."""
        queue = {"QueueUrl": self._queue}
        while some := self._sqs.receive_message(**queue, MaxNumberOfMessages=10).get("Messages"):
            taken = [{"Id": it["MessageId"], "ReceiptHandle": it["ReceiptHandle"]} for it in some]
            self._sqs.delete_message_batch(**queue, Entries=taken)
            yield from (json.loads(message["Body"]) for message in some)
