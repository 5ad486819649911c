"""Tells the back ends in a region apart, by the descriptions of their stacks' outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from weir.cdk.names import DESCRIPTION, MARKS, Output, Part
from weir.cli.errors import WeirError

Stack = dict[str, Any]  # as CloudFormation describes it


@dataclass
class Found:
    name: str  # as --name takes it
    stacks: dict[Part, Stack] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return Output.FAILURE_BUCKET_NAME in self.outputs


def in_named_stacks(name: str, stacks: Mapping[Part, Stack]) -> Found:
    """The reference app's: its stacks have fixed names, and its outputs fixed keys."""
    outputs = (each for stack in stacks.values() for each in stack.get("Outputs", []))
    return Found(name, dict(stacks), {each["OutputKey"]: each["OutputValue"] for each in outputs})


def among(stacks: Iterable[Stack]) -> list[Found]:
    """Each is named `STACK/NAME`, after the stack that holds its `Backend`."""
    by_name = {
        each["StackName"]: each for each in stacks if each["StackStatus"] != "DELETE_COMPLETE"
    }
    found: dict[str, Found] = {}
    for stack in by_name.values():
        for output in stack.get("Outputs", []):
            if described := DESCRIPTION.fullmatch(output.get("Description", "")):
                name, key = f"{described['stack']}/{described['name']}", described["key"]
                backend = found.setdefault(name, Found(name))
                backend.outputs[key] = output["OutputValue"]
                backend.stacks |= {part: stack for part, mark in MARKS.items() if mark == key}
    # The reference app's outputs had no descriptions at first.
    for home in by_name:
        if (name := home.removesuffix(Part.STORE.stack_name(""))) != home:
            parts = {part: by_name.get(part.stack_name(name)) for part in Part}
            named = in_named_stacks(name, {part: it for part, it in parts.items() if it})
            if named.is_whole:
                found[f"{home}/{name}"] = Found(f"{home}/{name}", named.stacks, named.outputs)
    return [found[name] for name in sorted(found) if found[name].is_whole]


def chosen(backends: Sequence[Found], name: str | None) -> Found | None:
    """The one that `name` stands for, or with no name the only one."""
    fitting = [each for each in backends if name in (None, each.name, _short(each))]
    if len(fitting) > 1:
        choices = ", ".join(shortest_name(each, backends) for each in fitting)
        raise WeirError(
            f"{len(fitting)} back ends are deployed here{f' as {name}' if name else ''}. "
            f"Choose one with --name: {choices}."
        )
    return next((Found(shortest_name(it, backends), it.stacks, it.outputs) for it in fitting), None)


def shortest_name(backend: Found, backends: Sequence[Found]) -> str:
    alike = [each for each in backends if _short(each) == _short(backend)]
    return backend.name if len(alike) > 1 else _short(backend)


def _short(backend: Found) -> str:
    return backend.name.partition("/")[2]
