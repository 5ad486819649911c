"""The service's samples, through every way. Leaves nothing that fires an alarm."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from botocore.exceptions import ConnectionError as CannotConnect
from botocore.exceptions import HTTPClientError, SSLError

from weir.cdk.names import Output
from weir.cli.checks.claims import Claim, Finding, Outcome
from weir.cli.checks.samples import HOW_TO_DECLARE, samples_of, with_id
from weir.cli.checks.stored import fault_in, totals
from weir.cli.deployment import Deployment
from weir.cli.outgoing import Outgoing
from weir.cli.reading import Reader
from weir.cli.results import Result, Status
from weir.cli.sending.sender import Undelivered, send
from weir.cli.sending.via import Via
from weir.cli.web import Front
from weir.model.commands import key_of
from weir.model.names import EntityId


class _Probe(NamedTuple):
    """How a way is tried, and shown."""

    name: str
    via: Via
    output: Output
    route: str


_PROBES = (
    _Probe("queue", Via.API, Output.API_URL, "signed POST → API Gateway → SQS → Lambda"),
    _Probe("stream", Via.STREAM, Output.STREAM_NAME, "Kinesis → Lambda"),
    _Probe("topic", Via.TOPIC, Output.TOPIC_ARN, "SNS → Lambda"),
    _Probe("event", Via.EVENT, Output.DIRECT_FUNCTION_NAME, "Lambda, as an Event"),
    _Probe("invoke", Via.INVOKE, Output.DIRECT_FUNCTION_NAME, "Lambda, as a RequestResponse"),
    _Probe("alb", Via.ALB, Output.ALB_URL, "POST → load balancer → Lambda"),
)
_ROUTE_WIDTH = max(len(way.route) for way in _PROBES)


def check_ways(deployment: Deployment, name: str, timeout: float) -> Iterator[Claim]:
    """No entity may have `name` in its own yet.

    A repeat leaves no trace, and nor does a way that is broken. So a witness follows the first
    sample down each way, and its receipt shows that the way reaches the store. It is the sample
    that is rejected, or if there is none, the first again under another name.
    """
    reader, service = Reader(deployment), deployment.service
    for kind in service.kinds:
        reader.state(EntityId(kind, name))  # a deployment that lacks it fails here, unwritten
    if not service.make_samples:
        yield _without_writing(reader, name)
        return

    unreached = _out_of_reach(deployment)
    ways = [w for w in _PROBES if w.output in deployment.outputs and w.name not in unreached]
    applied, rejected = samples_of(service, name)
    key = key_of(applied)
    first = with_id(applied, f"{name}.first")
    witnesses = [
        with_id(rejected or samples_of(service, f"{name}-{w.name}").applied, f"{name}.{w.name}")
        for w in ways
    ]

    with ThreadPoolExecutor(len(ways)) as pool:
        answers = list(pool.map(partial(_send, deployment), ways, [first] * len(ways)))
        if any(answer.ok for answer in answers):
            list(reader.wait([first], timeout))  # ahead of it, a witness might be applied
        sent = list(pool.map(partial(_follow, deployment), ways, answers, witnesses))
    ends = {r.command.id: r for r in reader.wait((r.command for r in sent if _taken(r)), timeout)}
    seen = [ends.get(each.command.id, each) for each in sent]

    yield Claim(
        f"One {applied.type}, sent through {len(ways)} "
        f"{'way' if len(ways) == 1 else 'ways at once'}, lands once",
        [
            *map(_way_finding, ways, answers, seen),
            *(Finding(way, why, Outcome.UNREACHED) for way, why in unreached.items()),
            _one_entry(reader, key, first.id) if key.kind else _one_receipt(reader, first.id),
        ],
    )
    if rejected:
        reasons = [str(each.reason) for each in seen if each.status is Status.REJECTED]
        said = ", ".join(dict.fromkeys(reasons)) or "rejected"
        text = f"{said}, with a receipt, on {len(reasons)} of {len(ways)}"
        finding = Finding.of(rejected.type, text, holds=len(reasons) == len(ways))
        yield Claim("A command that breaks a rule is rejected", [finding])


def _without_writing(reader: Reader, name: str) -> Claim:
    unknown = reader.receipt(name) is None
    return Claim(
        "The API reaches the store",
        [
            Finding.of("read", "signed request → API Gateway → Lambda → store", holds=unknown),
            Finding("ways", f"not tried: {HOW_TO_DECLARE}", Outcome.UNREACHED),
        ],
    )


def _out_of_reach(deployment: Deployment) -> dict[str, str]:
    found = {}
    if Output.ALB_URL in deployment.outputs and not (
        deployment.emulator or _alb_answers(deployment)
    ):
        found["alb"] = "not reached: run this from its VPC, or from weir:alb_allowed_cidrs"
    if Output.EDGE_URL in deployment.outputs:
        found["edge"] = "not reached: it takes only a partner's token"
    return found


def _alb_answers(deployment: Deployment) -> bool:
    try:
        reply = Front.alb(deployment).request("GET", "/")
    except (SSLError, HTTPClientError):
        return True  # it took the connection, and sending will show the fault
    except CannotConnect:
        return False
    # A proxy that cannot reach it answers with an error of its own.
    return reply.status == 200 or reply.headers.get("server", "").startswith("awselb")


def _send(deployment: Deployment, way: _Probe, command: Outgoing) -> Result:
    try:
        [answer] = send(deployment, way.via, [command])
    except Undelivered as error:
        return Result(command, Status.UNCONFIRMED, reason=" ".join(str(error).split()))
    return answer


def _follow(deployment: Deployment, way: _Probe, answer: Result, witness: Outgoing) -> Result:
    return _send(deployment, way, witness) if answer.ok else answer._replace(receipt=None)


def _taken(result: Result) -> bool:
    return result.status is Status.ACCEPTED


def _way_finding(way: _Probe, answer: Result, witness: Result) -> Finding:
    if witness.receipt is None:
        return Finding(way.name, f"{witness.status}: {witness.reason}", Outcome.FAILED)
    said = "receipt" if answer.receipt else "accepted"
    if answer.receipt and answer.receipt.entity.kind:
        said += f", version {answer.receipt.version}"
    return Finding(way.name, f"{way.route:{_ROUTE_WIDTH}}   {said}", Outcome.PASSED)


def _one_receipt(reader: Reader, command_id: str) -> Finding:
    """For a command with no entity. Only the service knows what its SQL should leave."""
    if not (receipt := reader.receipt(command_id)):
        return Finding("store", f"{command_id} has no receipt", Outcome.FAILED)
    text = ": ".join(filter(None, [f"its receipt says {receipt.status}", receipt.reason]))
    return Finding.of("store", text, holds=receipt.applied)


def _one_entry(reader: Reader, entity: EntityId, command_id: str) -> Finding:
    state = reader.state(entity)
    if fault := fault_in(reader, entity, state, [command_id]):
        return Finding("store", fault, Outcome.FAILED)
    assert state
    text = ", and ".join(filter(None, [f"{entity} has 1 entry", totals([state])]))
    return Finding("store", text, Outcome.PASSED)
