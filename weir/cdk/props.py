"""The prop that stands for each key, in the words of a message."""

_OWNERS = {
    "queue": "QueueWay",
    "stream": "StreamWay",
    "topic": "TopicWay",
    "direct": "DirectWay",
    "alb": "AlbWay",
    "edge": "EdgeWay",
    "alarm": "Monitoring",
}
# The others are the key less its first word, if that is an owner's, or else the Backend's.
_PROPS = {
    "name": "id for the Backend",
    "ledger": "Backend's store",
    "ordered_concurrency": "QueueWay's ordered_concurrency",
    "queue_order": "QueueWay's queue_order",
    "read_concurrency": "QueueWay's read_concurrency",
    "api_logging_role": "QueueWay's api_logging_role",
    "database_host": "Backend's database",
    "database_port": "ExistingDatabase's port",
    "database_name": "ExistingDatabase's name",
    "database_secret_arn": "ExistingDatabase's secret",
    "database_vpc_id": "ExistingDatabase's vpc",
    "database_subnet_ids": "ExistingDatabase's subnets",
    "database_security_group_id": "ExistingDatabase's security_group",
    "database_schema": "ExistingDatabase's schema",
    "database_endpoints": "ExistingDatabase's endpoints",
    "database_authority": "ExistingDatabase's authority",
    "alb_vpc_id": "AlbWay's vpc",
    "alb_subnet_ids": "AlbWay's subnets",
    "edge_audience": "EdgeWay's audiences",
    "edge_scope": "EdgeWay's token_scope",
}


def prop_for(key: str) -> str:
    first, _, rest = key.partition("_")
    usual = f"{_OWNERS[first]}'s {rest}" if first in _OWNERS else f"Backend's {key}"
    return _PROPS.get(key, usual)
