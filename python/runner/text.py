"""Escaping of user text for terminals, CSV files and Hydra, and formatting of values."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_CONTROL_CHARACTER = re.compile(r"(?![\t\n\r])[\x00-\x1f\x7f-\x9f]")


def escape_controls(text: str) -> str:
    r"""Replace non-printable characters with escape sequences.

    >>> print(escape_controls("größe\x1b[2J"))
    größe\x1b[2J
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def escape_csv_cell(cell: Any) -> Any:
    r"""Escape terminal control characters, and prefix a spreadsheet formula with an apostrophe.

    >>> [escape_csv_cell(cell) for cell in ("=1+1", "-1", -1, "a\x1b")]
    ["'=1+1", '-1', -1, 'a\\x1b']
    """
    if not isinstance(cell, str):
        return cell
    cell = _CONTROL_CHARACTER.sub(lambda match: escape_controls(match[0]), cell)
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not _SIGNED_NUMBER.fullmatch(cell) else cell


def escape_interpolations(value: Any) -> Any:
    """Escape `${` in every string of nested data, so that OmegaConf does not interpolate it."""
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_interpolations(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def quote_value(text: str) -> str:
    """Quote `text` as an override value that Hydra neither splits nor converts."""
    return "'" + re.sub(r"(\\+)(?='|\Z)", r"\1\1", text).replace("'", "\\'") + "'"


def quote_literal(text: str) -> str:
    """Quote `text` like `quote_value`, and also escape interpolations."""
    return quote_value(escape_interpolations(text))


def format_list(items: Sequence[Any], max_items: int) -> str:
    """Join up to `max_items` items with commas, and count the remainder.
    >>> format_list([4, 7], 3), format_list(range(9), 3)
    ('4, 7', '0, 1, 2 and 6 more')
    """
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(map(str, items[:max_items])) + suffix


def format_rows(rows: Any, max_items: int) -> str:
    """List the rows of a table by `line` if that column is complete, and otherwise by `row`."""
    word = "line" if rows.line.notna().all() else "row"
    suffix = " (counting from 0)" * (word == "row")
    return f"{word}{'s' * (len(rows) != 1)} {format_list(rows[word].tolist(), max_items)}{suffix}"


def format_percent(fraction: float, rounding: Callable[[float], int] = round) -> str:
    """Format `fraction` as a percentage. Pass `rounding=math.ceil` for an upper bound.

    >>> format_percent(0.00802), format_percent(0.1), format_percent(0.10231, math.ceil)
    ('0.8%', '10%', '10.3%')
    """
    scale = 10 ** max(3, 1 - math.floor(math.log10(fraction or 1)))
    return f"{100 * rounding(fraction * scale) / scale:g}%"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
