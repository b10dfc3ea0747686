"""Repeated training on random samples of the rows: holdout and leave-one-out errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron import _core
from fastptron._arrays import MatrixLike, format_element, to_numeric_array
from fastptron._display import Result
from fastptron._ieee import use_ieee_arithmetic
from fastptron._kernels import CACHE_SIZE, Kernel
from fastptron._normalization import Normalization
from fastptron._options import Progress, check_integer
from fastptron._orders import Order
from fastptron._problem import Problem, Slack, validate_problem
from fastptron._rule import make_rule
from fastptron._stopping import warn_stopped

MAX_TRIALS = 10**8

#: (sample size, trial count), or the ascending row indices of each trial's sample.
type Sampling = tuple[int, int] | NDArray[np.uint32]


class _Trials(Result):
    """Base of the results whose fields have one entry for each trial."""

    def _format_value(self, value: NDArray[Any]) -> str:
        if value.dtype == bool:
            return f"<{np.count_nonzero(value)} of {len(value)}>"
        return f"<mean {value.mean():.4g}>"


@dataclass(frozen=True, eq=False, repr=False)
class Holdout(_Trials):
    """The result of `holdout`.

    Attributes
    ----------
    converged : ndarray of bool, shape (trials,)
        Whether each run converged.
    errors : ndarray of int64, shape (trials,)
        The number of rows outside the sample with ``y * score <= threshold``.
    mistakes : ndarray of int64, shape (trials,)
        The number of updates.
    updated : ndarray of int64, shape (trials,)
        The number of distinct updated rows.
    misclassified : ndarray of int64, shape (trials,)
        The number of rows outside the sample with ``y * score <= 0``.

    Examples
    --------
    >>> from fastptron import holdout
    >>> holdout([[-2], [-1], [1], [2]], [0, 0, 1, 1], size=3, trials=10).converged.all()
    np.True_
    """

    converged: NDArray[np.bool_]
    errors: NDArray[np.int64]
    mistakes: NDArray[np.int64]
    updated: NDArray[np.int64]
    misclassified: NDArray[np.int64]


@dataclass(frozen=True, eq=False, repr=False)
class Ladder(_Trials):
    """The result of `ladder`.

    Attributes
    ----------
    converged : ndarray of bool, shape (trials,)
        Whether the run and all its leave-one-out runs converged. If not, `loo_errors` is
        incomplete.
    loo_errors : ndarray of int64, shape (trials,)
        The number of leave-one-out errors: rows of the sample with ``y * score <= threshold``
        after training on the others.
    updated : ndarray of int64, shape (trials,)
        The number of distinct updated rows in the run on the whole sample.
    mistakes : ndarray of int64, shape (trials,)
        The number of updates in that run.
    bound_lower, bound_upper : ndarray of shape (trials,)
        Certified bounds on the sample's own mistake bound (D² + 2·threshold)/M².

    Examples
    --------
    >>> from fastptron import ladder
    >>> result = ladder([[-2], [-1], [1], [2]], [0, 0, 1, 1], size=2, trials=10)
    >>> (result.loo_errors <= result.bound_upper).all()
    np.True_
    """

    converged: NDArray[np.bool_]
    loo_errors: NDArray[np.int64]
    updated: NDArray[np.int64]
    mistakes: NDArray[np.int64]
    bound_lower: NDArray[np.float64]
    bound_upper: NDArray[np.float64]


def _check_samples(samples: ArrayLike, row_count: int, extra_rows: int) -> NDArray[np.uint32]:
    rows = to_numeric_array(samples, "samples")
    if rows.ndim != 2 or not len(rows) or not 0 < rows.shape[1] - extra_rows < row_count:
        raise ValueError(
            f"samples must hold a row of {1 + extra_rows} to {row_count - 1 + extra_rows} indices "
            f"for each trial, but has shape {rows.shape}"
        )
    if rows.dtype.kind not in "iu":
        raise TypeError(f"samples must hold row indices, not {rows.dtype}")
    if rows.min() < 0 or rows.max() >= row_count:
        index = tuple(np.argwhere((rows < 0) | (rows >= row_count))[0])
        element = format_element("samples", index)
        raise ValueError(f"{element} is {rows[index]}, outside the rows 0 to {row_count - 1}")
    sorted_rows = rows.astype(np.uint32, order="C")
    sorted_rows.sort()
    has_duplicate = (sorted_rows[:, 1:] == sorted_rows[:, :-1]).any(axis=1)
    if has_duplicate.any():
        raise ValueError(f"samples[{has_duplicate.argmax()}] contains a row twice")
    return sorted_rows


def _check_sampling(
    row_count: int, size: int | None, trials: int | None, samples: Any, extra_rows: int
) -> Sampling:
    """Validate the sampling arguments. Each sample has ``size + extra_rows`` rows."""
    if (samples is None) == (size is None) or (size is None) != (trials is None):
        raise TypeError("pass either size= and trials=, or samples=")
    if samples is not None:
        return _check_samples(samples, row_count, extra_rows)
    size = check_integer(size, "size", 1)
    if size >= row_count:
        raise ValueError(
            f"size must be less than the {row_count} rows, to leave a test row, not {size}"
        )
    return size + extra_rows, check_integer(trials, "trials", 1, MAX_TRIALS)


def _run_trials(
    function: Callable[..., tuple[Any, ...]], problem: Problem, sampling: Sampling, *options: Any
) -> tuple[NDArray[Any], ...]:
    """Call the core's `function`, and return the fields. `options` are those of `make_rule`."""
    rule, failure = make_rule(problem, *options)
    worst_status, converged, *fields = function(problem.data, rule, sampling)
    if worst_status != "converged" and (failure or not rule.is_capped):
        summary = f"{np.count_nonzero(~converged):,} of {len(converged):,} trials did not converge"
        warn_stopped(summary, failure or worst_status, 4)
    return (converged, *fields)


