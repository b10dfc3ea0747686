"""Missing numeric cells: an indicator feature for each affected feature, and a median fill.

With its indicator, changing a feature's fill value is an invertible linear map of the rows. So the
fill cannot change whether the classes are linearly separable.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from .table import Matrix, Vector, is_sparse


class MissingCells(dict[int, Vector]):
    """For each feature with missing cells, the rows of those cells."""

    def to_sparse(self, features: Sequence[int], row_count: int) -> Matrix:
        """Return the Boolean indicator matrix of shape (row_count, len(features))."""
        rows = [self.get(feature, np.zeros(0, int)) for feature in features]
        offsets = np.cumsum([0, *map(len, rows)])
        entries = np.ones(offsets[-1], bool), np.concatenate(rows), offsets
        return sparse.csc_array(entries, (row_count, len(features))).tocsr()


def append_indicators(X: Matrix, missing: MissingCells, features: Sequence[int]) -> Matrix:
    if not features:
        return X
    indicators = missing.to_sparse(features, X.shape[0])
    if is_sparse(X):
        return sparse.hstack([X, indicators], "csr", X.dtype)
    return np.hstack([X, indicators.toarray()])


def compute_medians(
    X: Matrix, missing: MissingCells, features: Iterable[int], rows: Vector
) -> dict[int, np.generic]:
    """Return each feature's median over its non-missing cells in `rows`, or 0 if there are none.

    The lower median is a value of the feature, so integers stay integers.
    """
    features = sorted(features)
    columns = X[:, features]
    columns = columns.tocsc() if is_sparse(X) else columns
    medians = {}
    for position, feature in enumerate(features):
        column = columns[:, position : position + 1]
        column = (column.toarray() if is_sparse(X) else column).ravel()
        values = np.sort(column[rows[~np.isin(rows, missing.get(feature, []))]])
        medians[feature] = values[(len(values) - 1) // 2] if len(values) else X.dtype.type(0)
    return medians


def fill_cells(X: Matrix, missing: MissingCells, values: dict[int, np.generic]) -> Matrix:
    """Return a copy of X with `values[feature]` in the missing cells, or X if there are none."""
    if not missing:
        return X
    rows = np.concatenate([*missing.values()])
    counts = [*map(len, missing.values())]
    features, fills = np.repeat([*missing], counts), np.repeat([values[j] for j in missing], counts)
    dtype = np.result_type(X.dtype, fills.dtype)
    if not is_sparse(X):
        X = X.astype(dtype)
        X[rows, features] = fills
        return X
    entries = X.tocoo()
    keys = entries.row.astype(np.int64) * X.shape[1] + entries.col
    kept = ~np.isin(keys, rows * X.shape[1] + features)
    coordinates = np.r_[entries.row[kept], rows], np.r_[entries.col[kept], features]
    return sparse.csr_array((np.r_[entries.data[kept], fills], coordinates), X.shape, dtype)
