"""One training run of the perceptron."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron import _core
from fastptron._arrays import Columns, MatrixLike
from fastptron._expansion import Expansion
from fastptron._guarantee import error_bound
from fastptron._ieee import use_ieee_arithmetic
from fastptron._kernels import CACHE_SIZE, Kernel
from fastptron._normalization import Normalization, to_normalized_units
from fastptron._options import Progress, check_bool
from fastptron._orders import Order
from fastptron._predict import Predictor, append_bias, check_weight_names
from fastptron._problem import Problem, Slack, validate_problem
from fastptron._rule import make_rule
from fastptron._stopping import Status, warn_stopped

#: Each row's update count modulo 256, and the remainder for the rows that exceed that.
type PackedCounts = tuple[NDArray[np.uint8], dict[int, int]]


@dataclass(eq=False, repr=False)
class Run(Predictor):
    """The result of `train`.

    Attributes
    ----------
    status : {"converged", "inseparable", "undecided", "limit"}
        Why training stopped: a pass made no update; the data is proved inseparable; any margin
        is too small to converge; or a limit on passes or mistakes was reached.
    weights : ndarray of shape (n_features,) or (n_classes, n_features), or None
        The final weights: int64 for integer or bool X, otherwise float64. None with a kernel.
    bias : int, float or ndarray of shape (n_classes,)
        The final bias, of the same type as the weights. It is zero if ``bias=False``.
    mistakes : int
        The number of updates.
    passes : int or None
        The number of passes started, including the last. None for an order without passes.
    updates : ndarray of int64, shape (n_samples,)
        The number of updates on each row.
    compression : ndarray of int
        The ascending indices of the compression set: the updated rows, the row that determined
        ``slack="auto"``, and with `multiclass` the first row of each class that has no updated
        row. Training on these rows alone, in the same order, gives the same model.
    trace : ndarray of int64, shape (mistakes,), or None
        With ``trace=True``, the index of the row of each update.
    classes : ndarray of shape (n_classes,)
        The distinct labels, in ascending order.
    columns : tuple or None
        The column names, if X was a table. `predict` rejects a table with other names.
    slack : float
        The value of λ that was used.
    expansion : Expansion or None
        With a kernel, the weights as a combination of the updated rows.
    normalization : Normalization or None
        With `normalize`, the transform of the rows. `weights` and `bias` are in the units of X,
        and every other field refers to the normalized rows.
    normalized_weights : ndarray or None
        With `normalize` and no kernel, the weights of the normalized rows, with any bias last.

    Examples
    --------
    >>> from fastptron import train
    >>> run = train([[-1], [1], [5]], ["no", "yes", "yes"])
    >>> run.status, run.weights.tolist(), run.updates.tolist()
    ('converged', [2], [1, 1, 0])
    """

    # The field names are pickle keys. A pickle that lacks a field gets its default.
    weights: Any
    bias: Any
    mistakes: int
    passes: int | None
    status: Status
    trace: NDArray[np.int64] | None = field(repr=False)
    classes: NDArray[Any] = field(repr=False)
    _counts: PackedCounts = field(repr=False)
    columns: Columns = field(default=None, repr=False)
    slack: float = field(default=0.0, repr=False)
    expansion: Expansion | None = field(default=None, repr=False)
    #: The row that determined ``slack="auto"``.
    _longest: int | None = field(default=None, repr=False)
    #: The reason that `error_bound` does not apply, or None if it does.
    _unguaranteed: str | None = field(default="this run was saved without its order", repr=False)
    #: The first row of each class that has no updated row.
    _class_representatives: tuple[int, ...] = field(default=(), repr=False)
    normalization: Normalization | None = field(default=None, repr=False)
    normalized_weights: Any = field(default=None, repr=False)

    @cached_property
    def updates(self) -> NDArray[np.int64]:
        """The number of updates on each row."""
        low_bytes, remainders = self._counts
        updates = low_bytes.astype(np.int64)
        updates[list(remainders)] += np.fromiter(remainders.values(), np.int64)
        return updates

    @property
    def compression(self) -> NDArray[np.intp]:
        """The ascending indices of the compression set: the rows that alone give this model."""
        is_included = self.updates != 0
        is_included[list(self._class_representatives)] = True
        if self._longest is not None:
            is_included[self._longest] = True
        return np.flatnonzero(is_included)

    @use_ieee_arithmetic
    def error_bound(self, confidence: float = 0.95) -> float:
        """Bound the error rate on new rows, from the size of this run's compression set.

        The bound requires that the training rows are independent draws from the distribution of
        the new rows, and that the options were chosen without looking at the data.

        Parameters
        ----------
        confidence : float, default=0.95
            The probability that the bound holds, over the rows and the seed.

        Returns
        -------
        float
            An upper bound on the probability of misclassifying a new row.

        Raises
        ------
        ValueError
            If the run did not converge, had `start`, used "adversarial" or a custom order, or
            was normalized with statistics of its own rows.

        Examples
        --------
        >>> from fastptron import train
        >>> X = [[x] for x in range(-500, 500)]
        >>> run = train(X, [x > 0 for (x,) in X], order="shuffled", slack="auto")
        >>> len(run.compression), round(run.error_bound(), 3)
        (3, 0.011)
        """
        if self.status != "converged":
            raise ValueError(
                f"error_bound needs a converged run, but status is {self.status!r}; with "
                "slack='auto' and no max_passes or max_mistakes, any data converges"
            )
        if self._unguaranteed:
            raise ValueError(f"error_bound does not apply: {self._unguaranteed}")
        return error_bound(len(self.compression), len(self.updates), confidence)


def _explain_invalid_bound(problem: Problem, order: Order, start: Any) -> str | None:
    """Return the reason that the compression bound does not apply, or None if it does."""
    if start is not None:
        return "start= may have been learned from these rows; train from zero"
    if problem.normalization and problem.normalization._fingerprint == problem.matrix.fingerprint():
        return (
            "the column statistics of normalize depend on all the rows; pass "
            "normalize=Normalization.fit(other_rows), with rows that are not in X"
        )
    if not isinstance(order, str) or order == "adversarial":
        return (
            "the order must be deletion stable, and this one is user-defined or depends on all "
            "the rows; use a built-in order other than 'adversarial', such as 'shuffled'"
        )
    return None


def _find_class_representatives(problem: Problem, counts: PackedCounts) -> tuple[int, ...]:
    """Return the first row of each class that has no updated row.

    The joint rule has a weight vector for every class, so the compression set must contain each.
    """
    if (class_indices := problem.class_indices) is None:
        return ()
    low_bytes, remainders = counts
    is_updated = np.zeros(len(problem.classes), bool)
    is_updated[class_indices[low_bytes.nonzero()]] = True
    if all(is_updated.tolist()):
        return ()
    is_updated[class_indices[list(remainders)]] = True
    first_rows = np.full(len(is_updated), problem.row_count)
    np.minimum.at(first_rows, class_indices, np.arange(problem.row_count))
    return tuple(first_rows[~is_updated].tolist())


def _check_start(start: Any, problem: Problem) -> NDArray[Any]:
    """Convert the pair `start` to the core's weight vector."""
    if problem.kernel is not None:
        raise ValueError("start= cannot be used with a kernel, whose weights are sums of rows")
    if not (isinstance(start, tuple) and len(start) == 2):
        raise TypeError("start must be a pair: (weights, bias)")
    weights, bias = start
    check_weight_names(weights, problem.X)
    class_axis = (len(problem.classes),) if problem.multiclass else ()
    shape = (*class_axis, problem.matrix.shape[1])
    vector = append_bias(weights, bias, shape, problem.data.matrix.is_integer)
    if not (problem.normalization or problem).bias:
        if vector[..., -1].any():
            raise ValueError("start has a bias, but bias=False")
        vector = np.ascontiguousarray(vector[..., :-1])
    return to_normalized_units(problem.normalization, vector) if problem.normalization else vector


