"""`weir send`."""

from typing import Annotated

import typer

from weir.cli.sending.via import Via

app = typer.Typer()

Wait = Annotated[bool, typer.Option("--wait", help="Wait for each receipt, and check it.")]
Timeout = Annotated[
    int,
    typer.Option(
        min=0, metavar="SECONDS", help="Stop waiting after this long with no new receipt."
    ),
]
DEFAULT_TIMEOUT = 60


@app.command()
def send(
    context: typer.Context,
    file: Annotated[
        typer.FileBinaryRead,
        typer.Argument(metavar="FILE", help="JSON, JSON Lines, or CSV with a header. - is stdin."),
    ],
    via: Annotated[Via, typer.Option(help="The way in.")] = Via.QUEUE,
    wait: Wait = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Check a file of commands, then send them all."""
    from weir.cli.sending.running import send_file
    from weir.cli.signals import unwinding_on_signals

    context.with_resource(unwinding_on_signals())
    if not send_file(context.obj, file, via, timeout if wait else None):
        raise typer.Exit(1)
