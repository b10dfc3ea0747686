"""Certified margins and linear separability."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron import _core
from fastptron._arrays import Columns, MatrixLike
from fastptron._expansion import Expansion, bound_scores
from fastptron._ieee import use_ieee_arithmetic
from fastptron._kernels import CACHE_SIZE, MIN_MARGIN_CACHE_SIZE, Kernel, check_cache_size
from fastptron._normalization import Normalization, evaluate_normalized
from fastptron._options import Progress, check_progress, check_real
from fastptron._predict import Predictor
from fastptron._problem import Problem, Slack, validate_problem


class UndecidedError(RuntimeError):
    """Neither answer could be proved within the limits on exact arithmetic.

    `is_separable` and `separation` raise it. `margin` returns the status "undecided" instead.

    Examples
    --------
    >>> from fastptron import UndecidedError, is_separable
    >>> try:
    ...     separable = is_separable([[0], [1]], [0, 1])
    ... except UndecidedError:
    ...     separable = None
    """


@dataclass(frozen=True, eq=False, repr=False)
class _MarginInterval(Predictor):
    # The field names are pickle keys. A pickle that lacks a field gets its default.
    status: Literal["separable", "inseparable", "undecided"]
    lower: float
    upper: float
    weights: Any = field(repr=False)
    bias: Any = field(repr=False)
    support: NDArray[np.int64] = field(repr=False)
    coefficients: NDArray[np.float64] = field(repr=False)
    _: KW_ONLY
    representable: bool = True
    classes: Any = field(default=None, repr=False)
    columns: Columns = field(default=None, repr=False)

    def _evaluate(
        self, X: MatrixLike, classes: NDArray[Any] | None, threads: int | None
    ) -> NDArray[Any]:
        if self.status != "separable":
            raise ValueError(
                f"cannot predict: the margin is {self.status}, so there is no separator; "
                "margin(X, y, slack='auto') has one for any data"
            )
        if not self.representable:
            raise ValueError(
                f"cannot predict: representable=False (lower={self.lower:.3g}), so the float64 "
                "weights misclassify some rows; pass normalize=True or slack > 0"
            )
        if self.classes is None:
            raise ValueError("this margin was stored without its labels; compute it again")
        return super()._evaluate(X, classes, threads)


@dataclass(frozen=True, eq=False, repr=False)
class Margin(_MarginInterval):
    """The result of `margin`: certified bounds on the margin M, and their certificates.

    M is the margin of the vectors z = y·(x, 1), or y·x without a bias. Slack, many classes and
    kernels each replace z by a lifted vector.

    Attributes
    ----------
    status : {"separable", "inseparable", "undecided"}
        The first two are proved. "undecided" means that a limit was reached. With slack the
        status is always "separable".
    lower, upper : float
        Bounds with ``lower <= M <= upper``, despite rounding. Both are 0 if inseparable.
    weights : ndarray of shape (n_features,) or (n_classes, n_features), or None
        With `bias`, a separator of norm 1, up to rounding, whose margin is at least `lower`.
        Zero if there is no separator, and None with a kernel. With slack, the slack coordinates
        are omitted, and ``weights / lower`` is the soft-margin SVM.
    bias : float or ndarray of shape (n_classes,)
        The separator's bias.
    expansion : Expansion or None
        With a kernel, the separator as a combination of rows.
    normalization : Normalization or None
        With `normalize`, the transform of the rows. `weights` and `bias` are in the units of X,
        and every other field refers to the normalized rows.
    normalized_weights : ndarray or None
        With `normalize` and no kernel, the weights of the normalized rows, with any bias last.
    representable : bool
        False if rounding the separator to float64 misclassifies a row. `predict` then raises.
    support : ndarray of int64, shape (n_support,)
        The indices of the support vectors. If inseparable, rows that are inseparable on their own.
    coefficients : ndarray of shape (n_support,)
        Positive dual coefficients with sum 1. That combination of the vectors z has norm at most
        `upper`. If inseparable, it is an infeasibility (Farkas) certificate, rounded to float64.
    rivals : ndarray of shape (n_support,) or None
        With `multiclass`, the competing label in the constraint of each entry of `support`.
    shortfalls : ndarray of shape (n_samples,) or None
        With slack, each row's hinge residual max(0, 1 - z·w) at the optimal w, which with
        `multiclass` is the largest over its rivals. A row with 1 or more is misclassified.
    radius : float
        D, the largest norm of a vector z, rounded up.
    mistake_bound : float
        The value of ``bound(0)``.
    slack : float
        The value of λ that was used.
    classes : ndarray of shape (n_classes,)
        The distinct labels, in ascending order.
    columns : tuple or None
        The column names, if X was a table.

    Examples
    --------
    >>> from fastptron import margin
    >>> result = margin([[-2], [2], [5]], [0, 1, 1])
    >>> result.status, round(result.lower, 9), result.support.tolist()
    ('separable', 2.0, [0, 1])
    """

    radius: float
    mistake_bound: float
    _: KW_ONLY
    slack: float = 0.0
    rivals: NDArray[Any] | None = field(default=None, repr=False)
    expansion: Expansion | None = field(default=None, repr=False)
    normalization: Normalization | None = field(default=None, repr=False)
    normalized_weights: Any = field(default=None, repr=False)
    #: Whether adding a row to the weights can round, as `_core.mistake_bound` takes it.
    _updates: str = field(default="rounded", repr=False)
    #: The number of rows, and the sum of their hinge residuals.
    _shortfall: tuple[int, float] = field(default=(0, 0.0), repr=False)

    @cached_property
    @use_ieee_arithmetic
    def shortfalls(self) -> NDArray[np.float64] | None:
        """With slack, each row's hinge residual max(0, 1 - z·w) at the optimal w."""
        if not self.slack:
            return None
        row_count, residual_sum = self._shortfall
        with np.errstate(under="ignore"):
            residuals = np.bincount(self.support, residual_sum * self.coefficients, row_count)
        return residuals.astype(np.float64, copy=False)

    @use_ieee_arithmetic
    def bound(self, threshold: float = 0) -> float:
        """Compute Novikoff's mistake bound (D² + 2·threshold)/lower², rounded up.

        Unless X is integer-valued, updates round. The bound then includes an allowance for
        that, and is infinite from about 1.8e15.

        Parameters
        ----------
        threshold : float, default=0
            The nonnegative threshold of the run.

        Returns
        -------
        float
            An upper bound on the mistakes under any order. Infinite without a separator.

        Raises
        ------
        ValueError
            If `threshold` is negative or not finite.

        Examples
        --------
        >>> from fastptron import margin
        >>> round(margin([[1], [-1]], [1, -1]).bound(threshold=4), 9)
        10.0
        """
        threshold = check_real(threshold, "threshold", 0)
        if not threshold:
            return self.mistake_bound
        return _core.mistake_bound(self.radius, threshold, self.lower, self._updates)

    @use_ieee_arithmetic
    def _bound_kernel_scores(self, X: MatrixLike, threads: int | None) -> NDArray[np.float64]:
        """Return `bound_scores` of the expansion, for X in the original units."""
        expansion, normalization = self.expansion, self.normalization
        assert expansion is not None
        if normalization is None:
            return bound_scores(expansion, X, threads)
        return evaluate_normalized(
            normalization, X, lambda view: bound_scores(expansion, view, threads)
        )


