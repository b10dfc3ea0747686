"""Selection of the feature columns, and the decision whether each is numeric or categorical."""

import math
import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .identifiers import find_identifiers, split_name
from .messages import quote_values
from .numbers import (
    CURRENCY_SYMBOLS,
    NUMBER_PATTERNS,
    ParsedColumns,
    find_unusable_values,
    get_numeric_fraction,
    is_numeric_type,
    matches_all,
    parse_columns,
)
from .options import SPREADSHEET_ERRORS
from .questions import Question
from .table import Column, Table, Vector, clean_text

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE_PATTERN = (
    r"^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|\d\d?:\d\d(?::\d\d)?"
    rf"|\d\d?[ -]{_MONTH},?[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:$|[T .Z+])"
)
# A level of an ordinal scale that is not a number, such as 3+, <1, 10-20 or 5more.
_INTERVAL = re.compile(r"[<>\u2264\u2265]=? ?\d+|\d+ ?(\+|- ?\d+|(or )?more)")
_MISSING_WORD = re.compile(r"(?i)\W*|unk(nown)?|missing|n\W?[ad]\W?|nan|null|#.*")
# Matches the result of `split_name`. An amount "to date" is not a date.
_DATE_NAME = re.compile(
    r"(?!.*\b(to date|days)\b)(.* )?((birth|start|end)?date(time)?|datum|fecha|dob|timestamp)( .*)?"
    r"|.*ed (at|on)"
)
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 10_000, 73_051  # days since 1899-12-30: 1927 to 2099
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_MAX_ORDINAL_LEVELS = 20
_MAX_LEVELS = 100  # of a categorical column, or twice the square root of the row count if greater
_MAX_MARKERS, _MAX_MARKER_LENGTH = 10, 30  # for advising `dataset.missing`


def select_columns(table: Table, label: int | None, group: int | None) -> Vector:
    """Return the indices that `features` and `ignore` select, without the label and the group."""
    named = table.find_columns("features")
    if label is not None and label in named:
        raise ValueError(f"{table.format_columns(label)} is the label, so it cannot be a feature")
    indices = np.array(named) if named else np.arange(len(table.numbers))
    excluded = [j for j in (label, None if named else group) if j is not None]
    if not len(indices := indices[~np.isin(indices, excluded + table.find_columns("ignore"))]):
        raise ValueError("it has no feature columns beside the label. Check dataset.separator")
    return indices


def parse_features(
    table: Table, label: int | None, group: int | None, codes: Vector
) -> ParsedColumns:
    """Return the feature columns as numbers, lists of numbers, or text for one-hot encoding.

    Columns that cannot be features are left out and reported. `codes` are the rows' classes.
    """
    options, indices = table.options, select_columns(table, label, group).tolist()
    requested, named = {*table.find_columns("one_hot")}, {*table.find_columns("features")}
    reasons = {j: table.excluded_columns[j] for j in table.excluded_columns if j in indices}
    reasons = {j: reason for j, reason in reasons.items() if j not in named | requested}
    indices = [index for index in indices if index not in reasons]
    categorical = {*requested, *(() if options.one_hot is False else table.nominal_columns)}
    parsed = parse_columns(table, [index for index in indices if index not in categorical])
    columns = {
        j: clean_text(table.columns[j], options.missing_markers)
        if j in categorical
        else parsed.columns[j]
        for j in indices
    }
    check_repeated_header(table, columns)
    dates = [j for j in columns if j not in named and _is_numeric_date(table, j, columns[j])]
    for index in dates:
        del columns[index]
        reasons[index] = "dates stored as numbers; dataset.index=false keeps them"
    for index in find_identifiers(table, columns, label, codes, dates) if columns else []:
        is_text = columns.pop(index).type == pa.string()
        reasons[index] = "identifiers" + "; dataset.index=false keeps them" * (not is_text)

    text = [j for j in columns if j not in categorical and columns[j].type == pa.string()]
    for index in text:
        _check_mixed_column(table, index, columns[index])
        if index not in named and options.one_hot is not True:
            _check_unsplit_column(table, index, columns[index])
    for index, column in columns.items():
        is_forced = index in named or options.one_hot is True
        if reason := _get_exclusion_reason(column, index in categorical, is_forced):
            if index in named | requested:
                raise ValueError(f"{table.format_columns(index)} cannot be a feature: {reason}")
            reasons[index] = reason
    columns = {index: column for index, column in columns.items() if index not in reasons}
    if options.one_hot is False and (text := [index for index in text if index in columns]):
        raise Question(
            f"dataset.one_hot is false, but there is text in {table.format_columns(*text)}",
            {"leave out": table.extend_key("ignore", *text), "categories": {"one_hot": True}},
        )

    excluded = defaultdict(list)
    for index in sorted(reasons):
        excluded[reasons[index]].append(index)
    sentences = [f"Left out {table.format_columns(*excluded[r])}: {r}." for r in excluded]
    if not columns:
        raise ValueError(f"no column can be a feature. {' '.join(sentences)}")
    options.decisions.extend(sentences)
    for index in (index for index in parsed.units if index in columns):
        unit = quote_values([parsed.units[index]])
        options.report_decision(f"Read {table.format_columns(index)} as numbers in {unit}.")
    return ParsedColumns(columns, parsed.units, parsed.decimal_mark)


