"""`dataset.predict_path`: a second file, encoded with the columns and categories of the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from runner.text import format_count

from .classes import fold_spelling, parse_label
from .columns import are_plausible_markers, check_repeated_header, find_non_numbers
from .encoding import ColumnEncoding, encode_columns
from .formats import CORRUPT_FILE_ERRORS, read_table
from .imputation import MissingCells, append_indicators
from .libsvm import read_libsvm
from .matrices import find_unusable_cells, locate_missing_cells, to_slice
from .messages import quote_value, quote_values
from .numbers import is_numeric_type, parse_columns
from .options import Options
from .questions import Question
from .table import Column, Matrix, Table, Vector, clean_text, is_sparse
from .text import read_text

# Answers with other keys would also change the first file's features.
_SHARED_KEYS = {"missing", "quotes", "comments", "decimal", "separator"}


@dataclass(frozen=True)
class Encoding:
    """How the first file became X."""

    table: Table
    label_column: int | None
    is_sparse: bool
    columns: Sequence[ColumnEncoding] = ()
    units: Mapping[int, str] = field(default_factory=dict)
    decimal_mark: str | None = None
    matrix_columns: Vector | None = None  # the selected columns of a matrix, unless all are


@dataclass(frozen=True)
class PredictionRows:
    """Every row of the second file."""

    X: Matrix
    rows: Vector
    lines: Vector | None
    filled: MissingCells


def encode_prediction_file(
    encoding: Encoding, indicators: Sequence[int], first_options: Options
) -> PredictionRows:
    """Encode `predict_path`, and append the missing-value `indicators` that the first file has."""
    first = encoding.table
    path = Path(str(first_options.predict_path)).expanduser().absolute()
    prefix = f"dataset.predict_path {quote_value(path.name)}"
    options = _derive_options(first_options, path, first)
    try:
        is_libsvm = first.libsvm_labels is not None
        table = read_libsvm(read_text(options), options) if is_libsvm else read_table(options)
        if (table.matrix is None) != (first.matrix is None):
            raise ValueError("one of the two files is a table and the other is a matrix")
        X, missing = (_encode_table if table.matrix is None else _encode_matrix)(table, encoding)
    except Question as question:
        problem = f"{prefix}: {question.problem}"
        if answers := {k: v for k, v in question.answers.items() if v.keys() <= _SHARED_KEYS}:
            raise Question(problem, answers) from None
        raise ValueError(f"{problem}. Correct the file") from None
    except CORRUPT_FILE_ERRORS as error:
        raise ValueError(f"{prefix}: it is damaged, locked or misnamed: {error}") from None
    except ValueError as error:
        raise ValueError(f"{prefix}: {error}") from None
    if count := sum(map(len, missing.values())):
        cells = format_count(count, "missing cell")
        options.report_decision(f"Filled {cells} as in the first file.")
    first.options.decisions.extend(f"In {quote_value(path.name)}: {d}" for d in options.decisions)
    X = append_indicators(X, missing, indicators)
    return PredictionRows(X, np.arange(table.row_count), table.lines, missing)


def _derive_options(options: Options, path: Path, first: Table) -> Options:
    """Keep the keys about notation. Keys that select rows, columns or sheets do not apply."""
    keys = {key: getattr(options, key) for key in (*_SHARED_KEYS, "encoding", "spelling")}
    markers = [*options.missing_markers, "inf", "-inf"] if options.dropna else options.missing
    keys["missing"] = markers
    return Options(path, **keys, header=bool(first.names), max_subheader_rows=first.subheader_rows)


def _match_columns(table: Table, encoding: Encoding, indices: Sequence[int]) -> list[int | None]:
    """Return the column of `table` for each of the first file's. None is for an empty column."""
    first, label = encoding.table, encoding.label_column
    if first.names:
        matches, absent = [], []
        for index in indices:
            # Columns with the same name are matched in order.
            namesakes = first.find_by_name(first.names[index])
            found = table.find_by_name(first.names[index])
            if len(found) == len(namesakes):
                matches.append(found[namesakes.index(index)])
            else:
                absent.append(index)
        if absent:
            raise ValueError(
                f"it lacks or repeats {first.format_columns(*absent)} of the first file. "
                f"Its columns are: {quote_values(table.names)}"
            )
        return [*matches]
    lacks_label = label is not None and table.grid_width == first.grid_width - 1
    if not lacks_label and table.grid_width != first.grid_width:
        alternative = "" if label is None else ", or one fewer without the label"
        expected = f"{first.grid_width:,}{alternative}"
        raise ValueError(f"it has {table.grid_width:,} columns, and must have {expected}")
    by_grid_index = {grid_index: index for index, grid_index in enumerate(table.grid_indices)}
    shifted = (first.grid_indices[j] - (lacks_label and j > (label or 0)) for j in indices)
    return [*map(by_grid_index.get, shifted)]


