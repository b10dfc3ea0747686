"""The format-independent result of parsing a file, and column lookup by name or number."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from runner.text import format_list

from .messages import normalize_name, quote_value, quote_values
from .options import DEFAULT_MISSING, Options, Value, to_list
from .questions import Answer

type Vector = NDArray[Any]
type Matrix = Any  # a NumPy array or a SciPy CSR matrix
type Column = Any  # an Arrow array, chunked or not

PADDING = " \t\n\u00a0"
LABEL_NAMES = {"label", "labels", "class", "target", "targets", "y"}


@dataclass
class Table:
    """A parsed file: either `columns`, as text or in their stored types, or a numeric `matrix`."""

    options: Options
    numbers: range  # the column numbers that the user sees
    columns: Sequence[Column] = ()
    names: Sequence[str] = ()
    lines: Vector | None = None  # each row's line in the file, from 1
    matrix: Matrix = None

    # What the format declares about its columns.
    index_columns: Sequence[int] = ()
    nominal_columns: Collection[int] = ()
    excluded_columns: Mapping[int, str] = field(default_factory=dict)  # with the reason
    label_column: int | None = None
    libsvm_labels: Vector | None = None
    vectors: Mapping[str, Matrix] = field(default_factory=dict)  # other arrays of .npz or .mat

    # Empty unnamed columns of a text grid are removed. These describe the grid before that.
    grid_indices: Sequence[int] = ()
    grid_width: int = 0
    subheader_rows: int = 0  # skipped between the header and the data
    sheet_offset: int | None = None  # the sheet column at which the grid starts

    def __post_init__(self) -> None:
        self.names = [*map(normalize_name, self.names)]
        self.grid_indices = self.grid_indices or range(len(self.numbers))
        self.grid_width = self.grid_width or len(self.numbers)

    @property
    def row_count(self) -> int:
        return len(self.columns[0]) if self.matrix is None else int(self.matrix.shape[0])

    @cached_property
    def _indices_by_name(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            indices.setdefault(name.casefold(), []).append(index)
        return indices

    def find_by_name(self, name: object) -> list[int]:
        """Return the columns with this name, ignoring case unless there is an exact match."""
        name = normalize_name(str(name).strip())
        matches = self._indices_by_name.get(name.casefold(), [])
        return [index for index in matches if self.names[index] == name] or matches

    def find_columns(self, key: str) -> list[int]:
        """Return the indices of the columns that `dataset.<key>` names."""
        value = getattr(self.options, key)
        return [] if type(value) is bool else [self._find_column(v, key) for v in to_list(value)]

    def _find_column(self, value: Value, key: str) -> int:
        if len(matches := self.find_by_name(value)) == 1:
            return matches[0]
        if not matches and type(value) is int:
            if value in self.numbers:
                return value - self.numbers[0]
            if -len(self.numbers) <= value < 0:
                return len(self.numbers) + value
        raise ValueError(
            f"there is {'more than one' if matches else 'no'} column {quote_value(value)} for "
            f"dataset.{key}. Columns run from {self.numbers[0]} to {self.numbers[-1]}, and their "
            f"names are: {quote_values(self.names)}"
        )

    def get_column(self, index: int) -> Column:
        if self.matrix is None:
            return self.columns[index]
        return convert_vector(self.matrix[:, index : index + 1], self.row_count)

    def get_name(self, index: int) -> str | int:
        """Return the column's name, or its number if it has none."""
        return (self.names[index] if self.names else "") or self.numbers[index]

    def get_key(self, index: int) -> str | int:
        """Return the value that selects the column in a `dataset.*` key."""
        name = self.get_name(index)
        return name if self.find_by_name(name) == [index] else self.numbers[index]

    def format_columns(self, *indices: int) -> str:
        keys = [quote_value(k) if isinstance(k, str) else k for k in map(self.get_key, indices)]
        return f"column{'s' * (len(keys) > 1)} {format_list(keys, 12)}"

    def format_row(self, row: int) -> str:
        return f"row {row} (counting from 0)" if self.lines is None else f"line {self.lines[row]}"

    def describe_cell(self, row: int, index: int) -> str:
        """Return a clause with the cell's location and value."""
        value, location = self.get_column(index)[row].as_py(), self.format_row(row)
        if self.sheet_offset is not None and self.lines is not None:
            column = self.sheet_offset + self.grid_indices[index]
            location = f"cell {format_cell_reference(self.lines[row] - 1, column)} on {location}"
        shown = "no value" if value in (None, "") else quote_value(value)
        return f"{location} has {shown} in {self.format_columns(index)}"

    def extend_key(self, key: str, *indices: int) -> Answer:
        """Return the answer that adds columns to the list `dataset.<key>`."""
        return {key: [*map(self.get_key, [*self.find_columns(key), *indices])]}

    def extend_missing(self, markers: Iterable[str]) -> Answer:
        """Return the answer that adds `markers` to `dataset.missing`.

        The key replaces the default markers, so those that occur in the table are listed too.
        """
        current = to_list(self.options.missing)
        if self.options.missing is None:
            texts = (column.unique() for column in self.columns if column.type == pa.string())
            cells = pa.chunked_array([clean_text(text, []) for text in texts], pa.string())
            present = pc.is_in(pa.array(DEFAULT_MISSING), value_set=cells)
            current = pa.array(DEFAULT_MISSING).filter(present).to_pylist()
        return {"missing": [*dict.fromkeys([*current, *markers])]}


def is_sparse(X: Matrix) -> bool:
    return not isinstance(X, np.ndarray)


def format_cell_reference(row: int, column: int) -> str:
    """Return the A1-style reference for indices from 0.

    >>> format_cell_reference(0, 2), format_cell_reference(9, 94)
    ('C1', 'CQ10')
    """
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def clean_text(cells: Column, missing_markers: Sequence[str]) -> Column:
    """Cast to text, strip padding and enclosing quotes, and replace `missing_markers` by null."""
    cells = pc.utf8_trim(cells.cast(pa.string()), PADDING)
    if any(pc.any(pc.starts_with(cells, quote)).as_py() for quote in "'\""):
        cells = pc.replace_substring_regex(cells, """^(?:'(.*)'|"(.*)")$""", r"\1\2")
    is_missing = pc.is_in(cells, value_set=pa.array(missing_markers, pa.string()))
    return pc.if_else(is_missing, None, cells)


def convert_vector(values: Matrix, row_count: int, role: str = "labels") -> Column:
    """Convert an array of shape (row_count,) or (row_count, 1) to a column."""
    shape = values.shape
    if shape not in ((row_count,), (row_count, 1)) or values.dtype.kind not in "biufSUO":
        raise ValueError(f"it has {row_count:,} rows but {values.size:,} {role}, of shape {shape}")
    values = values.toarray() if is_sparse(values) else values
    dtype = {"S": str, "U": str, "O": str, "f": np.float64}.get(values.dtype.kind)
    return pa.chunked_array([values.astype(dtype or values.dtype.newbyteorder("=")).ravel()])
