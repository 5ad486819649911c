"""A whole local run: `weir local` serves it, and `weir demo` tells its story."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from botocore.exceptions import BotoCoreError
from rich.text import Text

from weir.cdk.names import DEFAULT_NAME, Output
from weir.cli import webhooks
from weir.cli.cdk_settings import cdk_context
from weir.cli.checks.burst import check_burst
from weir.cli.checks.claims import Claim, Finding, report
from weir.cli.checks.order import check_order
from weir.cli.checks.parking import check_parking
from weir.cli.checks.ways import check_ways
from weir.cli.deployment import Deployment
from weir.cli.errors import WeirError
from weir.cli.isolation import isolate
from weir.cli.local import cdk, emulator
from weir.cli.local.app import App
from weir.cli.local.deploying import deploy
from weir.cli.local.events import Listener
from weir.cli.local.server import Server
from weir.cli.options import DEFAULT_PORT
from weir.cli.signals import unwinding_on_signals
from weir.cli.terminal import err, out, print_json
from weir.cli.web import Front
from weir.testing import processes

_PATIENCE_SECONDS = 45
_LISTENING_SECONDS = 0.5


def serve(app: App, server: Server, port: int, *, as_json: bool) -> None:
    """Until interrupted."""
    with _deployed(app, server, port) as (running, deployment):
        backends = {each: _addresses(each) for each in deployment.neighbours()}
        if not backends:
            raise WeirError("The app in cdk.json has no back end. Add a weir.cdk.Backend to it.")
        listeners = [Listener(each) for each in backends if Output.EVENT_BUS_NAME in each.outputs]
        shared = {"database": server.shown} if server.shown else {}
        shared["log"] = str(running.log)
        try:
            if as_json:
                ready = {"status": "ready", "url": running.url, "port": running.port}
                named = {each.name: addresses for each, addresses in backends.items()}
                only = next(iter(named.values())) if len(named) == 1 else {}
                print_json(ready | only | shared | {"backends": named})
            else:
                for each, addresses in backends.items():
                    out.print(f"{each.name} is ready at {running.url}", style="bold green")
                    lines = addresses | shared | {"try": _example(running, each)}
                    for label, address in lines.items():
                        out.print(Text.assemble((f"  {label}  ", "cyan"), address))
                fate = "its database stays" if server.is_the_users else "its store is then gone"
                out.print(f"Ctrl-C stops it, and {fate}.")
            out.file.flush()
            while listeners and running.process.poll() is None:
                with suppress(BotoCoreError):  # if the emulator has stopped, that is said below
                    _show_events(listeners, as_json=as_json)
                time.sleep(_LISTENING_SECONDS)
            running.process.wait()
        except KeyboardInterrupt:
            return
        raise WeirError(f"The emulator stopped:\n{processes.last_lines(running.log)}")


def _show_events(listeners: list[Listener], *, as_json: bool) -> None:
    for event in (event for listener in listeners for event in listener.heard()):
        if as_json:
            print_json({"status": "event", "event": event})
        else:
            label = (f"  event {event['detail-type']}  ", "cyan")
            out.print(Text.assemble(label, json.dumps(event["detail"])), soft_wrap=True)
        out.file.flush()


def _addresses(deployment: Deployment) -> dict[str, str]:
    fronts = {"api": (Output.API_URL, Front.api), "alb": (Output.ALB_URL, Front.alb)}
    outputs = deployment.outputs
    found = {name: front(deployment).url for name, (key, front) in fronts.items() if key in outputs}
    found |= {f"webhook {each.name}": each.url for each in webhooks.addresses(deployment).values()}
    return found | ({"bus": bus} if (bus := outputs.get(Output.EVENT_BUS_NAME)) else {})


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


def _example(running: emulator.Emulator, deployment: Deployment) -> str:
    words = ["weir", "--local"]
    if running.port != DEFAULT_PORT:
        words += ["--port", str(running.port)]
    if deployment.name != cdk_context().get("weir:name", DEFAULT_NAME):
        words += ["--name", deployment.name]
    return " ".join([*words, "verify"])
