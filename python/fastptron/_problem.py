"""The entry point of input validation: X, y and the options that define the lifted vectors z."""

from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron import _core
from fastptron._arrays import Columns, MatrixLike, get_column_names
from fastptron._expansion import Expansion
from fastptron._kernels import CACHE_SIZE, RBF, Kernel, Polynomial, check_cache_size
from fastptron._labels import encode_binary_labels, encode_multiclass_labels
from fastptron._matrix import scan_matrix
from fastptron._normalization import (
    Normalization,
    normalize_scan,
    resolve_normalization,
    to_original_units,
)
from fastptron._options import check_bool, check_real, check_threads

type Slack = float | Literal["auto"]


class Problem(NamedTuple):
    """A validated classification problem, as returned by `validate_problem`.

    With a `normalization`, the fields `data`, `feature_count` and `bias` describe the normalized
    rows, which without a kernel have the bias coordinate as their last feature.
    """

    #: X as the caller passed it, and the core's view of that.
    X: MatrixLike
    matrix: _core.Matrix
    normalization: Normalization | None
    data: _core.Data
    row_count: int
    feature_count: int
    #: The distinct labels, in ascending order.
    classes: NDArray[Any]
    #: With `multiclass`, each row's index into `classes`.
    class_indices: NDArray[np.uint32] | None
    columns: Columns
    bias: bool
    threads: int | None
    slack: float
    #: With ``slack="auto"``, the index of the row whose norm determined `slack`.
    max_norm_row: int | None
    kernel: Kernel | None
    cache_bytes: int

    @property
    def multiclass(self) -> bool:
        return self.class_indices is not None

    def create_expansion(
        self, support: NDArray[Any], coefficients: NDArray[np.float64]
    ) -> Expansion:
        """Copy the rows `support`. `coefficients` has one column for each weight vector."""
        assert self.kernel is not None
        coefficients = coefficients if self.multiclass else coefficients[:, 0]
        X = self.matrix.source[support]
        if self.normalization is not None:
            X = self.normalization.transform(X)
        return Expansion(self.kernel, self.bias, X, coefficients, support.astype(np.int64))

    def split_weights(self, vector: Any) -> tuple[Any, Any]:
        """Split the core's weight vector into (weights, bias).

        With `multiclass`, `vector` has a row for each class. With a kernel it is the arguments of
        `create_expansion`, and the weights are None.
        """
        if self.kernel is not None:
            bias = vector[1].sum(axis=0) * self.bias + 0.0
            return None, bias if self.multiclass else bias.item()
        if vector.ndim == 2:
            if self.bias:
                return vector[:, :-1], vector[:, -1]
            return vector, np.zeros_like(vector[:, 0])
        if self.bias:
            return vector[:-1], vector.item(-1)
        return vector, vector.dtype.type(0).item()

    def create_model_fields(self, weights: Any, bias: Any) -> dict[str, Any]:
        """Return a result's fields for the output of `split_weights`, in the units of X."""
        normalized_weights = None
        if self.normalization is not None and self.kernel is None:
            normalized_weights = weights
            weights, bias = to_original_units(self.normalization, weights)
        return {
            "weights": weights,
            "bias": bias,
            "normalization": self.normalization,
            "normalized_weights": normalized_weights,
        }


def validate_problem(
    X: MatrixLike,
    y: ArrayLike,
    *,
    bias: bool = True,
    slack: Slack = 0,
    multiclass: bool = False,
    kernel: Kernel | None = None,
    normalize: bool | Normalization = False,
    cache_size: float = CACHE_SIZE,
    threads: int | None = None,
) -> Problem:
    """Convert and validate the arguments that `train`, `margin` and `holdout` have in common."""
    bias, threads = check_bool(bias, "bias"), check_threads(threads)
    if not (kernel is None or isinstance(kernel, Polynomial | RBF)):
        raise TypeError(f"kernel must be a fastptron.Polynomial, an RBF or None, not {kernel!r}")
    scan, class_indices, normalization = scan_matrix(X, bias, threads), None, None
    matrix = scan.matrix
    if isinstance(normalize, Normalization) or check_bool(normalize, "normalize"):
        normalization = resolve_normalization(normalize, matrix, bias, kernel is not None)
        bias &= not normalization.unit_rows
        scan = normalize_scan(normalization, scan, bias, threads)
    if check_bool(multiclass, "multiclass"):
        classes, class_indices = encode_multiclass_labels(y)
        data = _core.Data.with_classes(scan, class_indices, len(classes))
    else:
        classes, is_positive = encode_binary_labels(y)
        data = _core.Data(scan, is_positive.view(np.uint8))
    if not isinstance(slack, str):
        slack, max_norm_row = check_real(slack, "slack", 0), None
    elif slack == "auto" and normalization is not None and normalization.unit_rows:
        slack, max_norm_row = 2.0 if multiclass else 1.0, None
    elif slack == "auto":
        slack, max_norm_row = _compute_auto_slack(data, bias, multiclass, kernel, threads)
    else:
        raise ValueError(f"slack must be a number or 'auto', not {slack!r}")
    row_count, feature_count = scan.matrix.shape
    return Problem(
        X,
        matrix,
        normalization,
        data,
        row_count,
        feature_count,
        classes,
        class_indices,
        get_column_names(X),
        bias,
        threads,
        slack,
        max_norm_row,
        kernel,
        0 if kernel is None else check_cache_size(cache_size),
    )


def _compute_auto_slack(
    data: _core.Data, bias: bool, multiclass: bool, kernel: Kernel | None, threads: int | None
) -> tuple[float, int | None]:
    """Return max ‖z‖² rounded up to a power of two, and the row that attains the maximum.

    The row is None for the RBF kernel, under which all rows have the same norm.
    """
    row, squared_norm = None, Fraction(1 + bias)
    if not isinstance(kernel, RBF):
        row, mantissa, exponent = data.longest(threads)
        squared_norm = int(mantissa, 16) * Fraction(2) ** exponent
        if kernel is not None:
            squared_norm = kernel.diagonal(squared_norm - bias) + bias
    return _round_up_to_power_of_two(2 * squared_norm if multiclass else squared_norm), row


def _round_up_to_power_of_two(value: Fraction) -> float:
    """Return the smallest float64 power of two that is at least `value`, or 1 for zero."""
    exponent = value.numerator.bit_length() - value.denominator.bit_length() if value else 0
    exponent += value > Fraction(2) ** exponent
    if exponent > 1023:
        raise OverflowError("the automatic slack overflows float64; scale X down")
    return 2.0 ** max(exponent, -1074)
