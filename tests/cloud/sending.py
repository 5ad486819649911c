"""Sends messages into the stand-in. Sending with boto3 works too, more slowly."""

import json
import uuid
from typing import NamedTuple

from tests.cloud.resources import backend, client
from tests.cloud.stacks import name_in
from weir.cdk.names import Output
from weir.model.names import EntityId, is_name
from weir.runtime.holds import Release, hold_of, instruction_text

POLLED = ("queue", "ordered", "stream")
ASYNCHRONOUS = ("topic", "event")
SYNCHRONOUS = ("invoke", "alb")
WAYS = (*POLLED, *ASYNCHRONOUS, *SYNCHRONOUS)
# Where one sender's commands for an account are applied in the order sent.
ORDERED = ("ordered", "stream", *SYNCHRONOUS)


class Answer(NamedTuple):
    receipt: dict | None = None
    refused: bool = False


def deposit(id="c1", amount=100, account="a1", **more):
    return {"id": id, "type": "deposit", "account": account, "amount": amount, **more}


def withdraw(id, amount, account="a1", **more):
    return deposit(id, amount, account, **more) | {"type": "withdraw"}


def transfer(id, amount, account="a1", to="a2"):
    return deposit(id, amount, account, to=to) | {"type": "transfer"}


def encode(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def function_of(cloud, way):
    return cloud.function("direct" if way in ("invoke", "event") else way)


def send(cloud, way, *messages):
    """Send commands or raw bytes, once each. Returns the answer to the last."""
    return [_send(cloud, way, message) for message in messages][-1]


def release(cloud, account):
    """As `weir failures redrive` asks for it."""
    order = Release(hold_of(EntityId("account", account)).name, uuid.uuid4().hex)
    send(cloud, "ordered", instruction_text(order).encode())


def send_until_answered(cloud, way, message):
    """As a synchronous caller must. On the other ways, acceptance is the only answer."""
    for _ in range(5):
        reply = send(cloud, way, message)
        if way not in SYNCHRONOUS:
            return Answer()
        if way == "alb" and reply.status < 500:
            return Answer(reply.json) if reply.status in (201, 409) else Answer(refused=True)
        if way == "invoke" and reply.get("errorType") in (None, "Refused"):
            return Answer(refused=True) if "errorType" in reply else Answer(reply)
    return Answer()


def _send(cloud, way, message):
    body, outputs = encode(message), cloud.outputs
    key = message.get("account", "a1") if isinstance(message, dict) else "a1"
    match way:
        case "queue":
            return backend("sqs").send_message(name_in(outputs[Output.QUEUE_URL]), body.decode())
        case "ordered":
            return backend("sqs").send_message(
                name_in(outputs[Output.ORDERED_QUEUE_URL]),
                body.decode(),
                group_id=key if isinstance(key, str) and is_name(key) else "a1",
                deduplication_id=uuid.uuid4().hex,
            )
        case "stream":
            name = outputs[Output.STREAM_NAME]
            return backend("kinesis").put_record(None, name, key, None, body)
        case "topic":
            return client("sns").publish(TopicArn=outputs[Output.TOPIC_ARN], Message=body.decode())
        case "event":
            return _invoke(cloud, body, "Event")
        case "invoke":
            return json.load(_invoke(cloud, body, "RequestResponse")["Payload"])
        case "alb":
            return cloud.alb.request("POST", "/commands", body)
    raise ValueError(way)


def _invoke(cloud, body, kind):
    name = cloud.outputs[Output.DIRECT_FUNCTION_NAME]
    return client("lambda").invoke(FunctionName=name, InvocationType=kind, Payload=body)
