"""Location of the labels: in a column, in an array or in a separate file."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import open_npy, select_array
from .classes import Label, factorize_labels, parse_label
from .columns import DATE_PATTERN
from .delimited import read_delimited
from .identifiers import split_name
from .messages import quote_value, quote_values
from .numbers import is_number
from .options import SPREADSHEET_ERRORS, Options
from .questions import Question
from .table import LABEL_NAMES, Column, Table, Vector, clean_text, convert_vector
from .text import read_text

# Last words that make a column a candidate for the label, but are also names of features.
_OUTCOME_NAME = re.compile(
    r"(label|class|target|outcome|diagnosis|survived|churn(ed)?|exited|attrition|fraud"
    r"|spam|species|variety|response|result)$"
)
_MAX_NUMERIC_CLASSES = 20  # An unnamed column of more distinct numbers is asked about.
_MAX_CANDIDATES = 4


@dataclass(frozen=True)
class Labels:
    cells: Column
    name: str
    source: str  # the column, array or file, as a phrase for messages
    options: Options
    column: int | None = None

    @cached_property
    def factorization(self) -> tuple[list[str | None], Vector]:
        return factorize_labels(self.cells, self.options)


def find_labels(table: Table) -> Labels:
    options, label = table.options, table.options.label
    vectors = {name: array for name, array in table.vectors.items() if name != options.group}
    if table.libsvm_labels is not None:
        cells = convert_vector(table.libsvm_labels, table.row_count)
        labels = Labels(cells, "label", "the first field of each line", options)
    elif label in vectors or (label is None and vectors):
        array = select_array(vectors, "label", label, LABEL_NAMES, options)
        name = next(name for name in vectors if vectors[name] is array)
        cells = convert_vector(array, table.row_count)
        labels = Labels(cells, name, f"the array {quote_value(name)}", options)
    elif path := _find_label_file(table):
        cells = _read_label_file(path, table)
        labels = Labels(cells, path.name, f"the file {quote_value(path.name)}", options)
    else:
        index = _select_label_column(table)
        name = str(table.get_name(index))
        labels = Labels(table.get_column(index), name, table.format_columns(index), options, index)
    _validate_labels(labels, table)
    return labels


def _select_label_column(table: Table) -> int:
    """Return the last column, unless a key, the format or a column's name selects another."""
    if table.options.label is not None:
        return table.find_columns("label")[0]
    if table.label_column is not None:
        return table.label_column
    last, reserved = len(table.numbers) - 1, _find_reserved_columns(table)
    named = [
        index
        for index, name in enumerate(table.names)
        if name.casefold() in LABEL_NAMES
        and (index == last or not (index in reserved or _is_continuous(table.columns[index])))
    ]
    # Beside another label name, y is a coordinate.
    named = [index for index in named if table.names[index].casefold() != "y"] or named
    if not named or last in named:
        return last
    if len(named) == 1 and _is_continuous(table.columns[last]):
        return named[0]
    raise _create_label_question("several columns could be the label", [*named, last], table)


def _find_reserved_columns(table: Table) -> set[int]:
    """Return the columns that a key or the format gives another role than the label."""
    keys = ["features", "ignore", *["group"] * (table.options.group not in table.vectors)]
    named = (index for key in keys for index in table.find_columns(key))
    return {*named, *table.index_columns, *table.excluded_columns}


