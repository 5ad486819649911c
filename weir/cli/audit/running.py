"""Runs the audit that suits the store, and says what it found and mended."""

import shlex
from collections.abc import Callable
from datetime import datetime

from weir.cdk.names import Output
from weir.cli.audit.copy import temporary_copy
from weir.cli.audit.dynamodb import audit_table
from weir.cli.audit.mending import OF_PARTNERS, mend, saved
from weir.cli.audit.postgres import audit_database
from weir.cli.audit.printing import Wording
from weir.cli.audit.repairs import Plan, Repair
from weir.cli.audit.table import Table
from weir.cli.deployment import Deployment
from weir.cli.errors import WeirError
from weir.cli.options import Options
from weir.cli.terminal import counted, err, plain, print_error, print_json, print_line


def audit(options: Options, rules_since: datetime | None) -> bool:
    """Whether all is sound."""
    deployment = options.deployment()
    words = Wording(deployment.service, rules_since)
    if Output.AUDIT_FUNCTION_NAME in deployment.outputs:
        report = audit_database(deployment, rules_since)
    else:
        table = Table(deployment)
        with temporary_copy(table.form) as copy:
            report = audit_table(deployment.service, table, copy, rules_since)
    if options.json:
        print_json(words.as_json(report))
    else:
        for line in words.lines(report):
            print_line(line)
    return report.sound


def audit_and_mend(
    options: Options, rules_since: datetime | None, confirm: Callable[[str], bool]
) -> bool:
    """Whether all is sound, or has been made so."""
    deployment = options.deployment()
    if Output.AUDIT_FUNCTION_NAME in deployment.outputs:
        raise WeirError("A PostgreSQL restore tears no transaction. Run `weir audit`, no --mend.")
    table, words = Table(deployment), Wording(deployment.service, rules_since)
    with temporary_copy(table.form) as copy:
        report = audit_table(deployment.service, table, copy, rules_since)
        # Before anything changes, and even with --json: once an entity is mended, nothing in
        # the table shows its gaps.
        for line in words.lines(report):
            err.print(plain(line))
        plan = Plan(deployment.service, copy, report, rules_since)
        _print_plan(words, plan)
        repairs = [repair for repair in plan.repairs if not repair.left]
        count = sum(len(repair.entities) for repair in repairs)
        if repairs and confirm(f"Mend {words.counted(count)} in {table.name}?"):
            mend(table, copy, plan)
            _print_left(words, repairs)
        else:
            repairs = []
    mended = sorted(words.name(e) for repair in repairs if not repair.left for e in repair.entities)
    resend, whole = list(map(str, saved(table))), len(mended) == len(plan.repair_of)
    if options.json:
        print_json(words.as_json(report) | {"mended": mended, "resend": resend})
    else:
        print_line(f"Mended {len(mended):,} of {words.counted(len(plan.repair_of))}.")
        if not whole:
            print_line("Resend nothing for those that are left: it could count twice.")
        if mended or resend:
            _print_next_steps(deployment, _same_weir(options), resend, rules_since)
    for path in saved(table, OF_PARTNERS):
        print_error(
            f"Ask each partner in {path} to resend its commands. Do not send them yourself."
        )
    return whole and not (report.unreadable or report.unknown_kinds)


def _print_plan(words: Wording, plan: Plan) -> None:
    for entity, repair in plan.repair_of.items():
        if not repair.left:
            state = words.state(entity, repair.states[entity])
            leaving = f"leave it at {state}, and " if entity.kind else ""
            taking = f"take out {counted(plan.receipts[entity], 'receipt')}"
            err.print(plain(f"To mend {words.name(entity)}: {leaving}{taking}."))
    _print_left(words, plan.repairs)


def _print_left(words: Wording, repairs: list[Repair]) -> None:
    for repair in repairs:
        if repair.left:
            names = ", ".join(sorted(map(words.name, repair.entities)))
            print_error(f"{names} cannot be mended: {repair.left}.")


def _same_weir(options: Options) -> str:
    """Without its options, a step that is pasted would send these commands to another store."""
    words = ["weir", "--local", "--port", str(options.port)] if options.local else ["weir"]
    for option in ("profile", "region", "name"):
        if value := getattr(options, option):
            words += [f"--{option}", value]
    return shlex.join(words)


def _print_next_steps(
    deployment: Deployment, weir: str, resend: list[str], rules_since: datetime | None
) -> None:
    print_line("Next, in this order:")
    print_line("  Have the senders resend all since a minute before the restore point.")
    if Output.STREAM_NAME in deployment.outputs:
        print_line(f"  {weir} replay --since TIME --wait")
    for path in resend:
        print_line(f"  {weir} send {shlex.quote(path)} --wait")
    since = f" --rules-since {rules_since.isoformat()}" if rules_since else ""
    print_line(f"  {weir} audit{since}")
