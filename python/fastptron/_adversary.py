"""The adversarial order: a greedy heuristic that maximizes the number of mistakes."""

import math
import sys
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastptron import _core
from fastptron._arrays import MatrixLike
from fastptron._geometry import Margin
from fastptron._ieee import use_ieee_arithmetic
from fastptron._orders import Greedy
from fastptron._problem import Problem, validate_problem


@use_ieee_arithmetic
def adversary(
    X: MatrixLike, y: ArrayLike, margin: Margin, *, bias: bool = True, threads: int | None = None
) -> Greedy:
    """Build the order "adversarial" from a margin that is already computed.

    The order presents the violated row whose update leaves w farthest from (D²/M)·u, where u is
    the maximum-margin unit separator, D the radius and M the margin. With `multiclass`, each row
    is compared with its best other class under u.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        The labels.
    margin : Margin
        The margin of X and y. Its `slack`, `multiclass`, `kernel` and `normalize` apply.
    bias : bool, default=True
        The value that ``margin`` was computed with.
    threads : int, optional
        The number of threads. The default is all cores.

    Returns
    -------
    Greedy
        A value for `order` in `train`, `holdout` and `ladder`.

    Raises
    ------
    ValueError
        If ``margin`` has no separator, or does not match the number of features or `bias`.

    Examples
    --------
    >>> from fastptron import adversary, margin, train
    >>> X, y = [[1, 4], [1, -4], [1, 1], [1, -1]], [1, 1, 1, 1]
    >>> order = adversary(X, y, margin(X, y, bias=False), bias=False)
    >>> train(X, y, bias=False, order=order).mistakes
    9
    """
    problem = validate_problem(
        X,
        y,
        bias=bias,
        slack=margin.slack,
        multiclass=np.ndim(margin.bias) == 1,
        kernel=None if margin.expansion is None else margin.expansion.kernel,
        normalize=margin.normalization or False,
        threads=threads,
    )
    return create_adversary(problem, margin)


def create_adversary(problem: Problem, margin: Margin) -> Greedy:
    """Give each row the priority ‖z‖²/2 - target·z, up to a constant, for target = (D²/M)·u."""
    if margin.status != "separable":
        raise ValueError(f"the adversary needs a separator, but the margin is {margin.status}")
    # `problem.data` holds the normalized rows, so express the separator in their units.
    if (weights := margin.normalized_weights) is not None:
        margin = replace(margin, weights=weights, bias=np.zeros(weights.shape[:-1]))
    margin = replace(margin, normalization=None)
    data, dimension = problem.data, problem.feature_count + problem.bias
    separator = margin.weights if margin.expansion is None else margin.expansion.X
    if separator.shape[-1] != problem.feature_count or (np.any(margin.bias) and not problem.bias):
        raise ValueError("margin was not computed from this X and bias")
    # ‖target‖ = mantissa·2^exponent. If a key could overflow, all keys are divided by 2^shift.
    radius, radius_exponent = math.frexp(min(margin.radius, sys.float_info.max))
    lower, lower_exponent = math.frexp(max(margin.lower, math.ulp(0)))
    mantissa, exponent = radius * (radius / lower), 2 * radius_exponent - lower_exponent
    shift = max(0, exponent + max(radius_exponent, 0) - 1000)
    gain = 2.0 ** -min(shift, 1074)

    def scale_to_target(values: NDArray[np.float64]) -> NDArray[np.float64]:
        with np.errstate(under="ignore"):
            return np.ldexp(_quantize_values(mantissa * values), exponent - shift)

    if not (problem.slack or problem.multiclass or problem.kernel):
        target = scale_to_target(np.append(margin.weights, margin.bias)[:dimension])
        return Greedy(gain, _core.adversary_priorities(data, target, gain, problem.threads))
    squared_norms = _core.adversary_priorities(data, np.zeros(dimension), 2, problem.threads)
    if problem.kernel is not None:
        distinct, indices = np.unique(squared_norms - problem.bias, return_inverse=True)
        diagonal = [float(problem.kernel.diagonal(Fraction(value))) for value in distinct]
        squared_norms = np.array(diagonal)[indices]
    norm_terms = gain * squared_norms / (1 if problem.multiclass else 2)
    return Greedy(gain, norm_terms - scale_to_target(_compute_row_margins(problem, margin)))


def _compute_row_margins(problem: Problem, margin: Margin) -> NDArray[np.float64]:
    """Return u·z for each row. With slack, a row's own coordinate raises it to the margin."""
    labels = problem.data.labels()
    rows: Any = problem.data.matrix
    scores = margin.decision_function(rows, threads=problem.threads)
    if problem.multiclass:
        true_class = np.arange(len(labels)), labels
        true_scores, scores[true_class] = scores[true_class], -np.inf
        return np.asarray(true_scores - scores.max(axis=1))
    return np.asarray(np.maximum(scores * labels, margin.lower))


def _quantize_values(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to 16 bits of the largest magnitude, so that solver noise cannot change the run.

    The factor 1.2345 keeps powers of two away from the magnitudes at which the step size changes.
    """
    exponent = math.frexp(1.2345 * float(np.abs(values).max()))[1] - 16
    return np.ldexp(np.round(np.ldexp(values, -exponent)), exponent)
