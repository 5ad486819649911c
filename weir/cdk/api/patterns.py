"""Which of Pydantic's patterns API Gateway can be given. It reads them as ECMA 262 does.

There `\\w` and `\\d` are ASCII, `.` refuses more line ends, an emoji is two characters, and flags,
named groups and Unicode's classes are errors.
"""

import re

_ESCAPE = r"\\(?:[tnr.^$|?*+(){}\[\]\\/-]|x[0-9A-Fa-f]{2})"
_LITERAL = r"(?![.^$|?*+(){}\[\]\\])[ -~]"
# To Pydantic, a doubled &, - or ~ is an operation on sets.
_MEMBERS = rf"(?:{_ESCAPE}|(?![\[\]\\]|&&|--|~~)[ -~])+"
_REPEAT = r"(?:[?*+]|\{[0-9]+(?:,[0-9]*)?\})"
_PLAIN = re.compile(
    rf"""(?:
        (?: {_ESCAPE} | {_LITERAL} | \[(?!\^){_MEMBERS}\] | \) ) {_REPEAT}?
        | \[\^{_MEMBERS}\] [*+]  # uncounted, since it can match an emoji
        | \( (?:\?:)?
        | [|^$]
    )*""",
    re.VERBOSE,
)


def is_plain(pattern: str) -> bool:
    """Whether API Gateway passes all that Pydantic does."""
    return bool(_PLAIN.fullmatch(pattern))
