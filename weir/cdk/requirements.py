"""What a bundle must know of a user's requirements.txt. uv does the resolving."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

_INCLUDED = re.compile(
    r"""^[ \t]*(?:-r|-c|--requirement|--constraint)[ \t=]*["']?(.+?)["']?(?:[ \t]+#.*)?[ \t]*$""",
    re.MULTILINE,
)
_NAMED = re.compile(r"^[ \t]*(\w[\w.-]*)[ \t]*(\[.*?\])?[ \t]*(==)?", re.MULTILINE)


def text_of(requirements: Path) -> str:
    """With that of each file that it takes in. One that is missing is for uv to refuse."""
    paths, texts = [requirements], []
    for path in paths:
        content = path.read_bytes()
        text = "\n".join(content.decode(json.detect_encoding(content), "replace").splitlines())
        texts.append(text)
        included = ((path.parent / name).resolve() for name in _INCLUDED.findall(text))
        paths += [each for each in included if each.is_file() and each not in paths]
    return "\n".join(texts)


def packages_in(text: str) -> Iterator[tuple[str, str, bool]]:
    """Each one's name, its extras, and whether it is pinned."""
    for spelling, extras, pinned in _NAMED.findall(text):
        yield re.sub(r"[_.-]+", "-", spelling).lower(), extras, bool(pinned)
