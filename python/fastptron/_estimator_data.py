"""The training set of a fit, and the samples of it that determine the defaults."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastptron import _core
from fastptron._arrays import MatrixLike, concatenate_columns, get_column_names, to_numeric_array
from fastptron._estimator_input import (
    MAX_CONVERTED_ENTRIES,
    Examples,
    Labels,
    check_rows,
    is_data_frame,
)
from fastptron._matrix import scan_matrix
from fastptron._normalization import SAMPLE_SIZE, Normalization

#: The number of nonzero entries in a sample of rows that a model keeps (8 MB).
_MAX_SAMPLE_ENTRIES = 1 << 20
#: Shorter rows are never taken for embeddings, tf-idf vectors or images.
_MIN_VECTOR_LENGTH = 100


class ColumnTable:
    """A table as one contiguous array per column. Indexing selects rows, as a 2-D array."""

    def __init__(self, columns: Sequence[NDArray[Any]]) -> None:
        self.columns = [np.ascontiguousarray(column) for column in columns]
        self.shape = len(columns[0]), len(columns)

    def __getitem__(self, rows: NDArray[Any] | slice) -> NDArray[Any]:
        columns = [column[rows] for column in self.columns]
        return concatenate_columns(columns, "X", (len(columns[0]), len(columns)))


def check_training_rows(X: MatrixLike) -> MatrixLike:
    """Like `check_rows`, but return a large table that has no 2-D array as a `ColumnTable`."""
    is_table = is_data_frame(X) or (hasattr(X, "schema") and hasattr(X, "shape"))
    if not is_table or X.shape[0] * X.shape[1] <= MAX_CONVERTED_ENTRIES:
        return check_rows(X)
    # `check_rows` reports an invalid column, with its name.
    with suppress(TypeError, ValueError):
        if not is_data_frame(X):
            columns = [to_numeric_array(X[name], "X") for name in get_column_names(X) or ()]
        elif all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(X.dtypes)):
            with suppress(ValueError):
                return check_rows(np.asarray(X, copy=False))
            columns = [to_numeric_array(column.to_numpy(), "X") for _, column in X.items()]
        else:
            columns = []
        if {column.ndim for column in columns} == {1}:
            return ColumnTable(columns)
    return check_rows(X)


def select_evenly(count: int, size: int, run_length: int = 1) -> NDArray[np.intp]:
    """Return at most `size` ascending indices below `count`, one run from each of equal strata.

    The offset within a stratum varies, so that periodic rows are not aliased.
    """
    if count <= size:
        return np.arange(count)
    strata = np.arange(size // run_length + 1)
    bounds = strata * count // strata[-1]
    offsets = (strata[1:] * 0x9E3779B9 & 0xFFFFFFFF) * (np.diff(bounds) - run_length + 1) >> 32
    return np.ravel((bounds[:-1] + offsets)[:, None] + np.arange(run_length))


def to_compact_array(rows: Any) -> NDArray[np.float64]:
    """Return the nonzero columns of a few dense or CSR rows, as the same array for both layouts."""
    if not isinstance(rows, np.ndarray):
        columns, indices = np.unique(rows.indices, return_inverse=True)
        shape = rows.shape[0], max(1, len(columns))
        rows = type(rows)((rows.data, indices, rows.indptr), shape).toarray()
    return np.ascontiguousarray(rows[:, rows.any(axis=0)], np.float64)


class TrainingSet:
    """X and its labels. A dense X is validated only when `scan` is first read."""

    def __init__(
        self, rows: MatrixLike, labels: Labels, class_count: int, bias: bool, threads: int | None
    ) -> None:
        self.rows, self.labels, self.class_count = rows, labels, class_count
        self.bias, self.threads = bias, threads
        if not isinstance(rows, (np.ndarray, ColumnTable)):
            self.rows = self.scan.matrix.source
        if (count := self.rows.shape[0]) != len(labels.classes):
            raise ValueError(
                f"X has {count} rows and y has {len(labels.classes)} labels; they must be equal"
            )
        #: The indices of the rows with a nonzero weight, or None for all rows.
        self.active_rows: NDArray[np.intp] | None = None
        self.row_count, self.feature_count = map(int, self.rows.shape)
        self.mean_weight = 1.0
        if labels.is_weighted:
            weights = labels.compute_weights()
            if not weights.all():
                self.active_rows = np.flatnonzero(weights)
                weights, self.row_count = weights[self.active_rows], len(self.active_rows)
            self.mean_weight = float(weights.mean()) if len(weights) else 1.0

    @cached_property
    def scan(self) -> _core.ValidatedMatrix:
        rows = self.rows[:] if isinstance(self.rows, ColumnTable) else self.rows
        return scan_matrix(rows, self.bias, self.threads)

    @property
    def examples(self) -> Examples:
        return Examples(self.scan, self.labels)

    @property
    def weight_count(self) -> int:
        """The number of weights of a linear model, without its bias."""
        return int(self.feature_count * (self.class_count if self.class_count > 2 else 1))

    def select_rows(self, size: int) -> NDArray[np.intp]:
        """Return the indices of at most `size` rows with a nonzero weight."""
        # In a large X, runs of rows share the cache lines of a column-major layout.
        indices = select_evenly(
            self.row_count, size, 4 if self.row_count > 16 * size >= 4096 else 1
        )
        return indices if self.active_rows is None else self.active_rows[indices]

    @cached_property
    def _preview(self) -> NDArray[np.float64]:
        return to_compact_array(self.rows[self.select_rows(16)])

    @property
    def mean_nonzero_count(self) -> float:
        """An estimate of the number of nonzero entries per row, the same for every layout."""
        return np.count_nonzero(self._preview) / max(1, len(self._preview))

    def limit_sample_size(self, size: int) -> int:
        """Reduce `size` if so many rows would take too much memory."""
        if size * self.feature_count <= _MAX_SAMPLE_ENTRIES:
            return size
        return min(size, max(32, int(_MAX_SAMPLE_ENTRIES / (1 + self.mean_nonzero_count))))

    def has_unit_rows(self) -> bool:
        """Return whether the rows are long unit vectors, whose columns must share one unit."""
        if self.feature_count < _MIN_VECTOR_LENGTH:
            return False
        with np.errstate(over="ignore"):
            squares = self._preview**2
        norms = squares.sum(axis=1)
        is_unit = abs(norms - 1) < 0.01
        # A one-hot column beside very small ones gives unit norms too.
        is_spread = squares.max(axis=1, initial=0) < 0.98
        return bool((is_unit | (norms == 0)).all() and 2 * (is_unit & is_spread).sum() > len(norms))

    def has_pixel_rows(self) -> bool:
        """Return whether the rows are 8-bit images, with values from 0 to 1 or from 0 to 255."""
        if self.feature_count < _MIN_VECTOR_LENGTH or not 0.5 < self._preview.max(initial=0) <= 255:
            return False
        maxima = self._preview.max(axis=0)
        levels = self._preview * (255 if maxima.max() <= 1 else 1)
        return bool(
            levels.min() == 0
            and 2 * np.median(maxima) > maxima.max()
            and abs(levels - np.rint(levels)).max() < 0.001
            and np.count_nonzero(np.bincount(np.rint(levels).astype(np.intp).ravel())) > 128
        )

    def estimate_normalization(
        self, *, unit_rows: bool, sample_only: bool = False
    ) -> Normalization:
        """Estimate the column statistics from the rows with a nonzero weight.

        A linear model has `unit_rows`, and amplifies rare indicators. That would distort distances.
        With `sample_only`, a column that is constant in the sample is left without a scale.
        """
        indices = None if self.active_rows is None else self.active_rows.astype(np.uint32)
        if sample_only:
            rows = self.rows[self.select_rows(self.limit_sample_size(SAMPLE_SIZE // 2))]
            matrix, indices = scan_matrix(rows, False, 1).matrix, None
        else:
            matrix = self.scan.matrix
        center, scale, bias_value = _core.estimate_column_statistics(
            matrix, indices, SAMPLE_SIZE, self.bias, unit_rows
        )
        return Normalization(center, scale, self.bias, unit_rows, bias_value)