@dataclass(frozen=True, eq=False, repr=False)
class SvmMargin(_MarginInterval):
    """The result of `svm_margin`: half the distance between the convex hulls of the classes.

    Attributes
    ----------
    status : {"separable", "inseparable", "undecided"}
        The first two are proved. "undecided" means that a limit was reached.
    lower, upper : float
        Bounds on the margin, despite rounding. Both are 0 if inseparable.
    weights : ndarray of shape (n_features,)
        The separator's normal, of norm 1 up to rounding. Zero if there is no separator.
    bias : float
        The separator's bias, which is not part of the norm.
    representable : bool
        False if rounding the separator to float64 misclassifies a row. `predict` then raises.
    support : ndarray of int64, shape (n_support,)
        The indices of the support vectors.
    coefficients : ndarray of shape (n_support,)
        Positive dual coefficients, with sum 1/2 in each class.
    classes : ndarray of shape (2,)
        The labels, in ascending order.
    columns : tuple or None
        The column names, if X was a table.

    Examples
    --------
    >>> from fastptron import svm_margin
    >>> svm_margin([[0], [4], [9]], ["no", "yes", "yes"]).predict([[1], [3]]).tolist()
    ['no', 'yes']
    """


def split_separator(vector: NDArray[Any] | None, problem: Problem) -> tuple[Any, Any]:
    """Split the core's flat separator into (weights, bias). None gives zeros."""
    class_axis = (len(problem.classes),) if problem.multiclass else ()
    shape = (*class_axis, problem.feature_count + problem.bias)
    return problem.split_weights(np.zeros(shape) if vector is None else vector.reshape(shape))