@use_ieee_arithmetic
def holdout(
    X: MatrixLike,
    y: ArrayLike,
    *,
    size: int | None = None,
    trials: int | None = None,
    samples: ArrayLike | None = None,
    bias: bool = True,
    order: Order = "shuffled",
    seed: int = 0,
    threshold: float = 0,
    slack: Slack = 0,
    multiclass: bool = False,
    kernel: Kernel | None = None,
    normalize: bool | Normalization = False,
    cache_size: float = CACHE_SIZE,
    max_passes: int | None = None,
    max_mistakes: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Holdout:
    """Train on many random samples of the rows, and count each model's errors on the other rows.

    Once two trials have reached the default limit on mistakes, later trials are not run, and are
    reported as not converged with w = 0.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The population to sample from, in any form that `train` accepts.
    y : array-like of shape (n_samples,)
        The labels.
    size : int, optional
        The number of rows in each sample, drawn uniformly without replacement. Below n_samples.
    trials : int, optional
        The number of samples, up to 10⁸.
    samples : array-like of int, shape (trials, size), optional
        The row indices of each sample, in place of `size` and `trials`. The order within a
        sample is ignored: its rows keep their order in X.
    bias : bool, default=True
        Whether to learn a bias.
    order : str, Greedy, array-like or callable, default="shuffled"
        The order of presentation, as in `train`.
    seed : int, default=0
        The seed of the samples and of their orders.
    threshold, slack, multiclass, kernel, cache_size, max_passes, max_mistakes, threads : optional
        As in `train`. ``slack="auto"`` is computed once, from all rows.
    normalize : bool or Normalization, default=False
        As in `train`. The statistics are estimated once, from the whole population.
    progress : callable, optional
        Called as ``progress(completed_trials, trials)`` about ten times a second.

    Returns
    -------
    Holdout
        The counts for each trial.

    Raises
    ------
    ValueError
        If `size`, `trials` or `samples` is out of range, or another argument is, as in `train`.
    TypeError
        Unless either `samples`, or both `size` and `trials`, are given.

    Warns
    -----
    StoppedWarning
        If a trial stops without converging, other than at `max_passes` or `max_mistakes`.

    Examples
    --------
    >>> from fastptron import holdout
    >>> X, y = [[1, 0], [1, 0], [0, 1], [0, 1]], [1, 1, 1, 1]
    >>> holdout(X, y, samples=[[0, 1], [0, 2]], bias=False).errors
    array([2, 0])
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
    sampling = _check_sampling(problem.row_count, size, trials, samples, extra_rows=0)
    options = order, seed, threshold, max_passes, max_mistakes, progress
    return Holdout(*_run_trials(_core.holdout, problem, sampling, *options))


@use_ieee_arithmetic
def ladder(
    X: MatrixLike,
    y: ArrayLike,
    *,
    size: int | None = None,
    trials: int | None = None,
    samples: ArrayLike | None = None,
    bias: bool = True,
    order: Order = "shuffled",
    seed: int = 0,
    threshold: float = 0,
    slack: Slack = 0,
    multiclass: bool = False,
    kernel: Kernel | None = None,
    normalize: bool | Normalization = False,
    cache_size: float = CACHE_SIZE,
    max_passes: int | None = None,
    max_mistakes: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Ladder:
    """Measure each term of the leave-one-out bound on samples of ``size + 1`` rows.

    Each leave-one-out run uses the order of its trial. Under a built-in order, every trial
    therefore satisfies ``loo_errors <= updated <= mistakes <= bound_upper``.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The population to sample from, in any form that `train` accepts.
    y : array-like of shape (n_samples,)
        The labels.
    size : int, optional
        The number of training rows in each leave-one-out run. Below n_samples.
    trials : int, optional
        The number of samples, up to 10⁸.
    samples : array-like of int, shape (trials, size + 1), optional
        The row indices of each sample, in place of `size` and `trials`.
    bias, order, seed, threshold, slack, multiclass, kernel, cache_size : optional
        As in `holdout`.
    normalize, max_passes, max_mistakes, threads, progress : optional
        As in `holdout`.

    Returns
    -------
    Ladder
        The terms for each trial.

    Raises
    ------
    ValueError, TypeError
        In the same cases as `holdout`.

    Warns
    -----
    StoppedWarning
        In the same cases as `holdout`.

    Examples
    --------
    >>> from fastptron import ladder
    >>> X, y = [[1, 0], [1, 0], [0, 1], [0, 1]], [1, 1, 1, 1]
    >>> result = ladder(X, y, samples=[[0, 1, 2]], bias=False)
    >>> result.loo_errors, result.updated
    (array([1]), array([2]))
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
    sampling = _check_sampling(problem.row_count, size, trials, samples, extra_rows=1)
    options = order, seed, threshold, max_passes, max_mistakes, progress
    return Ladder(*_run_trials(_core.ladder, problem, sampling, *options))
