"""The failure bucket: parked messages, and Lambda's records of what it gave up on."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from typing import Any

from weir.cdk.names import Output
from weir.cli.deployment import CALLS_AT_ONCE, Deployment
from weir.cli.errors import WeirError
from weir.cli.failures import objects as stored
from weir.cli.failures.failure import Failure, failure_id, hold_in
from weir.cli.failures.selection import FailureWay, Selection
from weir.cli.retrying import persist
from weir.runtime.deliveries import KEPT_PREFIX
from weir.runtime.message import Message
from weir.runtime.metrics import Way
from weir.runtime.parked import HELD_PREFIX, PARKED_PREFIX, parked_object, sent_seconds

_INVOCATIONS_PREFIX = "aws/lambda/async/"
_KEYS_PER_DELETE = 1000
_LARGEST_OBJECT = 32 * 2**20  # Lambda's largest record holds a 6 MB event, escaped

Listed = dict[str, Any]  # as ListObjectsV2 gives it


class Bucket:
    def __init__(self, deployment: Deployment) -> None:
        self._name = deployment.output(Output.FAILURE_BUCKET_NAME)
        self._s3 = deployment.client("s3")

    def objects(self, selection: Selection, prefix: str = "") -> list[Listed]:
        """Oldest first."""
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix)
        listed = (each for page in pages for each in page.get("Contents", []))
        chosen = (each for each in listed if selection.has_id(failure_id(each["Key"])))
        return sorted(chosen, key=time_of)

    def in_stream_order(self, objects: list[Listed]) -> list[Listed]:
        """A shard's id is above its parents'. Only the object itself has its sequence number."""
        others = (
            _INVOCATIONS_PREFIX,
            HELD_PREFIX,
            KEPT_PREFIX,
            *(f"{PARKED_PREFIX}{w}/" for w in (Way.QUEUE, Way.TOPIC)),
        )
        batches = [each for each in objects if not each["Key"].startswith(others)]
        positions = {failure.source: failure.position for failure in self.read(batches)}
        return sorted(objects, key=lambda each: positions.get(each["Key"], ("",)))

    def read(self, objects: list[Listed]) -> Iterator[Failure]:
        """In order, and a few at a time: together they may not fit in memory."""
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            for start in range(0, len(objects), CALLS_AT_ONCE):
                reads = [partial(self._get, o) for o in objects[start : start + CALLS_AT_ONCE]]
                yield from filter(None, pool.map(persist, reads))

    def skim(self, objects: list[Listed]) -> Iterator[Failure]:
        """As `read`, but what waits behind the first of a hold is known only by its key."""
        holds: set[str | None] = set()
        wanted, behind = list[Listed](), list[Listed]()
        for each in objects:
            hold = hold_in(each["Key"])
            (behind if hold and hold in holds else wanted).append(each)
            holds.add(hold)
        yield from self.read(wanted)
        yield from (stored.unread(each["Key"], time_of(each)) for each in behind)

    def remove(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _KEYS_PER_DELETE):
            objects = [{"Key": key} for key in keys[start : start + _KEYS_PER_DELETE]]
            reply = self._s3.delete_objects(
                Bucket=self._name, Delete={"Objects": objects, "Quiet": True}
            )
            for error in reply.get("Errors", []):
                raise WeirError(f"S3 did not delete {error['Key']}: {error['Message']}")

    def park(self, way: FailureWay, message: Message, reason: str) -> None:
        """Under the function's own key, so that what it has parked is not parked twice."""
        stored_way = Way.DIRECT if way is FailureWay.EVENT else Way(way)
        self._s3.put_object(Bucket=self._name, **parked_object(stored_way, message, reason))

    def _get(self, listed: Listed) -> Failure | None:
        key, at = listed["Key"], time_of(listed)
        if listed["Size"] > _LARGEST_OBJECT:
            return stored.stray(key, at, b"", f"too large for a failure record: see {key}")
        try:
            reply = self._s3.get_object(Bucket=self._name, Key=key)
        except self._s3.exceptions.NoSuchKey:
            return None  # another run has dealt with it
        return stored.from_object(key, at, reply["Body"].read(), reply["Metadata"])


def time_of(listed: Listed) -> datetime:
    sent = sent_seconds(listed["Key"])
    at: datetime = datetime.fromtimestamp(sent, UTC) if sent else listed["LastModified"]
    return at
