"""Parsing of numeric text: decimals to the nearest float64, and integers exactly."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .options import Options, to_list
from .questions import Question
from .table import Column, Table, Vector, clean_text

CURRENCY_SYMBOLS = "$\u20ac\u00a3\u00a5"
_SEPARATORS = {"point": (".", ","), "comma": (",", ".")}  # decimal and thousands, by `decimal`
_OTHER_THOUSANDS_SEPARATORS = " '\u2019\u00a0\u202f"
_UNIT = re.compile(
    rf"[-+]?(?P<prefix>[{CURRENCY_SYMBOLS}])\s?[-+.,\d]+"
    rf"|[-+.,\d\s]*\d(?:\s?(?P<suffix>[%{CURRENCY_SYMBOLS}])|(?P<word> ?[^\W\d]{{1,10}}))"
)
# Building these for each call of `cast` is a large part of the time for a wide table.
_TO_INT64, _TO_FLOAT64 = pc.CastOptions(pa.int64()), pc.CastOptions(pa.float64())


def _build_number_pattern(decimal: str, thousands: str) -> str:
    group = rf"[{thousands}{_OTHER_THOUSANDS_SEPARATORS}][0-9]{{3}}"
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group})+)"
    mantissa = f"(?:{integer}(?:[{decimal}][0-9]+|[.])?|[{decimal}][0-9]+)"
    return f"^[-+\u2212]?{mantissa}(?:[eE][-+]?[0-9]+)?$"


NUMBER_PATTERNS = {mark: _build_number_pattern(*pair) for mark, pair in _SEPARATORS.items()}
is_number = re.compile("|".join([*NUMBER_PATTERNS.values(), "^(?i:true|false|[-+]?inf)$"])).match


@dataclass(frozen=True)
class ParsedColumns:
    columns: dict[int, Column]  # numeric where every cell is a number, and else cleaned text
    units: dict[int, str]  # the unit that was stripped from every cell of a column
    decimal_mark: str | None  # if the file determines it


def is_numeric_type(dtype: pa.DataType) -> bool:
    """Whether an Arrow type holds numbers or Booleans, or lists of them."""
    dtype = getattr(dtype, "value_type", dtype)
    return bool(pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or dtype == pa.bool_())


def get_numeric_fraction(cells: Sequence[str]) -> float:
    return sum(bool(is_number(cell.strip("' "))) for cell in cells) / max(1, len(cells))


def find_first_row(cells: Column, pattern: str, *, matches: bool) -> int | None:
    """Return the first non-null row for which searching for `pattern` gives `matches`."""
    if (first := cells[0].as_py()) is not None and bool(re.search(pattern, first)) == matches:
        return 0
    row: int = pc.index(pc.match_substring_regex(cells, pattern), matches).as_py()
    return None if row < 0 else row


def matches_all(cells: Column, pattern: str) -> bool:
    return find_first_row(cells, pattern, matches=False) is None


def parse_columns(
    table: Table, indices: Iterable[int], default_mark: str | None = None
) -> ParsedColumns:
    """Convert the text columns that hold only numbers.

    A column such as `1,234` that fits both decimal marks takes the mark of the other columns, or
    else `default_mark`.
    """
    options, columns, units = table.options, {index: table.columns[index] for index in indices}, {}
    readings: dict[int, dict[str | None, Column]] = {}
    for index, cells in columns.items():
        if cells.type == pa.string():
            readings[index], unit = _parse_column(cells, options)
            if unit:
                units[index] = unit
    marks = {mark for found in readings.values() if len(found) == 1 for mark in found} - {None}
    if "comma" in marks:
        options.report_decision("Numbers have a decimal comma.")
    mark = next(iter(marks)) if len(marks) == 1 else None if marks else default_mark
    # In a semicolon-separated file, a point is as likely to be a thousands separator.
    ambiguous = "[.,]" if options.separator == ";" or marks else ","
    for index in (index for index in readings if mark is None and len(readings[index]) > 1):
        if (row := find_first_row(columns[index], ambiguous, matches=True)) is not None:
            order = ["comma", "point"] if options.separator == ";" else ["point", "comma"]
            raise Question(
                f"{table.describe_cell(row, index)}, which may be a fraction or thousands",
                {f"decimal {choice}": {"decimal": choice} for choice in order},
            )
    for index, found in readings.items():
        columns[index] = found.get(mark or "point", next(iter(found.values())))
    return ParsedColumns(columns, units, mark)


def _parse_column(cells: Column, options: Options) -> tuple[dict[str | None, Column], str]:
    """Return the column by each decimal mark that fits (None: not applicable), and its unit."""
    numbers = _cast_plain_numbers(cells)
    if numbers is None:
        cells = clean_text(cells, options.missing_markers)
        numbers = _cast_plain_numbers(cells)
    if numbers is not None and numbers.type == pa.int64():
        return {None: numbers}, ""
    if numbers is None and matches_all(cells, "^(?i:true|false)$"):
        return {None: cells.cast(pa.bool_())}, ""
    digits, unit = (cells, "") if numbers is not None else _strip_unit(cells, options)
    if numbers is None and not matches_all(digits, "^[^\uff10-\uff19]*$"):  # full-width digits
        digits = pc.utf8_normalize(digits, "NFKC")
    readings: dict[str | None, Column] = {}
    for mark in [options.decimal] if options.decimal else _SEPARATORS:
        if mark == "point" and numbers is not None:
            readings[mark] = numbers
        elif matches_all(digits, NUMBER_PATTERNS[mark]):
            readings[mark] = cast_numbers(digits, mark)
    return (readings, unit) if readings else ({None: cells}, "")


def _strip_unit(cells: Column, options: Options) -> tuple[Column, str]:
    """Remove a currency symbol, percent sign or trailing word that every cell has."""
    first = cells[0].as_py() or pc.first(cells).as_py()
    match = _UNIT.fullmatch(first[:80])
    if not match or (match["word"] and options.one_hot is True):
        return cells, ""
    unit = match[str(match.lastgroup)].strip()
    pattern = rf"^([-+]?)[{unit}] ?" if match["prefix"] else rf"()[ \x{{a0}}]?\Q{unit}\E$"
    if not pc.all(pc.match_substring_regex(cells, pattern)).as_py():
        return cells, ""
    return pc.replace_substring_regex(cells, pattern, r"\1"), unit


def _cast_plain_numbers(cells: Column) -> Column | None:
    """Cast text to int64 or float64 if it has no padding, thousands separator or decimal comma."""
    first = cells[0].as_py() or "0"
    with suppress(pa.ArrowInvalid):
        # Arrow would parse 0x1F as an integer. Checking the data buffer is faster than a regex.
        if first.lstrip("+-").isdigit():
            chunks = (cells.fill_null("") if cells.null_count else cells).chunks
            data = pa.concat_arrays(chunks).buffers()[2].to_pybytes()
            if not data.translate(None, b"+-0123456789"):
                return pc.call_function("cast", [cells], _TO_INT64).combine_chunks()
        if is_number(first):
            return pc.call_function("cast", [cells], _TO_FLOAT64).combine_chunks()
    return None


def cast_numbers(cells: Column, mark: str) -> Column:
    """Cast text that matches `NUMBER_PATTERNS[mark]` to int64 or float64."""
    decimal, thousands = _SEPARATORS[mark]
    ignored = f"^[+]|[{thousands}{_OTHER_THOUSANDS_SEPARATORS}]"
    cells = pc.replace_substring_regex(cells, ignored, "")
    cells = pc.replace_substring(pc.replace_substring(cells, decimal, "."), "\u2212", "-")
    return _cast_plain_numbers(cells) or cells.cast(pa.float64())


def find_rounded_integer(cells: Column, values: Vector) -> int | None:
    """Return the first row whose cell is an integer that its float in `values` does not equal."""
    decoration = rf"[-+\u2212{_OTHER_THOUSANDS_SEPARATORS}%{CURRENCY_SYMBOLS}]|[.,](?=\d{{3}}\b)"
    for row in np.flatnonzero(np.abs(values) >= 2**53):
        digits = re.sub(rf"[^\W\d]+$|{decoration}", "", str(cells[row]))
        if digits.isdigit() and int(digits) != abs(float(values[row])):
            return int(row)
    return None


def find_unusable_values(values: Vector, options: Options) -> Vector:
    """Return the mask of NaN, infinity and the numbers in `dataset.missing`."""
    mask: Vector = ~np.isfinite(values)
    for marker in to_list(options.missing):
        with suppress(ValueError):
            mask |= values == float(str(marker))
    return mask
