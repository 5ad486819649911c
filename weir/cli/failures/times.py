"""The TIME of `weir replay --since` and `weir audit --rules-since`."""

import re
from datetime import datetime, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_FORMS = "Give an age such as 90m, 2h or 3d, or a time with its zone: 2027-01-31T09:00Z."


def parse_time(text: str, now: datetime) -> datetime:
    if age := re.fullmatch(r"([0-9]{1,5})([smhd])", text):
        return now - timedelta(**{_UNITS[age[2]]: int(age[1])})
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time. {_FORMS}") from None
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} could be local time or UTC. {_FORMS}")
    if moment > now:
        raise ValueError(f"{text!r} is in the future.")
    return moment
