"""One key's commands, sent one after another, through the ways that keep their order."""

from weir.cdk.names import Output
from weir.cli.checks.claims import Claim, Finding, Outcome
from weir.cli.checks.samples import samples_of, with_id
from weir.cli.deployment import Deployment
from weir.cli.reading import Reader
from weir.cli.sending.sender import Undelivered, send
from weir.cli.sending.via import Via
from weir.model.commands import key_of

_COMMANDS = 12  # more than a batch


def check_order(deployment: Deployment, name: str, timeout: float) -> Claim:
    """The first sample, many times over. No entity may have `name` in its own yet."""
    findings = [_through(deployment, via, name, timeout) for via in (Via.API, Via.QUEUE)]
    return Claim("One key's commands are decided in the order sent", findings)


def _through(deployment: Deployment, via: Via, name: str, timeout: float) -> Finding:
    if via is Via.API and deployment.outputs.get(Output.API_ORDER) == "false":
        return Finding(via, "not tried: it writes to the standard queue", Outcome.UNREACHED)
    sample = samples_of(deployment.service, f"{name}-{via}").applied
    commands = [with_id(sample, f"{name}-{via}.{number}") for number in range(_COMMANDS)]
    try:
        list(send(deployment, via, commands))
    except Undelivered as error:
        return Finding(via, " ".join(str(error).split()), Outcome.FAILED)
    reader, key = Reader(deployment), key_of(sample)
    ends = {result.command.id: result for result in reader.wait(commands, timeout)}
    for result in ends.values():
        if not result.receipt:
            return Finding(via, f"{result.status}: {result.reason}", Outcome.FAILED)
    if not key.kind:
        return Finding(via, "decided, but a Key has no entries to show order", Outcome.UNREACHED)
    applied = [each.id for each in commands if ends[each.id].ok]
    kept = ends[commands[0].id].ok and [entry.id for entry in reader.entries(key)] == applied
    entries = f"{len(applied)} {'entry' if len(applied) == 1 else 'entries'}"
    text = f"{_COMMANDS} sent, and {entries} {'in' if kept else 'out of'} that order"
    return Finding.of(via, text, holds=kept)
