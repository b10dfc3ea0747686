"""Exhaustive search for the order with the most mistakes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron import _core
from fastptron._arrays import MatrixLike
from fastptron._display import Result
from fastptron._ieee import use_ieee_arithmetic
from fastptron._options import Progress, check_progress, check_real
from fastptron._problem import validate_problem


@dataclass(frozen=True, eq=False, repr=False)
class WorstCase(Result):
    """The result of `worst_case`.

    Attributes
    ----------
    mistakes : int
        The maximum number of mistakes over all orders.
    trace : ndarray of int64, shape (mistakes,)
        The index of the row of each update, in an order that attains the maximum.

    Examples
    --------
    >>> from fastptron import worst_case
    >>> worst_case([[1]], [1])
    WorstCase(mistakes=1, trace=array([0]))
    """

    mistakes: int
    trace: NDArray[np.int64]


@use_ieee_arithmetic
def worst_case(
    X: MatrixLike,
    y: ArrayLike,
    *,
    bias: bool = True,
    threshold: float = 0,
    progress: Progress | None = None,
) -> WorstCase:
    """Search all orders of a small, separable, integer-valued data set for the longest run.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Integer-valued rows, with norms below 2⁴⁰.
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is positive.
    bias, threshold : optional
        As in `train`.
    progress : callable, optional
        Called about ten times a second with the number of weight vectors visited, and None.

    Returns
    -------
    WorstCase
        The maximum number of mistakes, and an order that attains it.

    Raises
    ------
    ValueError
        If the data is inseparable or not integer-valued, or the search visits more than a
        million weight vectors. That limit is lower for larger X.

    Examples
    --------
    >>> from fastptron import worst_case
    >>> worst_case([[1, 4], [1, -4], [1, 1], [1, -1]], [1, 1, 1, 1], bias=False).mistakes
    9
    """
    problem = validate_problem(X, y, bias=bias)
    threshold = check_real(threshold, "threshold", 0)
    trace = _core.worst_case(problem.data, threshold, check_progress(progress))
    return WorstCase(len(trace), trace)
