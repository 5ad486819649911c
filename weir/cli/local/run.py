"""A whole local run: `weir local` serves it, and `weir demo` tells its story."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from weir.cli.checks.burst import check_burst
from weir.cli.checks.claims import Claim, Finding, report
from weir.cli.checks.order import check_order
from weir.cli.checks.parking import check_parking
from weir.cli.checks.ways import check_ways
from weir.cli.deployment import Deployment
from weir.cli.isolation import isolate
from weir.cli.local import cdk, emulator
from weir.cli.local.app import App
from weir.cli.local.deploying import deploy
from weir.cli.local.server import Server
from weir.cli.local.serving import Serving
from weir.cli.signals import unwinding_on_signals
from weir.cli.terminal import err, out

_PATIENCE_SECONDS = 45


def serve(app: App, server: Server, port: int, *, as_json: bool) -> None:
    """Until interrupted."""
    with _deployed(app, server, port) as (running, deployment), suppress(KeyboardInterrupt):
        Serving(app, running, server, as_json).go_on(deployment)


def demo(app: App, server: Server, *, as_json: bool) -> bool:
    """True if every claim holds."""
    started = time.monotonic()
    with _deployed(app, server, port=0) as (running, deployment):
        ok = report(_story(running, deployment, time.monotonic() - started), as_json=as_json)
    if not as_json:
        took = f"{time.monotonic() - started:.0f} s"
        if ok:
            out.print(f"\nEvery claim held, in {took}. To send your own commands: weir local")
        else:
            out.print("\nA claim failed. To look into it: weir local, then weir --local verify")
    return ok


def _story(running: emulator.Emulator, deployment: Deployment, seconds: float) -> Iterator[Claim]:
    statuses = [*{s["StackName"]: s["StackStatus"] for s in deployment.stacks.values()}.values()]
    complete = statuses.count("CREATE_COMPLETE")
    text = f"{complete} stacks created on {running.url}, in {seconds:.0f} s"
    yield Claim(
        "The real `cdk deploy` builds Weir on an emulator, with no AWS account",
        [Finding.of("ministack", text, holds=complete == len(statuses))],
    )
    yield from check_ways(deployment, "demo", _PATIENCE_SECONDS)
    if deployment.service.make_samples:
        yield check_order(deployment, "order", _PATIENCE_SECONDS)
        yield check_burst(deployment, "burst", _PATIENCE_SECONDS)
    yield check_parking(deployment, "demo", _PATIENCE_SECONDS)


@contextmanager
def _deployed(
    app: App, server: Server, port: int
) -> Iterator[tuple[emulator.Emulator, Deployment]]:
    if app.left_out:
        err.print(f"The emulator cannot honour these, so they are unset: {', '.join(app.left_out)}")
    with (
        unwinding_on_signals(),
        server,
        err.status("Fetching the CDK and the emulator") as status,
    ):
        cdk.command()  # so that a missing Node.js is the first thing said
        with emulator.running(port) as running:
            isolate(running.url)
            status.update("Deploying with the CDK")
            deployment = deploy(app, running, server)
            status.stop()
            yield running, deployment
