"""Whether CloudWatch shows that a busy ordered queue can have no old message."""

from datetime import UTC, datetime, timedelta
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from weir.runtime.aws import CLIENT_CONFIG
from weir.runtime.environment import Variable
from weir.runtime.log import logger
from weir.runtime.metrics import DEPLOYMENT_DIMENSION, NAMESPACE, WAY_DIMENSION, Metric, Way
from weir.runtime.rescue.watched import Watched

_HOUR = 3600


def plainly_healthy(queue: Watched) -> bool:
    """SQS's age may leave out a message that was received three times, so it is not enough.

    Such a message is either still failing, which shows every few minutes, or in a backlog.
    """
    try:
        hour = _last_hour(queue)
    except (BotoCoreError, ClientError) as error:
        logger.warning("Cannot read the ordered queue's metrics", reason=str(error))
        return False
    # Weir's own metrics have no zeros. `applied` shows that they are arriving.
    if not all(hour.get(name) for name in ("age", "waiting", "deleted", "errors", "applied")):
        return False
    # A release of held commands that keeps failing shows only as `held`.
    troubles = (hour.get(name) for name in ("errors", "throttles", "unfinished", "held"))
    return (
        max(hour["age"]) < _HOUR
        and max(hour["waiting"]) < sum(hour["deleted"])
        and all(values is not None and not any(values) for values in troubles)
    )


def _last_hour(queue: Watched) -> dict[str, list[float]]:
    """Less any metric that CloudWatch gave only in part."""
    sqs = "AWS/SQS", {"QueueName": queue.url.rpartition("/")[2]}
    function = "AWS/Lambda", {"FunctionName": queue.consumer}
    own = NAMESPACE, {DEPLOYMENT_DIMENSION: Variable.DEPLOYMENT.read(), WAY_DIMENSION: Way.QUEUE}
    now = datetime.now(UTC)
    reply = boto3.client("cloudwatch", config=CLIENT_CONFIG).get_metric_data(
        MetricDataQueries=[
            _query("age", *sqs, "ApproximateAgeOfOldestMessage", "Maximum"),
            _query("waiting", *sqs, "ApproximateNumberOfMessagesVisible", "Maximum"),
            _query("deleted", *sqs, "NumberOfMessagesDeleted"),
            _query("errors", *function, "Errors"),
            _query("throttles", *function, "Throttles"),
            _query("applied", *own, Metric.APPLIED),
            _query("unfinished", *own, Metric.UNFINISHED),
            _query("held", *own, Metric.STILL_HELD),
        ],
        StartTime=now - timedelta(seconds=_HOUR),
        EndTime=now,
    )
    results = reply["MetricDataResults"]
    return {each["Id"]: each["Values"] for each in results if each["StatusCode"] == "Complete"}


def _query(
    id: str, namespace: str, dimensions: dict[str, str], name: str, statistic: str = "Sum"
) -> Any:
    pairs = [{"Name": key, "Value": str(value)} for key, value in dimensions.items()]
    metric = {"Namespace": namespace, "MetricName": str(name), "Dimensions": pairs}
    return {"Id": id, "MetricStat": {"Metric": metric, "Period": _HOUR, "Stat": statistic}}