def check_repeated_header(table: Table, columns: dict[int, Column]) -> None:
    """A second header, as in concatenated files, makes every column text."""
    if not table.names or any(column.type != pa.string() for column in columns.values()):
        return
    matches = np.ones(table.row_count, bool)
    for column, name in zip(table.columns, table.names, strict=True):
        if column.type != pa.string():
            return
        matches &= np.asarray(pc.equal(clean_text(column, []), name).fill_null(False))
        if not matches.any():
            return
    raise ValueError(f"{table.format_row(int(matches.argmax()))} repeats the header. Delete it")


def _is_numeric_date(table: Table, index: int, column: Column) -> bool:
    """Whether a column named like a date holds only spreadsheet serial dates, or only YYYYMMDD.

    A spreadsheet saves the same dates as text or as serial numbers, depending on the cell format.
    """
    if table.options.index is False or column.type not in (pa.int32(), pa.int64(), pa.float64()):
        return False
    if not _DATE_NAME.fullmatch(split_name(str(table.get_name(index)))):
        return False
    values = np.asarray(column.unique().drop_null())
    values = values[~find_unusable_values(values, table.options)]
    is_serial = ((values >= _MIN_SERIAL_DATE) & (values < _MAX_SERIAL_DATE)).all()
    return bool(
        len(values) and (is_serial or matches_all(pa.array(values).cast("str"), _COMPACT_DATE))
    )


