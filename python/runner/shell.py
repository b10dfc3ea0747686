r"""Quoting of suggested commands, so that they paste into bash, zsh, cmd.exe and PowerShell.

A process cannot tell which shell its output will be pasted into. Double quotes are the only kind
that all four accept, but each shell still interprets some characters inside them. An override that
contains one is passed to the flag `--escaped`, with that character written as in `\x24`.
"""

import re
import sys
from collections.abc import Iterable

_BARE_ARGUMENT = re.compile(r"(?a)[\w+][\w.+/=-]*")
_POSIX_SPECIAL = '"$`!'
# PowerShell treats curly quotes as quotes. It also drops the quotes when it calls a batch file,
# such as a shim for python, so the operators of cmd.exe are escaped too.
_WINDOWS_SPECIAL = _POSIX_SPECIAL + "%^&|<>\u201c\u201d\u201e"
_ESCAPE_SEQUENCE = re.compile(r"\\(?:x([0-9a-f]{2})|U([0-9a-f]{8}))")


def format_arguments(overrides: Iterable[str]) -> str:
    r"""Join `key=value` overrides as the arguments of a command line.

    >>> print(format_arguments(["seed=1", "dataset.ignore=['a b']", "claim='$5'"]))
    seed=1 "dataset.ignore=['a b']" --escaped "claim='\x245'"
    """
    return " ".join(map(_quote_argument, overrides))


def _quote_argument(override: str) -> str:
    if _BARE_ARGUMENT.fullmatch(override):
        return override
    special = _WINDOWS_SPECIAL if sys.platform == "win32" else _POSIX_SPECIAL
    # A backslash is literal unless another one or the closing quote follows it.
    if override.isprintable() and not re.search(rf"[{re.escape(special)}]|\\(\\|\Z)", override):
        return f'"{override}"'
    escaped = (
        c if c.isprintable() and c not in special + "\\" else _escape_character(c) for c in override
    )
    return f'--escaped "{"".join(escaped)}"'


def _escape_character(character: str) -> str:
    code = ord(character)
    return rf"\x{code:02x}" if code < 0x100 else rf"\U{code:08x}"


def unescape_override(text: str) -> str:
    """Decode the value of `--escaped`."""
    return _ESCAPE_SEQUENCE.sub(lambda match: chr(int(match[1] or match[2], 16)), text)
