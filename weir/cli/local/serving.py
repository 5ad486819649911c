"""`weir local`: keeps a local run going, shows its events, and deploys each edit."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, field

from botocore.exceptions import BotoCoreError
from rich.text import Text

from weir.cdk.names import DEFAULT_NAME, Output
from weir.cli import webhooks
from weir.cli.cdk_settings import cdk_context
from weir.cli.deployment import Deployment
from weir.cli.errors import WeirError
from weir.cli.local.app import App
from weir.cli.local.deploying import deploy
from weir.cli.local.emulator import Emulator
from weir.cli.local.events import Listener
from weir.cli.local.raised import Raised
from weir.cli.local.server import Server
from weir.cli.local.swapping import Code
from weir.cli.options import DEFAULT_PORT
from weir.cli.saves import Status, note
from weir.cli.terminal import err, out, print_error, print_json
from weir.cli.web import Front
from weir.testing import processes

_SECONDS_BETWEEN_LOOKS = 0.5


@dataclass
class Serving:
    app: App
    emulator: Emulator
    server: Server
    as_json: bool
    _raised: Raised = field(init=False)

    def __post_init__(self) -> None:
        self._raised = Raised(self.emulator.log)

    def go_on(self, deployment: Deployment) -> None:
        while backends := deployment.neighbours():
            self._until_deployed_again(backends)
        raise WeirError("The app in cdk.json has no back end. Add a weir.cdk.Backend to it.")

    def _until_deployed_again(self, backends: list[Deployment]) -> None:
        listeners = [Listener(each) for each in backends if Output.EVENT_BUS_NAME in each.outputs]
        codes = [Code(self.app.folder, each) for each in backends]

        def now(status: Status) -> None:
            note(backends[0], status, (code.save for code in codes))

        now("ready")
        self._announce(backends)
        behind: set[Code] = set()  # one that failed stays, so that "ready" is true of all
        while self.emulator.process.poll() is None:
            with suppress(BotoCoreError):  # if the emulator has stopped, that is said below
                self._show_events(listeners)
            for line in self._raised.lines({k: v for it in codes for k, v in it.files.items()}):
                print_error(line)
            if edited := {code for code in codes if code.is_edited()}:
                behind |= edited
                self._raised.forget()
                now("deploying")
                err.print("Deploying your edit.")
                try:
                    # Each is tried: the CDK would not undo a swap, if the code is as it knows it.
                    swapped = [code.swap() for code in behind]
                    if not all(swapped):
                        err.print("This one needs the CDK, which takes longer.")
                        deploy(self.app, self.emulator, self.server)
                        return
                except WeirError as error:
                    now("failed")
                    self._refuse(error)
                else:
                    behind.clear()
                    now("ready")
                    self._announce(backends)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        raise WeirError(f"The emulator stopped:\n{processes.last_lines(self.emulator.log)}")

    def _refuse(self, error: WeirError) -> None:
        print_error(f"{error}\nIt is not deployed. Edit it again, or restart for another store.")
        if self.as_json:
            print_json({"status": "failed", "reason": str(error)})
            out.file.flush()

    def _announce(self, backends: list[Deployment]) -> None:
        emulator, server = self.emulator, self.server
        shared = ({"database": server.shown} if server.shown else {}) | {"log": str(emulator.log)}
        if self.as_json:
            ready = {"status": "ready", "url": emulator.url, "port": emulator.port}
            named = {each.name: _addresses(each) for each in backends}
            only = next(iter(named.values())) if len(named) == 1 else {}
            print_json(ready | only | shared | {"backends": named})
        else:
            for each in backends:
                out.print(f"{each.name} is ready at {emulator.url}", style="bold green")
                lines = _addresses(each) | shared | {"try": _example(emulator, each)}
                for label, address in lines.items():
                    out.print(Text.assemble((f"  {label}  ", "cyan"), address))
            fate = "its database stays" if server.is_the_users else "its store is then gone"
            out.print(f"It deploys each edit to your service. Ctrl-C stops it, and {fate}.")
        out.file.flush()

    def _show_events(self, listeners: list[Listener]) -> None:
        for event in (event for listener in listeners for event in listener.heard()):
            if self.as_json:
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


def _example(emulator: Emulator, deployment: Deployment) -> str:
    words = ["weir", "--local"]
    if emulator.port != DEFAULT_PORT:
        words += ["--port", str(emulator.port)]
    if deployment.name != cdk_context().get("weir:name", DEFAULT_NAME):
        words += ["--name", deployment.name]
    return " ".join([*words, "verify"])