def _get_exclusion_reason(column: Column, is_categorical: bool, is_forced: bool) -> str | None:
    """`is_forced` keeps dates and text with many values, provided that some value repeats."""
    dtype, count = column.type, len(column) - column.null_count
    if not count:
        return "no values"
    if dtype != pa.string():
        return None if is_numeric_type(dtype) else f"values of type {dtype}"
    values = column.unique().drop_null()
    is_unique = len(values) == count >= 6
    if (is_categorical or is_forced) and not is_unique:
        return None
    if 2 * pc.sum(pc.match_substring_regex(values, DATE_PATTERN)).as_py() > len(values):
        return "dates or times"
    max_levels = max(10, min(count // 2, max(_MAX_LEVELS, 2 * math.isqrt(count))))
    if is_unique or len(values) > max_levels:
        remedy = "" if is_unique else "; dataset.one_hot makes them categories"
        return f"free text or identifiers{remedy}"
    return None


def find_non_numbers(table: Table, column: Column) -> tuple[int, list[str]]:
    """Return the first row of a text column that is not a number, and all such values.

    The list is empty if the cells fail to parse only because their units differ.
    """
    values = column.unique().drop_null()
    digits = pc.utf8_trim(values, f"%{CURRENCY_SYMBOLS}() ")
    marks = [table.options.decimal] if table.options.decimal else NUMBER_PATTERNS
    masks = [pc.invert(pc.match_substring_regex(digits, NUMBER_PATTERNS[mark])) for mark in marks]
    invalid = min((values.filter(mask) for mask in masks), key=len)
    if len(invalid):
        return pc.index(column, invalid[0]).as_py(), invalid.to_pylist()
    has_unit = pc.not_equal(values, digits)
    return pc.index(column, values[max(0, pc.index(has_unit, True).as_py())]).as_py(), []


def are_plausible_markers(values: list[str]) -> bool:
    """Whether `values` are few and short enough to be listed in `dataset.missing`."""
    return 0 < len(values) <= _MAX_MARKERS and max(map(len, values)) <= _MAX_MARKER_LENGTH


def _check_mixed_column(table: Table, index: int, column: Column) -> None:
    """Ask about a text column that is mostly numbers or that contains spreadsheet errors."""
    values = column.unique().drop_null()
    errors = values.filter(pc.is_in(values, pa.array(SPREADSHEET_ERRORS))).to_pylist()
    if _is_mostly_numeric(values) or _is_mostly_numeric(column.drop_null()):
        row, invalid = find_non_numbers(table, column)
        if _is_ordinal_scale(column, invalid):
            return
        problem = "is not a number" if invalid else "has another unit than other cells"
    elif invalid := errors:
        row, problem = pc.index(column, errors[0]).as_py(), "is a spreadsheet error"
    elif len(values) > _MAX_ORDINAL_LEVELS and _is_mostly_quantities(values):
        row, problem = pc.index(column, values[0]).as_py(), "has another unit than other cells"
    else:
        return
    answers = {"leave the column out": table.extend_key("ignore", index)}
    if are_plausible_markers(invalid) and len(invalid) < len(values):
        answers = {"a missing value": table.extend_missing(invalid)} | answers
    if not errors and 2 * len(values) <= len(column):
        answers["categories"] = table.extend_key("one_hot", index)
    raise Question(f"{table.describe_cell(row, index)}, which {problem}", answers)


def _check_unsplit_column(table: Table, index: int, column: Column) -> None:
    """Ask about a text column whose cells look like several columns under another separator."""
    values = column.drop_null()[:100].to_pylist()
    fields = [re.split(r"[\s;|]+|,(?!\d+\b(?!\.))", value.replace('"', "")) for value in values]
    if not values or min(map(len, fields)) < 2 or re.search(DATE_PATTERN, values[0]):
        return
    fraction = min(map(get_numeric_fraction, fields))
    # Spaces may be separators beside tabs, if they split the name and the cells alike.
    widths = {len(text.split()) for text in [*values, *table.names[index : index + 1]]}
    splits_at_spaces = table.options.separator == "\t" and len(widths) == 1 and widths != {1}
    if fraction > 0.5 or (fraction > 0 and splits_at_spaces and table.names):
        answers = {"several columns": {"separator": "space"}} if splits_at_spaces else {}
        raise Question(
            f"{table.describe_cell(pc.index(column, values[0]).as_py(), index)}, which may be "
            "several values",
            answers
            | {"leave the column out": table.extend_key("ignore", index)}
            | {"categories": table.extend_key("one_hot", index)},
        )


def _is_mostly_numeric(cells: Column) -> bool:
    texts = [cell.strip(f"%{CURRENCY_SYMBOLS}() ") for cell in cells[:1000].to_pylist()]
    # `is_number` accepts true and false, which beside other words are categories.
    return get_numeric_fraction(["" if text.isalpha() else text for text in texts]) >= 0.5


def _is_mostly_quantities(values: Column) -> bool:
    """Whether most values are a number with a unit, such as 12.5 kg."""
    matches = pc.match_substring_regex(values, r"^[-+]?\d[\d.,]* ?\pL{1,3}$")
    return bool(2 * pc.sum(matches).as_py() > len(values))


def _is_ordinal_scale(column: Column, words: list[str]) -> bool:
    """Whether a column has a few repeated integers, and `words` that are levels such as 3+."""
    counts = column.drop_null().value_counts()
    if not words or len(counts) > min(_MAX_ORDINAL_LEVELS, len(column) // 2):
        return False
    return all(
        _INTERVAL.fullmatch(value) or (count >= 3 and not _MISSING_WORD.fullmatch(value))
        if value in words
        else value.isdecimal()
        for value, count in map(dict.values, counts.to_pylist())
    )
