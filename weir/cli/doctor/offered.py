"""Checks that AWS offers this account, in this region, what the settings ask for."""

from collections.abc import Iterator

from botocore.exceptions import ClientError

from weir.cdk.budget import INSTANCES, InstanceType
from weir.cdk.names import Output
from weir.cli.doctor.diagnosis import Diagnosis
from weir.cli.doctor.target import Target
from weir.runtime.metrics import Way

_FREE_INSTANCE: InstanceType = "t4g.micro"
_FREE_BACKUP_DAYS = 1


def account_plan(target: Target) -> Diagnosis:
    """What is deployed already has been allowed, whatever the plan."""
    settings, deployed = target.settings, target.outputs
    new_stream = Way.STREAM in settings.ways and Output.STREAM_NAME not in deployed
    no_kinesis = new_stream and _no_kinesis(target)
    try:
        free = _is_free(target)
    except ClientError:
        if not no_kinesis:
            raise
        free = False
    if not (free or no_kinesis):
        return Diagnosis("ok", "Not on the Free plan.")

    refused = {Way.STREAM: "Kinesis"} if new_stream else {}
    # No call tells. Once the alarms exist, a refusal harms nothing, so it may then be tried.
    if Way.ALB in settings.ways and not {Output.ALB_URL, Output.ALARM_TOPIC_ARN} & deployed.keys():
        refused[Way.ALB] = "perhaps a load balancer"
    what, changes = list(refused.values()), []
    if refused:
        changes.append(f"weir:ways to {','.join(w for w in settings.ways if w not in refused)}")
    if Way.ALB in refused and settings.has_edge:
        changes.append("weir:edge_issuer and weir:edge_audience to nothing")
    if free and settings.has_own_instance and Output.AUDIT_FUNCTION_NAME not in deployed:
        for thing, change in _beyond_a_free_database(target):
            what.append(thing)
            changes.append(change)

    account = "The account is on the Free plan" if free else "The account is new or restricted"
    if not changes:
        return Diagnosis("ok", f"{account}, and the settings fit it.")
    later = " Once that is deployed, you can try adding alb." if Way.ALB in refused else ""
    return Diagnosis(
        "failed",
        f"{account}, so AWS would refuse these in mid-deployment: {', '.join(what)}.",
        f"Upgrade the account, or set {'; '.join(changes)}.{later}",
    )


def _beyond_a_free_database(target: Target) -> Iterator[tuple[str, str]]:
    settings = target.settings
    if (days := settings.database_backup_days) > _FREE_BACKUP_DAYS:
        yield f"{days} days of backups", f"weir:database_backup_days to {_FREE_BACKUP_DAYS}"
    if settings.database_standby:
        yield "perhaps a standby", "weir:database_standby to false"
    if settings.instance_type != _FREE_INSTANCE:
        yield f"a {settings.instance_type}", f"weir:database_instance_type to {_FREE_INSTANCE}"
    if (settings.database_connections or 0) > (most := INSTANCES[_FREE_INSTANCE].connections):
        yield f"over {most} connections", f"weir:database_connections to {most}"


def _is_free(target: Target) -> bool:
    freetier = target.deployment.client("freetier")
    try:
        return bool(freetier.get_account_plan_state()["accountPlanType"] == "FREE")
    except freetier.exceptions.ResourceNotFoundException:
        return False  # an account from before there were plans


def _no_kinesis(target: Target) -> bool:
    try:
        target.deployment.client("kinesis").list_streams(Limit=1)
    except ClientError as error:
        return error.response["Error"]["Code"] == "SubscriptionRequiredException"
    return False


def instance_type(target: Target) -> Diagnosis:
    settings, rds = target.settings, target.deployment.client("rds")

    def is_offered(name: str) -> bool:
        listing = rds.get_paginator("describe_orderable_db_instance_options")
        pages = listing.paginate(Engine="postgres", DBInstanceClass=f"db.{name}")
        return any(pages.search("OrderableDBInstanceOptions[]"))

    wanted = settings.instance_type
    if is_offered(wanted):
        return Diagnosis("ok", f"{target.region} has {wanted}.")
    enough = (n for n, it in INSTANCES.items() if it.connections >= settings.connection_budget)
    by_price = sorted(enough, key=lambda name: INSTANCES[name].dollars_an_hour)
    other = next(filter(is_offered, by_price), None)
    return Diagnosis(
        # One that is running may be of a type that is no longer sold.
        "warning" if Output.AUDIT_FUNCTION_NAME in target.outputs else "failed",
        f"RDS offers no {wanted} in {target.region}.",
        f"Set weir:database_instance_type to {other}." if other else "Use another region.",
    )