def _encode_table(table: Table, encoding: Encoding) -> tuple[Matrix, MissingCells]:
    matches = _match_columns(table, encoding, [column.index for column in encoding.columns])
    if None in matches:  # Append the empty unnamed column that the parser removed.
        empty = pa.chunked_array([pa.nulls(table.row_count, pa.string())])
        table = replace(table, columns=[*table.columns, empty])
    indices = [len(table.columns) - 1 if index is None else index for index in matches]
    pairs = [*zip(indices, encoding.columns, strict=True)]
    numeric = [index for index, column in pairs if column.levels is None]
    parsed = parse_columns(table, numeric, encoding.decimal_mark)
    check_repeated_header(table, parsed.columns)
    encodings, columns = [], []
    for index, source in pairs:
        if source.levels is None:
            unit = encoding.units.get(source.index)
            if parsed.units.get(index, unit) != unit:
                problem = f"whose unit is not that of the first file ({unit or 'none'})"
                row = pc.index(parsed.columns[index].is_valid(), True).as_py()
                raise ValueError(f"{table.describe_cell(row, index)}, {problem}")
            columns.append(_validate_numbers(table, index, parsed.columns[index], source))
            encodings.append(replace(source, index=index))
        else:
            columns.append(clean_text(table.columns[index], table.options.missing_markers))
            levels = _match_levels(table, index, columns[-1], source.levels)
            encodings.append(replace(source, index=index, levels=levels))
    rows = np.arange(table.row_count)
    return encode_columns(table, encodings, columns, rows, encoding.is_sparse)


def _validate_numbers(table: Table, index: int, column: Column, source: ColumnEncoding) -> Column:
    """Return the parsed column if it holds what `source` does: numbers, or lists of one length."""
    if column.null_count == len(column):
        dtype = pa.list_(pa.int8()) if source.list_length else pa.int8()
        return pa.nulls(len(column), dtype)
    if column.type == pa.string() and not source.list_length:
        row, invalid = find_non_numbers(table, column)
        answers = {"a missing value": table.extend_missing(invalid)}
        problem = f"{table.describe_cell(row, index)}, where the first file has numbers"
        raise Question(problem, answers if are_plausible_markers(invalid) else {})
    is_list = hasattr(column.type, "value_type")
    lengths = pc.list_value_length(column).unique().drop_null().to_pylist() if is_list else [None]
    if lengths != [source.list_length] or not is_numeric_type(column.type):
        expected = f"lists of {source.list_length} numbers" if source.list_length else "numbers"
        raise ValueError(
            f"{table.format_columns(index)} must hold {expected}, as in the first file"
        )
    return column


def _match_levels(
    table: Table, index: int, column: Column, levels: dict[str | None, int]
) -> dict[str | None, int]:
    """Return `levels` extended by this file's spellings, such as 1.0 for 1. Report the rest."""
    canonicalize = fold_spelling if table.options.spelling == "loose" else parse_label
    canonical = {canonicalize(value): code for value, code in levels.items() if value is not None}
    matched, unseen, row_count = dict(levels), [], 0
    for value, count in map(dict.values, column.value_counts().to_pylist()):
        if value not in levels and value is not None and canonicalize(value) in canonical:
            matched[value] = canonical[canonicalize(value)]
        elif value not in levels:
            unseen.append("(missing)" if value is None else value)
            row_count += count
    if unseen:
        table.options.report_decision(
            f"Unseen categories in {table.format_columns(index)} are encoded as all zeros, in "
            f"{format_count(row_count, 'row')}: {quote_values(unseen)}."
        )
    return matched


def _encode_matrix(table: Table, encoding: Encoding) -> tuple[Matrix, MissingCells]:
    first, columns = encoding.table, encoding.matrix_columns
    if first.libsvm_labels is not None:
        table = _align_libsvm_features(table, first.numbers)
    elif columns is not None:
        columns = np.array(_match_columns(table, encoding, columns.tolist()))
    elif table.numbers != first.numbers:
        raise ValueError(f"it has {len(table.numbers):,} columns, not {len(first.numbers):,}")
    X = table.matrix if columns is None else table.matrix[:, to_slice(columns)]
    cells, rows = find_unusable_cells(X, table), np.arange(table.row_count)
    if is_sparse(X) != encoding.is_sparse:
        X = sparse.csr_array(X) if encoding.is_sparse else X.toarray()
    return X, locate_missing_cells(table, columns, cells, rows)


def _align_libsvm_features(table: Table, numbers: range) -> Table:
    """Renumber the columns as the first file's `numbers`, and drop the features outside them."""
    entries = table.matrix.tocoo()
    columns = entries.col.astype(np.int64) + table.numbers[0] - numbers[0]
    is_known = (columns >= 0) & (columns < len(numbers))
    if len(unseen := np.unique(columns[~is_known]) + numbers[0]):
        table.options.report_decision(
            f"Left out {format_count(len(unseen), 'feature')} that the first file does not have: "
            f"{quote_values(unseen[:13])}."
        )
    coordinates = entries.row[is_known], columns[is_known]
    X = sparse.csr_array((entries.data[is_known], coordinates), (table.row_count, len(numbers)))
    return Table(table.options, numbers, lines=table.lines, matrix=X)
