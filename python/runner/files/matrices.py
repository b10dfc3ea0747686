"""Row and column selection for the formats that store a matrix, with as few copies as possible."""

import numpy as np

from .encoding import check_infinite_values
from .imputation import MissingCells
from .numbers import find_unusable_values
from .table import Matrix, Table, Vector, is_sparse

_BLOCK_ENTRIES = 1 << 18


def to_slice(indices: Vector) -> slice | Vector:
    """Return evenly spaced indices as a slice, which selects a view instead of a copy."""
    steps = np.diff(indices) if len(indices) > 1 else np.ones(1, int)
    is_regular = 0 < steps.min() == steps.max()
    return slice(indices[0], indices[-1] + 1, steps[0]) if is_regular else indices


def find_unusable_cells(X: Matrix, table: Table) -> tuple[Vector, Vector]:
    """Return the rows and the columns of the missing or infinite entries of X."""
    if is_sparse(X):
        entries = np.flatnonzero(find_unusable_values(X.data, table.options))
        return X.indptr.searchsorted(entries, "right") - 1, X.indices[entries]
    step = max(1, _BLOCK_ENTRIES // X.shape[1])
    blocks = [
        np.flatnonzero(find_unusable_values(X[row : row + step], table.options)) + row * X.shape[1]
        for row in range(0, len(X), step)
    ]
    return np.divmod(np.concatenate(blocks), X.shape[1])


def locate_missing_cells(
    table: Table, columns: Vector | None, cells: tuple[Vector, Vector], rows: Vector
) -> MissingCells:
    """Group `cells` by feature, and renumber their rows as positions in the sorted `rows`.

    `columns` gives each feature's column of `table.matrix`, unless all columns are features.
    """
    is_used = np.isin(cells[0], rows)
    order = np.argsort(cells[1][is_used], kind="stable")
    cell_rows, cell_features = (indices[is_used][order] for indices in cells)
    features, starts = np.unique(cell_features, return_index=True)
    missing = MissingCells()
    for feature, group in zip(features.tolist(), np.split(cell_rows, starts)[1:], strict=True):
        index = feature if columns is None else int(columns[feature])
        values = table.matrix[group, np.full(len(group), index)]
        check_infinite_values(table, index, np.ravel(values), group)
        missing[feature] = rows.searchsorted(group)
    return missing
