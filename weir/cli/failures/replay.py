"""Reads the stream again, and sends what has no receipt."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from weir.cdk.names import Output
from weir.cli.deployment import Deployment
from weir.cli.errors import WeirError
from weir.cli.failures import shards
from weir.cli.failures.triage import triage
from weir.cli.options import Options
from weir.cli.reading import Reader
from weir.cli.sending.running import if_cut_short, in_words, results_of
from weir.cli.sending.spool import Spool
from weir.cli.sending.via import Via
from weir.cli.terminal import counted, print_error, print_json, print_line, tracked
from weir.model.limits import MAX_RECEIPTS
from weir.runtime.message import Message
from weir.runtime.opening import open_message


def replay(options: Options, since: datetime, now: datetime, timeout: float | None) -> bool:
    """Whether every message is a command that has its receipt, or is on its way to one."""
    deployment = options.deployment()
    reader = Reader(deployment)
    counts = Counter(read=0, already_recorded=0, sent=0, skipped=0, failed=0)
    # All is read before any is sent, so the replay never meets its own writes.
    with Spool() as missing:
        with if_cut_short(lambda: "Stopped while reading the stream. Nothing was sent."):
            messages = tracked(_messages(deployment, since, now), "Reading")
            while some := list(islice(messages, MAX_RECEIPTS)):
                counts["read"] += len(some)
                for verdict in triage(deployment.service, reader, some):
                    if verdict.missing:
                        missing.add(verdict.missing)
                    elif verdict.refusal:
                        counts["skipped"] += 1
                        print_error(f"Skipped record {verdict.message.ref}, {verdict.refusal}")
                    else:
                        counts["already_recorded"] += 1
        for result in results_of(deployment, Via.STREAM, missing, timeout):
            counts["sent"] += 1
            if not result.ok:
                counts["failed"] += 1
                print_error(in_words(result))
    if options.json:
        print_json(counts)
    else:
        print_line(
            f"Read {counted(counts['read'], 'message')}: {counts['sent']:,} sent again, "
            f"{counts['already_recorded']:,} already had a receipt, "
            f"{counts['skipped']:,} can never succeed."
        )
    return not (counts["skipped"] or counts["failed"])


def _messages(deployment: Deployment, since: datetime, now: datetime) -> Iterator[Message]:
    kinesis, stream = deployment.client("kinesis"), deployment.output(Output.STREAM_NAME)
    summary = kinesis.describe_stream_summary(StreamName=stream)["StreamDescriptionSummary"]
    hours = summary["RetentionPeriodHours"]
    # Kinesis itself would start from its oldest record, and say nothing of the gap.
    if since < now - timedelta(hours=hours):
        raise WeirError(
            f"The stream keeps {hours} hours, so records from {since:%Y-%m-%d %H:%M %Z} are gone. "
            f"To replay all that is left, use --since {hours}h."
        )
    for page in shards.pages(kinesis, stream, since, now):
        for record in page:
            yield from open_message(Message(record["SequenceNumber"], record["Data"]))