def _collect_fields(proofs: _core._Proofs, problem: Problem) -> dict[str, Any]:
    """Return the fields of `_MarginInterval`, except for the separator."""
    return {
        "status": proofs["status"],
        "lower": proofs["lower"],
        "upper": proofs["upper"],
        "support": proofs["support"],
        "coefficients": proofs["coefficients"],
        "representable": proofs["representable"],
        "classes": problem.classes,
        "columns": problem.columns,
    }


@use_ieee_arithmetic
def margin(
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
    progress: Progress | None = None,
) -> Margin:
    """Compute certified bounds on the margin in Novikoff's theorem.

    The bias is the weight of a constant feature 1, so it is part of the separator's norm. For the
    usual SVM margin, in which it is not, see `svm_margin`.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, in any form that `train` accepts.
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is positive. With `multiclass`, two or more.
    bias : bool, default=True
        Whether the separator has a bias.
    slack : float or "auto", default=0
        The parameter λ of `train`. If positive, the result is the soft margin, which is positive
        for any data.
    multiclass : bool, default=False
        Whether to compute the margin of the joint rule. Not for use with `kernel`.
    kernel : Polynomial or RBF, optional
        A kernel, in whose feature space the margin is measured.
    normalize : bool or Normalization, default=False
        Whether to measure the margin of the normalized rows, as in `train`.
    cache_size : float, default=1024
        With a kernel, the memory limit of the cache and the working set, in MB. At least 32.
    threads : int, optional
        The number of threads, which never changes the result. The default is all cores.
    progress : callable, optional
        Called as ``progress(done, total)`` about ten times a second. `total` can be None.

    Returns
    -------
    Margin
        The status, the bounds and their certificates.

    Raises
    ------
    ValueError, TypeError
        If X, y or an option is invalid, as in `train`.

    Examples
    --------
    >>> from fastptron import margin
    >>> result = margin([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    >>> result.status, round(result.lower**-2, 9), round(result.mistake_bound, 9)
    ('separable', 17.0, 51.0)
    >>> result = margin([[0], [1], [2], [5]], [1, 0, 1, 1])
    >>> result.status, 1 in result.support
    ('inseparable', True)
    >>> margin([[0], [1], [2]], [1, 0, 1], slack=1).shortfalls.round(3).tolist()
    [0.8, 1.267, 0.667]
    """
    problem = validate_problem(
        X,
        y,
        bias=bias,
        slack=slack,
        multiclass=multiclass,
        kernel=kernel,
        normalize=normalize,
        cache_size=cache_size,
        threads=threads,
    )
    if problem.multiclass and kernel is not None:
        raise ValueError("margin takes kernel or multiclass, but not both")
    if kernel is not None:
        check_cache_size(cache_size, MIN_MARGIN_CACHE_SIZE)
    return solve_margin(problem, check_progress(progress))


def pack_options(problem: Problem, progress: Progress | None) -> _core._MarginOptions:
    formula = None if problem.kernel is None else problem.kernel._formula
    return formula, problem.cache_bytes, problem.slack, problem.threads, progress


def _create_kernel_separator(proofs: _core._Proofs, problem: Problem) -> dict[str, Any]:
    """Return the fields of `Margin` that hold a kernel's separator."""
    # With a kernel, the core's "weights" are the separator's dual coefficients on "support".
    duals = np.empty(0) if proofs["weights"] is None else proofs["weights"]
    nonzero = np.flatnonzero(duals)
    duals = duals[nonzero]
    support, indices = np.unique(proofs["support"][nonzero], return_inverse=True)
    labels = problem.data.labels()[support][indices]
    coefficients = np.zeros((len(support), len(problem.classes) if problem.multiclass else 1))
    if proofs["rivals"] is None:
        coefficients[:, 0] = labels * duals
    else:
        np.add.at(coefficients, (indices, labels), duals)
        np.add.at(coefficients, (indices, proofs["rivals"][nonzero]), -duals)
    weights, bias = problem.split_weights((support, coefficients))
    expansion = problem.create_expansion(support, coefficients)
    return {"weights": weights, "bias": bias, "expansion": expansion}


