"""What differs for a command that came from a webhook: its sender reads no receipt."""

from collections.abc import Iterator

from weir.model.service import Service
from weir.runtime.deliveries import hook_in
from weir.runtime.receiver.outcomes import Outcome


def rejections(service: Service, outcomes: list[Outcome]) -> Iterator[Outcome]:
    """Repeats too: the invocation that recorded one may have died before it could say so."""
    for each in outcomes if service.hooks else ():
        # One that was rescued has lost its message's mark, and is known by its id.
        hooked = each.command and (
            each.message.delivery or hook_in(each.command.id) in service.hooks
        )
        if hooked and each.receipt and not each.receipt.applied:
            yield each
