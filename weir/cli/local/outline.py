"""All that the stacks take from a service. While it stays the same, only their code changes.

It is worked out by this file as a script, since this process would not import an edit.
"""

import subprocess
import sys

from weir.cdk.emitting import has_events
from weir.cdk.errors import SynthesisError
from weir.cdk.packages import Packages
from weir.cdk.source import Source
from weir.cli.errors import WeirError
from weir.model.commands import references
from weir.model.schemas import command_schema

_SECONDS_TO_IMPORT = 60


def outline_of(source: Source) -> bytes:
    """Raises `WeirError` with the mistake, if the service does not load."""
    # Without -B, bytecode could stand in for a second edit of the same size in the same second.
    command = [sys.executable, "-B", "-P", "-m", __name__, str(source.folder), source.address]
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=_SECONDS_TO_IMPORT)
    except subprocess.TimeoutExpired:
        raise WeirError(f"{source.address} was not imported in {_SECONDS_TO_IMPORT} s.") from None
    if done.returncode:
        raise WeirError(done.stderr.decode(errors="replace").strip())
    return done.stdout


def _outline(source: Source) -> list[object]:
    service = source.load()
    return [
        command_schema(service),
        [references(rule.command) for rule in service.rules.values()],
        [service.flat_kind, service.needs_postgres, has_events(service), *service.hooks],
        Packages(wanted=source.requirements).key(),
    ]


if __name__ == "__main__":
    try:
        print(ascii(_outline(Source.at(*sys.argv[1:]))))
    except SynthesisError as error:
        sys.exit(str(error))
