"""The options that come before the command."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from weir.cli.deployment import Deployment

DEFAULT_PORT = 4566


@dataclass(frozen=True)
class Options:
    local: bool = False
    port: int = DEFAULT_PORT
    profile: str | None = None
    region: str | None = None
    name: str | None = None
    json: bool = False

    def deployment(self) -> "Deployment":
        from weir.cli.deployment import Deployment

        deployment = Deployment.open(self)
        if self.local:
            from weir.cli.saves import wait_until_deployed

            wait_until_deployed(deployment)
        return deployment
