"""Conversion of sparse input to CSR. SciPy is imported only if the input is sparse."""

import sys
from typing import Any

import numpy as np

from fastptron import _core
from fastptron._arrays import concatenate_columns, freeze_array, to_numeric_array


def find_sparse_matrix(X: Any) -> Any:
    """Return a SciPy matrix or a DataFrame with sparse columns as a SciPy matrix, else None."""
    scipy, pandas = sys.modules.get("scipy.sparse"), sys.modules.get("pandas")
    if scipy is not None and scipy.issparse(X):
        return X
    if pandas is None or not isinstance(X, pandas.DataFrame):
        return None
    return _convert_frame(X) if pandas.SparseDtype in set(map(type, X.dtypes.tolist())) else None


def _convert_frame(frame: Any) -> Any:
    from scipy.sparse import csc_array

    rows, values = [], []
    for label, series in frame.items():
        column, name = series.array, f"X[{label!r}]"
        has_fill = hasattr(column, "sp_index") and column.npoints < len(column)
        if has_fill and column.isna().any():
            raise ValueError(f"{name} has NaN as its fill value; use fillna(0) for zeros")
        if has_fill and column.fill_value == 0:
            rows.append(column.sp_index.indices)
            values.append(to_numeric_array(column.sp_values, name))
        else:
            dense = to_numeric_array(series, name)
            rows.append(np.flatnonzero(dense))
            values.append(dense[rows[-1]])
    indptr = np.cumsum([0, *map(len, rows)])
    data = concatenate_columns(values, "X.data", (indptr[-1],))
    return csc_array((data, np.concatenate(rows), indptr), shape=frame.shape)


def to_csr(X: Any) -> Any:
    """Convert any sparse format to CSR, checking the indices, which SciPy's converters trust."""
    if X.format == "csr":
        return X
    try:
        if X.format == "csc":
            return _sum_duplicates(_to_checked_coo(X.T).T)
        if X.format == "bsr":
            X = X.copy()
            X.check_format(full_check=True)
        X = X.tocoo()
        return _sum_duplicates(type(X)((X.data, (X.row, X.col)), shape=X.shape))
    except ValueError as error:
        raise ValueError(f"X is a corrupt {X.format} matrix: {error}") from None


def _to_checked_coo(csr: Any) -> Any:
    """Convert CSR to COO in storage order, checking `indptr` and the indices."""
    indptr = csr.indptr
    if indptr[0] != 0 or indptr[-1] > len(csr.indices) or (indptr[1:] < indptr[:-1]).any():
        raise ValueError("X.indptr must start at 0, be nondecreasing and end within X.indices")
    rows = np.repeat(np.arange(csr.shape[0]), np.diff(indptr))
    entries = (csr.data[: len(rows)], (rows, csr.indices[: len(rows)]))
    return sys.modules["scipy.sparse"].coo_array(entries, shape=csr.shape)


def _sum_duplicates(coo: Any) -> Any:
    """Return a read-only CSR copy, summing duplicate entries in storage order like `toarray`."""
    csr = coo.tocsr()
    if csr.nnz < coo.nnz:
        _, entry_indices = np.unique(
            coo.row.astype(np.int64) * coo.shape[1] + coo.col, return_inverse=True
        )
        csr.data[:] = 0
        np.add.at(csr.data, entry_indices, coo.data)
        if coo.dtype.kind in "iu":
            float_sums = np.bincount(entry_indices, coo.data.astype(float))
            if (np.abs(float_sums - csr.data) > np.iinfo(coo.dtype).max / 2).any():
                raise OverflowError(
                    f"the sum of duplicate entries of X overflows {coo.dtype}; use a wider dtype"
                )
    for buffer in csr.data, csr.indices, csr.indptr:
        freeze_array(buffer)
    return csr


def create_view(csr: Any) -> _core.Matrix:
    indices, indptr = csr.indices, csr.indptr
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
        raise TypeError("X.indices and X.indptr must hold integers")
    if indptr.shape != (csr.shape[0] + 1,) or indptr[0] != 0:
        raise ValueError(f"X.indptr must start at 0 and have {csr.shape[0] + 1} entries")
    return _core.Matrix.sparse(
        np.ascontiguousarray(to_numeric_array(csr.data, "X.data")),
        np.require(indices, np.int32 if indices.dtype == np.int32 else np.int64, ["C", "A"]),
        np.require(indptr, np.int64, ["C", "A"]),
        csr.shape[1],
        csr,
    )


def remove_duplicates(csr: Any) -> Any:
    try:
        return _sum_duplicates(_to_checked_coo(csr))
    except ValueError as error:
        raise ValueError(f"X is a corrupt csr matrix: {error}") from None
