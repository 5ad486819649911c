"""The settings that the CDK would use: ./cdk.json, then its command line."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weir.cdk.errors import SynthesisError
from weir.cdk.names import DEFAULT_NAME
from weir.cdk.project import project_of
from weir.cli.errors import WeirError

if TYPE_CHECKING:
    from weir.cdk.settings import Settings
    from weir.model.service import Service


def cdk_context(*overrides: str, folder: Path = Path()) -> dict[str, Any]:
    """The context in the folder's cdk.json, if there is one, with each `KEY=VALUE` over it."""
    path = folder / "cdk.json"
    try:
        saved = dict(json.loads(path.read_bytes()).get("context", {})) if path.exists() else {}
    except (ValueError, AttributeError, TypeError) as error:
        raise WeirError(f"cdk.json is not a JSON object with a context: {error}") from None
    return saved | dict(pair.partition("=")[::2] for pair in overrides)


def is_reference(folder: Path = Path()) -> bool:
    """Whether the folder is shaped like the reference app, as `weir init` leaves one."""
    return all((folder / path).is_file() for path in ("lambdas/service.py", "stacks/pins.py"))


def is_own_app() -> bool:
    """Whether this is in a CDK app of the user's own, which has props in place of settings."""
    folder = project_of(Path.cwd())
    if folder is None or is_reference(folder):
        return False
    return not any(key.startswith("weir:") for key in cdk_context(folder=folder))


def name_here() -> str | None:
    """The deployment that this project's settings name."""
    folder = project_of(Path.cwd()) or Path()
    name = cdk_context(folder=folder).get("weir:name")
    return str(name) if name else DEFAULT_NAME if is_reference(folder) else None


def read_settings(context: dict[str, Any]) -> "Settings":
    """Refuses what synthesis would, in the same words."""
    from weir.cdk.refusals import from_context  # Pydantic, which most commands can start without

    try:
        return from_context(context)
    except SynthesisError as error:
        raise WeirError(str(error)) from None


def for_service(settings: "Settings", service: "Service | None") -> "Settings":
    """With what synthesis reads from the service, and not from a key."""
    from weir.cdk.emitting import has_events

    return settings.model_copy(update={"has_events": bool(service and has_events(service))})
