"""Complete and quasi-complete separation in logistic regression."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron import _core
from fastptron._arrays import Columns, MatrixLike
from fastptron._display import Result
from fastptron._geometry import UndecidedError, pack_options, split_separator
from fastptron._ieee import use_ieee_arithmetic
from fastptron._options import Progress, check_progress
from fastptron._problem import validate_problem


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Result):
    """The result of `separation`.

    Attributes
    ----------
    kind : {"complete", "quasi-complete", "overlap"}
        Whether all, some or none of the rows are perfectly predicted. Logistic regression has a
        finite maximum likelihood estimate only under "overlap". With `multiclass`, this counts
        the pairs of a row and a rival class, so "quasi-complete" can have no `rows`.
    rows : ndarray of int64
        The indices of the perfectly predicted rows: with `multiclass`, against every rival.
    infinite : ndarray of bool, shape (n_features,) or (n_classes, n_features)
        Whether each feature's logistic coefficient has no finite estimate. Adding one vector to
        every class changes no probability, and makes no coefficient infinite.
    infinite_bias : bool or ndarray of bool, shape (n_classes,)
        The same for the intercept.
    dependent : ndarray of bool, shape (n_features,), or None
        Whether each feature is part of a linear dependency among the columns, so that its
        coefficient is not identifiable. None if that computation exceeds its limit, as it does
        for all but small X with more columns than rows.
    dependent_bias : bool or None
        The same for the intercept.
    weights : ndarray of shape (n_features,) or (n_classes, n_features)
        With `bias`, a direction that gives `rows` a positive signed score and all other rows
        zero, rounded to float64.
    bias : float or ndarray of shape (n_classes,)
        The bias of that direction.
    columns : tuple or None
        The column names, if X was a table.
    classes : ndarray of shape (n_classes,)
        The distinct labels, in ascending order.

    Examples
    --------
    >>> from fastptron import separation
    >>> separation([[0], [1]], [0, 1]).kind
    'complete'
    """

    kind: Literal["complete", "quasi-complete", "overlap"]
    rows: NDArray[np.int64]
    infinite: NDArray[np.bool_]
    infinite_bias: Any
    dependent: NDArray[np.bool_] | None = field(repr=False)
    dependent_bias: bool | None = field(repr=False)
    weights: NDArray[np.float64] = field(repr=False)
    bias: Any = field(repr=False)
    columns: Columns = field(repr=False)
    classes: Any = field(default=None, repr=False)


@use_ieee_arithmetic
def separation(
    X: MatrixLike,
    y: ArrayLike,
    *,
    bias: bool = True,
    multiclass: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Separation:
    """Detect complete or quasi-complete separation, which makes logistic coefficients infinite.

    A row is perfectly predicted if some hyperplane has it strictly on the correct side, and no
    row on the incorrect side. The answer is proved for the stored floating-point values.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The design matrix, in any form that `train` accepts.
    y : array-like of shape (n_samples,)
        Two distinct labels, of which the greater is positive. With `multiclass`, two or more.
    bias : bool, default=True
        Whether the model has an intercept.
    multiclass : bool, default=False
        Whether the model is multinomial logistic regression. Each pair of a row and a rival class
        is then perfectly predicted or not.
    threads, progress : optional
        As in `margin`.

    Returns
    -------
    Separation
        The kind of separation, and the rows and features involved.

    Raises
    ------
    UndecidedError
        If no answer can be proved within the limits.
    ValueError, TypeError
        If X, y or an option is invalid, as in `train`.

    Examples
    --------
    >>> from fastptron import separation
    >>> result = separation([[-1], [0], [0], [1]], ["no", "no", "yes", "yes"])
    >>> result.kind, result.rows.tolist(), result.infinite.tolist(), result.infinite_bias
    ('quasi-complete', [0, 3], [True], False)
    >>> result = separation([[0], [1], [2], [3], [4]], list("abbcb"), multiclass=True)
    >>> result.kind, result.rows.tolist(), result.infinite_bias.tolist()
    ('quasi-complete', [0], [True, False, False])
    """
    problem = validate_problem(X, y, bias=bias, multiclass=multiclass, threads=threads)
    solution = _core.separation(problem.data, pack_options(problem, check_progress(progress)))
    if solution is None:
        raise UndecidedError(
            "separation is undecided: the overlapping rows have over 4,200 columns, or need too "
            "much exact arithmetic; a problem with fewer features may be decided"
        )
    vectors, direction, infinite, independent = solution
    rows = vectors
    if problem.multiclass:
        # The core numbers the vectors by row, and then by rival.
        rival_count = len(problem.classes) - 1
        rows = np.flatnonzero(np.bincount(vectors // rival_count) == rival_count)
    feature_count, is_complete = problem.feature_count, len(rows) == problem.row_count
    return Separation(
        "complete" if is_complete else "quasi-complete" if len(vectors) else "overlap",
        rows,
        *split_separator(infinite, problem),
        None if independent is None else ~independent[:feature_count],
        None if independent is None else not independent[feature_count:].all(),
        *split_separator(direction, problem),
        problem.columns,
        problem.classes,
    )