@use_ieee_arithmetic
def train(
    X: MatrixLike,
    y: ArrayLike,
    *,
    bias: bool = True,
    order: Order = "cyclic",
    seed: int = 0,
    threshold: float = 0,
    slack: Slack = 0,
    multiclass: bool = False,
    kernel: Kernel | None = None,
    normalize: bool | Normalization = False,
    cache_size: float = CACHE_SIZE,
    max_passes: int | None = None,
    max_mistakes: int | None = None,
    start: tuple[ArrayLike, ArrayLike] | None = None,
    trace: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """Train the perceptron until a pass makes no update.

    If the presented row has ``y * (w @ x + b) <= threshold``, in exact arithmetic, the update
    adds ``y * x`` to w and ``y`` to b.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows: an array, nested lists, a pandas, Polars or Arrow table, a SciPy sparse matrix
        or a `Prepared`.
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is positive. With `multiclass`, two or more.
    bias : bool, default=True
        Whether to learn b, as the weight of a constant feature 1.
    order : str, Greedy, array-like or callable, default="cyclic"
        The order of presentation: one of `ORDERS`, a `Greedy`, a permutation of the row indices,
        or a function that maps a `State` to the index of a violated row.
    seed : int, default=0
        The seed of the random orders.
    threshold : float, default=0
        The nonnegative signed score that each row must exceed.
    slack : float or "auto", default=0
        The soft-margin parameter λ. Each update of a row adds λ to that row's own signed score,
        so any data converges if λ > 0. "auto" is the largest squared norm of a row's vector,
        rounded up to a power of two.
    multiclass : bool, default=False
        Whether to use the joint multiclass rule, with one weight vector for each class.
    kernel : Polynomial or RBF, optional
        A kernel, for a nonlinear boundary. With `bias`, 1 is added to it.
    normalize : bool or Normalization, default=False
        Whether to standardize the columns robustly and, without a kernel, give each row unit
        norm. True estimates the statistics from X, and a `Normalization` supplies them.
    cache_size : float, default=1024
        The memory limit of the kernel cache, in MB.
    max_passes, max_mistakes : int, optional
        Limits on the run. If either is set, only it can stop training early. For an order without
        passes, one pass counts as n_samples mistakes.
    start : tuple of (weights, bias), optional
        The initial values, shaped as in `Run`. The default is zeros. Not for use with a kernel.
    trace : bool, default=False
        Whether to record the row of each update.
    threads : int, optional
        The number of threads, which never changes the result. The default is all cores.
    progress : callable, optional
        Called as ``progress(mistakes, None)`` about ten times a second.

    Returns
    -------
    Run
        The weights, the counts and the reason for stopping.

    Raises
    ------
    ValueError
        If X is empty or not finite, y has a missing label or the wrong length or number of
        classes, or an option is out of range.
    TypeError
        If X has a value that is not a real number, or an option has the wrong type.
    OverflowError
        If a weight overflows int64 or float64.

    Warns
    -----
    StoppedWarning
        If training stops without converging, other than at `max_passes` or `max_mistakes`.

    Examples
    --------
    >>> from fastptron import train
    >>> run = train([[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "no", "no", "yes"])
    >>> run
    Run(status='converged', weights=array([3, 2]), bias=-4, mistakes=18, passes=9)
    >>> run.predict([[2, 0]]).tolist()
    ['yes']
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
    initial = None if start is None else _check_start(start, problem)
    trace = check_bool(trace, "trace")
    rule, failure = make_rule(problem, order, seed, threshold, max_passes, max_mistakes, progress)
    vector, mistakes, passes, status, counts, rows = _core.train(problem.data, rule, initial, trace)
    if status != "converged" and (failure or not rule.is_capped):
        status = failure or status
        warn_stopped(f"training stopped after {mistakes:,} mistakes", status, 3)
    model = problem.create_model_fields(*problem.split_weights(vector))
    # Passing these by keyword would add a tenth to the cost of a small call.
    return Run(
        model["weights"],
        model["bias"],
        mistakes,
        passes,
        status,
        rows,
        problem.classes,
        counts,
        problem.columns,
        problem.slack,
        None if kernel is None else problem.create_expansion(*vector),
        problem.max_norm_row,
        _explain_invalid_bound(problem, order, start),
        _find_class_representatives(problem, counts),
        model["normalization"],
        model["normalized_weights"],
    )
