"""Scores and predicted labels for given weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron import _core
from fastptron._arrays import Columns, MatrixLike, to_finite_array, to_float64, to_numeric_array
from fastptron._display import Result
from fastptron._expansion import Expansion
from fastptron._ieee import use_ieee_arithmetic
from fastptron._matrix import apply_to_matrix, check_columns
from fastptron._normalization import Normalization, evaluate_normalized
from fastptron._options import check_threads


def append_bias(
    weights: ArrayLike, bias: Any, shape: tuple[int, ...], allow_integers: bool = True
) -> NDArray[Any]:
    """Validate `weights` against `shape`, and append `bias` after the last feature.

    The result is int64 if `allow_integers` and both are integers, and otherwise float64.
    """
    weights = to_finite_array(weights, "weights", shape)
    if shape[1:]:
        bias = to_finite_array(bias, "bias", shape[:1])[:, None]
    else:
        bias = to_finite_array(np.array([bias]) if type(bias) is float else [bias], "bias", (1,))
    if allow_integers and weights.dtype.kind != "f" and bias.dtype.kind != "f":
        if any(a.dtype == np.uint64 and a.max(initial=0) >= 2**63 for a in (weights, bias)):
            raise OverflowError("integer weights must fit int64")
        vector = np.concatenate((weights, bias), axis=-1, dtype=np.int64, casting="unsafe")
    else:
        vector = np.concatenate((to_float64(weights, "weights"), to_float64(bias, "bias")), axis=-1)
    return np.ascontiguousarray(vector)


def collect_predictions(
    row_count: int, vector_count: int, classes: NDArray[Any] | None, write: Callable[[Any], None]
) -> NDArray[Any]:
    """Allocate the output that `write` fills: scores, or labels if `classes` is given."""
    out: NDArray[Any]
    if classes is None:
        out = np.empty(row_count * vector_count)
        write(out)
        return out.reshape(row_count, vector_count) if vector_count > 1 else out
    if vector_count > 1:
        out = np.empty(row_count, np.intp)
        write(out)
        return np.asarray(classes.take(out))
    # The core writes numeric labels of 1 or 8 bytes directly, and otherwise class indices.
    is_direct = classes.dtype.kind in "biuf" and classes.itemsize in (1, 8)
    bits = classes.view(f"u{classes.itemsize}") if is_direct else np.arange(2, dtype=np.uint8)
    out = np.empty(row_count, bits.dtype)
    write((out, bits.tolist()))
    return out.view(classes.dtype) if is_direct else classes.take(out)


def evaluate_weights(
    X: MatrixLike, weights: ArrayLike, bias: Any, classes: NDArray[Any] | None, threads: int | None
) -> NDArray[Any]:
    """Return the scores of the rows of X, or their predicted labels if `classes` is given."""
    weights = to_numeric_array(weights, "weights")
    multiclass = weights.ndim == 2 and len(weights) > 1 and np.ndim(bias) == 1
    vector = append_bias(weights, bias, weights.shape if multiclass else (weights.size,))
    expected, threads = vector.shape[-1] - 1, check_threads(threads)
    vector_count = len(vector) if multiclass else 1

    def score_matrix(matrix: _core.Matrix) -> NDArray[Any]:
        row_count, feature_count = matrix.shape
        if feature_count != expected:
            raise ValueError(f"X has {feature_count} features, but the weights have {expected}")
        return collect_predictions(
            row_count, vector_count, classes, lambda out: _core.score(matrix, vector, out, threads)
        )

    return apply_to_matrix(X, score_matrix)


class Predictor(Result):
    """Base of the results that have weights and can score new rows."""

    weights: Any
    bias: Any
    classes: NDArray[Any]
    columns: Columns = None
    expansion: Expansion | None = None
    normalization: Normalization | None = None
    normalized_weights: Any = None

    @use_ieee_arithmetic
    def decision_function(
        self, X: MatrixLike, *, threads: int | None = None
    ) -> NDArray[np.float64]:
        """Compute the score of each row. The sign of a score is exact.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.
        threads : int, optional
            The number of threads. The default is all cores.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The scores; with `multiclass`, one for each class.

        Raises
        ------
        ValueError
            If X is not finite, its number of features or column names differ from those in
            training, or the result is a margin without a representable separator.

        Examples
        --------
        >>> from fastptron import train
        >>> train([[-1], [1]], ["no", "yes"]).decision_function([[3], [-2]])
        array([ 6., -4.])
        """
        return self._evaluate(X, None, threads)

    @use_ieee_arithmetic
    def predict(self, X: MatrixLike, *, threads: int | None = None) -> NDArray[Any]:
        """Predict the label of each row.

        A score of zero predicts the positive class. With `multiclass`, a tie predicts the lowest
        of the tied classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.
        threads : int, optional
            The number of threads. The default is all cores.

        Returns
        -------
        ndarray of shape (n_samples,)
            Elements of `classes`.

        Raises
        ------
        ValueError
            In the same cases as `decision_function`.

        Examples
        --------
        >>> from fastptron import train
        >>> train([[-1], [1]], ["no", "yes"]).predict([[3], [-2]]).tolist()
        ['yes', 'no']
        """
        return self._evaluate(X, self.classes, threads)

    def _evaluate(
        self, X: MatrixLike, classes: NDArray[Any] | None, threads: int | None
    ) -> NDArray[Any]:
        check_columns(self.columns, X)
        if (normalization := self.normalization) is None:
            if self.expansion is not None:
                return self.expansion.evaluate(X, classes, threads)
            return evaluate_weights(X, self.weights, self.bias, classes, threads)

        def evaluate_view(view: Any) -> NDArray[Any]:
            if self.expansion is not None:
                return self.expansion.evaluate(view, classes, threads)
            # The weights in the units of X are rounded, which could flip a sign.
            weights = self.normalized_weights
            return evaluate_weights(view, weights, np.zeros(weights.shape[:-1]), classes, threads)

        rescales = classes is None and self.expansion is None
        return evaluate_normalized(normalization, X, evaluate_view, rescales)


def check_weight_names(weights: Any, X: MatrixLike) -> None:
    """If `weights` is a pandas object, check its last axis against the column names of X."""
    if hasattr(weights, "axes"):
        check_columns(tuple(weights.axes[-1]), X)


@use_ieee_arithmetic
def scores(
    X: MatrixLike, weights: ArrayLike, bias: ArrayLike = 0, *, threads: int | None = None
) -> NDArray[np.float64]:
    """Compute ``X @ weights + bias`` with exact signs, reading X in place.

    A score is zero only if its exact value is zero, and otherwise has at least six correct
    significant digits.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows to score.
    weights : array-like of shape (n_features,) or (n_classes, n_features)
        One weight vector, or one for each class.
    bias : float or array-like of shape (n_classes,), default=0
        The bias. With a weight vector for each class it must be an array.
    threads : int, optional
        The number of threads. The default is all cores.

    Returns
    -------
    ndarray of shape (n_samples,) or (n_samples, n_classes)
        The scores, as float64.

    Raises
    ------
    ValueError
        If a value is not finite, the shapes do not match, or `weights` is a pandas object whose
        labels differ from the column names of X.

    Examples
    --------
    >>> from fastptron import scores
    >>> scores([[1e16, 1, -1e16]], [1, 1, 1])
    array([1.])
    """
    check_weight_names(weights, X)
    return evaluate_weights(X, weights, bias, None, threads)
