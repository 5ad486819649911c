"""What a bundle leaves out of its packages. Every AWS service stays, and all Python source.

After a change here, raise `_LAYOUT` in packages.py.
"""

import gzip
import json
import shutil
from pathlib import Path
from typing import Any

_UNREAD = (
    "botocore/data/*/*/examples-1.json",
    "aws_lambda_powertools/event_handler/openapi/swagger_ui/*.min.*",
    "*.dist-info/sboms/*",
    "pydantic_core/**/*.pyi",
)
_POWERTOOLS = (
    *("auth", "batch", "circuit_breaker", "data_masking", "feature_flags", "kafka", "parser"),
    *("streaming", "validation"),
)
# No handler imports these. They still work, and are compiled when they are imported.
_WITHOUT_BYTECODE = (
    *(f"aws_lambda_powertools/utilities/{name}/" for name in _POWERTOOLS),
    "aws_lambda_powertools/event_handler/middlewares/",
    *(f"pydantic/{name}" for name in ("v1/", "deprecated/", "experimental/", "mypy", "color")),
    "dateutil/rrule",
    "s3transfer/processpool",
    "urllib3/contrib/emscripten/",
)


def trim(packages: Path) -> None:
    for path in [path for pattern in _UNREAD for path in packages.glob(pattern)]:
        path.unlink()
    for sdk in ("botocore", "boto3"):
        for service in packages.glob(f"{sdk}/data/*/"):
            for superseded in sorted(service.iterdir())[:-1]:  # each is named for its date
                shutil.rmtree(superseded)
    for path in packages.glob("botocore/data/**/*.json"):
        path.write_bytes(_without_manual(path.read_bytes()))
    for path in packages.glob("botocore/data/**/*.json.gz"):
        model = _without_manual(gzip.decompress(path.read_bytes()))
        path.write_bytes(gzip.compress(model, mtime=0))


def needs_bytecode(place: Path) -> bool:
    return not place.as_posix().startswith(_WITHOUT_BYTECODE)


def _without_manual(text: bytes) -> bytes:
    """It is three quarters of a service's model, and only `help()` reads it."""
    model = json.loads(text, object_hook=_undocumented)
    for parameter in model.get("clientContextParams", {}).values():
        parameter["documentation"] = ""  # the one place where botocore requires it
    return json.dumps(model, separators=(",", ":")).encode()


def _undocumented(node: dict[str, Any]) -> dict[str, Any]:
    # Some requests have a member of this name, which is an object.
    if isinstance(node.get("documentation"), str):
        del node["documentation"]
    return node
