"""Runs the checks side by side, and prints each with its fix."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from botocore.exceptions import BotoCoreError, ClientError, ProfileNotFound

from weir.cdk.names import EDGE_REGION
from weir.cli.cdk_settings import is_own_app
from weir.cli.doctor import account, changes, edge, offered
from weir.cli.doctor.diagnosis import Diagnosis
from weir.cli.doctor.target import Target
from weir.cli.options import Options
from weir.cli.terminal import print_json, print_line

Check = Callable[[Target], Diagnosis]


def examine(options: Options, cdk_arguments: list[str]) -> bool:
    """Whether nothing stands in the way of a deployment."""
    diagnoses = _diagnoses(Target.of(options, cdk_arguments))
    ready = all(diagnosis.status != "failed" for diagnosis in diagnoses.values())
    if options.json:
        checks = [{"check": name, **diagnosis._asdict()} for name, diagnosis in diagnoses.items()]
        print_json({"ready": ready, "checks": checks})
        return ready
    for name, (status, detail, fix) in diagnoses.items():
        print_line(f"{status:9}{name:16}{detail}")
        if fix:
            print_line(f"{'':25}{fix}")
    return ready


def _diagnoses(target: Target) -> dict[str, Diagnosis]:
    try:
        diagnoses = {"region": account.region(target)}
    except ProfileNotFound as error:
        fix = "Name one that `aws configure list-profiles` shows."
        return {"credentials": Diagnosis("failed", str(error), fix)}
    diagnoses["credentials"] = account.credentials(target)
    if any(diagnosis.status == "failed" for diagnosis in diagnoses.values()):
        return diagnoses

    if is_own_app():
        # The other checks go by `weir:` settings. Synthesis checks such an app's props.
        return diagnoses | {"bootstrap": _attempt(target, account.bootstrap)}

    checks: dict[str, Check] = {}
    if not target.options.local:  # the emulator has no plan, and gets no alarms
        checks |= {"account plan": offered.account_plan, "alarms": changes.alarms}
    if target.settings.has_own_instance:
        checks["instance type"] = offered.instance_type
    checks["bootstrap"] = account.bootstrap
    if target.settings.has_edge and target.region != EDGE_REGION:
        checks["edge bootstrap"] = account.edge_bootstrap
    checks |= edge.checks(target)
    checks |= {
        "stacks": changes.dropped_stacks,
        "ledger": changes.store,  # named after weir:ledger
        "concurrency": account.concurrency,
        "logging role": account.logging_role,
    }
    with suppress(BotoCoreError, ClientError):
        _ = target.deployment.stacks  # once, not by each check that needs them
    with ThreadPoolExecutor(len(checks)) as pool:
        attempts = pool.map(partial(_attempt, target), checks.values())
        return diagnoses | dict(zip(checks, attempts, strict=True))


def _attempt(target: Target, check: Check) -> Diagnosis:
    """The CDK deploys through roles of its own, so the user may well lack a check's permission."""
    try:
        return check(target)
    except (BotoCoreError, ClientError) as error:
        fix = "Not checked. docs/operating.md lists the permissions that the checks need."
        return Diagnosis("unknown", str(error), fix)
