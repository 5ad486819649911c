"""All that the stacks take from a service. While it stays the same, only their code changes.

It is worked out by this file as a script, since this process would not import an edit.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from weir.cdk.emitting import has_events
from weir.cdk.errors import SynthesisError
from weir.cdk.packages import Packages
from weir.cdk.source import Source
from weir.cli.errors import WeirError
from weir.model.commands import references
from weir.model.schemas import command_schema

_SECONDS_TO_IMPORT = 60


class Outline(NamedTuple):
    stacks: str
    fields: dict[str, dict[str, str]]  # by kind of entity: the name that each is stored under

    def fields_lost_since(self, before: "Outline") -> Iterator[str]:
        """A sentence for each. A stored value is read by its field's alias, or else its name."""
        for kind, fields in self.fields.items():
            for stored in before.fields.get(kind, {}).values():
                if stored not in (*fields, *fields.values()):
                    yield (
                        f"{kind}.{stored} is gone: its values stay stored but unread, and a "
                        "renamed field starts from its default. To keep them, give the new field "
                        f"Field(default=..., alias={json.dumps(stored, ensure_ascii=False)})."
                    )


def outline_of(source: Source) -> Outline:
    """Raises `WeirError` with the mistake, if the service does not load."""
    # Without -B, bytecode could stand in for a second edit of the same size in the same second.
    command = [sys.executable, "-B", "-P", "-m", __name__, str(source.folder), source.address]
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=_SECONDS_TO_IMPORT)
    except subprocess.TimeoutExpired:
        raise WeirError(f"{source.address} was not imported in {_SECONDS_TO_IMPORT} s.") from None
    if done.returncode:
        raise WeirError(done.stderr.decode(errors="replace").strip())
    return Outline(*json.loads(done.stdout.splitlines()[-1]))


def _outline(source: Source) -> Outline:
    service = source.load()
    stacks = [
        command_schema(service),
        [references(rule.command) for rule in service.rules.values()],
        [service.flat_kind, service.needs_postgres, has_events(service), *service.hooks],
        Packages(wanted=source.requirements).key(),
    ]
    fields = {
        kind: {name: it.serialization_alias or name for name, it in entity.model_fields.items()}
        for kind, entity in service.kinds.items()
    }
    return Outline(ascii(stacks), fields)


if __name__ == "__main__":
    try:
        print(f"\n{json.dumps(_outline(Source.at(*sys.argv[1:])))}", flush=True)
        sys.stdout = sys.stderr  # the service may print too, even at exit
    except SynthesisError as error:
        sys.exit(str(error))
