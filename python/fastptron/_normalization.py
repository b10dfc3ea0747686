"""Robust column scaling and unit-norm rows, as a view of X."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastptron import _core
from fastptron._arrays import MatrixLike
from fastptron._ieee import use_ieee_arithmetic
from fastptron._matrix import apply_to_matrix, scan_matrix
from fastptron._options import check_bool, check_positive, check_threads

#: The maximum number of rows from which the column statistics are estimated.
SAMPLE_SIZE = 1024


@dataclass(frozen=True, eq=False)
class Normalization:
    """The transform of `normalize=True`: standardized columns, then unit-norm rows.

    Attributes
    ----------
    center : ndarray of shape (n_features,)
        The lower median of each column, or zeros if the model has no bias.
    scale : ndarray of shape (n_features,)
        The 90th percentile of `abs(x - center)` over the entries that differ from the center,
        divided by 1.64. It is infinite for a constant column, which is mapped to zero.
    bias : bool
        Whether `transform` appends the bias coordinate, before it divides each row by its norm.
    unit_rows : bool
        Whether each row is divided by its norm. It is False with a kernel.
    intercept_scaling : float
        The value of the bias coordinate, before that division. It is 1 except in `Perceptron`.

    Examples
    --------
    >>> from fastptron import Normalization
    >>> normalization = Normalization.fit([[1990, 0], [2000, 0], [2010, 1]])
    >>> normalization.center
    array([2000.,    0.])
    >>> normalization.transform([[2000, 0], [2010, 0]]).round(2)
    array([[0.  , 0.  , 1.  ],
           [0.85, 0.  , 0.52]])
    """

    center: NDArray[np.float64]
    scale: NDArray[np.float64]
    bias: bool = True
    unit_rows: bool = True
    intercept_scaling: float = 1.0
    #: The fingerprint of the matrix that `fit` took the statistics from.
    _fingerprint: int | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        center, scale = (np.ascontiguousarray(v, np.float64) for v in (self.center, self.scale))
        if center.ndim != 1 or center.shape != scale.shape:
            raise ValueError(
                f"center and scale must be vectors of one length, not of shapes {center.shape} "
                f"and {scale.shape}"
            )
        if not (np.isfinite(center).all() and (scale >= 2.0**-1022).all()):
            raise ValueError("center must be finite, and scale must be at least 2**-1022")
        check_positive(self.intercept_scaling, "intercept_scaling")
        vars(self).update(center=center, scale=scale, bias=self.bias and self.unit_rows)

    @property
    def _bias_value(self) -> float:
        """The bias coordinate, or zero if there is none."""
        return self.intercept_scaling if self.bias else 0.0

    @classmethod
    @use_ieee_arithmetic
    def fit(cls, X: MatrixLike, *, bias: bool = True) -> Self:
        """Estimate the column statistics of X.

        Pass the result as `normalize=` to train on other rows with a valid `Run.error_bound`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. Above 1,024 rows, a fixed stratified sample of that size is used.
        bias : bool, default=True
            Whether the model has a bias. Without one, the columns are not centered.

        Returns
        -------
        Normalization
            The transform with these statistics.

        Raises
        ------
        ValueError
            If X is empty or contains NaN or infinity.

        Examples
        --------
        >>> from fastptron import Normalization
        >>> Normalization.fit([[-1.64], [0], [1.64]]).scale
        array([1.])
        """
        bias = check_bool(bias, "bias")
        return cls._fit_matrix(scan_matrix(X, True, None).matrix, bias)

    @classmethod
    def _fit_matrix(cls, matrix: _core.Matrix, bias: bool) -> Self:
        center, scale, _ = _core.estimate_column_statistics(matrix, None, SAMPLE_SIZE, bias)
        return cls(center, scale, bias, _fingerprint=matrix.fingerprint())

    @use_ieee_arithmetic
    def transform(self, X: MatrixLike, *, threads: int | None = None) -> Any:
        """Return a normalized copy of X: the rows that the perceptron sees.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows in the original units.
        threads : int or None, default=None
            The number of threads, or None for all cores.

        Returns
        -------
        ndarray or csr_array of shape (n_samples, n_features + bias)
            Float64 rows, sparse if X is. The bias coordinate is last.

        Raises
        ------
        ValueError
            If X has another number of features, or contains NaN or infinity.

        Examples
        --------
        >>> from fastptron import Normalization
        >>> Normalization([10], [2], unit_rows=False).transform([[14]])
        array([[2.]])
        """
        normalizer, threads = create_normalizer(self), check_threads(threads)

        def copy_rows(matrix: _core.Matrix) -> Any:
            shape = matrix.shape[0], matrix.shape[1] + self.bias
            rows = normalizer.copy_rows(matrix, threads)
            if isinstance(rows, np.ndarray):
                return rows.reshape(shape)
            from scipy.sparse import csr_array

            values, columns, offsets = rows
            return csr_array((values, columns.view(np.int32), offsets), shape)

        return apply_to_matrix(X, copy_rows)


def resolve_normalization(
    normalize: bool | Normalization, matrix: _core.Matrix, bias: bool, has_kernel: bool
) -> Normalization:
    """Return the transform for an argument `normalize` other than False."""
    if not isinstance(normalize, Normalization):
        normalize = Normalization._fit_matrix(matrix, bias or has_kernel)
    elif not (bias or has_kernel) and normalize.center.any():
        raise ValueError(
            "normalize centers the columns, which needs bias=True; "
            "use Normalization.fit(X, bias=False)"
        )
    return replace(normalize, bias=bias, unit_rows=not has_kernel)


def create_normalizer(normalization: Normalization) -> _core.Normalizer:
    center, scale = normalization.center, normalization.scale
    return _core.Normalizer(center, scale, normalization.unit_rows, normalization._bias_value)


def normalize_scan(
    normalization: Normalization, scan: _core.ValidatedMatrix, bias: bool, threads: int | None
) -> _core.ValidatedMatrix:
    """The normalized rows for a call that reads them many times: a small copy, or else a view."""
    return create_normalizer(normalization).prepare(scan, bias, threads)


def evaluate_normalized(
    normalization: Normalization,
    X: MatrixLike,
    evaluate: Callable[[Any], NDArray[Any]],
    rescales: bool = False,
) -> NDArray[Any]:
    """Call `evaluate` on a view of the normalized X.

    With `rescales`, its result is the scores of unit rows, which are converted to the units of X.
    """
    normalizer = create_normalizer(normalization)
    values, factors = apply_to_matrix(X, lambda rows: normalizer.apply(rows, evaluate, rescales))
    if rescales:
        with np.errstate(over="ignore", under="ignore"):
            np.divide(values.T, factors, out=values.T)
    return values


def to_original_units(normalization: Normalization, vector: NDArray[np.float64]) -> tuple[Any, Any]:
    """Convert normalized weights, with any bias last, to `(weights, bias)` in the units of X."""
    columns = np.array(vector.T, np.float64, order="C")
    biases = create_normalizer(normalization).to_original_units(columns.reshape(len(columns), -1))
    weights = np.ascontiguousarray(columns[: len(normalization.scale)].T)
    return weights, np.array(biases) if vector.ndim == 2 else biases[0]


def to_normalized_units(
    normalization: Normalization, vector: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The inverse of `to_original_units`, for weights with the bias last if there is one."""
    count = len(normalization.scale)
    weights, result = vector[..., :count], vector.astype(np.float64)
    result[..., :count] = weights * np.nan_to_num(normalization.scale, posinf=0)
    result[..., count:] += (weights * normalization.center).sum(axis=-1, keepdims=True)
    result[..., count:] /= normalization.intercept_scaling
    return result
