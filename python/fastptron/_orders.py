"""The public types that describe the order in which rows are presented."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron._arrays import MatrixLike
from fastptron._display import Result

#: The names of the built-in orders.
ORDERS = (
    "cyclic",
    "shuffled",
    "reshuffled",
    "uniform",
    "most_violated",
    "least_violated",
    "adversarial",
)


@dataclass(frozen=True, eq=False, repr=False)
class Greedy(Result):
    """The order that presents the violated row with the largest ``gain * y * score + priority``.

    A row is violated if ``y * score <= threshold``. The comparison is exact, and a tie goes to
    the lowest index. ``Greedy(-1)`` is "most_violated", and ``Greedy(1)`` is "least_violated".

    Parameters
    ----------
    gain : float
        The factor of a row's signed score.
    priority : array-like of shape (n_samples,), optional
        A finite constant for each row of X. The default is all zeros.

    Examples
    --------
    >>> from fastptron import Greedy, train
    >>> train([[-1], [1]], [0, 1], order=Greedy(0, priority=[0, 1]), trace=True).trace
    array([1, 0])
    """

    gain: float
    priority: ArrayLike | None = None


@dataclass(frozen=True, eq=False, repr=False)
class State(Result):
    """The argument of a custom order, which must return one of the indices in `wrong`.

    Attributes
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        All rows, as passed. A list or a `Prepared` is replaced by its array. With `normalize`,
        a copy of the normalized rows, to which `weights`, `bias` and ``scores`` then refer.
    y : ndarray of int64, shape (n_samples,)
        The labels as +1 and -1, or with `multiclass` as class indices.
    sample : ndarray of int64
        The ascending indices of the training rows: all of X, or one `holdout` sample.
    wrong : ndarray of int64, shape (n_wrong,)
        The ascending indices of the violated rows, whose signed score is at most the threshold.
    scores : ndarray of shape (n_wrong,)
        The rounded signed score of each row in `wrong`, including its slack term: y·(w·x + b),
        or with `multiclass` the score of the true class minus that of the best other class.
    weights, bias : ndarray or number
        The current values, as in `Run`.
    mistakes : int
        The number of updates so far. It is 0 at the start of each run.

    Examples
    --------
    >>> from fastptron import train
    >>> def select_last(state):
    ...     return state.wrong[-1]
    >>> train([[-1], [1]], [0, 1], order=select_last, trace=True).trace
    array([1, 0])
    """

    X: MatrixLike = field(repr=False)
    y: NDArray[np.int64] = field(repr=False)
    sample: NDArray[np.int64] = field(repr=False)
    wrong: NDArray[np.int64]
    scores: NDArray[np.float64]
    weights: Any
    bias: Any
    mistakes: int


type Order = str | Greedy | Callable[[State], Any] | ArrayLike
