"""From a table to X and y: row selection, encoding and imputation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runner.text import format_count

from .classes import EXCLUDED, UNLABELLED, assign_classes, factorize_labels
from .columns import parse_features, select_columns
from .encoding import encode_columns, find_incomplete_rows, fit_column_encoding, report_categories
from .imputation import MissingCells, append_indicators, compute_medians, fill_cells
from .labels import Labels, find_labels
from .matrices import find_unusable_cells, locate_missing_cells, to_slice
from .messages import quote_value, quote_values
from .options import Options
from .prediction import Encoding, PredictionRows, encode_prediction_file
from .questions import Question
from .table import Matrix, Table, Vector, convert_vector, is_sparse

_SUMMARY_ROW = re.compile("(?i)((grand )?totals?|sum|mean|average):?")
_MAX_IMPUTED_WIDTH = 1 << 22  # Indicators need a list of all feature names.


class Loaded(NamedTuple("Loaded", [("X", Matrix), ("y", Vector)])):
    """Unpacks as `X, y`. docs/files.md describes the attributes."""

    columns: Sequence[str | int]
    sources: Sequence[str | int]
    rows: Vector
    lines: Vector | None
    label: str
    classes: tuple[str, ...]
    class_labels: tuple[str, ...]
    multiclass: bool
    groups: Vector | None
    filled: MissingCells
    fill_values: dict[int, np.generic]
    prediction: PredictionRows | None
    decisions: list[str]

    def refill(self, rows: Vector) -> Self:
        """Return the data with each missing cell filled with its feature's median over `rows`.

        `rows` index X. A model that is fitted on them then depends on no other row.
        """
        prediction = self.prediction
        features = {*self.filled, *(prediction.filled if prediction else ())}
        if not features:
            return self
        values = compute_medians(self.X, self.filled, features, np.asarray(rows, np.intp))
        result = type(self)(fill_cells(self.X, self.filled, values), self.y)
        vars(result).update(vars(self), fill_values=values)
        if prediction:
            X = fill_cells(prediction.X, prediction.filled, values)
            result.prediction = replace(prediction, X=X)
        return result


@dataclass(frozen=True)
class _Features:
    """The encoded rows, before imputation."""

    X: Matrix
    rows: Vector
    missing: MissingCells
    names: Sequence[str | int]
    sources: Sequence[str | int]
    encoding: Encoding


def build_dataset(table: Table, options: Options) -> tuple[Loaded, str]:
    """Return the data, and a sentence that names its label and classes.

    `options` are the user's, whereas `table.options` include the detected dialect.
    """
    labels = find_labels(table)
    _check_summary_row(table, labels)
    classes = assign_classes(*labels.factorization, labels.source, table)
    groups, group_column = _find_groups(table, labels)
    encode = _encode_table if table.matrix is None else _encode_matrix
    features = encode(table, labels.column, group_column, classes.codes)
    kept = slice(None) if len(features.rows) == table.row_count else features.rows
    missing = features.missing

    X, codes = append_indicators(features.X, missing, [*missing]), classes.codes[kept]
    data = Loaded(X, codes if classes.multiclass else 2 * codes - 1)
    data.columns, data.sources = features.names, features.sources
    if missing:
        data.columns = [*features.names, *(f"{features.names[j]} is missing" for j in missing)]
        data.sources = [*features.sources, *(features.sources[j] for j in missing)]
        _report_imputation(table, features)
    data.rows, data.lines = features.rows, None if table.lines is None else table.lines[kept]
    data.label, data.multiclass = labels.name, classes.multiclass
    data.classes, data.class_labels = classes.names, classes.spellings
    data.groups = None if groups is None else np.unique(groups[kept], return_inverse=True)[1]
    data.filled, data.fill_values, data.decisions = missing, {}, table.options.decisions
    data.prediction = None
    if options.predict_path is not None:
        data.prediction = encode_prediction_file(features.encoding, [*missing], options)
    if missing or data.prediction:
        data = data.refill(np.arange(len(codes)))
    return data, classes.summary


def _check_summary_row(table: Table, labels: Labels) -> None:
    if table.options.footer is not None or table.matrix is not None or table.lines is None:
        return
    for column in (table.columns[0], labels.cells):
        last, missing = str(column[-1].as_py()), table.options.missing_markers
        if _SUMMARY_ROW.fullmatch(last) and last not in missing + column[:-1].to_pylist():
            raise Question(
                f"the last row, {quote_value(last)}, may be a summary",
                {"skip it": {"footer": 1}, "data": {"footer": 0}},
            )


def _find_groups(table: Table, labels: Labels) -> tuple[Vector | None, int | None]:
    """Return each row's group code and the column of `dataset.group`."""
    if (name := table.options.group) is None:
        return None, None
    if name in table.vectors:
        index, source = None, f"the array {quote_value(name)}"
        cells = convert_vector(table.vectors[str(name)], table.row_count, "groups")
    else:
        index = table.find_columns("group")[0]
        cells, source = table.get_column(index), table.format_columns(index)
        if index == labels.column or pa.types.is_nested(cells.type):
            raise ValueError(f"dataset.group cannot be {source}, which is the label or holds lists")
    texts, indices = factorize_labels(cells, table.options)
    group_codes = pa.array(texts, pa.string()).dictionary_encode().indices
    codes = np.asarray(pc.fill_null(group_codes, -1), np.int64)[indices]
    ungrouped = np.flatnonzero(codes < 0)
    codes[ungrouped] = len(texts) + ungrouped
    remark = f" Rows without one ({len(ungrouped):,}) are each a group." * bool(len(ungrouped))
    table.options.report_decision(f"Rows are grouped by their value in {source}.{remark}")
    return codes, index


