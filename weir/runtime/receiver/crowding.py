"""How many keys go into one round, while other functions want the same ones.

Where a lost round is billed in full, losing most of one limits the next to as many keys as it
won. Every function takes them in sorted order, so that rivals fall in behind one another.
"""

from weir.runtime.receiver.pending import Pending, grouped

_FEWEST_KEYS = 6
_TRIES_IN_A_ROW = 6
_WIDENING = 1.04  # from the fewest to a hundred in about seventy rounds


class Crowding:
    """It outlasts a batch, since the next will meet the same rivals."""

    def __init__(self, *, billed: bool = False) -> None:
        self._billed = billed
        self._most_keys = float("inf")

    def narrowed(self, chosen: list[Pending]) -> list[Pending]:
        if not self._billed or len(chosen) <= self._most_keys:
            return chosen
        # Keys that keep losing go behind the rest, which would otherwise never be tried.
        groups = sorted(grouped(chosen), key=lambda g: (g[0].losses // _TRIES_IN_A_ROW, g[0].key))
        return [each for group in groups[: int(self._most_keys)] for each in group]

    def ended(self, chosen: list[Pending], left: list[Pending], *, rivals: bool) -> None:
        """A few busy keys say nothing of the rest."""
        for each in left:
            each.losses += 1
        tried, lost = (len({each.key for each in some}) for some in (chosen, left))
        if left and not rivals:  # a throttle or an outage, which must not hold up other keys
            self._most_keys = float("inf")
        elif lost > max(tried, _FEWEST_KEYS) / 2:
            self._most_keys = max(tried - lost, _FEWEST_KEYS)
        else:
            self._most_keys *= _WIDENING
