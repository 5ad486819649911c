"""Spots the commands that a function has held or parked, for which no receipt will come."""

import time
from concurrent.futures import ThreadPoolExecutor
from math import inf

from botocore.exceptions import BotoCoreError, ClientError

from weir.cdk.names import Output
from weir.cli.deployment import CALLS_AT_ONCE, Deployment
from weir.cli.outgoing import Outgoing
from weir.model.limits import MAX_COMMAND_BYTES
from weir.runtime.parked import HELD_PREFIX, PARKED_PREFIX, way_and_reason

_SECONDS_BETWEEN_LOOKS = 2
_MOST_OBJECTS = 10_000  # under each prefix


class NewFailures:
    """Make it before sending. What it misses, or may not read, is left to the timeout."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._since = int(time.time())  # an older copy may have failed before its cause was mended
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        self._read: set[str] = set()
        self._reasons: dict[bytes, str] = {}  # by body

    def reason_for(self, command: Outgoing) -> str | None:
        if time.monotonic() >= self._next_look:
            try:
                self._look()
                self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            except (BotoCoreError, ClientError):
                self._next_look = inf
        return self._reasons.get(command.body.encode())

    def _look(self) -> None:
        s3 = self._deployment.client("s3")
        bucket = self._deployment.output(Output.FAILURE_BUCKET_NAME)

        def read(key: str) -> None:
            reply = s3.get_object(Bucket=bucket, Key=key)
            place = key.partition("/")[0]
            if {"way", "reason"} <= reply["Metadata"].keys():
                _, reason = way_and_reason(reply["Metadata"])
                self._reasons[reply["Body"].read()] = f"{place} as a failure: {reason}"

        new = {
            each["Key"]
            for prefix in (HELD_PREFIX, PARKED_PREFIX)
            for page in s3.get_paginator("list_objects_v2").paginate(
                Bucket=bucket, Prefix=prefix, PaginationConfig={"MaxItems": _MOST_OBJECTS}
            )
            for each in page.get("Contents", [])
            if each["LastModified"].timestamp() >= self._since and each["Size"] <= MAX_COMMAND_BYTES
        }
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            list(pool.map(read, new - self._read))
        self._read |= new
