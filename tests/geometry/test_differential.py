"""Seeded edge-case inputs against the exact oracle. FASTPTRON_CASES sets how many."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import cases
import fastptron
from geometry.exact_margin import (
    compute_squared_margin,
    compute_squared_svm_margin,
    dot,
    to_signed_rows,
)
from geometry.inputs import draw_edge_case, run_seeded_cases
from geometry.proofs import (
    assert_bounds_contain,
    assert_inseparable,
    assert_separates,
    assert_vectors_prove,
    relative_gap,
    to_exact_square,
)


def check_margin(X, y, bias, layout):
    squared = compute_squared_margin(X, y, bias)
    result = fastptron.margin(layout(X), y, bias=bias)
    assert_bounds_contain(result, squared)
    assert fastptron.is_separable(layout(X), y, bias=bias) is (squared > 0)
    squared_radius = max(dot(z, z) for z in to_signed_rows(X, y, bias))
    assert squared_radius <= to_exact_square(result.radius)
    assert result.mistake_bound >= (squared_radius / squared if squared else np.inf)
    return result, squared, squared_radius


def test_edge_case_values_in_every_type_and_layout():
    def check_case(rng):
        (X, y), bias = draw_edge_case(rng, 9, 4), bool(rng.integers(2))
        result, squared, squared_radius = check_margin(X, y, bias, cases.draw_layout(rng))
        if not 1e-300 < squared_radius < Fraction(10) ** 600:
            return
        assert result.radius <= 0 or to_exact_square(result.radius / (1 + 1e-14)) <= squared_radius
        if squared * 10**24 > squared_radius:
            assert_vectors_prove(result, X, y, bias)
            assert relative_gap(result) <= (1e-9 if squared * 10**10 > squared_radius else 2e-3)

    run_seeded_cases(1500, check_case)


def test_the_svm_margin():
    def check_case(rng):
        X, y = draw_edge_case(rng, 7, 3)
        if len(set(y)) == 1:
            with pytest.raises(ValueError, match="single class"):
                fastptron.svm_margin(X, y)
            return
        squared = compute_squared_svm_margin(X, y)
        result = fastptron.svm_margin(cases.draw_layout(rng)(X), y)
        assert_bounds_contain(result, squared)
        squared_radius = max(dot(z, z) for z in to_signed_rows(X, y, bias=False))
        if 1e-300 < squared < 1e300 and squared * 10**10 > squared_radius:
            assert relative_gap(result) <= 1e-9
            assert np.linalg.norm(result.weights) == pytest.approx(1)
            scores = y * (X.astype(float) @ result.weights + result.bias)
            assert scores.min() == pytest.approx(result.lower, rel=1e-8)
            assert y[result.support] @ result.coefficients == pytest.approx(0, abs=1e-12)

    run_seeded_cases(800, check_case)


def test_degenerate_columns_and_more_rows_than_one_working_set():
    def check_case(rng):
        n, d = rng.integers(5, 160), rng.integers(1, 5)
        X = rng.integers(-2, 3, (n, d)) / rng.choice([1, 10]) if rng.integers(2) else None
        X = rng.standard_normal((n, d)) if X is None else X
        y = np.where(X @ rng.standard_normal(d) > rng.normal(0, 0.2), 1, -1)
        y[: rng.integers(3)] *= -1
        extra = [
            np.full(n, 0.3),
            X[:, 0] * 3,
            X.sum(axis=1),
            X @ rng.standard_normal(d),
            np.eye(3)[rng.integers(3, size=n)],
            rng.random(n) < 0.03,
        ]
        X = np.column_stack([X, *(column for column in extra if rng.random() < 0.3)])
        if rng.random() < 0.3:
            X = X * 10.0 ** rng.integers(-9, 9, X.shape[1])
        if rng.random() < 0.3:
            X = X + 10.0 ** rng.integers(0, 13, X.shape[1])
        check_margin(X, y, bool(rng.integers(4)), cases.draw_layout(rng))

    run_seeded_cases(100, check_case)


def draw_medium_case(rng):
    """Too large for the oracle, and with features enough for the warm start."""
    d = int(rng.choice([8, 30, 60, 90]))
    n = int(d * rng.choice([0.3, 1, 2, 2.2, 5, 30]))
    X = rng.standard_normal((n, d))
    X = [X, X.round(), X * (rng.random((n, d)) < 0.1), X > 0.5, X.cumsum(axis=1)][rng.integers(5)]
    X = X[rng.integers(n, size=n)] if rng.random() < 0.2 else X
    scores = X @ (rng.standard_normal(d) * (rng.random(d) < rng.choice([0.2, 1])))
    y = np.where(
        (scores > np.median(scores)) ^ (rng.random(n) < rng.choice([0, 0, 0.1, 0.5])), 1, -1
    )
    y[:2] = y[:2] if len(set(y)) == 2 else (-1, 1)
    if rng.random() < 0.3:
        X = X * 10.0 ** rng.integers(-2, 3, d) + rng.choice([0, 3])
    return X.astype(float), y


def test_medium_sets_get_consistent_verdicts_and_converged_bounds():
    def check_case(rng):
        X, y = draw_medium_case(rng)
        stored = cases.draw_layout(rng)(X)
        if rng.random() < 0.2:
            X = stored = sp.hstack([sp.csr_array((len(y), 20_000)), X], format="csr")
        separable = fastptron.is_separable(stored, y)
        for result in fastptron.margin(stored, y), fastptron.svm_margin(stored, y):
            if not separable:
                assert_inseparable(result, X, y)
            elif result.upper > 1e-7 * abs(X).max():
                assert_separates(result, X, y, tolerance=1e-8)
            else:
                assert result.status == "separable"

    run_seeded_cases(150, check_case)
