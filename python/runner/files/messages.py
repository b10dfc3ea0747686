"""Formatting of file contents and config overrides for messages."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from runner.shell import format_arguments
from runner.text import format_list, quote_literal

from .options import qualify_key

_MAX_QUOTED_LENGTH = 60
# Text that Hydra parses as the same string without quotes.
_BARE_STRING = r"(?ai:(?!(?:null|true|false|nan|inf)\b)[a-z/][\w.+/-]*)"


def format_overrides(overrides: Mapping[str, object]) -> str:
    """Format keys and values as arguments that can be pasted into a shell.

    >>> print(format_overrides({"label": "kind", "missing": ["NULL", -9]}))
    dataset.label=kind "dataset.missing=['NULL',-9]"
    """
    return format_arguments(f"{qualify_key(k)}={_format_value(v)}" for k, v in overrides.items())


def format_command(overrides: Iterable[str]) -> str:
    """Format a call of the runner for a shell, without redundant Hydra quotes.

    >>> print(format_command(["out='results'", "checks=[soft]"]))
    python -m runner out=results "checks=[soft]"
    """
    unquoted = (re.sub(rf"^([^=]+=)'({_BARE_STRING})'$", r"\1\2", line) for line in overrides)
    return f"python -m runner {format_arguments(unquoted)}"


def _format_value(value: object) -> str:
    if isinstance(value, str | Path):
        return str(value) if re.fullmatch(_BARE_STRING, str(value)) else quote_literal(str(value))
    if isinstance(value, Iterable):
        return f"[{','.join(map(_format_value, value))}]"
    return str(value).lower()


def quote_value(value: object) -> str:
    """Quote a value from the file, truncated and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[: _MAX_QUOTED_LENGTH - 3] + "...")


def quote_values(values: Iterable[object], max_count: int = 12) -> str:
    return format_list([*map(quote_value, values)], max_count) or "none"


def normalize_name(text: str) -> str:
    r"""Return a column name, label or category in NFC, with control characters escaped.

    >>> print(normalize_name("a\x1b[2J"))
    a\x1b[2J
    """
    text = unicodedata.normalize("NFC", text)
    if text.isprintable():
        return text
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)