def solve_margin(problem: Problem, progress: Progress | None = None) -> Margin:
    proofs, radius, updates = _core.margin(problem.data, pack_options(problem, progress))
    if problem.kernel is None:
        weights, bias = split_separator(proofs["weights"], problem)
        separator = {"weights": weights, "bias": bias}
    else:
        separator = _create_kernel_separator(proofs, problem)
    separator |= problem.create_model_fields(separator["weights"], separator["bias"])
    return Margin(
        **_collect_fields(proofs, problem) | separator,
        radius=radius,
        mistake_bound=_core.mistake_bound(radius, 0.0, proofs["lower"], updates),
        slack=problem.slack,
        rivals=None if proofs["rivals"] is None else problem.classes.take(proofs["rivals"]),
        _updates=updates,
        _shortfall=(problem.row_count, proofs["total_shortfall"]),
    )


@use_ieee_arithmetic
def svm_margin(
    X: MatrixLike, y: ArrayLike, *, threads: int | None = None, progress: Progress | None = None
) -> SvmMargin:
    """Compute certified bounds on the margin of the hard-margin SVM.

    This is the distance from the best hyperplane to the nearest row. It does not bound the
    perceptron's mistakes; `margin` does.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, in any form that `train` accepts.
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is positive.
    threads, progress : optional
        As in `margin`.

    Returns
    -------
    SvmMargin
        The status, the bounds and their certificates.

    Raises
    ------
    ValueError, TypeError
        If X, y or an option is invalid, as in `train`.

    Examples
    --------
    >>> from fastptron import svm_margin
    >>> result = svm_margin([[100000], [100001]], [0, 1])
    >>> round(result.lower, 9), result.weights.tolist(), result.bias
    (0.5, [1.0], -100000.5)
    """
    problem = validate_problem(X, y, threads=threads)
    proofs = _core.svm_margin(problem.data, pack_options(problem, check_progress(progress)))
    weights, bias = split_separator(proofs["weights"], problem)
    return SvmMargin(**_collect_fields(proofs, problem), weights=weights, bias=bias)


@use_ieee_arithmetic
def is_separable(
    X: MatrixLike,
    y: ArrayLike,
    *,
    bias: bool = True,
    multiclass: bool = False,
    kernel: Kernel | None = None,
    cache_size: float = CACHE_SIZE,
    threads: int | None = None,
    progress: Progress | None = None,
) -> bool:
    """Decide whether a hyperplane strictly separates the classes. Either answer is proved.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, in any form that `train` accepts.
    y : array-like of shape (n_samples,)
        Two distinct labels. With `multiclass`, two or more.
    bias : bool, default=True
        Whether the hyperplane has a bias.
    multiclass : bool, default=False
        Whether to ask for weights that give each row's true class the strictly highest score.
    kernel : Polynomial or RBF, optional
        A kernel, in whose feature space the hyperplane lies.
    cache_size, threads, progress : optional
        As in `margin`.

    Returns
    -------
    bool
        Whether the data is separable.

    Raises
    ------
    UndecidedError
        If neither answer can be proved within the limits.
    ValueError, TypeError
        If X, y or an option is invalid, as in `train`.

    Examples
    --------
    >>> from fastptron import is_separable
    >>> is_separable([[1e12], [1e12 + 1]], [0, 1])
    True
    >>> is_separable([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    False
    """
    problem = validate_problem(
        X,
        y,
        bias=bias,
        multiclass=multiclass,
        kernel=kernel,
        cache_size=cache_size,
        threads=threads,
    )
    if kernel is not None:
        check_cache_size(cache_size, MIN_MARGIN_CACHE_SIZE)
    status = _core.separability(problem.data, pack_options(problem, check_progress(progress)))
    if status == "undecided":
        limit = "too many rows" if kernel else "over 4,200 columns"
        raise UndecidedError(
            "separability is undecided: no separator was found, and an infeasibility certificate "
            f"needs {limit} or too much exact arithmetic; margin(X, y).upper bounds any margin, "
            "and a problem with fewer features may be decided"
        )
    return status == "separable"
