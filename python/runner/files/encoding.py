"""Encoding of parsed columns as a matrix, fitted on one file and applicable to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from runner.text import format_count

from .classes import merge_spellings
from .imputation import MissingCells
from .messages import normalize_name
from .numbers import find_rounded_integer, find_unusable_values
from .questions import Question
from .table import Column, Matrix, Table, Vector

_BAND_ROWS = 2048
_SPARSE_EXPANSION = 8  # X is sparse if one-hot encoding multiplies its size by more than this.


@dataclass(frozen=True, slots=True)
class ColumnEncoding:
    """The features that one column of the first file yields."""

    index: int
    feature_names: Sequence[str | int]
    #: For a categorical column, each value's feature. The key None is for missing cells.
    levels: dict[str | None, int] | None = None
    list_length: int | None = None


def fit_column_encoding(table: Table, index: int, column: Column) -> ColumnEncoding:
    """`column` holds the parsed cells of `table.columns[index]` in the rows that are used."""
    name = table.get_name(index)
    if column.type == pa.string():
        names = {value: normalize_name(value) for value in column.unique().drop_null().to_pylist()}
        source = table.format_columns(index)
        merged = merge_spellings({*names.values()}, set(), source, table.options)
        codes = {level: code for code, level in enumerate(sorted({*merged.values()}))}
        levels: dict[str | None, int] = {value: codes[merged[names[value]]] for value in names}
        feature_names = [f"{name}={level}" for level in codes]
        if column.null_count:
            levels[None] = len(codes)
            feature_names.append(f"{name} is missing")
        return ColumnEncoding(index, feature_names, levels)
    if not pa.types.is_nested(column.type):
        return ColumnEncoding(index, [name])
    lengths = pc.list_value_length(column).unique().drop_null().to_pylist()
    if len(lengths) != 1 or not lengths[0]:
        answers = {"leave it out": table.extend_key("ignore", index)}
        raise Question(f"the lists in {table.format_columns(index)} differ in length", answers)
    return ColumnEncoding(index, [f"{name}[{k}]" for k in range(lengths[0])], None, lengths[0])


def encode_columns(
    table: Table,
    encodings: Sequence[ColumnEncoding],
    columns: Sequence[Column],
    rows: Vector,
    as_sparse: bool | None = None,
) -> tuple[Matrix, MissingCells]:
    """Return X, with 0 in missing numeric cells, and the locations of those cells.

    `columns` hold the parsed cells in `rows` of the columns that `encodings` describe.
    """
    blocks, missing, offset = [], MissingCells(), 0
    for encoding, column in zip(encodings, columns, strict=True):
        if encoding.levels is not None:
            blocks.append(_encode_categories(column, encoding.levels, len(encoding.feature_names)))
        else:
            values, mask = _convert_numbers(column, encoding.list_length or 1, table)
            if np.count_nonzero(mask):
                check_infinite_values(table, encoding.index, values, rows)
                values = np.where(mask, np.zeros((), values.dtype), values)
                for k in np.flatnonzero(mask.any(axis=0)).tolist():
                    missing[offset + k] = np.flatnonzero(mask[:, k])
            blocks.append(values)
        offset += len(encoding.feature_names)
    dtype = np.result_type(*{block.dtype for block in blocks})
    if as_sparse is None:
        stored = sum(block.size if type(block) is np.ndarray else len(rows) for block in blocks)
        as_sparse = len(rows) * offset > _SPARSE_EXPANSION * stored
    if as_sparse:
        X: Matrix = sparse.hstack([sparse.csr_array(b, dtype=dtype) for b in blocks], "csr")
    else:
        X = _stack_dense([b if type(b) is np.ndarray else b.toarray() for b in blocks], dtype)
    if dtype.kind == "f" and float(max(X.max(), -X.min())) >= 2**53:
        for encoding, block in zip(encodings, blocks, strict=True):
            if block.dtype != bool:
                _check_rounding(table, encoding.index, block, rows)
    return X, missing


def _stack_dense(blocks: list[Vector], dtype: np.dtype[Any]) -> Vector:
    """Like `np.hstack`, but in bands of rows, so that the strided writes stay in the CPU cache."""
    X = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)), dtype)
    for start in range(0, len(X), _BAND_ROWS):
        band = slice(start, start + _BAND_ROWS)
        np.concatenate([block[band] for block in blocks], axis=1, out=X[band])
    return X


def find_incomplete_rows(column: Column, table: Table) -> Vector:
    """Return the mask of the rows in which a parsed column is missing or infinite."""
    if column.type == pa.string() or pa.types.is_nested(column.type):
        return np.asarray(column.is_null())
    return _convert_numbers(column, 1, table)[1][:, 0]


def _convert_numbers(column: Column, width: int, table: Table) -> tuple[Vector, Vector]:
    """Return the values and the mask of the unusable ones, both of shape (len(column), width)."""
    if pa.types.is_nested(column.type):
        if column.null_count:
            column = column.fill_null(pa.scalar([None] * width, column.type))
        column = pc.list_flatten(column)
    if not column.null_count:
        values = column.to_numpy(zero_copy_only=False).reshape(-1, width)
        return values, find_unusable_values(values, table.options)
    values = np.asarray(column.fill_null(pa.scalar(0).cast(column.type)))
    mask = find_unusable_values(values, table.options) | np.asarray(column.is_null())
    return values.reshape(-1, width), mask.reshape(-1, width)


def _encode_categories(column: Column, levels: dict[str | None, int], width: int) -> Matrix:
    """One-hot encode a column. A value that is not in `levels` gives a row of zeros."""
    positions = pc.index_in(column, value_set=pa.array([*levels], pa.string()))
    codes = np.array([*levels.values()])[np.asarray(positions.drop_null())]
    offsets = np.r_[0, np.asarray(positions.is_valid()).cumsum()]
    return sparse.csr_array((np.ones(len(codes), bool), codes, offsets), (len(column), width))


def check_infinite_values(table: Table, index: int, values: Vector, rows: Vector) -> None:
    """Ask about infinity in a column. Filling it would equate it with a missing value."""
    known = {str(marker).lower() for marker in table.options.missing_markers}
    for marker in (marker for marker in ("inf", "-inf") if marker not in known):
        if (found := np.nonzero(values == float(marker))[0]).size:
            problem = f"{table.describe_cell(rows[found[0]], index)}, which is not finite"
            answers = {"a missing value": table.extend_missing([marker])}
            raise Question(problem, answers | {"drop incomplete rows": {"dropna": True}})


def _check_rounding(table: Table, index: int, values: Vector, rows: Vector) -> None:
    original = table.columns[index]
    cells = original.take(rows) if original.type == pa.string() else values.flat
    if (entry := find_rounded_integer(cells, values.ravel().astype(float))) is not None:
        raise Question(
            f"{table.describe_cell(rows[entry // values.shape[1]], index)}, which would be "
            "rounded, as it exceeds 64 bits or is among floats",
            {"leave the column out": table.extend_key("ignore", index)},
        )


def report_categories(table: Table, encodings: Sequence[ColumnEncoding]) -> None:
    if categorical := [encoding for encoding in encodings if encoding.levels is not None]:
        count = sum(len(encoding.feature_names) for encoding in categorical)
        source = table.format_columns(*(encoding.index for encoding in categorical))
        features = format_count(count, "one-hot feature")
        table.options.report_decision(f"Encoded {source} as {features}.")
