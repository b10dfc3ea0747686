"""Validation of X, for one call or once for many."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastptron import _core, _sparse
from fastptron._arrays import (
    Columns,
    MatrixLike,
    get_column_names,
    is_immutable,
    to_numeric_array,
)
from fastptron._ieee import use_ieee_arithmetic
from fastptron._options import check_bool, check_threads


class Prepared:
    """A converted and validated X, as returned by `prepare`. Any call takes it in place of X.

    Attributes
    ----------
    X : ndarray or scipy.sparse CSR matrix
        The matrix that is read in place. It is read-only if the conversion made a copy.
    shape : tuple of (int, int)
        The number of rows and the number of features.
    columns : tuple or None
        The column names, if X was a table.

    Examples
    --------
    >>> from fastptron import prepare
    >>> prepare([[0, 1], [2, 3], [4, 5]])
    Prepared(shape=(3, 2), dtype=int64)
    """

    def __init__(
        self, scan: _core.ValidatedMatrix, columns: Columns, assume_unchanged: bool
    ) -> None:
        self._matrix, self._fingerprint = scan.matrix, scan.matrix.fingerprint()
        self.X, self.shape, self.columns = self._matrix.source, self._matrix.shape, columns
        self._assume_unchanged, self._buffers = assume_unchanged, _get_buffers(self.X)
        #: The scan for each value of `bias`. Emptied for good once X is seen to be writable.
        self._scans = {True: scan}
        self._check_cache()
        if assume_unchanged and isinstance(self.X, np.ndarray):
            self.X = self.X.view()
            self.X.setflags(write=False)

    def _check_cache(self) -> bool:
        """Return whether the cached validation still holds. Raise if a change is detected."""
        if self._matrix.fingerprint() != self._fingerprint:
            raise ValueError("X has changed since it was prepared; prepare it again")
        if self._scans and not (self._assume_unchanged or self._is_immutable()):
            self._scans = {}
        return bool(self._scans)

    def _is_immutable(self) -> bool:
        if self.X is self._buffers[0]:
            return is_immutable(self.X)
        # The arrays of a sparse matrix can be replaced as well as modified.
        pairs = zip(_get_buffers(self.X), self._buffers, strict=True)
        return all(buffer is validated and is_immutable(buffer) for buffer, validated in pairs)

    def __repr__(self) -> str:
        return f"Prepared(shape={self.shape}, dtype={self.X.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        return prepare, (self.X,), {"columns": self.columns}


def _get_buffers(X: Any) -> tuple[NDArray[Any], ...]:
    return (X,) if isinstance(X, np.ndarray) else (X.data, X.indices, X.indptr)


@use_ieee_arithmetic
def prepare(
    X: MatrixLike, *, threads: int | None = None, assume_unchanged: bool = False
) -> Prepared:
    """Convert and validate X once, to use it in many calls and with any labels.

    The conversion is always reused. The validation, one pass over X, is reused if the memory
    cannot change: a copy that the conversion made, or a read-only array whose base is read-only
    too. Writable memory is validated again by each call.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, in any form that `train` accepts.
    threads : int, optional
        The number of threads. The default is all cores.
    assume_unchanged : bool, default=False
        Reuse the validation of writable memory too. The caller then guarantees that X is not
        modified; otherwise later results, certificates included, can be wrong.

    Returns
    -------
    Prepared
        An object that every function and estimator accepts in place of X.

    Raises
    ------
    ValueError
        If X is empty, is not two-dimensional, or has a value that is not finite or that the
        conversion would round.
    TypeError
        If X has a value that is not a real number.

    Examples
    --------
    >>> from fastptron import is_separable, prepare
    >>> square = prepare([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> [is_separable(square, y) for y in ([0, 0, 0, 1], [0, 1, 1, 0])]
    [True, False]
    """
    assume_unchanged = check_bool(assume_unchanged, "assume_unchanged")
    if isinstance(X, Prepared) and not assume_unchanged:
        return X
    scan = scan_matrix(X, True, check_threads(threads))
    return Prepared(scan, get_column_names(X), assume_unchanged)


def scan_matrix(X: MatrixLike, bias: bool, threads: int | None) -> _core.ValidatedMatrix:
    """Validate X and compute its row norms, in at most one pass."""
    if isinstance(X, Prepared):
        scans = X._scans
        if X._check_cache():
            if bias not in scans:
                scans[bias] = _core.ValidatedMatrix(X._matrix, bias, threads)
            return scans[bias]
        X = X.X
    return apply_to_matrix(X, lambda matrix: _core.ValidatedMatrix(matrix, bias, threads))


def apply_to_matrix[T](X: MatrixLike, function: Callable[[_core.Matrix], T]) -> T:
    """Call `function` on the core's view of X.

    The core detects duplicate sparse entries while it reads. Only then are they summed in a copy,
    and `function` is called again.
    """
    if isinstance(X, _core.Matrix):
        return function(X)
    if isinstance(X, Prepared):
        if X._check_cache():
            return function(X._matrix)
        X = X.X
    sparse = None if type(X) is np.ndarray else _sparse.find_sparse_matrix(X)
    X = to_numeric_array(X, "X") if sparse is None else sparse
    if X.ndim != 2:
        if X.shape == (0,):
            raise ValueError("X has no rows")
        raise ValueError(
            f"X must be two-dimensional, (n_samples, n_features), but has shape {X.shape}; "
            "use reshape(-1, 1) for one feature or reshape(1, -1) for one row"
        )
    if sparse is None:
        return function(_core.Matrix(X))
    X = _sparse.to_csr(X)
    try:
        return function(_sparse.create_view(X))
    except _core.DuplicateEntries:
        pass
    return function(_sparse.create_view(_sparse.remove_duplicates(X)))


def check_columns(expected: Columns, X: MatrixLike) -> None:
    """Raise if X is a table whose column names differ from the `expected` ones."""
    if expected is None or (actual := get_column_names(X)) is None or actual == expected:
        return
    # pandas labels the columns of an unnamed table 0, 1, 2, ...
    if tuple(range(len(actual))) in (actual, expected) and set(actual).isdisjoint(expected):
        return
    for index, (name, expected_name) in enumerate(zip(actual, expected, strict=False)):
        if name != expected_name:
            raise ValueError(
                f"column {index} of X is {name!r}, but the weights have {expected_name!r} there; "
                "select the same columns in the same order, or pass X.to_numpy() to match by "
                "position"
            )
