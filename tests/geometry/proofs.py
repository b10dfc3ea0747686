"""Checking a result against the oracle, and its vectors against its interval, exactly."""

import math
from fractions import Fraction

import numpy as np

import fastptron
from geometry.exact_margin import combine_rows, dot, to_signed_rows


def to_exact_square(value):
    return Fraction(value) ** 2 if math.isfinite(value) else value


def relative_gap(result):
    return result.upper / result.lower - 1


def assert_bounds_contain(result, squared):
    """The status and the interval are right for a margin whose square is `squared`."""
    assert result.status == ("separable" if squared else "inseparable")
    assert 0 <= result.lower <= result.upper
    assert to_exact_square(result.lower) <= squared <= to_exact_square(result.upper)
    assert (result.upper == 0) == (squared == 0)
    assert (result.coefficients > 0).all()
    assert (np.diff(result.support) > 0).all()


def assert_vectors_prove(result, X, y, bias=True):
    """The separator reaches `lower`, and the combination is within `upper` once its coefficients
    are allowed their rounding."""
    rows = to_signed_rows(X, y, bias)
    coefficients = [Fraction(coefficient) for coefficient in result.coefficients]
    support = [rows[row] for row in result.support]
    point = combine_rows(coefficients, support)
    assert abs(sum(coefficients) - 1) < 1e-13
    sizes = combine_rows(coefficients, [[abs(value) for value in row] for row in support])
    relative_error = Fraction(1, 10**9) if result.status == "inseparable" else Fraction(1, 10**14)
    excess = [max(0, abs(p) - relative_error * size) for p, size in zip(point, sizes, strict=True)]
    if result.status == "inseparable":
        assert dot(excess, excess) <= relative_error**2 * dot(sizes, sizes)
        assert not result.weights.any()
        return
    assert dot(excess, excess) <= to_exact_square(result.upper)
    w = [Fraction(weight) for weight in [*result.weights, *[result.bias] * bias]]
    assert abs(dot(w, w) - 1) < 1e-13
    min_score = min(dot(row, w) for row in rows)
    assert min_score > 0
    assert min_score**2 >= to_exact_square(result.lower) * dot(w, w)


def assert_separates(result, X, y, tolerance=1e-9):
    """`assert_vectors_prove` in float64, for data too large for Fractions."""
    sign = np.where(np.asarray(y) > 0, 1.0, -1.0)
    assert result.status == "separable"
    assert 0 <= relative_gap(result) <= tolerance
    assert (sign * (X @ result.weights + result.bias)).min() >= result.lower * (1 - tolerance)
    signed = result.coefficients * sign[result.support]
    point = np.append(X[result.support].T @ signed, math.fsum(signed))
    if isinstance(result, fastptron.SvmMargin):
        assert abs(point[-1]) < 1e-12
    assert np.linalg.norm(point) <= result.upper * (1 + tolerance)


def assert_inseparable(result, X, y):
    assert (result.status, result.lower, result.upper) == ("inseparable", 0, 0)
    signed = result.coefficients * np.where(np.asarray(y) > 0, 1.0, -1.0)[result.support]
    rows = X[result.support]
    assert abs(signed.sum()) < 1e-9
    assert abs(rows.T @ signed).max() <= 1e-9 * abs(rows).max()