def _is_continuous(column: Column) -> bool:
    """Whether a column has too many values for a label, or more than two with fractions."""
    if pa.types.is_nested(column.type):
        return True
    values = column.unique()
    if len(values) > max(10, len(column) // 2):
        return True
    numbers = {v for v in map(parse_label, values.to_pylist()) if isinstance(v, Decimal)}
    return len(numbers) > 2 and any(number != number.to_integral_value() for number in numbers)


def _validate_labels(labels: Labels, table: Table) -> None:
    """Reject cells that cannot be labels, and ask about a column that was chosen by default."""
    options, cells, index = table.options, labels.cells, labels.column
    is_default = index is not None and options.label is None and table.label_column is None
    problem, values = None, set()
    if pa.types.is_nested(cells.type):
        problem = "lists"
    else:
        texts = {*labels.factorization[0]} - {None}
        if texts or not is_default or labels.name.casefold() in LABEL_NAMES or table.options.dropna:
            _check_error_cells(labels, texts, table)
        else:
            problem = "no values"
        values = {*map(parse_label, texts)}
        is_strict = options.label is None or options.multiclass == "auto"
        if len(values) > 2 and not options.names_classes:
            if (is_strict or 2 * len(values) > len(cells)) and _is_continuous(cells):
                kind = "identifiers or free text" if _has_text(values) else "measurements"
                problem = f"{quote_values(sorted(values, key=str), 4)}, which look like {kind}"
        elif is_default and len(values) == 1 and values not in ({1}, {-1}):
            problem = f"only {quote_values(values)}, so every row is in one class"
    if problem:
        problem = f"{labels.source} holds {problem}"
        if is_default and (candidates := _rank_candidates(table, index)):
            raise _create_label_question(problem, candidates, table)
        raise ValueError(
            f"{problem}. Set dataset.label to a column of classes or to a file, as in "
            "dataset.label=labels.npy, or list the positive labels in dataset.positive"
        )
    # Setting positive, negative or multiclass confirms the default column.
    if index is not None and is_default and options.multiclass == "auto":
        if not options.names_classes and labels.name.casefold() not in LABEL_NAMES:
            _check_competing_columns(table, index, values)
        is_reserved = index in _find_reserved_columns(table)
        if is_reserved and (candidates := _rank_candidates(table, index)):
            problem = f"{labels.source} is the default label, but a key gives it another role"
            raise _create_label_question(problem, candidates, table)


def _check_error_cells(labels: Labels, texts: set[str | None], table: Table) -> None:
    errors = [error for error in SPREADSHEET_ERRORS if error in texts]
    if texts and not errors:
        return
    cells = clean_text(labels.cells, [])
    row = max(0, pc.index(pc.is_in(cells, pa.array(errors, pa.string())), True).as_py())
    if labels.column is None:
        location = f"{table.format_row(row)} has {quote_value(cells[row])} in {labels.source}"
    else:
        location = table.describe_cell(row, labels.column)
    if len(errors) == len(texts):
        raise ValueError(f"no row has a label: {location}. Correct the file or set dataset.label")
    answers = {"drop such rows": table.extend_missing(errors)}
    raise Question(f"{location}, which is a spreadsheet error", answers)


def _get_class_values(table: Table, index: int) -> set[Label]:
    """Return the distinct values of a column that could be the label, and else an empty set."""
    column = table.columns[index]
    if _is_continuous(column[:1000]) or pa.types.is_binary(column.type):
        return set()
    texts = [text for text in factorize_labels(column.unique(), table.options)[0] if text]
    if not 2 <= len(texts) < len(column) or re.search(DATE_PATTERN, texts[0]):
        return set()
    return {*map(parse_label, texts)}


def _has_outcome_name(table: Table, index: int) -> bool:
    name = table.names[index] if table.names else ""
    ends_with_outcome = _OUTCOME_NAME.search(name.lower())
    return bool(ends_with_outcome and _OUTCOME_NAME.match(split_name(name).split()[-1]))


def _rank_candidates(table: Table, current: int | None) -> list[int]:
    """Return other columns that could be the label: by name, as the first, or as binary."""
    reserved = {*_find_reserved_columns(table), current}
    indices = [index for index in range(len(table.columns)) if index not in reserved]
    values = {j: _get_class_values(table, j) for j in indices[:100] + indices[100:][-100:]}
    named = [j for j in values if values[j] and _has_outcome_name(table, j)]
    first = [j for j in indices[:1] if values[j]]
    binary = [j for j in reversed(values) if len(values[j]) == 2]
    text = [j for j in reversed(values) if _has_text(values[j])]
    return [*dict.fromkeys(named + first + binary + text)][:_MAX_CANDIDATES]


def _check_competing_columns(table: Table, last: int, values: set[Label]) -> None:
    """Ask if the last column, with the distinct `values`, is not clearly the label."""
    if _has_outcome_name(table, last):
        return
    is_numeric = not _has_text(values)
    is_doubtful = is_numeric and len(values) > _MAX_NUMERIC_CLASSES
    if table.matrix is not None and len(values) > 2:
        # In a matrix of counts or pixels, the last column is probably one more feature.
        top = table.matrix[:100]
        is_doubtful |= bool(np.all(np.floor(entries := top[top != 0]) == entries))
    reserved = {*_find_reserved_columns(table), last}
    others = [index for index in range(len(table.columns)) if index not in reserved]
    competitors = [j for j in others if _has_outcome_name(table, j) and _get_class_values(table, j)]
    if others and (len(values) > 2 or not is_numeric):
        first_values = _get_class_values(table, others[0])
        if len(values) == 2:  # The last column resembles its neighbour, and the first does not.
            competes = first_values != values == _get_class_values(table, others[-1])
            competes &= _has_text(first_values)
        elif is_numeric:
            competes = _has_text(first_values) or 2 <= len(first_values) < len(values)
        else:
            competes = _has_text(first_values) and len(first_values) < len(values)
        competitors += others[:1] * competes
    if competitors or is_doubtful:
        problem = f"the label may not be the last column, which has {len(values):,} values"
        raise _create_label_question(problem, [*competitors, last], table)


def _has_text(values: set[Label]) -> bool:
    return any(isinstance(value, str) for value in values)


def _create_label_question(problem: str, candidates: list[int], table: Table) -> Question:
    answers = {}
    for index in candidates:
        values = clean_text(table.get_column(index).unique(), [""]).drop_null().to_pylist()
        description = f"{table.format_columns(index)} with {quote_values(values, 3)}"
        answers[description] = {"label": table.get_key(index)}
    return Question(problem, answers)


def _find_label_file(table: Table) -> Path | None:
    label = table.options.label
    if not isinstance(label, str) or table.find_by_name(label):
        return None
    path = Path(label).expanduser()
    path = path if path.exists() else table.options.path.parent / path
    return path if path.is_file() else None


def _read_label_file(path: Path, table: Table) -> Column:
    row_count = table.row_count
    if path.suffix.lower() == ".npy":
        return convert_vector(open_npy(path), row_count)
    options = Options(path, header=False, encoding=table.options.encoding)
    if re.search("[,;\t]", text := read_text(options)):
        *keys, labels = (column.to_pylist() for column in read_delimited(text, options).columns)
    else:
        keys, labels = [], re.findall(r"(?m)^(?!# ) *(\S.*)", text) or [""]
    table.options.decisions.extend(f"{path.name}: {decision}" for decision in options.decisions)
    # Removing a label as if it were a heading would shift all the others.
    is_heading = table.options.header or not (is_number(labels[0]) or labels[0] in labels[1:])
    if len(labels) == row_count + 1 and is_heading:
        heading = quote_value(labels.pop(0))
        table.options.report_decision(f"Took {heading} as the heading of the labels.")
    if len(labels) != row_count or len(keys) > 1:
        raise ValueError(
            f"it has {row_count:,} rows but {len(keys) + 1} column(s) of {len(labels):,} labels. "
            "If the first is a heading, add dataset.header=true"
        )
    for index, column in enumerate(table.columns if keys else []):
        cells, label_keys = [*map(str, column.to_pylist())], keys[0][-row_count:]
        if cells != label_keys and sorted(cells) == sorted(label_keys):
            raise ValueError(
                f"{quote_value(path.name)} has the keys of {table.format_columns(index)} in "
                "another order. Sort both alike, or give dataset.label a file without keys"
            )
    return pa.chunked_array([labels])
