"""What one check has to say."""

from typing import Literal, NamedTuple


class Diagnosis(NamedTuple):
    status: Literal["ok", "warning", "unknown", "failed"]  # only the last stops a deployment
    detail: str
    fix: str | None = None