def _select_rows(table: Table, codes: Vector, is_incomplete: Vector | None) -> Vector:
    """Return the rows that have a class and, if the mask is given, are complete."""
    is_used = codes >= 0
    report = table.options.report_decision
    if count := int(np.count_nonzero(codes == EXCLUDED)):
        report(f"Left out {format_count(count, 'row')} of other classes.")
    if len(unlabelled := np.flatnonzero(codes == UNLABELLED)):
        location = "first " * (len(unlabelled) > 1) + table.format_row(unlabelled[0])
        report(f"Dropped {format_count(len(unlabelled), 'row')} without a label: {location}.")
    if is_incomplete is not None and (dropped := is_used & is_incomplete).any():
        report(f"Dropped {format_count(int(dropped.sum()), 'row')} with missing cells.")
        is_used &= ~dropped
        if not np.isin(codes[dropped], codes[is_used]).all():
            raise ValueError("every row of a class has a missing cell. Set dataset.dropna=false")
    return np.flatnonzero(is_used)


def _encode_table(table: Table, label: int | None, group: int | None, codes: Vector) -> _Features:
    parsed, is_incomplete = parse_features(table, label, group, codes), None
    if table.options.dropna:
        masks = [find_incomplete_rows(column, table) for column in parsed.columns.values()]
        is_incomplete = np.any(masks, axis=0)
    rows = _select_rows(table, codes, is_incomplete)
    columns = [c if len(c) == len(rows) else c.take(rows) for c in parsed.columns.values()]
    pairs = zip(parsed.columns, columns, strict=True)
    encodings = [fit_column_encoding(table, index, column) for index, column in pairs]
    report_categories(table, encodings)
    X, missing = encode_columns(table, encodings, columns, rows)
    names = [name for encoding in encodings for name in encoding.feature_names]
    sources = [table.get_name(e.index) for e in encodings for _ in e.feature_names]
    encoding = Encoding(table, label, is_sparse(X), encodings, parsed.units, parsed.decimal_mark)
    return _Features(X, rows, missing, names, sources, encoding)


def _encode_matrix(table: Table, label: int | None, group: int | None, codes: Vector) -> _Features:
    options, X, columns = table.options, table.matrix, None
    names: Any = table.numbers
    if options.one_hot:
        raise ValueError("dataset.one_hot applies to tables, not to this format")
    if (label, group, options.features, options.ignore) != (None, None, None, None):
        columns = select_columns(table, label, group)
        X, names = X[:, to_slice(columns)], columns + table.numbers[0]
    cells = find_unusable_cells(X, table)
    is_incomplete = np.bincount(cells[0], minlength=len(codes)) > 0 if options.dropna else None
    rows = _select_rows(table, codes, is_incomplete)
    missing = locate_missing_cells(table, columns, cells, rows)
    if missing and X.shape[1] > _MAX_IMPUTED_WIDTH:
        problem = f"it has missing values among {X.shape[1]:,} features, too many to fill"
        raise Question(problem, {"drop incomplete rows": {"dropna": True}})
    X = X if len(rows) == len(codes) else X[to_slice(rows)]
    encoding = Encoding(table, label, is_sparse(X), matrix_columns=columns)
    return _Features(X, rows, missing, names, names, encoding)


def _report_imputation(table: Table, features: _Features) -> None:
    count = sum(map(len, features.missing.values()))
    names = quote_values(dict.fromkeys(features.sources[j] for j in features.missing))
    table.options.report_decision(
        f"Filled {format_count(count, 'missing cell')} in {names} with the median, and added "
        f"{format_count(len(features.missing), 'indicator feature')}."
    )
