"""Groups of rows that are not independent: duplicates, and rows with the same group key."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_BLOCK_ENTRIES = 1 << 17
_PREFILTER_COLUMNS = 4


def list_groups(groups: NDArray[np.integer[Any]]) -> NDArray[np.intp]:
    """The distinct group indices in ascending order, by counting, which is faster than `np.unique`.

    >>> list_groups(np.array([0, 3, 0, 1]))
    array([0, 1, 3])
    """
    return np.flatnonzero(np.bincount(groups))


def find_equal_rows(X: Any) -> NDArray[np.intp]:
    """For each row, the index of the first row with the same features.

    X is dense or CSR, and is read in blocks. Rows are compared by a 64-bit hash; a collision
    merges two groups, which only makes the bounds that use them more conservative.

    >>> find_equal_rows(np.array([[1, 2], [3, 4], [1, 2]]))
    array([0, 1, 0])
    """
    first_rows = np.arange(X.shape[0])
    candidates = first_rows.copy()
    if isinstance(X, np.ndarray) and (stride := X.shape[1] // _PREFILTER_COLUMNS) > 1:
        # A few columns rule out most rows of continuous data.
        hashes = _hash_rows(X[:, ::stride], candidates)
        candidates = candidates[pd.Index(hashes).duplicated(keep=False)]
    first_rows[candidates] = candidates[find_first_occurrences(_hash_rows(X, candidates))]
    return first_rows


def find_first_occurrences(keys: Any) -> NDArray[np.intp]:
    """For each key, the index of the first equal key."""
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first_indices[inverse]


def _hash_rows(X: Any, rows: NDArray[np.intp]) -> NDArray[np.uint64]:
    """Sum hash(value)·multiplier[column] modulo 2^64. Zeros hash to 0, so sparsity is ignored."""
    multipliers = pd.util.hash_array(np.arange(1, X.shape[1] + 1)) | np.uint64(1)
    hashes, is_dense = np.zeros(len(rows), np.uint64), isinstance(X, np.ndarray)
    block_rows = max(1, _BLOCK_ENTRIES // (1 + X.size // X.shape[0]))
    for start in range(0, len(rows), block_rows):
        block = X[rows[start : start + block_rows]]
        values = pd.util.hash_array((block.ravel() if is_dense else block.data) + 0)  # -0.0 to 0.0
        if is_dense:
            sums = values.reshape(block.shape) @ multipliers
        else:
            terms = values * multipliers[block.indices]
            sums = np.diff(np.cumulative_sum(terms, include_initial=True)[block.indptr])
        hashes[start : start + block_rows] = sums
    return hashes
