"""Bytecode for a bundle. Lambda cannot save any, so it would compile at every cold start."""

import json
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from weir.cdk.errors import SynthesisError

# For Lambda's Python to run. A file that does not compile is left for its import to refuse.
_COMPILE = """
import importlib.util, json, pathlib, py_compile, sys
source, target, mode = sys.argv[1:]
for place in json.load(sys.stdin):
    compiled = pathlib.Path(target, importlib.util.cache_from_source(place))
    compiled.unlink(missing_ok=True)
    if py_compile.compile(
        str(pathlib.Path(source, place)), str(compiled), place,
        invalidation_mode=py_compile.PycInvalidationMode[mode], quiet=2,
    ):
        compiled.chmod(0o644)
"""


@cache
def find_python(version: str) -> str | None:
    """Only that version can write its bytecode, for any processor. It is never downloaded."""
    if sys.implementation.cache_tag == f"cpython-{version.replace('.', '')}":
        return sys.executable
    command = [find_uv_bin(), "python", "find", "--no-project", "--no-python-downloads"]
    found = subprocess.run([*command, f"cpython@{version}"], capture_output=True, encoding="utf-8")
    return None if found.returncode else found.stdout.strip()


def write_bytecode(
    python: str, source: Path, places: Iterable[Path], target: Path, *, editable: bool
) -> None:
    """`editable` code is compared with its source at import, so an edit in Lambda's console counts.

    The rest is a fifth smaller for having no columns: its tracebacks show lines, with no carets.
    """
    # By hash, because the CDK's zip resets every file's time.
    mode, options = ("CHECKED_HASH", []) if editable else ("UNCHECKED_HASH", ["-Xno_debug_ranges"])
    done = subprocess.run(
        [python, "-I", "-S", *options, "-c", _COMPILE, str(source), str(target), mode],
        input=json.dumps([place.as_posix() for place in places if place.suffix == ".py"]),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise SynthesisError(
            f"{python} could not compile the functions' code. Mend it, or take it off the PATH.\n"
            + done.stderr.strip()
        )
