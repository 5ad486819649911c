"""Makes CloudFormation refuse what would forget every id and entity, with no lookup.

That is a change of store, or a new store beside one that `cdk destroy` kept.
"""

from aws_cdk import CfnOutput, CfnParameter, CfnRule, Fn
from aws_cdk import aws_ssm as ssm
from constructs import Construct, IConstruct

from weir.cdk.shared import Shared

_ADOPTED = "adopted"


def guard_store(scope: Construct, shared: Shared) -> None:
    kind, worded = shared.settings.store, shared.naming.worded
    # A deployment can leave its own instance for a restored one, but never come back to a new one.
    allowed = [_ADOPTED, kind] if shared.settings.database_host else [kind]
    # `cdk deploy` keeps a parameter's deployed value, so the default counts only the first time.
    first = CfnParameter(
        scope,
        "DeployedStore",
        default=allowed[0],
        description=worded("weir:ledger, as first deployed."),
    )
    CfnRule(scope, "SameStore").add_assertion(
        Fn.condition_contains(allowed, first.value_as_string)
        if allowed[1:]
        else Fn.condition_equals(first.value_as_string, kind),
        worded(
            f"weir:ledger is {kind}, but this deployment was made with the other store, or with "
            "weir:database_host, and would forget every id and entity. Set it back, or start a "
            "new deployment with another weir:name."
        ),
    )
    # For tools that do not keep parameters: an export cannot change while a stack imports it.
    CfnOutput(scope, "Store", value=kind, export_name=shared.naming.store_export)


def create_once(scope: Construct, shared: Shared, *store: IConstruct) -> None:
    """A marker with a fixed name outlives the stack, and a second creation fails on it.

    The table itself cannot have one: naming a table that exists would replace it.
    """
    marker = ssm.CfnParameter(
        scope,
        "StoreAlreadyExists",  # what CloudFormation's error shows
        name=shared.naming.marker,
        type="String",
        value="Stops a new, empty store beside the one that was kept. Delete it only with that.",
    )
    marker.apply_removal_policy(shared.removal_policy)
    for part in store:
        part.node.add_dependency(marker)
